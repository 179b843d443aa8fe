"""Read another program's JSON. A value of the wrong type counts as missing."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic_core import from_json

Event = dict[str, Any]

# Beyond these, a figure is a mistake and would only get the whole report refused.
_MAX_COUNT = 2**31 - 1
_MAX_DOLLARS = 10**6
_YEARS_2001_TO_2100 = (10**9, 4.1 * 10**9)


def parse(line: bytes) -> Event | None:
    try:
        record = from_json(line.removeprefix(b"\xef\xbb\xbf"))
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


def mapping(value: object) -> Event:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def text_of(content: object) -> str:
    """The text of a message, which is a string or a list of blocks."""
    blocks = (text(mapping(block).get("text")) for block in items(content))
    return text(content) or "".join(filter(None, blocks))


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MAX_COUNT else None


def dollars(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= _MAX_DOLLARS else None


def seconds(milliseconds: object) -> float | None:
    is_amount = isinstance(milliseconds, int | float) and 0 <= milliseconds <= _MAX_COUNT
    return round(milliseconds / 1000, 3) if is_amount else None  # type: ignore[operator]


def moment(value: object) -> float | None:
    """Epoch seconds, from those, from epoch milliseconds or from ISO 8601."""
    earliest, latest = _YEARS_2001_TO_2100
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            value = datetime.fromisoformat(value).timestamp()
    if not isinstance(value, int | float) or abs(value) > latest * 1000:
        return None
    return next((at for at in (value, value / 1000) if earliest <= at <= latest), None)


def with_status(message: str, status: object) -> str:
    """Put an HTTP status that came in a field of its own where diagnosis will see it."""
    if type(status) is int and 400 <= status < 600 and str(status) not in message:
        return f"{message} (HTTP {status})"
    return message
