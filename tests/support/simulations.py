"""Seeded comparisons and schedules, which tests run in small numbers and benchmarks in large."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from metrics.rollups.tallies import task_entries
from metrics.tasks.expectation import by_rhythm, by_schedule
from metrics.tasks.results import Results
from nexuscore.reporting.schedule import Schedule

FIRST_DAY = date(2026, 3, 2)
SIDE_DAYS = 10
# New York's clocks go forward in the third week.
START = datetime(2026, 2, 16, tzinfo=UTC)
CRONS = {
    "hourly": "17 * * * *",
    "office hours": "0 9-17 * * 1-5",
    "nightly": "0 3 * * *",
    "nightly in New York": "TZ=America/New_York 30 2 * * *",
    "weekdays": "0 6 * * 1-5",
    "weekly": "0 8 * * 1",
}


def random_side(rng, rates, *, runs=400, mix=None, later=False, outage=0.0):
    """Runs of tasks with these true rates. `outage` is the share of one day that is lost."""
    days, bad_day = defaultdict(Counter), rng.randrange(SIDE_DAYS)
    for task in rng.choices(range(len(rates)), mix, k=runs):
        day = rng.randrange(SIDE_DAYS)
        if rng.random() < (outage if day == bad_day else 0):
            ending = "failed", "server_error"
        else:
            ending = ("succeeded", "") if rng.random() < rates[task] else ("failed", "sandbox")
        when = FIRST_DAY + timedelta(days=day + later * SIDE_DAYS)
        days[when].update(dict(task_entries(str(task), *ending)))
    return Results((day, 1, counts) for day, counts in days.items())


def random_mix(rng, rates):
    """Weights that lean towards easy or hard tasks, and favour some at random."""
    lean = rng.uniform(-1, 1)
    return [rng.expovariate(1) * (1.05 + lean * (2 * rate - 1)) for rate in rates]


def scheduled_starts(rng, cron, *, days):
    """As on GitHub: a quarter of an hour late on average, and now and then over an hour."""
    starts = []
    for due in Schedule.parse(cron).after(START):
        if due > START + timedelta(days=days):
            return sorted(starts)
        late = rng.uniform(30, 80) if rng.random() < 0.03 else rng.uniform(3, 25)
        starts.append(due + timedelta(minutes=late))
    raise AssertionError(cron)


def starts_on_demand(rng, per_day, *, days):
    """In office hours, on weekdays."""
    zone, starts = ZoneInfo("America/New_York"), []
    at = START
    while (at := at + timedelta(days=rng.expovariate(per_day * 3))) < START + timedelta(days=days):
        if at.astimezone(zone).weekday() < 5 and 9 <= at.astimezone(zone).hour < 17:
            starts.append(at)
    return starts


def expected_after(starts, cron=None):
    newest_first = starts[::-1][:600]
    return by_schedule(Schedule.parse(cron), newest_first) if cron else by_rhythm(newest_first)


def false_alarms(starts, cron=None):
    """How many runs came only after the task had been called missed."""
    expected = (expected_after(starts[:n], cron) for n in range(1, len(starts)))
    return sum(bool(e and e.overdue_at < at) for e, at in zip(expected, starts[1:], strict=True))
