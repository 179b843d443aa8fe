"""Did the new model or prompt help?"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from math import floor
from typing import NamedTuple

from django.db.models import Subquery
from django.utils.translation import gettext as _

from metrics.dashboards.facets import limited_range, split
from metrics.dashboards.figures import Figures, Share
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.rollups.query import sum_tallies
from metrics.statistics import Change, change
from metrics.templatetags.figures import points
from runs.access.models import Project
from runs.days import start_of
from runs.facts import LABEL_PREFIX, UNSTATED
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url
from runs.templatetags.formats import day
from runs.templatetags.navigation import filter_name

MOST_SIDES = 12
_RUNS_FOR_LATEST = 200


class Side(NamedTuple):
    name: str
    figures: Figures


class Row(NamedTuple):
    name: str
    figures: Figures
    change: Change | None  # The baseline has none.


@dataclass(frozen=True)
class Comparison:
    selection: Selection  # What was compared, which may be less than was asked for.
    sides: list[Side]  # Each has counted runs.
    baseline: Side | None
    newest_first: bool = False
    left_out: int = 0
    dimension: str = ""

    @cached_property
    def rows(self) -> list[Row]:
        return [Row(*side, self._change(side)) for side in self.sides]

    @property
    def subject(self) -> Row | None:
        """The row that the answer is about: the newest, or else the surest difference."""
        changes = [(row, row.change.difference.p_value) for row in self.rows if row.change]
        if not changes:
            return None
        return changes[0][0] if self.newest_first else min(changes, key=lambda each: each[1])[0]

    @property
    def scale_from(self) -> float:
        """The tenth at which a scale must start to hold every interval."""
        intervals = filter(None, (side.figures.success.rate.interval for side in self.sides))
        return floor(min((low for low, _high in intervals), default=0) * 10) / 10

    def answer(self) -> Sentence:
        subject, baseline = self.subject, self.baseline
        if subject is None or subject.change is None or baseline is None:
            return self._why_not()
        return Sentence(
            self._verdicts()[subject.change.tone],
            name=Name(subject.name),
            other=Name(baseline.name),
            rate=subject.figures.success.link,
            baseline=baseline.figures.success.link,
        )

    def _why_not(self) -> Sentence:
        if self.baseline is None or self.baseline.name == UNSTATED:
            words = _(
                "No finished run in this range states “%(name)s”, so there is nothing to compare."
            )
            return Sentence(words, name=Name(filter_name(self.dimension)))
        words = _("There is only %(name)s in this range, so there is nothing to compare it with.")
        return Sentence(words, name=Name(self.baseline.name))

    def _verdicts(self) -> dict[str, str]:
        return {
            "good": _(
                "%(name)s does better than %(other)s: "
                "%(rate)s of runs succeeded, against %(baseline)s."
            ),
            "bad": _(
                "%(name)s does worse than %(other)s: "
                "%(rate)s of runs succeeded, against %(baseline)s."
            ),
            "": _(
                "No clear difference between %(name)s and %(other)s: "
                "%(rate)s of runs succeeded, against %(baseline)s."
            ),
        }

    def detail(self) -> Sentence | None:
        found = self.subject and self.subject.change
        if not found:
            return None
        if found.is_clear:
            words = _(
                "The true difference is probably between %(low)s and %(high)s. "
                "Chance alone is unlikely to explain it."
            )
        elif found.difference.excludes_zero:
            words = _(
                "Taken alone, the difference would lie between %(low)s and %(high)s. "
                "With this few runs or this many comparisons, it may still be chance."
            )
        else:
            words = _(
                "The true difference is probably between %(low)s and %(high)s. It may be chance."
            )
        low, high = map(points, found.difference.interval)
        return Sentence(words, low=low, high=high)

    def endings(self) -> list[tuple[str, list[Share]]]:
        """For each class that ended runs, its share of each side's runs."""
        together = Figures(self.selection, sum_tallies(s.figures.tally for s in self.sides))
        return [
            (name, [side.figures.ended_by(name) for side in self.sides])
            for name, _share in together.endings
        ]

    def _change(self, side: Side) -> Change | None:
        if self.baseline is None or side is self.baseline:
            return None
        rates = side.figures.success.rate, self.baseline.figures.success.rate
        return change(*rates, comparisons=len(self.sides) - 1)


