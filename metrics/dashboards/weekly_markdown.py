"""The weekly report as Markdown, to download or to mail."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from django.template.defaultfilters import date as format_date
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.breakdown import TaskRow
from metrics.dashboards.figures import Share
from metrics.dashboards.weekly import Failure, Week, last_complete_week
from metrics.dashboards.wording import Link, MakeLink, Name, RateLink, Sentence
from metrics.templatetags.figures import interval, trend_words
from nexuscore.integration.markdown import cell, code, inert
from runs.access.models import Project
from runs.days import start_of
from runs.selectors.selection import Selection
from runs.selectors.urls import page_url
from runs.templatetags.formats import UNKNOWN, class_name, cost, day, family_name
from runs.templatetags.navigation import filter_name, range_words


def weekly_markdown(project: Project, *, link: MakeLink, now: datetime | None = None) -> str:
    """The report of the last complete week. `link` turns a path into an absolute URL."""
    return as_markdown(Week(Selection(project), last_complete_week(now)), link)


def as_markdown(week: Week, link: MakeLink) -> str:
    name = inert(week.selection.project.name)
    blocks = ["# " + _("Weekly report for %(project)s") % {"project": name}]
    blocks += [_paragraph(_scope(week), link), _paragraph([week.answer(), *week.detail()], link)]
    blocks += _sections(week, link) if week.whole.tally else []
    page = page_url("weekly", week.selection.between(None, None), week=week.monday)
    blocks.append(Link(_("Open this report in Nexus"), page).markdown(link))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _sections(week: Week, link: MakeLink) -> Iterator[str]:
    yield _paragraph(_rates(week), link)
    yield "## " + _("Day by day")
    yield "\n".join(
        f"- {format_date(date, 'D')} {day(date)}: {_rate(figures.success, link)}"
        for date, figures in week.days()
    )
    if week.funnel:
        yield from ("## " + _("What was merged"), _paragraph(week.funnel.sentences(), link))
    if families := week.families:
        yield "## " + _("Whose problem the failures are")
        yield "\n".join(
            f"- {family_name(name)}: {RateLink(share.rate, share.count_url).markdown(link)}"
            for name, share, _classes in families
        )
    if tasks := week.tasks:
        yield "## " + _("Tasks")
        header = (_("Task"), _("Succeeded"), _("Trend"), _("Top cause"), _("Cost"))
        rows = [header, ["---"] * len(header), *(_task_cells(row, link) for row in tasks.rows)]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
        if left_out := tasks.left_out:
            words = ngettext(
                "%(count)s other task is left out.", "%(count)s other tasks are left out.", left_out
            )
            every = Link(_("See all tasks"), page_url("tasks", week.selection))
            yield f"{words % {'count': left_out}} {every.markdown(link)}"
    for failures in week.failures:
        items = "\n".join(_item(failure, link) for failure in failures.listed)
        yield from (f"## {failures.title}", items, _paragraph([failures.note], link))
    yield from ("## " + _("What retries saved"), _paragraph(week.retries(), link))
    yield from ("## " + _("Cost and time"), _paragraph([*week.costs(), *week.durations()], link))


def _paragraph(sentences: Iterable[Sentence | None], link: MakeLink) -> str:
    return " ".join(sentence.markdown(link) for sentence in sentences if sentence)


def _rate(share: Share, link: MakeLink) -> str:
    return share.link.markdown(link) if share.rate else _("No runs to count")


def _task_cells(row: TaskRow, link: MakeLink) -> list[str]:
    causes = [class_name(name) for name, _share in row.figures.endings]
    return [
        cell(row.name),
        _rate(row.figures.success, link),
        trend_words(row.trend),
        causes[0] if causes else UNKNOWN,
        cost(row.figures.spent),
    ]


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
