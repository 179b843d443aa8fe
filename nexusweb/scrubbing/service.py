"""A scrub of the whole site, and its entry in the audit trail."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from nexusweb.scrubbing.erasers import Eraser
from nexusweb.scrubbing.history import HistoryScrub
from nexusweb.scrubbing.tables import TablesScrub
from runs.access.audit import COMMAND_LINE, audit
from runs.access.models import Project
from runs.models import Run


@dataclass
class ScrubResult:
    runs: list[int] = field(default_factory=list)
    """The keys of the runs that held a secret."""
    rows: Counter[str] = field(default_factory=Counter)
    """How many other rows did, by what they are."""
    left: list[str] = field(default_factory=list)
    """The places that a scrub may not change, and that hold a secret."""

    def counts(self) -> Counter[str]:
        return Counter(runs=len(self.runs)) + self.rows

    def first_runs(self, count: int) -> list[Run]:
        return list(Run.objects.filter(pk__in=self.runs[:count]).select_related("project"))


def scrub(
    eraser: Eraser, *, dry_run: bool = False, advance: Callable[[int], None] = lambda _: None
) -> ScrubResult:
    """`advance` is told how many more runs have been read. A scrub cut short can be run again."""
    result, outcome = ScrubResult(), "Stopped while applying"
    tables = TablesScrub(eraser, dry_run)
    try:
        tables.prices()
        for project in Project.objects.order_by("pk"):
            # The worker may finish deleting a project meanwhile.
            with suppress(Project.DoesNotExist):
                _scrub_history(HistoryScrub(project, eraser, dry_run=dry_run), result, advance)
        tables.others()
        result.rows += tables.changed
        result.left, outcome = tables.left, "Applied"
    finally:
        if not dry_run:
            changed = ", ".join(f"{name}: {count:,}" for name, count in result.counts().items())
            detail = f"{outcome} {eraser.description}. Changed {changed or 'nothing'}."
            audit(None, actor=COMMAND_LINE, action="site.scrubbed", detail=detail)
    return result


def _scrub_history(
    history: HistoryScrub, result: ScrubResult, advance: Callable[[int], None]
) -> None:
    for read, keys in history.runs():
        result.runs += keys
        advance(read)
    result.rows += history.derived()
