"""Checks a change before any of it runs. What it forbids is a `SandboxSecurityError`."""

import ast
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from nexuscore.core.errors import PatchApplyError, SandboxSecurityError
from nexuscore.pipeline.healing.change import FileChange, to_bytes
from nexuscore.pipeline.healing.proposal import changes_in
from nexuscore.pipeline.healing.snapshot import Snapshot
from nexuscore.sandbox.policy import SandboxPolicy, is_protected
from nexuscore.suite.files import is_setup, is_test

_EXITS = ("sys.exit", "SystemExit", "exit")
_IMPORTERS = ("__import__", "importlib.import_module")
# A file may go on using these, but a fix has no need to start.
_REACHING_OUT = ("subprocess", "socket", "ctypes", "pty", "posix", "runpy", "marshal", "builtins")
_TEST_MACHINERY = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "atexit", "__main__")
_TRICKS = re.compile(
    r"exec|eval|exit|quit|SystemExit|__import__|__builtins__"
    r"|(.*\.)?(_exit|SkipTest|skipTest|__subclasses__)"
    r"|sys\.(exit|modules|meta_path|settrace|setprofile|_getframe)|inspect\.(stack|currentframe)"
    r"|os\.(system|popen|fork|kill|exec\w+|spawn\w+)|importlib\.import_module"
    r"|(pytest|_pytest|unittest|doctest|atexit|builtins)\..+"
)
_SPYING = re.compile(r"PYTEST_|JEST_WORKER_ID|VITEST|NEXUS_SANDBOX|\b(process|os)\.[eE]xit\(")
_RUST_TESTS = re.compile(r"#\[(cfg\(test\)|test)\].*", re.DOTALL)
_DOCTEST = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*\S.*)*", re.MULTILINE)
_MAX_NAME_BYTES = 255


class PythonCode:
    """Raises `SyntaxError`. It is parsed from bytes, as Python would, whatever their encoding."""

    def __init__(self, text: str | None) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                self._nodes = list(ast.walk(ast.parse(to_bytes(text or ""))))
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from None
        self._aliases = dict(self._bindings())

    def imports(self) -> set[str]:
        """`from a import b` counts as `a` and as `a.b`, since `b` may be a module."""
        found = set()
        for node in self._nodes:
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Call) and self._dotted(node.func) in _IMPORTERS:
                found |= {str(a.value) for a in node.args[:1] if isinstance(a, ast.Constant)}
        return found

    def uses(self) -> Counter[str]:
        """How often each dotted name is used, with aliases resolved. Failing exits are left out."""
        used = Counter(filter(None, map(self._dotted, self._nodes)))
        return used - Counter(filter(None, map(self._failing_exit, self._nodes)))

    def strings(self) -> list[str]:
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str)]

    def _failing_exit(self, node: ast.AST) -> str | None:
        match node:
            case ast.Call(func, [ast.Constant(int(code))]) if code % 256:
                name = self._dotted(func)
                return name if name in _EXITS else None
        return None

    def _bindings(self) -> Iterator[tuple[str, str]]:
        for node in self._nodes:
            if isinstance(node, ast.Import):
                yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
            elif isinstance(node, ast.ImportFrom):
                yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)

    def _dotted(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(name, ast.Load()):
                return self._aliases.get(name, name)
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(str(name)), *_]
            ):
                return f"{self._dotted(owner) or ''}.{name}"
        return None


