"""Tells the files that make up a test suite, or steer it, from the code that it tests."""

import re
from pathlib import PurePosixPath

from nexuscore.lazy import regex

_TEST_FOLDER = regex(
    r"(.+[_.-])?tests|tests?([_-].+)?|specs?|__(tests|mocks|snapshots)__|testdata|fixtures|e2e"
)
_TEST_FILE = regex(
    r"(?i:tests?([_.-].*)?|.+[_.-](tests?|spec)\.\w+|.+\.(snap|ambr|golden|feature))"
    r"|(expected|golden).*\.(json|txt|out|csv|ya?ml)|.*(Tests?|Spec|IT)\.(java|kt|cs|php|scala)"
)
_COLLECTED = regex(
    r"test.*\.py|.+_test\.(py|go|rb)|.+\.(test|spec)\.\w+|.+_spec\.rb|.*(Tests?|IT)\.(java|kt)"
)
_TEST_CODE = regex(
    r"^class \w+\(.*TestCase\b|^(import|from) pytest\b|^def pytest_\w+\("
    # A `test_connection` that asserts nothing is ordinary code.
    r"|^ *(async )?def test\w*\(.*\n(?:(?:[ \t]++(?!assert\b).*|\r?)\n)*+[ \t]+assert\b",
    re.MULTILINE,
)
_SETUP = regex(
    r"conftest\..*|\.?pytest\.(ini|toml)|pyproject\.toml|setup\.(cfg|py)|tox\.(ini|toml)"
    r"|noxfile\.py|manage\.py|(site|user)customize(\..*)?|pyvenv\.cfg|site-packages"
    r"|.+\.(pth|pyc|so|egg-link|(dist|egg)-info)|(gnu)?makefile|.+\.mk|justfile|rakefile"
    r"|package\.json|node_modules|(jest|vite|vitest|karma|babel|playwright)\.(conf|setup|work).*"
    r"|(setuptests|tsconfig)\..*|cargo\.toml|build\.rs|go\.(mod|work)|pom\.xml|.+\.gradle(\.kts)?"
    r"|cmakelists\.txt|phpunit\.xml.*|\..+"
)


def is_test(path: PurePosixPath, text: str | None) -> bool:
    """By its name or its folder, or else by what it holds."""
    holds_tests = path.suffix == ".py" and _TEST_CODE.search(text or "")
    return bool(in_test_folder(path) or _TEST_FILE.fullmatch(path.name) or holds_tests)


def in_test_folder(path: PurePosixPath) -> bool:
    return any(_TEST_FOLDER.fullmatch(part.lower()) for part in path.parts[:-1])


def holds_tests(path: PurePosixPath) -> bool:
    """Whether a test runner would look for tests in it, as opposed to their data or helpers."""
    in_folder = path.parent.name in ("__tests__", "tests") and path.suffix not in (".py", ".go")
    return bool(in_folder or _COLLECTED.fullmatch(path.name))


def is_setup(path: PurePosixPath) -> bool:
    """Whether it steers a test runner, a build or an interpreter. Any dotfile may."""
    return any(_SETUP.fullmatch(part.lower()) for part in path.parts)
