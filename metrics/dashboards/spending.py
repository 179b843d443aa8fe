"""What projects cost, this month and last."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from metrics.dashboards.figures import Figures, spent_in
from metrics.rollups.query import sum_tallies, tally_by_project
from runs.access.models import Project
from runs.days import start_of
from runs.selectors.selection import Selection
from runs.selectors.urls import month_starts


class Month(NamedTuple):
    by_project: dict[int, Figures]
    spent: float | None  # By all of them, in billionths of a dollar.

    @classmethod
    def of(cls, projects: Sequence[Project], first_day: date, end: date | None) -> "Month":
        tallies = tally_by_project(projects, first_day, end)
        bounds = start_of(first_day), start_of(end) if end else None
        figures = {p.pk: Figures(Selection(p, *bounds), tallies[p.pk]) for p in projects}
        return cls(figures, spent_in(sum_tallies(tallies.values())))


class Spending:
    def __init__(self, projects: Sequence[Project]) -> None:
        last, this = month_starts()
        self.months = Month.of(projects, this, None), Month.of(projects, last, this)
        self.has_samples = len({project.is_sample for project in projects}) > 1

    def __bool__(self) -> bool:
        return any(month.spent is not None for month in self.months)

    def of(self, project: Project) -> list[Figures]:
        return [month.by_project[project.pk] for month in self.months]
