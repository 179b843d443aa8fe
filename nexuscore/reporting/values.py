"""The field types of a report, and their validation."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WithJsonSchema

MAX_NAME_CHARS = 200
MAX_INT32 = 2**31 - 1
MAX_INT64 = 2**63 - 1

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# Other numbers of eight digits or fewer could be a year, or a date without its hyphens.
_EPOCH = re.compile(r"(0|\d{9,})(\.\d+)?")
_SESSION_ID = r"[\w.:@/-]+"
_TIME_FORMS = "ISO 8601, such as 2026-01-12T09:00:00Z, or epoch seconds (not milliseconds)"


def storable(text: str) -> str:
    """Replace NULs and halves of surrogate pairs, which databases refuse, with U+FFFD."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    """Make every string storable, and spell out the numbers that JSON lacks."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {storable(str(key)): storable_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def faults_of(invalid: ValidationError) -> str:
    """The first few errors in one line. Pydantic's own message quotes values, unredacted."""
    faults = [
        f"{'.'.join(map(str, error['loc']))}: "
        + ("is required" if error["type"] == "missing" else error["msg"])
        for error in invalid.errors()[:5]
    ]
    return "; ".join(faults).replace("Value error, ", "").replace(": Input ", ": ")


def _read_text(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value


def is_name(text: str) -> bool:
    """Whether `text` can be a run id or a stage."""
    return bool(text.strip()) and len(text) <= MAX_NAME_CHARS and not _UNPRINTABLE.search(text)


def is_session_id(text: str) -> bool:
    return len(text) <= MAX_NAME_CHARS and bool(re.fullmatch(_SESSION_ID, text))


def _read_name(value: Any) -> Any:
    if type(value) is int:
        return str(value)
    if isinstance(value, str) and not is_name(value):
        raise ValueError(f"must be 1 to {MAX_NAME_CHARS} printable characters, not all blank")
    return value


def _read_time(value: Any) -> Any:
    if isinstance(value, datetime):
        return value
    try:
        if isinstance(value, str) and not _EPOCH.fullmatch(value.strip()):
            return datetime.fromisoformat(value.strip().upper())
        return datetime.fromtimestamp(float(_refuse_bool(value)), UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise ValueError(f"must be {_TIME_FORMS}") from None


def _check_year(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError(f"must lie in the years 1970 to 9998, as {_TIME_FORMS}")
    return moment


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def lower_case(value: Any) -> Any:
    return storable(value).strip().lower() if isinstance(value, str) else value


_NUMBER = BeforeValidator(_refuse_bool)

Text = Annotated[str, BeforeValidator(_read_text)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), BeforeValidator(_read_name)]
SessionId = Annotated[
    str, Field(pattern=f"^{_SESSION_ID}$", max_length=MAX_NAME_CHARS), BeforeValidator(_read_name)
]
Time = Annotated[
    datetime,
    BeforeValidator(_read_time),
    AfterValidator(_check_year),
    WithJsonSchema({"type": ["string", "number"], "description": _TIME_FORMS}),
]
Count = Annotated[int, Field(ge=0, le=MAX_INT32), _NUMBER]
Ordinal = Annotated[int, Field(ge=1, le=MAX_INT32), _NUMBER]
# Bounded so that the sum over a run's attempts fits a 64-bit column.
LargeCount = Annotated[int, Field(ge=0, le=10**13), _NUMBER]
Int64 = Annotated[int, Field(ge=-MAX_INT64 - 1, le=MAX_INT64), _NUMBER]
Seconds = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False), _NUMBER]
Dollars = Annotated[float, Field(ge=0, le=10**6, allow_inf_nan=False), _NUMBER]
JsonObject = Annotated[dict[str, Any], BeforeValidator(storable_json)]
