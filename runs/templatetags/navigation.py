"""The sidebar, the range-and-filter bar, and links that keep a selection."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django import template
from django.db.models import Count
from django.http import HttpRequest
from django.template.defaultfilters import yesno
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from runs.access.permissions import visible_projects
from runs.changes.selectors import changes_in
from runs.days import day_of, start_of
from runs.facts import LABEL_PREFIX, LAST_RETRY_NUMBER
from runs.selectors import urls
from runs.selectors.filters import FILTERS
from runs.selectors.selection import RANGE_PARAMETERS, Selection
from runs.templatetags.formats import (
    CHANGE_STATES,
    OUTCOME_NAMES,
    class_name,
    day,
    family_name,
    moment,
)

register = template.Library()
register.simple_tag(urls.runs_url)
register.simple_tag(urls.page_url)

FILTER_NAMES = {
    "task": gettext_lazy("Task"),
    "model": gettext_lazy("Model"),
    "agent": gettext_lazy("Agent"),
    "agent_version": gettext_lazy("Version"),
    "branch": gettext_lazy("Branch"),
    "host": gettext_lazy("Host"),
    "run_id": gettext_lazy("Run id"),
    "commit": gettext_lazy("Commit"),
    "pr_number": gettext_lazy("Pull request"),
    "outcome": gettext_lazy("Outcome"),
    "first_try": gettext_lazy("First try"),
    "recovered": gettext_lazy("Recovered"),
    "retries": gettext_lazy("Retries"),
    "repo": gettext_lazy("Repository"),
    "class": gettext_lazy("Error class"),
    "failure_class": gettext_lazy("Failed because of"),
    "family": gettext_lazy("Whose problem"),
    "group": gettext_lazy("Failure"),
    "failure_group": gettext_lazy("Failed because of"),
    "without_group": gettext_lazy("Without failure"),
    "retry": gettext_lazy("Retried"),
    "verified": gettext_lazy("Verified"),
    "doubtful": gettext_lazy("Doubtful"),
    "resumed": gettext_lazy("Resumed"),
    "tool": gettext_lazy("Tool used"),
    "tool_failed": gettext_lazy("Tool failed"),
    "tool_denied": gettext_lazy("Tool denied"),
    "internal_retry": gettext_lazy("Retried by the agent"),
    "retried_model": gettext_lazy("Model retried by the agent"),
    "check_round": gettext_lazy("Round after a failed check"),
    "session": gettext_lazy("Session"),
    "change": pgettext_lazy("what a run left in Git", "Change"),
    "task_makes_changes": gettext_lazy("Its task makes changes"),
    "rated": gettext_lazy("Counts in rates"),
}
# A page's URL name and title, then the names of the pages that lie under it.
_PROJECT_PAGES = (
    ("project", gettext_lazy("Reliability")),
    ("tasks", gettext_lazy("Tasks"), "task-schedule"),
    ("runs", gettext_lazy("Runs"), "run", "runs-delete"),
    ("failures", gettext_lazy("Failures"), "failure"),
    ("retries", gettext_lazy("Retries and tools"), "tools"),
    ("costs", gettext_lazy("Cost and time")),
    ("compare", gettext_lazy("Compare")),
    ("weekly", gettext_lazy("Weekly report")),
)
# Pages that share an entry of the sidebar.
_TABBED_PAGES = {"retries": gettext_lazy("Retries"), "tools": gettext_lazy("Tools and limits")}
_MOST_LISTED_PROJECTS = 20


@register.filter
def filter_name(name: str) -> str:
    return str(FILTER_NAMES.get(name) or name.removeprefix(LABEL_PREFIX))


@register.filter
def filter_value(value: str, name: str) -> str:
    """A filter's value as people say it, where the address has a code for it."""
    if name == "retries":
        return value.replace("-", "+")
    if name == "outcome":
        both = (OUTCOME_NAMES["succeeded"], OUTCOME_NAMES["failed"])
        return str(OUTCOME_NAMES.get(value) or _(", ").join(map(str, both)))
    if name in FILTERS and FILTERS[name].pattern == "true|false":
        return str(yesno(value == "true"))
    if name == "internal_retry":
        return str(yesno(True)) if value == "any" else class_name(value)
    if name == "change":
        return str(CHANGE_STATES[value])
    if name == "family":
        return family_name(value)
    if name == "retry" and ":" in value:
        error_class, number, *status = value.split(":")
        attempt = _("attempt %(number)s") % {"number": number}
        later = "+" if int(number) == LAST_RETRY_NUMBER else ""
        return _(", ").join(
            [class_name(error_class), attempt + later, *(str(OUTCOME_NAMES[s]) for s in status)]
        )
    return class_name(value) if name in ("class", "failure_class", "retry") else value


