"""The wait that a provider asked for, in a header, a field or a sentence."""

import re
from datetime import UTC, datetime
from functools import cache

from nexuscore.core.diagnosis.patterns import Pattern

_MAX_WAIT_S = 366 * 86_400
_SECONDS_IN = {
    0.001: r"milli\w+|ms(?:ecs?)?|毫秒|ミリ秒",
    1: r"se[ckg]\w*|s|秒|초|секунд\w*",
    60: r"min\w*|m|分钟|分鐘|分|분|минут\w*",
    3600: r"hours?|hrs?|h|stunden?|heures?|horas?|小时|小時|時間|시간|час\w*",
    86_400: r"days?|d|天|日",
}
_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
_UNIT = rf"(?:{'|'.join(_SECONDS_IN.values())})(?![a-z])"
_SPAN = rf"((?:{_NUMBER} ?{_UNIT}(?:,? (?:and )?)?){{1,4}})"
_IS = r"""[\\"' ]{0,4}[:=,][\\"' \[]{0,5}"""
_DATE = r"([a-z]{3}, \d\d [a-z]{3} \d{4} [\d:]{8} gmt)"

# In order of precedence, each with the unit of a bare number.
_FORMS = (
    (rf"(?:retry[-_]?after[-_]?ms|x-amz-retry-after){_IS}({_NUMBER})", "ms"),
    (rf"retry[-_]?after(?:[-_]?s|[-_]?seconds)?{_IS}(?:{_SPAN}|{_DATE}|({_NUMBER}))", "s"),
    (rf"retry_?delay(?:{_IS}{_SPAN}|\s*\{{\s*seconds: ({_NUMBER}))", "s"),
    (rf"resets?_in_seconds{_IS}({_NUMBER})", "s"),
    (
        r"(?:\btry again|\bretry|\bresets?|available(?: again)?|réessaye[rz]|de nuevo|novamente"
        r"|riprova|повторите(?: \w+)?) (?:in|after|dans|en|em|tra|через):? "
        rf"(?:about |approximately |~)?{_SPAN}",
        "s",
    ),
    (rf"(?:please wait|\bwait|warten sie|patiente[rz]|espere) (?:for |at least )?{_SPAN}", "s"),
    (rf"{_SPAN} ?(?:[后後]に?.{{0,6}}(?:试|試|リトライ)|후에? ?다시|erneut|待って)", "s"),
)
_MENTIONS_A_WAIT = Pattern(
    "retry|again|reset|wait|available|essaye|nuevo|novamente|riprova|повтор|warten|patiente|espere",
    "erneut|[后後후待]",
)


def stated_wait_s(text: str) -> float | None:
    """Seconds to wait, if `text` asks for it. "Retrying in 2s" is only a client's plan."""
    text = text.lower()
    if not _MENTIONS_A_WAIT.found_in(text):
        return None
    for gate, form, unit in _forms():
        if gate.found_in(text) and (match := form.search(text)):
            value = next(filter(None, match.groups()))
            if value.endswith("gmt"):
                return _seconds_until(value, text)
            return _seconds(value + unit if value[-1].isdigit() else value)
    return None


@cache
def _forms() -> list[tuple[Pattern, re.Pattern[str], str]]:
    """Each form twice: the fast engine rules it out, and Python's reads its value."""
    gates = (Pattern(form.replace("(?![a-z])", "").replace(r"\w", r"\S")) for form, _ in _FORMS)
    return [
        (gate, re.compile(form), unit) for gate, (form, unit) in zip(gates, _FORMS, strict=True)
    ]


def _seconds(span: str) -> float:
    total = sum(
        float(number) * next(s for s, names in _SECONDS_IN.items() if re.fullmatch(names, unit))
        for number, unit in re.findall(rf"({_NUMBER}) ?({_UNIT})", span)
    )
    return min(round(total, 6), _MAX_WAIT_S)


def _seconds_until(date: str, text: str) -> float | None:
    """Counted from the response's own Date if there is one, since clocks differ and logs age."""
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    sent = re.search(rf"\bdate{_IS}{_DATE}", text)
    try:
        now = parsedate_to_datetime(sent[1]) if sent else datetime.now(UTC)
        return min(max((parsedate_to_datetime(date) - now).total_seconds(), 0), _MAX_WAIT_S)
    except ValueError:
        return None
