"""One error, parsed into the fields that the rules test."""

import re
from itertools import islice
from typing import NamedTuple

from nexuscore.diagnosis.normalize import wording
from nexuscore.diagnosis.parsers.tools import source_of
from nexuscore.diagnosis.patterns import Pattern
from nexuscore.lazy import regex

_TYPE = regex(r"(?:uncaught |unhandled exception\. )?(?:[\w$]++\.)*+([\w$]++)(?::|$)")
_CODE = regex(r"""\bcode["']?[:= ] ?["']?([a-z][a-z_\d]++)""")

_MOST_NUMBERS = 50
_NUMBER = regex(r"(?<!\w)[45]\d\d(?!\w)", re.ASCII)
_HAS_NUMBER = Pattern(r"\b[45]\d\d\b")
_BEFORE = Pattern(
    r"((\bhttp(/[\d.]+)?|status([ _]?code)?|\bcode|error|exception|\bresponse"
    r"|\b(returned|responded|answered|replied|failed|rejected)( with)?"
    r"|\b(got|received)( an?)?|\b(mã|kod|código|codice)|код|코드|状态码|错误码?"
    r"|ステータス(コード)?|エラー"
    r"|fehler|erreur|errore|erro|ошибка|오류|에러|錯誤|błąd|hata|lỗi|fout|\bfel)"
    r"""[ :=："'(\[\]（-]{0,5}|": |^\[?|(unauthori[sz]ed|forbidden) \()$"""
)
_AFTER = Pattern(
    r"^\W+((client|server) error|status code|unauthori[sz]ed|unauthenticated|forbidden|too many"
    r"|resource.exhausted|rate.limit|(request|gateway) time|a timeout|bad (request|gateway)"
    r"|(page )?not found|method not|unprocessable|internal|service|unavailable|overloaded"
    r"|web server|error responses)"
)
_IN_BRACKETS = Pattern(r"(^| )\((40[123]|429|50[234]|529)\)$")
_ENDS_FAILURE = Pattern(r"\bfailed to [\w ]+: (40[0134]|429|50[0234])$")


class ParsedError(NamedTuple):
    """All text is in lower case."""

    message: str
    source: str = ""
    """The kind of tool that said it, such as `git` or `installer`, where its form shows that."""
    type: str = ""
    """The exception's name, without its module."""
    statuses: tuple[int, ...] = ()
    """HTTP statuses. A gateway can quote one inside another."""
    code: str = ""
    """As in `npm error code ETARGET`, or `"code": "insufficient_quota"`."""
    frames: str = ""
    """The Python traceback that leads to it."""


def parse_error(text: str, *, status: int | None = None, above: str = "") -> ParsedError:
    """A known `status` overrides any in the text. `above` is what precedes it in its log."""
    message = wording(text)
    name, code = _TYPE.match(message), "code" in message and _CODE.search(message)
    return ParsedError(
        message,
        source=source_of(text, above),
        type=name[1] if name else "",
        statuses=(status,) if status else statuses_in(message),
        code=code[1] if code else "",
        frames=above.lower() if '  File "' in above else "",
    )


def statuses_in(message: str) -> tuple[int, ...]:
    """A number is an HTTP status only if the words around it say so."""
    numbers = islice(_NUMBER.finditer(message), _MOST_NUMBERS)
    found = filter(_is_status, numbers) if _HAS_NUMBER.found_in(message) else ()
    return tuple(dict.fromkeys(int(number[0]) for number in found))


def _is_status(number: re.Match[str]) -> bool:
    text, (start, end) = number.string, number.span()
    return (
        _BEFORE.found_in(text[max(start - 40, 0) : start])
        or _AFTER.found_in(text[end : end + 40])
        or _ENDS_FAILURE.found_in(text[max(start - 60, 0) : end + 1])
        or _IN_BRACKETS.found_in(text[max(start - 2, 0) : end + 1])
    )
