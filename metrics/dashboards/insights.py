"""What stands out in a range: a version or model that does worse, and a burst of one class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.utils.translation import gettext as _

from metrics.dashboards.facets import split
from metrics.dashboards.figures import Figures
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.periods import Period
from metrics.rollups.query import is_rolled_up
from metrics.statistics import Rate, change
from runs.facts import UNSTATED
from runs.selectors.urls import page_url
from runs.templatetags.formats import class_name, percent

_CLASSES_TO_TEST = 4
_MOST_BURSTS = 2
_LARGE_PART = 1 / 3


class Insight(NamedTuple):
    sentence: Sentence
    failure_class: str
    action: Link
    share_failed: float  # The share of its runs that the class ended.


def insights(whole: Figures, periods: Sequence[Period]) -> list[Insight]:
    """Only what chance does not explain, allowing for how many things were looked at."""
    version = _underperformer(
        whole,
        "agent_version",
        _("Version %(name)s succeeded in %(rate)s of its runs, and the others in %(rest)s."),
        _("Compare versions"),
    )
    model = _underperformer(
        whole,
        "model",
        _("The model %(name)s succeeded in %(rate)s of its runs, and the others in %(rest)s."),
        _("Compare models"),
    )
    bursts = list(_bursts(whole, periods))
    version, model = (None if _is_explained(each, bursts) else each for each in (version, model))
    # The worst day of a bad version would only say the same thing again.
    bursts = [b for b in bursts if not version or b.failure_class != version.failure_class]
    return list(filter(None, (version, *bursts[:_MOST_BURSTS], model)))


def _is_explained(underperformer: Insight | None, bursts: list[Insight]) -> bool:
    """A version is not to blame for an outage that was far worse than the rest of its time."""
    return underperformer is not None and any(
        burst.failure_class == underperformer.failure_class
        and burst.share_failed > 2 * underperformer.share_failed
        for burst in bursts
    )


def _underperformer(whole: Figures, dimension: str, words: str, action: str) -> Insight | None:
    selection = whole.selection
    if dimension in selection.where or not is_rolled_up(selection, dimension):
        return None
    parts = {
        value: Figures(selection.narrowed({dimension: value}), tally)
        for value, tally in split(selection, dimension).items()
        if value != UNSTATED and tally["outcome=failed"]
    }
    if not parts:
        return None
    value = max(parts, key=lambda value: _excess(parts[value], whole, "outcome=failed"))
    part = parts[value]
    rest = _rest(part, whole, "outcome=succeeded")
    found = change(part.success.rate, rest, comparisons=len(parts))
    if not found or found.tone != "bad":
        return None
    classes = [name for name, _share in part.endings]
    cause = max(classes, key=lambda name: _excess(part, whole, f"failure_class={name}"))
    return Insight(
        Sentence(words, name=Name(value), rate=part.success.link, rest=percent(rest.value)),
        cause,
        Link(action, page_url("compare", selection, by=dimension)),
        part.ended_by(cause).rate.value or 0,
    )


def _bursts(whole: Figures, periods: Sequence[Period]) -> Iterator[Insight]:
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
        if found and found.is_clear and found.difference.value > 0:
            words = _(
                "%(when)s: “%(name)s” ended %(rate)s of runs, against %(rest)s at other times."
            )
            values = {"when": periods[peak].label, "rest": percent(rest.value)}
            sentence = Sentence(words, name=class_name(name), rate=share.link, **values)
            action = Link(_("See the failed runs"), share.count_url)
            yield Insight(sentence, name, action, share.rate.value or 0)


def _excess(part: Figures, whole: Figures, key: str) -> float:
    """How many more such runs the part has than its size would suggest."""
    return part.tally[key] - part.tally["outcome=counted"] * (whole.share(key).rate.value or 0)


def _rest(part: Figures, whole: Figures, key: str) -> Rate:
    # The two were read at different moments, between which runs may have come or gone.
    count, of = (max(0, whole.tally[k] - part.tally[k]) for k in (key, "outcome=counted"))
    return Rate(min(count, of), of)
