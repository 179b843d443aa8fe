"""Did the new model or prompt help?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from math import floor
from typing import NamedTuple

from django.db.models import Subquery
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.changes import Changes
from metrics.dashboards.facets import (
    agents_of,
    is_dimension,
    limited_range,
    split,
    versions_by_agent,
)
from metrics.dashboards.figures import Figures, Share
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.rollups.query import sum_tallies
from metrics.tasks.results import Judgement, Results, judge
from metrics.templatetags.figures import points
from runs.access.models import Project
from runs.days import start_of
from runs.facts import LABEL_PREFIX, UNSTATED, dimension_value
from runs.selectors.selection import BadSelection, Selection, parse_day
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import day, number, percent
from runs.templatetags.navigation import filter_name

BY_DATE = "date"
MOST_SIDES = 12
_RUNS_FOR_LATEST = 200


class Side(NamedTuple):
    value: str  # As the API names it.
    name: str
    figures: Figures
    results: Results

    def success_at(self, task: str) -> Share:
        url = runs_url(self.figures.selection, task=task or UNSTATED)
        rate = self.results.by_task[task]
        succeeded = f"{url}&outcome=succeeded{self.figures.only_rated}"
        return Share(rate, succeeded, f"{url}&outcome=counted")


class Row(NamedTuple):
    side: Side
    change: Judgement | None  # The baseline has none.
    changes: Changes

    @property
    def name(self) -> str:
        return self.side.name

    @property
    def figures(self) -> Figures:
        return self.side.figures


@dataclass(frozen=True)
class Comparison:
    selection: Selection  # What was compared, which may be less than was asked for.
    sides: list[Side]  # Each has counted runs.
    baseline: Side | None
    newest_first: bool = False
    left_out: Sequence[str] = ()  # The values that have no side, the commonest first.
    dimension: str = ""
    # If several agents have versions: the one whose versions these are, and all of them.
    agent: str = ""
    agents: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> list[Row]:
        changes = Changes.of_each([side.figures.selection for side in self.sides])
        return [
            Row(side, self._change(side), made)
            for side, made in zip(self.sides, changes, strict=True)
        ]

    @property
    def has_verdicts(self) -> bool:
        """A verdict is reached within tasks, so there can be none between them."""
        return self.dimension != "task"

    @property
    def has_changes(self) -> bool:
        return any(row.changes for row in self.rows)

    @cached_property
    def subject(self) -> Row | None:
        """The row that the answer is about: the newest, or else the surest difference."""

        def doubt(row: Row) -> tuple[bool, float]:
            assert row.change
            found = row.change.difference
            return not row.change.is_clear, found.p_value if found else 2

        rows = [row for row in self.rows if row.change]
        return min(rows[:1] if self.newest_first else rows, key=doubt, default=None)

    @property
    def scale_from(self) -> float:
        """The tenth at which a scale must start to hold every interval."""
        intervals = filter(None, (side.figures.success.rate.interval for side in self.sides))
        return floor(min((low for low, _high in intervals), default=0) * 10) / 10

    @cached_property
    def shared_tasks(self) -> list[str]:
        """Of the subject and the baseline. Those that weigh most in the difference come first."""
        if not (self.subject and self.baseline):
            return []
        ours, theirs = self.subject.side.results.by_task, self.baseline.results.by_task

        def weight(task: str) -> tuple[float, str]:
            a, b = ours[task], theirs[task]
            return -abs(a.count * b.of - b.count * a.of) / (a.of + b.of), task

        return sorted(ours.keys() & theirs.keys(), key=weight)

    def at_task(self, task: str) -> tuple[str, list[tuple[str, Share]]]:
        assert self.subject
        assert self.baseline
        sides = self.subject.side, self.baseline
        return task or UNSTATED, [(side.name, side.success_at(task)) for side in sides]

    def answer(self) -> Sentence:
        subject, baseline = self.subject, self.baseline
        if subject and not self.has_verdicts:
            return Sentence(_("Tasks do different work, so their figures come without a verdict."))
        if subject is None or subject.change is None or baseline is None:
            return self._why_not()
        found = subject.change
        if found.outage or not found.difference:
            words = self._non_verdicts()[found.verdict]
        else:
            words = (self._verdicts_within_tasks() if found.is_due_to_mix else self._verdicts())[
                found.tone
            ]
        return Sentence(
            words,
            name=Name(subject.name),
            other=Name(baseline.name),
            rate=subject.figures.success.link,
            baseline=baseline.figures.success.link,
            when=str(found.outage),
        )

    def _non_verdicts(self) -> dict[str, str]:
        return {
            "outage": _(
                "No verdict on %(name)s against %(other)s: "
                "the difference comes from an outage (%(when)s)."
            ),
            "different_tasks": _("No verdict: %(name)s and %(other)s have no task in common."),
        }

    def _verdicts_within_tasks(self) -> dict[str, str]:
        return {
            "good": _("On the same tasks, %(name)s does better than %(other)s."),
            "bad": _("On the same tasks, %(name)s does worse than %(other)s."),
            "": _(
                "On the same tasks, there is no clear difference between %(name)s and %(other)s."
            ),
        }

    def _why_not(self) -> Sentence:
        if self.agents:
            words = _(
                "Versions are compared only within one agent, and %(agent)s has only one in this "
                "range."
            )
            return Sentence(words, agent=Name(self.agent))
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

    def detail(self) -> Iterator[Sentence]:
        if not (self.subject and self.baseline and (found := self.subject.change)):
            return
        if not self.has_verdicts:
            return
        if self.agents:
            yield Sentence(_("These are versions of %(agent)s."), agent=Name(self.agent))
        if found.outage:
            yield Sentence(
                _("Without that spell of provider or account failures, it is no longer clear.")
            )
        elif not found.difference:
            yield Sentence(_("Their rates may differ only because their tasks do."))
        else:
            if found.is_due_to_mix:
                yield self._mix(self.subject.side, self.baseline)
            yield from _certainty(found)

    def _mix(self, side: Side, baseline: Side) -> Sentence:
        def shares(task: str) -> list[float]:
            rates = [
                (each.results.by_task.get(task), each.results.rate) for each in (side, baseline)
            ]
            return [rate.of / whole.of if rate else 0 for rate, whole in rates]

        tasks = sorted({*side.results.by_task, *baseline.results.by_task})
        task = max(tasks, key=lambda each: round(shares(each)[0] - shares(each)[1], 9))
        words = _(
            "Overall, %(rate)s of runs succeeded against %(baseline)s, but the mix of tasks "
            "differs: %(task)s was %(share)s of the runs, against %(other_share)s."
        )
        share, other_share = map(percent, shares(task))
        return Sentence(
            words,
            rate=side.figures.success.link,
            baseline=baseline.figures.success.link,
            task=Name(task or UNSTATED),
            share=share,
            other_share=other_share,
        )

    def endings(self) -> list[tuple[str, list[Share]]]:
        """For each class that ended runs, its share of each side's runs."""
        together = Figures(self.selection, sum_tallies(s.figures.tally for s in self.sides))
        return [
            (name, [side.figures.ended_by(name) for side in self.sides])
            for name, _share in together.endings
        ]

    def _change(self, side: Side) -> Judgement | None:
        if self.baseline is None or side is self.baseline:
            return None
        return judge(side.results, self.baseline.results, comparisons=len(self.sides) - 1)


