"""Numbers and times as people and spreadsheets write them. Nothing ambiguous is guessed."""

import calendar
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import StrEnum


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Ambiguous(ValueError):
    """The text can be read in several ways, and `flag` settles which."""

    def __init__(self, message: str, flag: str) -> None:
        super().__init__(message)
        self.flag = flag


def _number_pattern(group: str, mark: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}"
    return re.compile(rf"(?=\D*\d)([+-]?(?:{whole}))(?:[{mark}](\d*))?([eE][+-]?\d{{1,2}})?")


_NUMBERS = {
    DecimalMark.POINT: _number_pattern(",", "."),
    DecimalMark.COMMA: _number_pattern(".", ","),
}
_CLOCK = re.compile(
    r"(?P<before>午前|午後)?\s*(?<![\d:])(?P<hour>\d{1,2})[:時]\s*(?P<minute>\d{1,2})"
    r"(?:[:分]\s*(?P<second>\d{1,2}(?:[.,]\d+)?)秒?|分)?\s*(?:(?P<after>[ap])\.?m\b\.?)?\s*"
    # After an offset, the zone's name in brackets adds nothing.
    r"\(?(?P<zone>z\b|utc|gmt|jst)?\s*(?:(?P<offset>[+-]\d\d?(?::?\d\d)?(?!\d))(?:\s*\(.*\))?)?"
)
_FILLER = re.compile(
    r"\([月火水木金土日]\)|[月火水木金土日]曜日?|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|\b(?:at|of)\b|(?<=\d)(?:st|nd|rd|th|t)\b"
)
_ERA = re.compile(r"^(令和|平成|[rh])\s*(\d{1,2}|元)")
_YEAR_BEFORE_ERA = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988}
_MONTHS = "january february march april may june july august september october november december"
_SERIAL_ZERO = datetime.combine(date(1899, 12, 30), time())
_NOT_A_TIME = "is not a date that Nexus can read; write it like 2026-01-12 09:00:00"


def number_readings(text: str) -> dict[DecimalMark, Decimal]:
    """What `text` means under each decimal mark that can explain it."""
    text = unicodedata.normalize("NFKC", text).strip()
    return {
        mark: Decimal(f"{re.sub(r'[^0-9+-]', '', parts[1])}.{parts[2] or 0}{parts[3] or ''}")
        for mark, pattern in _NUMBERS.items()
        if (parts := pattern.fullmatch(text))
    }


def read_number(text: str, mark: DecimalMark | None = None) -> Decimal:
    """`mark` decides only where the text itself does not."""
    readings = number_readings(text)
    if not readings:
        raise ValueError("is not a number")
    if mark in readings:
        return readings[mark]
    if len(set(readings.values())) > 1:
        ways = " or ".join(
            f"{value.normalize():f} (--decimal {m})" for m, value in readings.items()
        )
        raise Ambiguous(f"can be {ways}", "--decimal")
    return next(iter(readings.values()))


def time_readings(text: str) -> dict[DateOrder, datetime]:
    """What `text` means in each order that can explain it. A time without a zone gets none."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    with suppress(ValueError, OverflowError, OSError):
        if moment := _unmistakable_time(text):
            return dict.fromkeys(DateOrder, moment)
        clock = _CLOCK.search(text)
        days = _day_readings(_CLOCK.sub(" ", text, count=1))
        at = _time_of_day(clock) if clock else time()
        return {order: datetime.combine(day, at) for order, day in days.items()}
    return {}


def read_time(text: str, orders: Collection[DateOrder] = ()) -> datetime:
    """With `orders`, the date must be in one of them."""
    readings = time_readings(text)
    if not readings:
        raise ValueError(_NOT_A_TIME)
    readings = {order: t for order, t in readings.items() if order in orders or not orders}
    if not readings:
        raise ValueError(f"is no date in the order {' or '.join(sorted(orders))}")
    if len(set(readings.values())) > 1:
        ways = " or ".join(
            f"{t.day} {calendar.month_name[t.month]} {t.year} (--date-order {order})"
            for order, t in readings.items()
        )
        raise Ambiguous(f"is ambiguous: it can be {ways}", "--date-order")
    return next(iter(readings.values()))


def _unmistakable_time(text: str) -> datetime | None:
    if re.fullmatch(r"\d{14}", text):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    # An exponent means that a spreadsheet has rounded the time away.
    for number in () if "e" in text else number_readings(text).values():
        if 25_569 <= number < 100_000:
            # Days, as spreadsheets count them. They keep about a millisecond.
            return _SERIAL_ZERO + timedelta(milliseconds=round(number * 86_400_000))
        if 10**8 <= number < 10**10 or 10**11 <= number < 10**13:
            return datetime.fromtimestamp(float(number / (1 if number < 10**10 else 1000)), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    return None


def _time_of_day(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if (half := clock["before"] or clock["after"]) and hour <= 12:
        hour = hour % 12 + (12 if half in ("午後", "p") else 0)
    second, _, fraction = (clock["second"] or "0").replace(",", ".").partition(".")
    microsecond = int(fraction[:6].ljust(6, "0"))
    return time(hour, int(clock["minute"]), int(second), microsecond, _zone(clock))


def _zone(clock: re.Match[str]) -> timezone | None:
    if offset := clock["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        return timezone(int(f"{offset[0]}1") * timedelta(hours=int(hours), minutes=int(minutes)))
    if clock["zone"]:
        return timezone(timedelta(hours=9)) if clock["zone"] == "jst" else UTC
    return None


def _day_readings(text: str) -> dict[DateOrder, date]:
    text = _ERA.sub(_western_year, _FILLER.sub(" ", text).strip())
    parts = re.findall(r"\d+|[^\W\d年月日]+", text)
    if len(parts) != 3:
        return {}
    if names := [part for part in parts if not part.isdigit()]:
        first, second = (part for part in parts if part != names[0])
        day, year = (second, first) if len(first) == 4 else (first, second)
        return dict.fromkeys(DateOrder, _day(year, _month_number(names[0]), day))
    if len(parts[0]) == 4 or "年" in text:
        return dict.fromkeys(DateOrder, _day(*parts))
    readings = {}
    for order in DateOrder:
        with suppress(ValueError):
            readings[order] = _day(*(parts[order.index(letter)] for letter in "ymd"))
    return readings


def _day(year: str, month: str, day: str) -> date:
    if len(year) not in (2, 4):
        raise ValueError(year)
    return date(int(year) + (2000 if len(year) == 2 else 0), int(month), int(day))


def _month_number(name: str) -> str:
    [number] = (n for n, month in enumerate(_MONTHS.split(), 1) if month.startswith(name))
    return str(number)


def _western_year(era: re.Match[str]) -> str:
    return str(_YEAR_BEFORE_ERA[era[1]] + int(era[2].replace("元", "1")))
