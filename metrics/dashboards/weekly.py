"""What do I tell the team? One week, Monday to Sunday, for a page and as Markdown."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple, get_args

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.figures import Change, Figures, change
from metrics.dashboards.wording import Link, MakeLink, Name, Sentence
from metrics.periods import monday_of, on_days
from metrics.rollups.query import sum_tallies, tally_by_day
from metrics.statistics import Rate
from metrics.templatetags.figures import interval, points
from metrics.triage.groups import GroupSummary, failure_groups
from nexuscore.integration.markdown import code, inert
from nexuscore.reporting.wire import Outcome
from runs.access.models import Project
from runs.days import ONE_DAY, day_of, start_of, today
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url, runs_url
from runs.templatetags.formats import class_name, cost, day, number, percent
from runs.templatetags.navigation import filter_name, range_words

ONE_WEEK = timedelta(weeks=1)
_MOST_LISTED = 4


class Failure(NamedTuple):
    group: GroupSummary
    url: str
    impact: Sentence


class Failures(NamedTuple):
    title: str
    listed: list[Failure]
    note: str  # That there are none, or more.


class Week:
    def __init__(self, selection: Selection, monday: date) -> None:
        self.monday = monday
        self.selection = selection.between(start_of(monday), start_of(monday + ONE_WEEK))
        self.by_day = tally_by_day(self.selection)
        self.whole = Figures(self.selection, sum_tallies(self.by_day.values()))
        self.before = Figures.of(selection.between(start_of(monday - ONE_WEEK), start_of(monday)))

    @property
    def change(self) -> Change | None:
        return change(self.whole.success.rate, self.before.success.rate)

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

    def detail(self) -> Sentence | None:
        if not self.whole.success.rate:
            return None
        if not (found := self.change):
            return Sentence(_("The week before has no runs to compare with."))
        words = {
            "good": _("That is a clear rise (%(change)s) from %(before)s the week before."),
            "bad": _("That is a clear fall (%(change)s) from %(before)s the week before."),
            "": _("The week before had %(before)s. The difference (%(change)s) may be chance."),
        }[found.tone]
        return Sentence(
            words, change=points(found.difference.value), before=self.before.success.link
        )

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

    @property
    def spent(self) -> int | None:
        return _spent(self.whole)

    def costs(self) -> list[Sentence]:
        return (
            list(self._costs())
            if self.spent is not None
            else [Sentence(_("No run states its cost."))]
        )

    def _costs(self) -> Iterator[Sentence]:
        whole = self.whole
        yield Sentence(_("Runs cost %(cost)s in all."), cost=Link(cost(self.spent), whole.runs_url))
        if (before := _spent(self.before)) is not None:
            link = Link(cost(before), self.before.runs_url)
            yield Sentence(_("The week before, they cost %(cost)s."), cost=link)
        if whole.cost.known:
            link = Link(whole.cost.text, whole.cost.url)
            yield Sentence(_("A successful run cost %(cost)s on average."), cost=link)
        if wasted := whole.tally["cost_nano_usd:failed"]:
            link = Link(cost(wasted), whole.url("outcome=failed"))
            yield Sentence(_("Failed runs took %(cost)s of the total."), cost=link)
        if unknown := whole.tally["runs"] - _sum_of_costs(whole, ":known"):
            words = ngettext(
                "The cost of %(count)s run is unknown, and left out.",
                "The cost of %(count)s runs is unknown, and left out.",
                unknown,
            )
            yield Sentence(words, count=number(unknown))
        if whole.tally["cost_estimated"]:
            yield Sentence(_("Some costs are estimated from tokens."))

    @cached_property
    def failures(self) -> list[Failures]:
        groups = [group for group in failure_groups(self.selection) if group.state != "ignored"]
        regressed = [group for group in groups if self._came_back(group)]
        new = [group for group in groups if group.is_new and group not in regressed]
        known = [g for g in groups if g.failed_runs and not g.is_new and g not in regressed]
        return [
            self._listed(_("New failures"), new, _("Nothing failed in a new way.")),
            self._listed(_("Regressed failures"), regressed, _("No resolved failure came back.")),
            self._listed(_("Known failures"), known, _("No known failure ended a run.")),
        ]

    def _came_back(self, group: GroupSummary) -> bool:
        if not group.is_regressed:
            return False
        runs = self.selection.narrowed({"group": group.key}).runs()
        return runs.filter(started_at__gt=group.state_changed_at).exists()

    def _listed(self, title: str, groups: list[GroupSummary], none: str) -> Failures:
        more = len(groups) - _MOST_LISTED
        note = ngettext("And %(count)d more.", "And %(count)d more.", more) % {"count": more}
        listed = [self._failure(group) for group in groups[:_MOST_LISTED]]
        return Failures(title, listed, note if more > 0 else "" if groups else none)

    def _failure(self, group: GroupSummary) -> Failure:
        if count := group.failed_runs:
            words = ngettext("%(count)s run lost", "%(count)s runs lost", count)
            url = runs_url(self.selection, failure_group=group.key)
        else:
            count, url = group.runs, runs_url(self.selection, group=group.key)
            words = ngettext("in %(count)s run, none lost", "in %(count)s runs, none lost", count)
        impact = Sentence(words, count=Link(number(count), url))
        return Failure(group, page_url("failure", self.selection, group.key), impact)


def last_complete_week(now: datetime | None = None) -> date:
    return monday_of(day_of(now or timezone.now())) - ONE_WEEK


def weekly_markdown(project: Project, *, link: MakeLink, now: datetime | None = None) -> str:
    """The report of the last complete week. `link` turns a path into an absolute URL."""
    return as_markdown(Week(Selection(project), last_complete_week(now)), link)


def _spent(figures: Figures) -> int | None:
    return _sum_of_costs(figures, "") if _sum_of_costs(figures, ":known") else None


def _sum_of_costs(figures: Figures, suffix: str) -> int:
    return sum(figures.tally[f"cost_nano_usd:{outcome}{suffix}"] for outcome in get_args(Outcome))


def as_markdown(week: Week, link: MakeLink) -> str:
    def paragraph(*sentences: Sentence | None) -> str:
        return " ".join(sentence.markdown(link) for sentence in sentences if sentence)

    name = inert(week.selection.project.name)
    blocks = ["# " + _("Weekly report for %(project)s") % {"project": name}]
    blocks += [paragraph(*_scope(week)), paragraph(week.answer(), week.detail())]
    if week.whole.tally:
        blocks.append(paragraph(*_rates(week)))
        for failures in week.failures:
            items = "\n".join(_item(failure, link) for failure in failures.listed)
            blocks += [f"## {failures.title}", items, failures.note]
        blocks += ["## " + _("What retries saved"), paragraph(*week.retries())]
        blocks += ["## " + _("Cost"), paragraph(*week.costs())]
    page = page_url("weekly", week.selection.between(None, None), week=week.monday)
    blocks.append(Link(_("Open this report in Nexus"), page).markdown(link))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _scope(week: Week) -> Iterator[Sentence]:
    selection, zone = week.selection, timezone.get_default_timezone_name()
    yield Sentence(_("%(days)s (%(zone)s)."), days=range_words(selection), zone=zone)
    for name, value in selection.where.items():
        words = _("Only runs whose %(filter)s is %(value)s.")
        yield Sentence(words, filter=Name(filter_name(name)), value=Name(value))
    if week.is_unfinished:
        yield Sentence(_("The week is not over."))
    if selection.project.is_sample:
        yield Sentence(_("This is sample data."))
    if selection.project.is_sealed(start_of(week.monday)):
        words = _("Runs from before %(day)s have expired. They are counted, but cannot be listed.")
        yield Sentence(words, day=day(selection.project.sealed_before))


def _rates(week: Week) -> Iterator[Sentence]:
    if rate := week.whole.success.rate:
        yield Sentence(_("The true rate is probably within %(range)s."), range=interval(rate))
        yield Sentence(_("%(rate)s succeeded at the first try."), rate=week.whole.first_try.link)
    if kinds := dict(week.whole.successes):
        places = _(", ").join(f"%({kind})s" for kind in kinds)
        yield Sentence(_("Successes: %(kinds)s.") % {"kinds": places}, **kinds)


def _item(failure: Failure, link: MakeLink) -> str:
    title = Link(class_name(failure.group.error_class), failure.url).markdown(link)
    pattern = f" {code(failure.group.pattern)}" if failure.group.pattern else ""
    return f"- {title}{pattern}: {failure.impact.markdown(link)}"