def _certainty(found: Judgement) -> Iterator[Sentence]:
    assert found.difference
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
        words = _("The true difference is probably between %(low)s and %(high)s. It may be chance.")
    low, high = map(points, found.difference.interval)
    yield Sentence(words, low=low, high=high)
    if found.shared_tasks > 1:
        words = ngettext(
            "It is measured within the %(count)s task that both ran.",
            "It is measured within the %(count)s tasks that both ran.",
            found.shared_tasks,
        )
        yield Sentence(words, count=number(found.shared_tasks))


@dataclass(frozen=True)
class BeforeAndAfter(Comparison):
    dimension: str = BY_DATE
    on: date | None = None

    def _non_verdicts(self) -> dict[str, str]:
        return {
            "outage": _(
                "No verdict on the change: the difference comes from an outage (%(when)s)."
            ),
            "different_tasks": _("No verdict: no task ran both before and after the change."),
        }

    def _verdicts_within_tasks(self) -> dict[str, str]:
        return {
            "good": _("On the same tasks, runs do better after the change."),
            "bad": _("On the same tasks, runs do worse after the change."),
            "": _("On the same tasks, the change made no clear difference."),
        }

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


def compare(selection: Selection, *, by: str, baseline: str, on: str) -> Comparison:
    """With no `by`, compare versions if an agent has several, and otherwise models."""
    if by == BY_DATE:
        return by_date(selection, parse_day("on", on))
    if by and not is_dimension(by):
        raise BadSelection("by", "date, or the name of a filter such as model or label.prompt")
    if by not in ("", "agent_version"):
        return by_dimension(selection, by, baseline=baseline)
    versions = by_version(selection, baseline=baseline)
    if by or versions.subject:
        return versions
    return by_dimension(selection, "model", baseline=baseline)


def by_version(selection: Selection, *, baseline: str) -> Comparison:
    """Within one agent: the busiest that has the baseline and something to compare it with."""
    versions = versions_by_agent(selection)
    if len(versions) < 2:
        return by_dimension(selection, "agent_version", baseline=baseline)
    stored = dimension_value(baseline) if baseline else None
    agent = min(versions, key=lambda each: (stored not in versions[each], len(versions[each]) < 2))
    within = by_dimension(selection.narrowed({"agent": agent}), "agent_version", baseline=baseline)
    return replace(within, agent=agent, agents=agents_of(selection))


def by_dimension(asked: Selection, dimension: str, *, baseline: str = "") -> Comparison:
    """Versions and labels follow one another, so the newest is held against the one before it.

    Other values run side by side, and are held against the commonest.
    """
    selection = limited_range(asked, dimension)
    results = {name or UNSTATED: each for name, each in Results.by(selection, dimension).items()}
    every = [
        Side(value, value, Figures(selection.narrowed({dimension: value}), tally), results[value])
        for value, tally in split(selection, dimension).items()
        if tally["outcome=counted"] and value in results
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
    chosen = next(iter(candidates), None)
    left_out = [side.name for side in every if side.name not in kept]
    return Comparison(selection, sides, chosen, is_succession, left_out, dimension)


def by_date(selection: Selection, first_day_after: date | None) -> Comparison:
    if not first_day_after:
        return BeforeAndAfter(selection, [], None)
    at, shown = start_of(first_day_after), {"day": day(first_day_after)}
    after = selection.between(max(at, selection.since or at), selection.until)
    before = selection.between(selection.since, min(at, selection.until or at))
    parts = [("after", _("From %(day)s"), after), ("before", _("Before %(day)s"), before)]
    sides = [
        Side(value, name % shown, Figures.of(part), Results.of(part))
        for value, name, part in parts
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
