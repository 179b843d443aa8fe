"""The sentence that opens the Reliability page. The present comes first, and then the trend."""

from collections.abc import Iterator, Mapping
from datetime import date
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

from django.db.models import Min
from django.utils.translation import gettext as _

from metrics.dashboards.figures import Figures
from metrics.dashboards.recent import Window, is_silent
from metrics.dashboards.wording import Link, Name, Sentence
from metrics.periods import on_days
from metrics.rollups.query import count_by, is_rolled_up, sum_tallies
from metrics.rollups.tallies import Tally
from metrics.statistics import change, is_clearly_below, last_change
from metrics.tasks.results import Judgement, Results, judge
from metrics.templatetags.figures import points
from runs.days import ONE_DAY, start_of
from runs.selectors.selection import RECENT_WINDOW, Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import class_name, day, day_span, number, percent

_FEWEST_TO_BE_FAILING = 5
_FAILING_SHARE = 0.75
_LONGEST_STREAK = 1000
_FEWEST_FOR_A_TREND = 20
_LONGEST_DIP_DAYS = 7
# The page is opened again and again, so the last 30 runs must differ by more than usual.
_LOOKS = 10
_MOST, _FEW = 0.5, 0.1


class Shift(NamedTuple):
    """The last change of the success rate, and the levels on either side of it."""

    day: date
    before: Figures
    after: Figures
    judgement: Judgement
    dip: str = ""  # The days of a short fall that ended then. `before` is the time before it.

    @property
    def is_rise(self) -> bool:
        return (self.after.success.rate.value or 0) > (self.before.success.rate.value or 0)


def last_shift(
    selection: Selection, by_day: Mapping[date, Tally], results: Results
) -> Shift | None:
    days = [each for each, tally in by_day.items() if tally["outcome=counted"]]
    rates = [Figures(selection, by_day[each]).success.rate for each in days]

    def level(first: date | None, end: date | None) -> Figures:
        since = start_of(first) if first else selection.since
        part = selection.between(since, start_of(end) if end else selection.until)
        within = (t for at, t in by_day.items() if (first or at) <= at < (end or date.max))
        return Figures(part, sum_tallies(within))

    def shift(start: int, stop: int, step: int, *, looks: int = 1) -> Shift | None:
        before, after = (days[start] if start else None, days[stop]), (days[step], None)
        found = judge(results.between(*after), results.between(*before), comparisons=looks)
        dip = day_span(days[stop], days[step - 1]) if stop < step else ""
        return Shift(days[step], level(*before), level(*after), found, dip) if found else None

    if not (found := last_change(rates)):
        # A change of mix can hide a change within tasks.
        turn = results.turning_day()
        hidden = turn in days and shift(0, days.index(turn), days.index(turn), looks=len(days))
        return hidden if hidden and hidden.judgement.is_clear else None
    start, step = found
    plain = shift(start, step, step)
    is_brief = (days[step - 1] - days[start]).days < _LONGEST_DIP_DAYS
    if plain and plain.is_rise and start and is_brief:
        earlier = (last_change(rates[:start]) or (0, 0))[1]
        across = shift(earlier, start, step)
        if across and (across.before.success.rate.value or 0) > (
            plain.before.success.rate.value or 0
        ):
            return across
    return plain


