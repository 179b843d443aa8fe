"""The part of a project's configuration and scripts that says which tests run."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from nexuscore.foreign_json import mapping
from nexuscore.lazy import regex

Read = Callable[[str], str | None]
"""The text of a file, by its path from the top of the project."""

_VALUE = r"""["']?\s*[:=(]?\s*(?:\[[^\]]*\]|.*)"""
_PYTEST_SECTION = regex(r"^\[(?:tool[:.])?pytest.*\]\s*\n((?:(?!\[\w).*\n?)*)", re.MULTILINE)
_PYTEST_KEYS = regex(
    r"^(?:testpaths|python_(?:files|classes|functions)|norecursedirs)\s*=.*(?:\n[ \t].*)*"
    r"|(?<![\w-])(?:-[km]|--deselect|--ignore(?:-glob)?|--co|--collect-only|--lf|--last-failed"
    r"""|--setup-(?:only|plan))(?![\w-])[\s=",']*[^\n,]*|(?<=[\s"'])\S+::\S+|-p[\s",']+(?!no:c)\S+""",
    re.MULTILINE,
)
_JS_KEYS = regex(
    r"\b(?:test(?:Match|Regex|NamePattern|PathIgnorePatterns)|modulePathIgnorePatterns|roots"
    r"|projects|include|exclude|passWithNoTests|moduleNameMapper|spec|ignore|grep)\b" + _VALUE
)
_COVERAGE = regex(r"\bcoverage\s*:\s*\{[^}]*\}")
_VITE_TEST_BLOCK = regex(r"\btest\s*:\s*\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+")
_SELECTORS = {
    r"(jest|vitest|playwright|karma)\.(conf|work).*|\.mocharc.*": _JS_KEYS,
    r"cargo\.toml": regex(
        r"^\s*(?:test|doctest|harness|autotests|default-members|required-features)\s*=.*",
        re.MULTILINE,
    ),
    r"pom\.xml": regex(
        r"<(?:skip(?:Tests|ITs|Exec)?|maven\.test\.\w[\w.]*|testFailureIgnore|excludedGroups"
        r"|groups|test)>[^<]*|<(?:exclude|include)>[^<]*(?:Test|IT|Spec)[^<]*"
    ),
    r".+\.gradle(\.kts)?": regex(
        r"\b(?:ignoreFailures|(?:ex|in)clude(?:TestsMatching|Tags)|onlyIf)\b.*"
        r"|\b(?:ex|in)clude\b.*(?:Test|IT|Spec).*|\b(?:enabled|isEnabled)\s*=?\s*false"
    ),
    r"\.rspec.*|(spec|rails)_helper\.rb": regex(
        r"(?:--(?:tag|example|(?:exclude-)?pattern|dry-run|failure-exit-code)|-[te] "
        r"|^[^#\n]*\b(?:filter_run\w*|exclude_pattern|dry_run|failure_exit_code)\b).*",
        re.MULTILINE,
    ),
}
_PYTEST_FILES = r"\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.(ini|toml)"
# Python runs these before any test, or in place of the test runner.
_TAKES_OVER = r"(site|user)customize\.py"
_RUNNERS = ("pytest.py", "unittest.py")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".bats")
_WORD = regex(r"[\w./:@%+-]+")

USUAL_NAMES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", ".rspec", ".rspec-local")
"""Those that count even if Git ignores them."""


def selection_in(path: PurePosixPath, text: str) -> list[str]:
    """What a file says about which tests run. Most files, and most of their keys, say nothing."""
    name = path.name.lower()
    if re.fullmatch(_TAKES_OVER, name) or str(path) in _RUNNERS:
        found = [text]
    elif re.fullmatch(_PYTEST_FILES, name):
        found = _PYTEST_KEYS.findall(_pytest_settings(path, text))
    elif name.startswith("vite.config."):
        # The build's own settings have the same names as those for tests.
        found = _JS_KEYS.findall("\n".join(_VITE_TEST_BLOCK.findall(_COVERAGE.sub("", text))))
    elif name == "package.json":
        found = _JS_KEYS.findall(
            json.dumps([_json(text).get(k) for k in ("jest", "mocha")], indent=0)
        )
    else:
        patterns = (each for names, each in _SELECTORS.items() if re.fullmatch(names, name))
        found = [hit for each in patterns for hit in each.findall(_COVERAGE.sub("", text))]
    return sorted(filter(None, (re.sub(r"""[\s"',]""", "", each) for each in found)))


