"""HTTP statuses in an error's message. A number is one only if the words around it say so."""

import re
from itertools import islice

from nexuscore.diagnosis.patterns import Pattern

_MOST_NUMBERS = 50
_NUMBER = re.compile(r"(?<!\w)[45]\d\d(?!\w)", re.ASCII)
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


def statuses_in(message: str) -> tuple[int, ...]:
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