@register.simple_tag(takes_context=True)
def kept_fields(context: Any, *changed: str) -> str:
    """The page's parameters as hidden fields, for a form that changes some of them."""
    kept = query_with(context["request"].GET, dict.fromkeys(changed))
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', kept.items())


@register.simple_tag(takes_context=True)
def carried_query(context: Any) -> str:
    """The range and filters that follow the reader, as the end of an address."""
    query = urlencode(urls.carried(context["request"].GET))
    return f"?{query}" if query else ""


@register.simple_tag(takes_context=True)
def carried_range(context: Any) -> str:
    """Likewise for another project, where this one's filters would hide runs."""
    kept = urls.carried(context["request"].GET)
    query = urlencode({name: kept[name] for name in RANGE_PARAMETERS if name in kept})
    return f"?{query}" if query else ""


@register.simple_tag(takes_context=True)
def navigation(context: Any) -> dict[str, Any]:
    request = context["request"]
    project = getattr(request, "project", None)
    here = request.resolver_match.url_name if request.resolver_match else ""
    query = urlencode(urls.carried(request.GET))
    pages = [
        {
            "name": name,
            "title": title,
            "url": _address(name, project.slug, query),
            "is_current": here in (name, *under),
        }
        for name, title, *under in _PROJECT_PAGES
        if project
    ]
    projects = list(visible_projects(request.user))
    listed = projects if project else projects[:_MOST_LISTED_PROJECTS]
    return {
        "here": here,
        "project": project,
        "projects": listed,
        "more_projects": len(projects) - len(listed),
        "pages": pages,
        "in_settings": project is not None and not any(page["is_current"] for page in pages),
    }


@register.simple_tag(takes_context=True)
def page_tabs(context: Any) -> list[tuple[object, str, bool]]:
    """The pages that share this one's entry in the sidebar."""
    request = context["request"]
    here = request.resolver_match.url_name if request.resolver_match else ""
    query = urlencode(urls.carried(request.GET))
    return [
        (title, _address(name, request.project.slug, query), name == here)
        for name, title in _TABBED_PAGES.items()
        if here in _TABBED_PAGES
    ]


@register.simple_tag
def changes_behind(selection: Selection) -> dict[str, int]:
    """For a list under the `change` filter. Its runs may share changes, or have expired."""
    return changes_in(selection).aggregate(
        changes=Count("group", distinct=True), expired=Count("pk") - Count("run")
    )


