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
    spent: float | None  # The total, in billionths of a dollar.

    @classmethod
    def of(cls, projects: Sequence[Project], first_day: date, end: date | None) -> "Month":
        tallies = tally_by_project(projects, first_day, end)
        bounds = start_of(first_day), start_of(end) if end else None
        figures = {p.pk: Figures(Selection(p, *bounds), tallies[p.pk]) for p in projects}
        # Made-up money is never added to real money.
        counted = [project for project in projects if not project.is_sample] or projects
        return cls(figures, spent_in(sum_tallies(tallies[project.pk] for project in counted)))


class Spending:
    def __init__(self, projects: Sequence[Project]) -> None:
        last, this = month_starts()
        self.months = Month.of(projects, this, None), Month.of(projects, last, this)
        self.has_samples = len({project.is_sample for project in projects}) > 1

    def __bool__(self) -> bool:
        every = (figures for month in self.months for figures in month.by_project.values())
        return any(spent_in(figures.tally) is not None for figures in every)

    def of(self, project: Project) -> list[Figures]:
        return [month.by_project[project.pk] for month in self.months]
