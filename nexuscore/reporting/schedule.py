"""A task's schedule: a cron expression, optionally after `TZ=Area/City `."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

MAX_SCHEDULE_CHARS = 200
_FORM = "a cron expression of five fields, such as '0 3 * * *' or 'TZ=Asia/Tokyo 0 3 * * 1-5'"
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule(NamedTuple):
    expression: str
    zone: tzinfo

    @classmethod
    def parse(cls, text: str) -> Self:
        """Without a zone it is in UTC, as on GitHub. Raises a `ValueError` that says why."""
        fields, zone = text.split(), None
        if fields and fields[0].startswith(("TZ=", "CRON_TZ=")):
            zone = _zone(fields.pop(0).partition("=")[2])
        expression = _SHORTHANDS.get(" ".join(fields), " ".join(fields))
        if len(text) > MAX_SCHEDULE_CHARS or len(expression.split()) != 5:
            raise ValueError(f"must be {_FORM}")
        try:
            CronSim(expression, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"must be {_FORM} ({str(error).lower()})") from None
        return cls(expression, zone or UTC)

    def after(self, moment: datetime) -> Iterator[datetime]:
        return (at.astimezone(UTC) for at in CronSim(self.expression, moment.astimezone(self.zone)))

    def before(self, moment: datetime) -> Iterator[datetime]:
        times = CronSim(self.expression, moment.astimezone(self.zone), reverse=True)
        return (at.astimezone(UTC) for at in times)


def is_schedule(text: str) -> bool:
    try:
        Schedule.parse(text)
    except ValueError:
        return False
    return True


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must name a known time zone, such as TZ=Asia/Tokyo") from None
