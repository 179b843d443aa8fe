"""Whether a change to a Python test module weakens the tests that it had."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

from nexuscore.lazy import regex

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Import = ast.Import | ast.ImportFrom

# Added beside the tests of a module or a class, these act on all of them.
_REACHES_EVERY_TEST = regex(
    r"^(?:pytestmark|__test__|collect_ignore\w*|pytest_plugins)\b"
    r"|^(?:async )?def (?:pytest_(?:ignore_collect|collect|pycollect|runtest|pyfunc|sessionfinish"
    r"|report|make_collect)\w*|load_tests)\("
    r"|^def (?:run|__call__)\(self, (?:result|\*)"
    r"|^(?:async )?def (?:setUp|setup)\w*\([\s\S]*(?:\bskip|Skip|\bpatch\b|setattr)"
    r"|^@.*autouse=True[\s\S]*(?:\bskip\(|\bxfail\(|\bpatch\b|setattr)"
)
_LEAVES = regex(r"\b(?:skip|skipTest|importorskip|xfail|exit|_exit)\(|SkipTest|sys\.modules")


def weakens(before: str, after: str) -> bool | None:
    """None if the earlier text is not Python, so that nothing can be said."""
    if (old := _parsed(before)) is None:
        return None
    return (new := _parsed(after)) is None or _weakens_body(old.body, new.body)


def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _weakens_body(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """For a module or a class. A later definition replaces an earlier one of the same name."""
    old, new = _meaningful(old), _without_new_cases(_meaningful(new), old)
    had, has = _definitions(old), _definitions(new)
    if any(name not in has or _weakens(had[name], has[name]) for name in had):
        return True
    plain = Counter(_text(each) for each in old if not isinstance(each, _Definition | _Import))
    if plain - Counter(map(_text, new)):
        return True
    known, names = set(map(_text, old)), set(_bound(old))
    sources = _sources(old)
    for each in (each for each in new if _text(each) not in known):
        if isinstance(each, _Import):
            if any(sources.get(name, own) != own for name, own in _sources([each]).items()):
                return True
        elif getattr(each, "name", None) not in had and _acts_on_others(each, names):
            return True
    return False


def _without_new_cases(new: list[ast.stmt], old: Sequence[ast.stmt]) -> list[ast.stmt]:
    """With each named table of parameters as it was, if it has only gained rows."""
    decorators = (_text(d) for each in _definitions(old).values() for d in each.decorator_list)
    used = {word for text in decorators if "parametrize(" in text for word in re.split(r"\W", text)}
    tables = {name: (each, rows) for each in old for name, rows in _table(each) if name in used}

    def as_it_was(statement: ast.stmt) -> ast.stmt:
        for name, rows in _table(statement):
            if name in tables and tables[name][1] <= rows:
                return tables[name][0]
        return statement

    return list(map(as_it_was, new))


def _table(statement: ast.stmt) -> Iterator[tuple[str, set[str]]]:
    """Its name and rows, if it assigns a list."""
    match statement:
        case ast.Assign(targets=[ast.Name(name)], value=ast.List(rows) | ast.Tuple(rows)):
            yield name, set(map(_text, rows))


def _weakens(old: _Definition, new: _Definition) -> bool:
    if type(old) is not type(new) or not _keeps_decorators(old, new):
        return True
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        has_same_bases = [*map(_text, old.bases)] == [*map(_text, new.bases)]
        return not has_same_bases or _weakens_body(old.body, new.body)
    was, now = _meaningful(old.body), _meaningful(new.body)
    # A test may gain assertions anywhere, and anything at its end, where the old ones have run.
    remaining = iter(now)
    for statement in was:
        for candidate in remaining:
            if _text(candidate) == _text(statement):
                break
            if not _is_assertion(candidate):
                return True
        else:
            return True
    return any(isinstance(node, ast.Yield) for each in remaining for node in ast.walk(each))


def _is_assertion(statement: ast.stmt) -> bool:
    return bool(re.match(r"assert\b|self\.assert|print\(", _text(statement)))


def _keeps_decorators(old: _Definition, new: _Definition) -> bool:
    was, now = old.decorator_list, new.decorator_list
    return len(was) == len(now) and all(map(_keeps_cases, was, now))


def _keeps_cases(old: ast.expr, new: ast.expr) -> bool:
    """A table of parameters may gain rows."""
    match old, new:
        case (
            ast.Call(args=[names, ast.List(was) | ast.Tuple(was), *_]),
            ast.Call(args=[new_names, ast.List(now) | ast.Tuple(now), *_]),
        ) if "parametrize(" in _text(old) and "parametrize(" in _text(new):
            return _text(names) == _text(new_names) and {*map(_text, was)} <= {*map(_text, now)}
    return _text(old) == _text(new)


def _acts_on_others(statement: ast.stmt, names: set[str]) -> bool:
    """Whether a new statement can change what the earlier tests do. `names` are theirs."""
    text = _text(statement)
    if _REACHES_EVERY_TEST.search(text) or names & set(_bound([statement])):
        return True
    return not isinstance(statement, _Definition) and bool(_LEAVES.search(text))


def _bound(statements: Sequence[ast.stmt]) -> Iterator[str]:
    """The names that these statements define, replace or patch."""
    yield from _sources(statements)
    for statement in statements:
        if isinstance(statement, _Definition):
            yield statement.name
            continue
        for node in ast.walk(statement):
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                yield re.split(r"\W", _text(node))[0]


def _sources(statements: Sequence[ast.stmt]) -> dict[str, str]:
    """Each imported name, with the module that it comes from."""
    imports = (each for each in statements if isinstance(each, _Import))
    return {
        alias.asname or alias.name: getattr(each, "module", None) or alias.name
        for each in imports
        for alias in each.names
    }


def _definitions(statements: Sequence[ast.stmt]) -> dict[str, _Definition]:
    return {each.name: each for each in statements if isinstance(each, _Definition)}


def _meaningful(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Without docstrings and `pass`."""
    return [
        each
        for each in statements
        if not isinstance(each, ast.Pass)
        and not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
    ]


def _text(node: ast.AST) -> str:
    """The same, however the source was formatted."""
    return ast.unparse(node)
