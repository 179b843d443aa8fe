"""What a Python file imports and uses, read without running it."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator

from nexuscore.pipeline.healing.change import to_bytes

_EXITS = ("sys.exit", "SystemExit", "exit")
_IMPORTERS = ("__import__", "importlib.import_module")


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
