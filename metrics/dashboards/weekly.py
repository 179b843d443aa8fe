"""What do I tell the team? One week, Monday to Sunday."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.breakdown import durations_of, families_of, worst_tasks
from metrics.dashboards.costs import cost_caveats
from metrics.dashboards.figures import Figures
from metrics.dashboards.funnel import Funnel
from metrics.dashboards.headline import within_tasks_words
from metrics.dashboards.wording import Link, Sentence
from metrics.periods import monday_of, on_days
from metrics.rollups.query import sum_tallies, tally, tally_by_day
from metrics.rollups.tallies import Tally
from metrics.statistics import Rate
from metrics.tasks.listing import TaskTrends
from metrics.tasks.results import Judgement, Results, judge
from metrics.templatetags.figures import points
from metrics.triage.groups import GroupSummary, new_among, ranked_keys, summarise
from runs.days import ONE_DAY, day_of, start_of, today
from runs.models import FailureGroup
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import cost, duration, number, percent

ONE_WEEK = timedelta(weeks=1)
_MOST_LISTED = 4


class Failure(NamedTuple):
    group: GroupSummary
    url: str
    impact: Sentence


class Failures(NamedTuple):
    title: str
    listed: list[Failure]
    note: Sentence | None  # That there are none, or more.


class Week:
    def __init__(self, selection: Selection, monday: date) -> None:
        self.monday = monday
        self.selection = selection.between(start_of(monday), start_of(monday + ONE_WEEK))
        self.by_day = tally_by_day(self.selection)
        self.whole = Figures(self.selection, sum_tallies(self.by_day.values()))
        self.before = Figures.of(selection.between(start_of(monday - ONE_WEEK), start_of(monday)))
        late, early = Results.of(self.selection), Results.of(self.before.selection)
        self.families = families_of(self.whole)
        self.tasks = worst_tasks(self.selection, late, TaskTrends(late, early))
        self.change: Judgement | None = judge(late, early)
        self.funnel = Funnel(self.whole)

    @property
    def misses_target(self) -> bool:
        return self.whole.success.misses(self.selection.project.target_rate)

    @property
    def is_unfinished(self) -> bool:
        return self.monday + ONE_WEEK > today()

    def days(self) -> Iterator[tuple[date, Figures]]:
        for each in (self.monday + ONE_DAY * offset for offset in range(7)):
            part = on_days(self.selection, each, each)
            yield each, Figures(part, self.by_day.get(each, sum_tallies([])))

    def answer(self) -> Sentence:
        if not self.whole.success.rate:
            return Sentence(_("No run succeeded or failed in this week."))
        if self.misses_target:
            words = _("%(rate)s of runs succeeded, below the target of %(target)s.")
        else:
            words = _("%(rate)s of runs succeeded, which meets the target of %(target)s.")
        target = percent(self.selection.project.target_rate)
        return Sentence(words, rate=self.whole.success.link, target=target)

    def detail(self) -> list[Sentence]:
        if not self.whole.success.rate:
            return []
        if not (found := self.change):
            return [Sentence(_("The week before has no runs to compare with."))]
        before = self.before.success.link
        if found.outage:
            words = _(
                "The week before had %(before)s. The difference comes from an outage (%(when)s)."
            )
            return [Sentence(words, before=before, when=str(found.outage))]
        if found.is_due_to_mix or not found.difference:
            words = _("The week before had %(before)s, with another mix of tasks.")
            return [Sentence(words, before=before), within_tasks_words(found)]
        words = {
            "good": _("That is a clear rise (%(change)s) from %(before)s the week before."),
            "bad": _("That is a clear fall (%(change)s) from %(before)s the week before."),
            "": _("The week before had %(before)s. The difference (%(change)s) may be chance."),
        }[found.tone]
        return [Sentence(words, change=points(found.difference.value), before=before)]

    def retries(self) -> list[Sentence]:
        whole, saved = self.whole, "retries=1-&outcome=succeeded"
        if not (retried := whole.tally["retries=1-"]):
            return [Sentence(_("No run was retried."))]
        words = ngettext(
            "Retries saved %(saved)s of the %(count)s run that was retried.",
            "Retries saved %(saved)s of the %(count)s runs that were retried.",
            retried,
        )
        sentences = [Sentence(words, saved=whole.count(saved), count=whole.count("retries=1-"))]
        if whole.tally[saved]:
            rate = whole.success.rate
            without = percent(Rate(rate.count - whole.tally[saved], rate.of).value)
            words = _("Without them the success rate would have been %(rate)s.")
            sentences.append(Sentence(words, rate=without))
        return sentences

    def durations(self) -> list[Sentence]:
        median_ms, slow_ms = durations_of(self.selection)
        if median_ms is None:
            return []
        words = _(
            "A successful run typically took %(median)s, and one in twenty took over %(slow)s."
        )
        return [Sentence(words, median=duration(median_ms), slow=duration(slow_ms))]

    def costs(self) -> Iterator[Sentence]:
        whole = self.whole
        if whole.spent is None:
            yield Sentence(_("No run states its cost."))
            return
        yield Sentence(
            _("Runs cost %(cost)s in all."), cost=Link(cost(whole.spent), whole.runs_url)
        )
        if self.before.spent is not None:
            link = Link(cost(self.before.spent), self.before.runs_url)
            yield Sentence(_("The week before, they cost %(cost)s."), cost=link)
        if whole.cost.known:
            words = _("With the failures counted in, a success cost %(cost)s.")
            yield Sentence(words, cost=cost(whole.spent_per_success))
        if wasted := whole.spent_on_failures:
            link = Link(cost(wasted), whole.url("outcome=failed"))
            yield Sentence(_("Failed runs took %(cost)s of the total."), cost=link)
        yield from cost_caveats(whole)

    @cached_property
    def failures(self) -> list[Failures]:
        """Only the groups that are listed are looked up in full, as a week can have thousands."""
        counts = tally(self.selection, part="groups")
        keys = ranked_keys(counts)
        triaged = self.selection.project.groups.exclude(state_changed_at=None)
        stored = [group for group in triaged if counts[f"group={group.key}"]]
        regressed = {group.key for group in stored if self._came_back(group)}
        ignored = {group.key for group in stored if group.state == "ignored"} - regressed
        new = new_among(self.selection, keys) - regressed - ignored
        ending = {key for key in keys if counts[f"failure_group={key}"]}
        if ignored & ending:
            no_known = _("No known failure ended a run, apart from those that are ignored.")
        else:
            no_known = _("No known failure ended a run.")
        lists = [
            (_("New failures"), new, _("Nothing failed in a new way.")),
            (_("Resolved failures that came back"), regressed, _("No resolved failure came back.")),
            (_("Known failures"), ending - new - regressed - ignored, no_known),
            (_("Ignored failures"), ignored & ending, ""),
        ]
        return [
            self._listed(
                title,
                [key for key in keys if key in chosen],
                counts,
                none,
                "ignored" if chosen and chosen <= ignored else "open",
            )
            for title, chosen, none in lists
            if chosen or none
        ]

    def _came_back(self, group: FailureGroup) -> bool:
        """Whether a run of this week had it at a time when it counted as resolved."""
        runs = self.selection.narrowed({"group": group.key}).runs()
        return any(
            runs.filter(started_at__gt=since, started_at__lt=until).exists()
            for since, until in group.times_resolved()
        )

    def _listed(
        self, title: str, keys: list[str], counts: Tally, none: str, state: str
    ) -> Failures:
        groups = summarise(self.selection, keys[:_MOST_LISTED], counts)
        note = None if groups else Sentence(none)
        if (more := len(keys) - _MOST_LISTED) > 0:
            words = ngettext("And %(count)d more.", "And %(count)d more.", more) % {"count": more}
            url = page_url("failures", self.selection, state=state)
            note = Sentence("%(more)s", more=Link(words, url))
        return Failures(title, [self._failure(group) for group in groups], note)

    def _failure(self, group: GroupSummary) -> Failure:
        if count := group.failed_runs:
            words = ngettext("%(count)s failed run", "%(count)s failed runs", count)
            url = runs_url(self.selection, failure_group=group.key)
        else:
            count, url = group.runs, runs_url(self.selection, group=group.key)
            words = ngettext("%(count)s run got past it", "%(count)s runs got past it", count)
        impact = Sentence(words, count=Link(number(count), url))
        return Failure(group, page_url("failure", self.selection, group.key), impact)


def last_complete_week(now: datetime | None = None) -> date:
    return monday_of(day_of(now or timezone.now())) - ONE_WEEK