@register.inclusion_tag("components/filter_bar.html", takes_context=True)
def filter_bar(
    context: Any, selection: Selection, *, with_range: bool = True, expired_runs: int = 0
) -> dict[str, Any]:
    request = context["request"]
    days = urls.range_query(selection).get("days")
    presets = {str(count): _("%(count)d days") % {"count": count} for count in urls.PRESET_DAYS}
    unranged = dict.fromkeys(RANGE_PARAMETERS)
    months = [
        (title, address_with(request, unranged | bounds), _is_range(request, bounds))
        for title, bounds in _months()
    ]
    # On some days a month is also the last 7 or 30 days.
    month = next((title for title, _url, is_current in months if is_current), None)
    return {
        "selection": selection,
        "months": months,
        "with_range": with_range,
        "presets": [
            (title, address_with(request, unranged | {"days": value}), value == days and not month)
            for value, title in (presets | {"all": _("All time")}).items()
        ],
        "custom_range": None if days or month else range_words(selection),
        "request": request,
        "last_day": selection.until and selection.until - timedelta.resolution,
        "filters": [
            (title, value, address_with(request, {name: None}))
            for name, (title, value) in zip(selection.where, filter_words(selection), strict=True)
        ],
        "cleared_url": address_with(request, dict.fromkeys(selection.where)),
        "query": urlencode(query_with(request.GET, {})),
        "expired_runs": expired_runs,
        "has_expired": selection.project.sealed_before
        and (selection.since is None or selection.project.is_sealed(selection.since)),
    }


def _months() -> list[tuple[str, dict[str, str | None]]]:
    last, this = map(str, urls.month_starts())
    return [(_("This month"), {"since": this}), (_("Last month"), {"since": last, "until": this})]


def _is_range(request: HttpRequest, bounds: Mapping[str, str | None]) -> bool:
    return all((request.GET.get(name) or None) == bounds.get(name) for name in RANGE_PARAMETERS)


@register.filter
def filter_words(selection: Selection) -> list[tuple[str, str]]:
    """Each filter's name and value. A failure group is given by its class and cause."""
    keys = [key for name, key in selection.where.items() if name.endswith("group")]
    groups = {
        group.key: ": ".join(filter(None, (class_name(group.error_class), group.pattern)))
        for group in selection.project.groups.filter(key__in=keys)
    }
    return [
        (filter_name(name), groups.get(value) or filter_value(value, name))
        for name, value in selection.where.items()
    ]


@register.filter
def range_words(selection: Selection) -> str:
    """A range as a heading would name it."""
    since, until = selection.since, selection.until
    if days := urls.range_query(selection).get("days"):
        return _("All time") if days == "all" else _("Last %(count)s days") % {"count": days}
    if since != until and all(at is None or at == start_of(day_of(at)) for at in (since, until)):
        first, last = day(since), day(until and until - timedelta(microseconds=1))
    else:
        first, last = moment(since), moment(until)
    if since and until:
        return (
            first if first == last else _("%(first)s – %(last)s") % {"first": first, "last": last}
        )
    return (
        _("Since %(first)s") % {"first": first} if since else _("Up to %(last)s") % {"last": last}
    )


def address_with(request: HttpRequest, changes: Mapping[str, str | None]) -> str:
    """This page with some parameters changed, or removed where they are None."""
    return f"{request.path}?{urlencode(query_with(request.GET, changes))}"


def query_with(query: Mapping[str, Any], changes: Mapping[str, str | None]) -> dict[str, str]:
    changed = {name: query[name] for name in query if name not in ("cursor", "page")} | dict(
        changes
    )
    if changed.get("recent"):
        # A list of the last 30 runs stays those runs, whatever filter is added.
        defining = [*urls.carried(query), *({"pr_number"} & query.keys())]
        changed.setdefault("window", ",".join(defining) or "all")
    return {name: value for name, value in changed.items() if value}


def _address(name: str, slug: str, query: str) -> str:
    return reverse(name, args=[slug]) + (f"?{query}" if query else "")


@register.simple_tag(takes_context=True)
def menu_link(context: Any, url_name: str, title: str) -> str:
    """A link that is marked as current on its page, and on the pages that lie under it."""
    request = context["request"]
    project = getattr(request, "project", None)
    url = reverse(url_name, args=[project.slug] if project else [])
    here = iri_to_uri(request.path)
    # Every other settings page lies under the general one.
    is_current = here == url if url_name == "project-settings" else here.startswith(url)
    current = "page" if is_current else "false"
    return format_html(
        '<a href="{}" aria-current="{}">{}</a>', url + carried_query(context), current, title
    )
