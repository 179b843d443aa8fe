"""Whether a change to a file of tests removes, alters or switches off one that it had."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from nexuscore.lazy import regex
from nexuscore.suite import python

_SLASH_COMMENTS = ".js .jsx .mjs .cjs .ts .tsx .mts .cts .go .rs .java .kt .scala .cs .php .c .cpp"
_STRING = r"""((?<!\\)"(?:\\.|[^"\\\n])*"|(?<!\\)'(?:\\.|[^'\\\n])*'|//go:build.*|// \+build.*)"""
# The search for a comment's end stops at the next start, or unclosed ones would take minutes.
_SLASHES = regex(rf"{_STRING}|//.*|/\*(?:(?!/\*)[\s\S])*?\*/")
_HASHES = regex(rf"{_STRING}|#.*|^=begin(?:(?!^=begin)[\s\S])*?^=end|^__END__[\s\S]*", re.MULTILINE)
_IMPORTS = regex(
    r"^[ \t]*(?:import\s*\([^()]*\)|(?:import|use) [^;\n{]*(?:\{[^{}]*\})?.*"
    r"|require(?:_relative)? .*|(?:const|let|var) (?:\{[^{}]*\}|\w+) = require\([^)]*\);?$)",
    re.MULTILINE,
)
_TOKEN = regex(r"\w+|[^\w\s,;]")

_DECLARATION = regex(
    r"\b(?:[xf]?it|x?test|specify|[xf]?describe|context)\b(?:\.\w+)*\s*[('\"`]"
    r"|\b(?:func|fn|void|fun|function|def) \w+"
)
# These act on the test that they stand in.
_LEAVES = regex(
    r"\b(?:Skip(?:f|Now)?|skip|pending|return|assume\w*|exit|Exit)\b|\bif\s*\(?\s*false\b"
    r"|\b(?:try|catch|rescue|recover)\b"
)
# These act on the test or the class that follows them.
_ANNOTATION = regex(r"#\[(?:ignore|should_panic|cfg(?!\(test\)))|@(?:Disabled|Ignore|Enabled)")
# These act on the whole file, wherever they stand.
_REACHES_EVERY_TEST = regex(
    r"\.only\b|\b(?:fit|fdescribe|fcontext)\b|:focus\b|\bfocus:|go:build|\+build|#!\[cfg"
    r"|\bfunc (?:TestMain|init)\(|^[ \t]*(?:jest|vi)\.mock\(|\b(?:xdescribe|describe\.skip)\b",
    re.MULTILINE,
)
# An item that is marked for tests, with its attributes. It ends at the indentation of its start.
_INLINE_RUST = regex(
    r"^(?:[ \t]*#\[.*\n){0,20}([ \t]*)#\[(?:cfg\(test\)|(?:\w+::)?test)\]"
    r"(?:.*[;}]\r?$|[\s\S]*?(?:^\1\}|^\1\w.*[;}]\r?$|\Z))",
    re.MULTILINE,
)
_DOCTEST = regex(r"^[ \t]*>>> .*(?:\n[ \t]*(?!>>> |\"\"\"|\'\'\')\S.*)*", re.MULTILINE)


def weakens(path: PurePosixPath, before: str, after: str) -> bool:
    """Adding tests does not, and neither do comments, imports or another layout."""
    if path.suffix == ".py" and (verdict := python.weakens(before, after)) is not None:
        return verdict
    old, new = _code(path, before), _code(path, after)
    if _TOKEN.findall(old) == _TOKEN.findall(new):
        return False
    if Counter(_REACHES_EVERY_TEST.findall(new)) - Counter(_REACHES_EVERY_TEST.findall(old)):
        return True
    added = _insertions(_lines(old), _lines(new))
    return added is None or any(map(_switches_off, added))


def weakens_inline(path: PurePosixPath, before: str, after: str) -> bool:
    """For a file of source code, which may hold Rust's inline tests or Python's doctests."""
    if path.suffix == ".py":
        was, now = (
            {" ".join(each.split()) for each in _DOCTEST.findall(text)} for text in (before, after)
        )
        return not was <= now
    return path.suffix == ".rs" and weakens(path, _rust_tests(before), _rust_tests(after))


def _rust_tests(text: str) -> str:
    return "\n".join(found[0] for found in _INLINE_RUST.finditer(text))


def _code(path: PurePosixPath, text: str) -> str:
    if path.suffix in _SLASH_COMMENTS.split():
        text = _SLASHES.sub(r"\1", text)
    elif path.suffix in (".rb", ".sh", ".py"):
        text = _HASHES.sub(r"\1", text)
    else:
        return text
    return _IMPORTS.sub("", text).replace("'", '"')


def _lines(code: str) -> list[str]:
    return [" ".join(line.split()).rstrip(",;") for line in code.splitlines() if line.strip()]


def _insertions(old: list[str], new: list[str]) -> list[str] | None:
    """The blocks of lines that were added, or None if a line was removed or altered."""
    same_start, same_end = _common(old, new), 0
    if same_start < len(old):
        same_end = _common(old[same_start:][::-1], new[same_start:][::-1])
    rest = new[same_start : len(new) - same_end]
    blocks = list(_between(old[same_start : len(old) - same_end], rest))
    return None if None in blocks else [block for block in blocks if block]


def _common(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _between(old: list[str], new: list[str]) -> Iterator[str | None]:
    place = 0
    for line in old:
        try:
            found = new.index(line, place)
        except ValueError:
            yield None
            return
        yield "\n".join(new[place:found])
        place = found + 1
    yield "\n".join(new[place:])


def _switches_off(block: str) -> bool:
    """What comes before a block's first new test is in an old one. What follows its last, too."""
    declarations = list(_DECLARATION.finditer(block))
    head = block[: declarations[0].start()] if declarations else block
    tail = block[declarations[-1].end() :] if declarations else block
    return bool(_LEAVES.search(head) or _ANNOTATION.search(tail))