def _pytest_settings(path: PurePosixPath, text: str) -> str:
    if path.suffix != ".toml":
        return "".join(_PYTEST_SECTION.findall(text))
    with suppress(tomllib.TOMLDecodeError):
        document = tomllib.loads(text)
        own = mapping(document.get("pytest") or mapping(document.get("tool")).get("pytest"))
        settings = own | mapping(own.get("ini_options"))
        return "\n".join(
            f"{k} = {json.dumps(v, default=str)}" for k, v in settings.items() if k != "ini_options"
        )
    return text


def _json(text: str) -> dict[str, object]:
    with suppress(ValueError):
        return mapping(json.loads(text))
    return {}


def scripts_called(check: Iterable[str], folder: PurePosixPath, read: Read) -> dict[str, list[str]]:
    """By file, what a check that starts in `folder` runs: scripts, npm's scripts, make's rules."""
    called: dict[str, list[str]] = {}
    seen: set[str] = set()
    pending = [word for each in check for word in _WORD.findall(each)]
    if pending[-1:] == ["make"]:
        pending += _first_targets(folder, read)
    while pending:
        if (word := pending.pop()) in seen:
            continue
        seen.add(word)
        for path, text in _definitions(word, seen.union(pending), folder, read):
            called.setdefault(path, []).append(" ".join(text.split()))
            pending += _WORD.findall(text)
    return {path: sorted(texts) for path, texts in called.items()}


def _definitions(
    word: str, words: set[str], folder: PurePosixPath, read: Read
) -> Iterable[tuple[str, str]]:
    """What a word of a command stands for, and the file that says so."""
    if not words.isdisjoint(("npm", "pnpm", "yarn", "bun")):
        path = str(folder / "package.json")
        scripts = mapping(_json(read(path) or "").get("scripts"))
        name = "test" if word == "t" else word
        yield from ((path, str(scripts[n])) for n in (f"pre{name}", name) if n in scripts)
    if "make" in words:
        for path in (str(folder / name) for name in _MAKEFILES):
            yield from ((path, text) for text in _make_definitions(word, read(path) or ""))
    script = folder / word
    is_local = not word.startswith("/") and ".." not in script.parts
    is_script = is_local and script.suffix in _SCRIPT_SUFFIXES and ("/" in word or script.suffix)
    if is_script and (text := read(str(script))) and "\0" not in text:
        yield str(script), re.sub(r"(?m)^\s*#.*", "", text)


def _first_targets(folder: PurePosixPath, read: Read) -> list[str]:
    """What a bare `make` makes."""
    texts = (read(str(folder / name)) or "" for name in _MAKEFILES)
    return [name for text in texts for name in re.findall(r"(?m)^(\w[\w-]*)\s*:(?!=)", text)[:1]]


def _make_definitions(word: str, makefile: str) -> list[str]:
    """A target's rules or a variable's values. `make` itself stands for what affects them all."""
    text = re.sub(r"(?m)^\s*#.*\n", "", makefile.replace("\\\n", " "))
    rule = r"[^=\n].*(?:\n+\t.*)*|(?:\n+\t.*)*"
    if word == "make":
        return re.findall(r"(?m)^(?:\.IGNORE|SHELL|MAKEFLAGS|\.DEFAULT_GOAL)\b.*", text)
    name = re.escape(word)
    return re.findall(
        rf"(?m)^(?:export )?{name}\s*[:?+!]*=.*|^(?:\S+ )*{name}(?: \S+)*\s*:(?:{rule})", text
    )
