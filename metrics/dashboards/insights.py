"""What stands out in a range: a version or model that does worse, and a burst of one class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.utils.translation import gettext as _

from metrics.dashboards.facets import versions_by_agent
from metrics.dashboards.figures import Figures
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.periods import Period
from metrics.rollups.query import daily_parts, is_rolled_up, sum_by_value, sum_tallies
from metrics.statistics import Rate, change
from metrics.tasks.results import Results, judge
from metrics.templatetags.figures import points
from runs.facts import UNSTATED
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url
from runs.templatetags.formats import class_name, percent

_CLASSES_TO_TEST = 4
_SUSPECTS = 3
_LARGE_PART = 1 / 3


class Insight(NamedTuple):
    sentence: Sentence
    failure_class: str
    action: Link


def insights(whole: Figures, periods: Sequence[Period], results: Results) -> list[Insight]:
    """Only what chance and the mix of tasks do not explain."""
    version = next(_worse_versions(whole), None)
    model = _underperformer(
        whole.selection,
        "model",
        _("The model %(name)s succeeded in %(rate)s of its runs, and the others in %(rest)s."),
        _("Compare models"),
    )
    # The worst day of a bad version would only say the same thing again.
    bursts = [
        burst
        for burst in _bursts(whole, periods, results)
        if not version or burst.failure_class != version.failure_class
    ]
    return list(filter(None, (version, *bursts, model)))


def _worse_versions(whole: Figures) -> Iterator[Insight]:
    """A version is held only against others of its agent."""
    words = _("Version %(name)s succeeded in %(rate)s of its runs, and the others in %(rest)s.")
    if not is_rolled_up(whole.selection, "agent"):
        return
    versions = versions_by_agent(whole.selection)
    agents = [agent for agent in versions if len(versions[agent]) > 1]
    for agent in agents:
        own = whole.selection.narrowed({"agent": agent} if len(versions) > 1 else {})
        if found := _underperformer(
            own, "agent_version", words, _("Compare versions"), len(agents)
        ):
            yield found


def _underperformer(
    selection: Selection, dimension: str, words: str, action: str, looks: int = 1
) -> Insight | None:
    if dimension in selection.where or not is_rolled_up(selection, dimension):
        return None
    figures, tasks = daily_parts(selection, ["figures", "tasks"], dimension)
    tallies, results = sum_by_value(figures), Results.by_value(tasks)
    whole = Figures(selection, sum_tallies(tallies.values()))
    parts = {
        value: Figures(selection.narrowed({dimension: value}), tally)
        for value, tally in tallies.items()
        if value and tally["outcome=failed"]
    }
    if not parts or len(results) < 2:
        return None
    together = Results.together(list(results.values()))
    suspects = sorted(parts, key=lambda value: -_excess(parts[value], whole, "outcome=failed"))
    for value in filter(results.__contains__, suspects[:_SUSPECTS]):
        found = judge(results[value], together - results[value], comparisons=len(parts) * looks)
        if not (found and found.difference and found.tone == "bad"):
            continue
        part, name = parts[value], value
        if dimension == "agent_version" and selection.where.get("agent", UNSTATED) != UNSTATED:
            name = f"{value} ({selection.where['agent']})"
        if found.is_due_to_mix:
            words = _("On the same tasks, %(name)s does worse than the others (%(change)s).")
        rest = percent(_rest(part, whole, "outcome=succeeded").value)
        gap = points(found.difference.value)
        classes = [each for each, _share in part.endings]
        return Insight(
            Sentence(words, name=Name(name), rate=part.success.link, rest=rest, change=gap),
            max(classes, key=lambda each: _excess(part, whole, f"failure_class={each}")),
            Link(action, page_url("compare", selection, by=dimension)),
        )
    return None


def _bursts(whole: Figures, periods: Sequence[Period], results: Results) -> Iterator[Insight]:
    """For each common class, the period that holds a large part of the runs that it ended."""
    parts = [Figures(period.selection, period.tally) for period in periods]
    classes = [name for name, _share in whole.endings[:_CLASSES_TO_TEST]]
    for name in classes:
        key = f"failure_class={name}"
        excesses = [_excess(part, whole, key) for part in parts]
        peak = excesses.index(max(excesses))
        share, rest = parts[peak].share(key), _rest(parts[peak], whole, key)
        if share.rate.count < whole.tally[key] * _LARGE_PART:
            continue
        found = change(share.rate, rest, comparisons=len(parts) * len(classes))
        if not (found and found.is_clear and found.difference.value > 0):
            continue
        end = periods[peak + 1].first_day if peak + 1 < len(periods) else None
        during = results.between(periods[peak].first_day, end)
        within = judge(during, results - during)
        if within and (within.outage or within.tone == "bad" or not within.is_due_to_mix):
            words = _(
                "%(when)s: “%(name)s” ended %(rate)s of runs, against %(rest)s at other times."
            )
            values = {"when": periods[peak].label, "rest": percent(rest.value)}
            sentence = Sentence(words, name=class_name(name), rate=share.link, **values)
            action = Link(_("See the failed runs"), share.count_url)
            yield Insight(sentence, name, action)


def _excess(part: Figures, whole: Figures, key: str) -> float:
    """How many more such runs the part has than its size would suggest."""
    return part.tally[key] - part.tally["outcome=counted"] * (whole.share(key).rate.value or 0)


def _rest(part: Figures, whole: Figures, key: str) -> Rate:
    # The two were read at different moments, between which runs may have come or gone.
    count, of = (max(0, whole.tally[k] - part.tally[k]) for k in (key, "outcome=counted"))
    return Rate(min(count, of), of)
