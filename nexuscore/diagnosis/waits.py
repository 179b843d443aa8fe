"""The wait that a provider asked for, in a header, a field or a sentence."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache

from nexuscore.diagnosis.patterns import Pattern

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
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RESET_EPOCH = rf"(?i)(?:resets?_?at{_IS}|limit reached\|)(\d{{10}})\b"
_RESET_TIME = (
    r"(?i)(?:resets?|try again)(?: at| on)? "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)\w*,? (?:\d{{4}} )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?(?: \((?P<zone>\w[\w/+-]*)\))?"
)
# A time is given to the minute, so one that has just passed does not mean tomorrow.
_JUST_PASSED = timedelta(minutes=2)
_MENTIONS_A_WAIT = Pattern(
    "limit reached|retry|again|reset|wait|available|essaye|nuevo|novamente|riprova|повтор|warten",
    "patiente|espere|erneut|[后後후待]",
)


def stated_wait_s(text: str, *, now: datetime | None = None) -> float | None:
    """Seconds to wait, if `text` asks for it. "Retrying in 2s" is only a client's plan."""
    original, text = text, text.lower()
    if not _MENTIONS_A_WAIT.found_in(text):
        return None
    for gate, form, unit in _forms():
        if gate.found_in(text) and (match := form.search(text)):
            value = next(filter(None, match.groups()))
            if value.endswith("gmt"):
                return _seconds_until(value, text)
            return _seconds(value + unit if value[-1].isdigit() else value)
    return _seconds_until_reset(original, now or datetime.now(UTC))


def _seconds_until_reset(text: str, now: datetime) -> float | None:
    """From an epoch time or a time of day. Without a zone, that is in this machine's."""
    if epoch := re.search(_RESET_EPOCH, text):
        return min(max(int(epoch[1]) - now.timestamp(), 0), _MAX_WAIT_S)
    if not (found := re.search(_RESET_TIME, text)) or not (found["half"] or found["minute"]):
        return None
    from zoneinfo import ZoneInfo  # Rarely needed.

    hour, half = int(found["hour"]), (found["half"] or "").lower()
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    try:
        now = now.astimezone(ZoneInfo(found["zone"]) if found["zone"] else None)
        reset = now.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
        if found["month"]:
            month = _MONTHS.index(found["month"].lower()) + 1
            reset = reset.replace(now.year + (month < now.month), month, int(found["day"]))
        elif reset < now - _JUST_PASSED:
            reset += timedelta(days=1)
    except (ValueError, LookupError, OSError):
        return None
    return max(reset.timestamp() - now.timestamp(), 0)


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