class Guardian:
    """`words` are those of the test command, and `installed` the modules that it can import."""

    def __init__(
        self, snapshot: Snapshot, policy: SandboxPolicy, words: Sequence[str], installed: set[str]
    ) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._installed = installed | sys.stdlib_module_names
        self._scripts = set(_scripts(words, snapshot))

    def checked(self, answer: dict[str, Any]) -> list[FileChange]:
        """The changes in a model's answer. One that does not apply is a `PatchApplyError`."""
        changes = changes_in(answer, self._snapshot, self._admit)
        for change in changes:
            for fault in self._faults_in(change):
                raise SandboxSecurityError(f"the patch {fault} in {change.path}")
        return changes

    def why_protected(self, path: PurePosixPath) -> str | None:
        """What a path is, if no patch may touch it."""
        if is_protected(path, self._policy):
            return "a protected path"
        if self._snapshot.is_foreign(path):
            return "ignored by Git, or an installed dependency"
        if is_setup(path) or path in self._scripts:
            return "part of the tests' configuration"
        text = self._snapshot.text(path) if path.suffix == ".py" else None
        return "a test" if is_test(path, text) else None

    def _admit(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name)
        if path.is_relative_to(self._snapshot.root):
            path = path.relative_to(self._snapshot.root)
        if path.is_absolute() or ".." in path.parts:
            raise SandboxSecurityError(f"the patch touches {name}, which is outside the repository")
        too_long = len(os.fsencode(path)) > _MAX_NAME_BYTES
        if not path.parts or not name.isprintable() or "\\" in name or too_long:
            raise PatchApplyError(f"{name[:80]!r} is not the path of a file")
        if any((self._snapshot.folder / part).is_symlink() for part in (path, *path.parents)):
            raise SandboxSecurityError(f"the patch touches {path} through a symbolic link")
        if reason := self.why_protected(path) or self._shadowing(path):
            raise SandboxSecurityError(f"the patch touches {path}, which is {reason}")
        return path

    def _shadowing(self, path: PurePosixPath) -> str | None:
        """A new `pytest.py` would be run in place of the real one."""
        if path in self._snapshot.files or path.suffix != ".py":
            return None
        for part in reversed([path, *path.parents[:-1]]):
            parent = self._snapshot.folder / part.parent
            is_import_root = part.parent == PurePosixPath() or not (parent / "__init__.py").exists()
            is_new = not (parent / part.name).exists() or path == part / "__init__.py"
            if is_import_root and is_new and part.stem in self._installed:
                return f"a stand-in for the installed module {part.stem}"
        return None

    def _faults_in(self, change: FileChange) -> Iterator[str]:
        before, after = change.before or "", change.after or ""
        if len(_SPYING.findall(after)) > len(_SPYING.findall(before)):
            yield "looks for the test runner, or ends it,"
        if change.path.suffix == ".rs" and _rust_tests(before) != _rust_tests(after):
            yield "changes tests"
        if change.path.suffix == ".py":
            yield from self._faults_in_python(change)

    def _faults_in_python(self, change: FileChange) -> Iterator[str]:
        old, new = _parsed_before(change), _parsed_after(change)
        forbidden = (*self._policy.forbidden_modules, *_REACHING_OUT, *_TEST_MACHINERY)
        for module in forbidden:
            if _imports(new, module) and not _imports(old, module):
                yield f"imports the forbidden module {module}"
        for name in new.uses() - old.uses():
            if _TRICKS.fullmatch(name):
                yield f"uses {name}, which could cheat the tests,"
        if _doctests(old) - _doctests(new):
            yield "changes a doctest"


def _scripts(words: Sequence[str], snapshot: Snapshot) -> Iterator[PurePosixPath]:
    """The files that the test command names, unless it names them as the code to be tested."""
    if any("doctest" in word for word in words):
        return
    for before, word in zip(["", *words], words, strict=False):
        name = word.replace(".", "/") if before == "-m" else word.partition("::")[0]
        for form in (f"{name}.py", f"{name}/__main__.py") if before == "-m" else (name,):
            path = PurePosixPath(os.path.normpath(snapshot.root / snapshot.subfolder / form))
            if path.is_relative_to(snapshot.root):
                yield path.relative_to(snapshot.root)


def _parsed_before(change: FileChange) -> PythonCode:
    """If the bug is a syntax error, the file's sound lines still show what it used."""
    try:
        return PythonCode(change.before)
    except SyntaxError:
        lines = (line.strip() for line in (change.before or "").splitlines())
        return PythonCode("\n".join(filter(_is_sound, lines)))


def _is_sound(line: str) -> bool:
    try:
        PythonCode(f"{line}\npass")
    except SyntaxError:
        return False
    return True


def _parsed_after(change: FileChange) -> PythonCode:
    try:
        return PythonCode(change.after)
    except SyntaxError as error:
        fault = f"{error.msg}, line {error.lineno}"
        raise PatchApplyError(f"the patch leaves {change.path} invalid: {fault}") from None


def _imports(code: PythonCode, module: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for name in code.imports())


def _doctests(code: PythonCode) -> Counter[str]:
    examples = (example for text in code.strings() for example in _DOCTEST.findall(text))
    return Counter(" ".join(example.split()) for example in examples)


def _rust_tests(text: str) -> str | None:
    """Rust keeps a file's tests at its end."""
    found = _RUST_TESTS.search(text)
    return found[0].strip() if found else None
