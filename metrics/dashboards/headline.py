"""The sentence that opens the Reliability page. The present comes first, and then the trend."""

from collections.abc import Iterator, Mapping
from datetime import date
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from django.utils.translation import gettext as _

from metrics.dashboards.figures import Figures
from metrics.dashboards.recent import Window, is_silent
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.periods import on_days
from metrics.rollups.query import count_by, is_rolled_up, sum_tallies
from metrics.rollups.tallies import Tally
from metrics.statistics import Rate, change, last_change
from runs.days import ONE_DAY, start_of
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import class_name, day, number, percent

_FAILURES_IN_A_ROW = 5
_LONGEST_STREAK = 1000
_FEWEST_FOR_A_TREND = 20
# The page is opened again and again, so the last 30 runs must differ by more than usual.
_LOOKS = 10
_MOST, _FEW = 0.5, 0.1


class Shift(NamedTuple):
    """The last clear change of the success rate, and the levels on either side of it."""

    day: date
    before: Figures
    after: Figures

    @property
    def is_rise(self) -> bool:
        return (self.after.success.rate.value or 0) > (self.before.success.rate.value or 0)


def last_shift(selection: Selection, by_day: Mapping[date, Tally]) -> Shift | None:
    days = [each for each, tally in by_day.items() if tally["outcome=counted"]]
    rates = [Figures(selection, by_day[each]).success.rate for each in days]
    if not (found := last_change(rates)):
        return None
    first, step = days[found[0]] if found[0] else min(by_day), days[found[1]]
    before = selection.between(start_of(first) if found[0] else selection.since, start_of(step))
    after = selection.between(start_of(step), selection.until)
    return Shift(
        step,
        Figures(before, sum_tallies(by_day[each] for each in by_day if first <= each < step)),
        Figures(after, sum_tallies(by_day[each] for each in by_day if each >= step)),
    )


class Headline:
    def __init__(self, whole: Figures, by_day: Mapping[date, Tally], window: Window) -> None:
        self._whole, self._window, self._selection = whole, window, whole.selection
        self._shift = last_shift(whole.selection, by_day)
        self._days = sum(bool(tally["outcome=counted"]) for tally in by_day.values())

    def answer(self) -> Sentence:
        if not self._whole.success.rate:
            return Sentence(_("No run in this range has succeeded or failed."))
        return self._present or self._trend()

    def detail(self) -> list[Sentence]:
        if not self._whole.success.rate:
            return []
        if self._present:
            words = _("Over the whole range, %(rate)s of runs succeeded.")
            return [Sentence(words, rate=self._whole.success.link)]
        return [*self._what_changed(), *self._against_target()]

    @cached_property
    def _present(self) -> Sentence | None:
        """What the days cannot show yet. A range that has ended has no present."""
        runs, until = self._window.runs, self._selection.until
        if not runs or (until and until <= runs[-1].counted_at):
            return None
        last = self._selection.between(None, None).runs().values_list("started_at").first()
        if not until and last and is_silent(last[0], [run.counted_at for run in runs]):
            return Sentence(_("No run has come since %(day)s."), day=day(last[0]))
        if sum(run.outcome == "failed" for run in runs[-_FAILURES_IN_A_ROW:]) == _FAILURES_IN_A_ROW:
            return self._streak()
        level = (self._shift.after if self._shift else self._whole).success
        recent = self._window.success
        rest = Rate(level.rate.count - recent.rate.count, level.rate.of - recent.rate.of)
        found = 0 <= rest.count <= rest.of and change(recent.rate, rest, comparisons=_LOOKS)
        if not (found and found.tone):
            return None
        words = {
            "good": _("Better now: %(recent)s of the latest runs succeeded, up from %(before)s."),
            "bad": _("Worse now: %(recent)s of the latest runs succeeded, down from %(before)s."),
        }[found.tone]
        return Sentence(words, recent=recent.link, before=percent(rest.value))

    def _streak(self) -> Sentence:
        latest = self._selection.counted().values_list("outcome", "started_at")[:_LONGEST_STREAK]
        failed = list(takewhile(lambda run: run[0] == "failed", latest))
        url = self._window.failures.count_url
        if len(failed) > RECENT_WINDOW:
            since = min(started_at for _outcome, started_at in failed)
            url = runs_url(self._selection.between(since, None), outcome="failed")
        words = _("Failing now: the last %(count)s runs all failed.")
        return Sentence(words, count=Link(number(len(failed)), url))

    def _trend(self) -> Sentence:
        success = self._whole.success
        if shift := self._shift:
            if shift.is_rise:
                words = _(
                    "Getting more reliable: "
                    "%(after)s of runs succeeded since %(day)s, up from %(before)s."
                )
            else:
                words = _(
                    "Getting less reliable: "
                    "%(after)s of runs succeeded since %(day)s, down from %(before)s."
                )
            links = {"after": shift.after.success.link, "before": shift.before.success.link}
            return Sentence(words, day=day(shift.day), **links)
        if self._days == 1:
            words = _("%(rate)s of runs succeeded, all on one day, so there is no trend yet.")
        elif success.rate.of < _FEWEST_FOR_A_TREND:
            words = _("%(rate)s of runs succeeded. That is too few runs to show a trend.")
        else:
            words = _("No clear change: %(rate)s of runs succeeded in this range.")
        return Sentence(words, rate=success.link)

    def _what_changed(self) -> Iterator[Sentence]:
        if not (shift := self._shift):
            return
        for dimension, words in (
            ("agent_version", _("Version %(name)s took over at that time.")),
            ("model", _("The model %(name)s took over at that time.")),
        ):
            if is_rolled_up(self._selection, dimension) and (name := _newcomer(shift, dimension)):
                yield Sentence(words, name=Name(name))
        worse, better = (
            (shift.before, shift.after) if shift.is_rise else (shift.after, shift.before)
        )
        gaps = {
            name: (share.rate.value or 0) - (better.ended_by(name).rate.value or 0)
            for name, share in worse.endings
        }
        main = max(gaps, key=gaps.__getitem__)
        if gaps[main] > _MOST * sum(gap for gap in gaps.values() if gap > 0):
            words = _("Most of the difference is in “%(class)s” failures.")
            yield Sentence(words, **{"class": class_name(main)})

    def _against_target(self) -> Iterator[Sentence]:
        success, target = self._window.success, self._selection.project.target_rate
        if not success.rate.interval:
            return
        if not success.misses(target):
            words = _("The latest runs meet the target of %(target)s.")
        elif success.rate.interval.high < target:
            words = _("The latest runs are clearly below the target of %(target)s.")
        else:
            words = _(
                "The latest runs are below the target of %(target)s, though that may be chance."
            )
        yield Sentence(words, target=percent(target))


def _newcomer(shift: Shift, dimension: str) -> str | None:
    """The value that few runs had before the change, and most had in the days after it."""
    first_days = on_days(shift.after.selection, shift.day, shift.day + 2 * ONE_DAY)
    before, after = (count_by(s, dimension, "runs") for s in (shift.before.selection, first_days))
    for value, runs in after.most_common(1):
        if value and runs > _MOST * after.total() and before[value] < _FEW * before.total():
            return value
    return None