@dataclass(frozen=True)
class BeforeAndAfter(Comparison):
    on: date | None = None

    def _why_not(self) -> Sentence:
        if not self.on:
            return Sentence(_("Choose the first day after the change that you want to judge."))
        all_time = self.selection.between(None, None)
        if all_time != self.selection and by_date(all_time, self.on).subject:
            words = _("This range has runs on only one side of %(day)s. %(widen)s")
            wider = page_url("compare", all_time, by="date", on=self.on)
            return Sentence(words, day=day(self.on), widen=Link(_("Compare over all time"), wider))
        return Sentence(_("There is nothing to compare until both sides of the date have runs."))

    def _verdicts(self) -> dict[str, str]:
        return {
            "good": _("Better after the change: %(rate)s of runs succeeded, against %(baseline)s."),
            "bad": _("Worse after the change: %(rate)s of runs succeeded, against %(baseline)s."),
            "": _("No clear difference: %(rate)s of runs succeeded after, %(baseline)s before."),
        }


def by_dimension(asked: Selection, dimension: str, *, baseline: str = "") -> Comparison:
    """Versions and labels follow one another, so the newest is held against the one before it.

    Other values run side by side, and are held against the commonest.
    """
    selection = limited_range(asked, dimension)
    every = [
        Side(value, Figures(selection.narrowed({dimension: value}), tally))
        for value, tally in split(selection, dimension).items()
        if tally["outcome=counted"]
    ]
    every.sort(key=lambda side: -side.figures.tally["outcome=counted"])
    is_succession = dimension == "agent_version" or dimension.startswith(LABEL_PREFIX)
    wanted = {baseline, *(_latest_values(selection, dimension) if is_succession else ())}
    kept = {side.name for side in sorted(every, key=lambda s: s.name not in wanted)[:MOST_SIDES]}
    sides = [side for side in every if side.name in kept]
    if is_succession and sides:
        sides = _newest_first(sides)
    usual = sides[1:2] if is_succession else []
    candidates = [*(side for side in sides if side.name == baseline), *usual, *sides]
    chosen, left_out = next(iter(candidates), None), len(every) - len(sides)
    return Comparison(selection, sides, chosen, is_succession, left_out, dimension)


def by_date(selection: Selection, first_day_after: date | None) -> Comparison:
    if not first_day_after:
        return BeforeAndAfter(selection, [], None)
    at, shown = start_of(first_day_after), {"day": day(first_day_after)}
    after = selection.between(max(at, selection.since or at), selection.until)
    before = selection.between(selection.since, min(at, selection.until or at))
    parts = {_("From %(day)s") % shown: after, _("Before %(day)s") % shown: before}
    sides = [
        Side(name, Figures.of(part))
        for name, part in parts.items()
        if not (part.since and part.until and part.since >= part.until)
    ]
    sides = [side for side in sides if side.figures.success.rate]
    return BeforeAndAfter(selection, sides, sides[-1] if sides else None, on=first_day_after)


def _latest_values(selection: Selection, dimension: str) -> list[str]:
    """The two values used last, which must be shown however few runs they have yet."""
    latest = selection.runs().values_list("agent_version", "labels")[:_RUNS_FOR_LATEST]
    label = dimension.removeprefix(LABEL_PREFIX)
    values = (version if label == dimension else labels.get(label) for version, labels in latest)
    return list(dict.fromkeys(filter(None, values)))[:2]


def _newest_first(sides: list[Side]) -> list[Side]:
    """By each side's first run ever: one step into an index for each, in one query."""
    ever = (side.figures.selection.between(None, None).runs() for side in sides)
    firsts = [Subquery(runs.reverse().values("started_at")[:1]) for runs in ever]
    project = Project.objects.filter(pk=sides[0].figures.selection.project.pk)
    starts = dict(
        zip((side.name for side in sides), project.values_list(*firsts).get(), strict=True)
    )

    def age(side: Side) -> tuple[bool, float]:
        start = starts[side.name]
        return side.name == UNSTATED, -start.timestamp() if start else 0

    return sorted(sides, key=age)
