"""The window of the latest 30 counted runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from metrics.dashboards.figures import Share, kinds_of_success
from metrics.dashboards.wording import Link
from metrics.rollups.tallies import task_entries
from metrics.statistics import Rate
from metrics.tasks.results import Results
from runs.days import day_of
from runs.models import Run
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import moment

_LEAST_SILENCE = timedelta(days=7)


class CountedRun(NamedTuple):
    pk: int
    counted_at: datetime
    outcome: str
    first_try: bool
    activity: dict[str, int]
    started_at: datetime
    task: str
    failure_class: str

    @property
    def result(self) -> str:
        return "recovered" if self.outcome == "succeeded" and not self.first_try else self.outcome


@dataclass(frozen=True)
class Window:
    runs: list[CountedRun]  # Oldest first.
    all_runs_url: str
    is_part: bool = False

    @property
    def url(self) -> str:
        # Naming its last run keeps the list the same while new runs arrive.
        url = f"{self.all_runs_url}&recent={self.runs[-1].pk if self.runs else 'latest'}"
        return f"{url}&last={len(self.runs)}" if self.is_part else url

    def last(self, count: int) -> "Window":
        return Window(self.runs[-count:], self.all_runs_url, is_part=True)

    def results(self, since: datetime | None = None) -> Results:
        runs = (run for run in self.runs if run.started_at >= (since or run.started_at))
        return Results(
            (
                day_of(run.started_at),
                1,
                dict(task_entries(run.task, run.outcome, run.failure_class)),
            )
            for run in runs
        )

    @property
    def endings(self) -> list[tuple[str, Share]]:
        """The classes that ended runs, the commonest first, and of equals the latest."""
        counts = Counter(
            run.failure_class for run in reversed(self.runs) if run.outcome == "failed"
        )
        return [
            (name, Share(Rate(runs, len(self.runs)), f"{self.url}&failure_class={name}", self.url))
            for name, runs in counts.most_common()
        ]

    @property
    def success(self) -> Share:
        rate = Rate(sum(run.outcome == "succeeded" for run in self.runs), len(self.runs))
        return Share(rate, f"{self.url}&outcome=succeeded", self.url)

    @property
    def successes(self) -> list[tuple[str, Link]]:
        counts = Counter(key for run in self.runs for key in run.activity)
        return kinds_of_success(
            counts | Counter({"outcome=succeeded": self.success.rate.count}), self.url
        )

    @property
    def failures(self) -> Share:
        rate = Rate(sum(run.outcome == "failed" for run in self.runs), len(self.runs))
        return Share(rate, f"{self.url}&outcome=failed", self.url)

    @property
    def span(self) -> str:
        first, last = moment(self.runs[0].counted_at), moment(self.runs[-1].counted_at)
        return (
            first if first == last else _("%(first)s – %(last)s") % {"first": first, "last": last}
        )


def latest_window(selection: Selection) -> Window:
    return Window(_oldest_first(selection.recent()), runs_url(selection))


def is_silent(last_run_at: datetime, finished: Sequence[datetime]) -> bool:
    """No run for a week, and for twice the longest gap between the latest runs."""
    longest = max((abs(b - a) for a, b in pairwise(finished)), default=timedelta())
    # SQLite gives times without their zone, which is UTC.
    return timezone.now() - last_run_at.replace(tzinfo=last_run_at.tzinfo or UTC) > max(
        _LEAST_SILENCE, 2 * longest
    )


def _oldest_first(latest_first: QuerySet[Run]) -> list[CountedRun]:
    return [CountedRun._make(row) for row in latest_first.values_list(*CountedRun._fields)][::-1]