class Headline:
    def __init__(
        self, whole: Figures, by_day: Mapping[date, Tally], window: Window, results: Results
    ) -> None:
        self._whole, self._window, self._selection = whole, window, whole.selection
        self._results, self._shift = results, last_shift(whole.selection, by_day, results)
        self._days = sum(bool(tally["outcome=counted"]) for tally in by_day.values())

    def answer(self) -> Sentence:
        if self._whole.success.rate:
            return self._present or self._trend()
        if self._silence:
            return self._silence
        if self._whole.tally:
            return Sentence(_("No run in this range has succeeded or failed."))
        return Sentence(_("No runs match this range and these filters."))

    def detail(self) -> list[Sentence]:
        if not self._whole.success.rate:
            return []
        if self._present:
            words = _("Over the whole range, %(rate)s of runs succeeded.")
            return [*self._cause(), Sentence(words, rate=self._whole.success.link)]
        return [*self._what_changed(), *self._against_target()]

    @cached_property
    def _present(self) -> Sentence | None:
        """What the days cannot show yet. A range that has ended has no present."""
        runs, until = self._window.runs, self._selection.until
        if not runs or (until and until <= runs[-1].counted_at):
            return None
        return self._silence or self._failing() or self._lately()

    @cached_property
    def _silence(self) -> Sentence | None:
        last = self._selection.between(None, None).runs().values_list("started_at").first()
        if self._selection.until or not last:
            return None
        finished = [run.counted_at for run in self._window.runs]
        if is_silent(last[0], finished) or last[0] < (self._selection.since or last[0]):
            return Sentence(_("No run has come since %(day)s."), day=day(last[0]))
        if finished and is_silent(finished[-1], finished):
            words = _("No run has succeeded or failed since %(day)s.")
            return Sentence(words, day=day(finished[-1]))
        return None

    @cached_property
    def _bad_stretch(self) -> Window | None:
        """The latest runs, as far back as nearly all of them failed."""
        is_failed = [run.outcome == "failed" for run in reversed(self._window.runs)]
        stretches = [
            (failures - 2 * (runs - failures), runs)
            for runs, failures in enumerate(accumulate(is_failed), 1)
            if failures >= max(_FEWEST_TO_BE_FAILING, _FAILING_SHARE * runs)
        ]
        return self._window.last(max(stretches)[1]) if stretches and any(is_failed[:2]) else None

    def _failing(self) -> Sentence | None:
        if not self._bad_stretch:
            return None
        rate, failed_url, url = self._bad_stretch.failures
        if rate.count < rate.of:
            words = _("Failing now: %(failed)s of the last %(count)s runs failed.")
            failed = Link(number(rate.count), failed_url)
            return Sentence(words, failed=failed, count=Link(number(rate.of), url))
        latest = self._selection.counted()
        outcomes = latest.values_list("outcome", flat=True)[:_LONGEST_STREAK]
        streak = len(list(takewhile(lambda outcome: outcome == "failed", outcomes)))
        if streak > RECENT_WINDOW:
            since = latest[:streak].aggregate(at=Min("started_at"))["at"]
            url = runs_url(self._selection.between(since, None), outcome="failed")
        words = _("Failing now: the last %(count)s runs all failed.")
        return Sentence(words, count=Link(number(max(streak, rate.of)), url))

    def _cause(self) -> Iterator[Sentence]:
        if self._bad_stretch and not self._silence:
            name, share = self._bad_stretch.endings[0]
            cause = Link(class_name(name), share.count_url)
            yield Sentence(_("The main cause is “%(class)s”."), **{"class": cause})

    def _lately(self) -> Sentence | None:
        """The last 30 runs against the rest of the level that they belong to."""
        shift, recent = self._shift, self._window.success
        level = self._results.between(shift.day, None) if shift else self._results
        rest = level - self._window.results(start_of(shift.day) if shift else self._selection.since)
        overall = change(recent.rate, rest.rate, comparisons=_LOOKS)
        found = judge(self._window.results(), rest)
        if not (overall and overall.tone and found):
            return None
        if found.is_due_to_mix and found.tone != overall.tone:
            words = _(
                "The mix of tasks has changed: "
                "%(recent)s of the latest runs succeeded, against %(before)s before."
            )
        elif overall.tone == "bad":
            words = _("Worse now: %(recent)s of the latest runs succeeded, down from %(before)s.")
        elif found.tone == "good":
            words = _("Better now: %(recent)s of the latest runs succeeded, up from %(before)s.")
        else:
            return None
        return Sentence(words, recent=recent.link, before=percent(rest.rate.value))

    def _trend(self) -> Sentence:
        success = self._whole.success
        if (shift := self._shift) and (words := self._shift_words(shift)):
            found = shift.judgement
            return Sentence(
                words,
                day=day(shift.day),
                after=shift.after.success.link,
                before=shift.before.success.link,
                when=shift.dip or str(found.outage),
            )
        if self._days == 1:
            words = _("%(rate)s of runs succeeded, all on one day, so there is no trend yet.")
        elif success.rate.of < _FEWEST_FOR_A_TREND:
            words = _("%(rate)s of runs succeeded. That is too few runs to show a trend.")
        else:
            words = _("No clear change: %(rate)s of runs succeeded in this range.")
        return Sentence(words, rate=success.link)

    def _shift_words(self, shift: Shift) -> str | None:
        found = shift.judgement
        if self._is_overtaken(shift):
            return _(
                "No steady trend: "
                "%(after)s of runs succeeded since %(day)s, against %(before)s before."
            )
        if found.outage and not shift.dip:
            if shift.is_rise:
                return _(
                    "Recovered from an outage (%(when)s): "
                    "%(after)s of runs succeeded since %(day)s."
                )
            return _(
                "An outage (%(when)s) lowered the rate: "
                "%(after)s of runs succeeded since %(day)s, down from %(before)s."
            )
        if found.is_due_to_mix:
            return _(
                "The mix of tasks has changed: "
                "%(after)s of runs succeeded since %(day)s, against %(before)s before."
            )
        if found.tone == "good" and shift.is_rise:
            return _(
                "Getting more reliable: "
                "%(after)s of runs succeeded since %(day)s, up from %(before)s."
            )
        if found.tone == "bad" and not shift.is_rise:
            return _(
                "Getting less reliable: "
                "%(after)s of runs succeeded since %(day)s, down from %(before)s."
            )
        if shift.dip:
            return _(
                "Back to normal after a dip (%(when)s): "
                "%(after)s of runs succeeded since, and %(before)s before."
            )
        return None

    def _is_overtaken(self, shift: Shift) -> bool:
        """Whether the latest runs are back on the other side of the level before the change."""
        recent, before = self._window.success.rate.value, shift.before.success.rate.value
        if (
            self._selection.until
            or recent is None
            or before is None
            or not shift.judgement.is_clear
        ):
            return False
        is_back = recent < before if shift.is_rise else recent > before
        return is_back and not shift.judgement.is_due_to_mix

    def _what_changed(self) -> Iterator[Sentence]:
        if not (shift := self._shift):
            return
        found = shift.judgement
        if found.is_due_to_mix and not found.outage:
            yield within_tasks_words(found)
        if not found.is_clear:
            return
        for dimension, words in (
            ("agent_version", _("Version %(name)s took over at that time.")),
            ("model", _("The model %(name)s took over at that time.")),
        ):
            if is_rolled_up(self._selection, dimension) and (name := _newcomer(shift, dimension)):
                yield Sentence(words, name=Name(name))
        if found.is_due_to_mix:
            return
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
        elif is_clearly_below(success.rate, target):
            words = _("The latest runs are clearly below the target of %(target)s.")
        else:
            words = _(
                "The latest runs are below the target of %(target)s, though that may be chance."
            )
        yield Sentence(words, target=percent(target))


def within_tasks_words(found: Judgement) -> Sentence:
    if not found.difference:
        return Sentence(_("No task ran both before and after, so there is no verdict."))
    words = {
        "good": _("On the same tasks, runs do better (%(change)s)."),
        "bad": _("On the same tasks, runs do worse (%(change)s)."),
        "": _("On the same tasks, the difference (%(change)s) may be chance."),
    }[found.tone]
    return Sentence(words, change=points(found.difference.value))


def _newcomer(shift: Shift, dimension: str) -> str | None:
    """The value that few runs had before the change, and most had in the days after it."""
    first_days = on_days(shift.after.selection, shift.day, shift.day + 2 * ONE_DAY)
    before, after = (count_by(s, dimension, "runs") for s in (shift.before.selection, first_days))
    for value, runs in after.most_common(1):
        if value and runs > _MOST * after.total() and before[value] < _FEW * before.total():
            return value
    return None
