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
# Spellings that dateutil lacks or misreads, each with one that it knows.
_RESPELLINGS = {
    r"\([月火水木金土日]\)|[月火水木金土日]曜日?": " ",
    r"^(\d\d) ?年": r"20\1年",
    r"(\d+) ?年 ?(\d+) ?月 ?(\d+) ?日": r"\1-\2-\3 ",
    r"(\d+)時 ?(\d+)分 ?([\d.]+)秒": r"\1:\2:\3",
    r"(\d+)時 ?(\d+)分?": r"\1:\2",
    r"午前 ?([\d:.]+)": r" \1 AM",
    r"午後 ?([\d:.]+)": r" \1 PM",
    r"([AP])\.M\b\.?": r"\1M",
    r"(?<![\d:])((?:1[3-9]|2\d):[\d:.]+) ?PM": r"\1",
    r"\b(?:TUES|THURS?)\b": " ",
    # It would read GMT-0800 as POSIX does, eight hours east.
    r"(?:GMT|UTC) ?(?=[+-]\d)": "",
    # After an offset, the zone's name in brackets adds nothing.
    r"([+-]\d\d:?\d\d) ?\(.*\)$": r"\1",
    r"[()]": " ",
    r"(?<=\d)([./]) (?=\d\d?[./]|\d{4})": r"\1",
}
# A date of three numbers, of which the first could be the day, the month or the year.
_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./ -])(\d\d?)\2(\d{4}|\d\d?)(?![\d:])")
_MAX_TIME_CHARS = 100
_ERA = re.compile(r"^(令和|平成|[RH])\s*(\d{1,2}|元)")
_YEAR_BEFORE_ERA = {"令和": 2018, "R": 2018, "平成": 1988, "H": 1988}
_SERIAL_ZERO = datetime.combine(date(1899, 12, 30), time())
_DEFAULT_DAYS = [datetime.combine(day, time()) for day in (date(2000, 1, 1), date(2004, 3, 2))]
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
    text = unicodedata.normalize("NFKC", text).strip().upper()
    if len(text) > _MAX_TIME_CHARS:
        return {}
    with suppress(ValueError, OverflowError, OSError):
        if moment := _unmistakable_time(text):
            return dict.fromkeys(DateOrder, moment)
    text = _ERA.sub(_western_year, text)
    for spelling, known in _RESPELLINGS.items():
        text = re.sub(spelling, known, text)
    spelled = {order: _with_year_first(text, order) for order in DateOrder}
    moments = {each: _parsed(each) for each in set(spelled.values()) if each}
    return {order: moment for order, each in spelled.items() if (moment := moments.get(each))}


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
    for number in () if "E" in text else number_readings(text).values():
        if 25_569 <= number < 100_000:
            # Days, as spreadsheets count them. They keep about a millisecond.
            return _SERIAL_ZERO + timedelta(milliseconds=round(number * 86_400_000))
        if 10**8 <= number < 10**10 or 10**11 <= number < 10**13:
            return datetime.fromtimestamp(float(number / (1 if number < 10**10 else 1000)), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def _with_year_first(text: str, order: DateOrder) -> str:
    """Empty if the date is not in `order`. Left to itself, dateutil would try another."""
    if not (short := _SHORT_DATE.search(text)):
        return text
    year, month, day = (short.group(1, 3, 4)[order.index(letter)] for letter in "ymd")
    if len(year) == 1 or int(month) > 12 or len(day) > 2:
        return ""
    return text.replace(short[0], f"{year if len(year) == 4 else '20' + year}-{month}-{day}", 1)


def _parsed(text: str) -> datetime | None:
    # Imported here, since `nexus --help` loads this module.
    from dateutil.parser import parse  # type: ignore[import-untyped]

    with suppress(ValueError, ArithmeticError):
        # What is missing comes from the default, so only a whole date is the same with both.
        one, other = (parse(text, default=day, tzinfos=_zone) for day in _DEFAULT_DAYS)
        return one if one == other else None
    return None


def _zone(name: str | None, offset_s: int | None) -> timezone | None:
    """Most abbreviations, such as CST and IST, stand for several zones."""
    if offset_s is not None:
        return timezone(timedelta(seconds=offset_s))
    if name not in (None, "JST"):
        raise ValueError(name)
    return timezone(timedelta(hours=9)) if name else None


def _western_year(era: re.Match[str]) -> str:
    return str(_YEAR_BEFORE_ERA[era[1]] + int(era[2].replace("元", "1")))
