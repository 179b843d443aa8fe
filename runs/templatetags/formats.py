"""Numbers, times and names as every page writes them. Python code calls these too.

Each takes None for a value that is not known, and writes a dash for it, never a zero.
"""

from datetime import date, datetime
from functools import lru_cache
from typing import Any

from django import template
from django.template.defaultfilters import date as format_date
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import get_language, gettext_lazy, ngettext, pgettext, pgettext_lazy
from django.utils.translation import gettext as _

from nexuscore.taxonomy import ALL_CLASSES, ERROR_CLASSES, FAMILY_NAMES, classes_in
from runs.days import day_of, today

register = template.Library()

UNKNOWN = "–"
CHANGE_STATES = {
    "open": pgettext_lazy("change", "Open"),
    "merged": pgettext_lazy("change", "Merged"),
    "reverted": pgettext_lazy("change", "Reverted"),
    "closed": pgettext_lazy("change", "Closed"),
    "any": pgettext_lazy("change", "Any"),
    "arrived": pgettext_lazy("change", "Merged, even if reverted"),
    "decided": pgettext_lazy("change", "No longer open"),
}
OUTCOME_NAMES = {
    "succeeded": gettext_lazy("Succeeded"),
    "recovered": gettext_lazy("Recovered"),
    "failed": gettext_lazy("Failed"),
    "skipped": gettext_lazy("Skipped"),
    "cancelled": gettext_lazy("Cancelled"),
    "running": gettext_lazy("Running"),
    "expected_failure": gettext_lazy("Expected failure"),
}


@register.filter
def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


@register.filter
def percent(share: float | None) -> str:
    """0.85 is 85%. Only all is 100%, and only none is 0%.

    Nothing is rounded up to a whole or a half, since a rate below its target must not read as it.
    """
    if share is None:
        return UNKNOWN
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    tenths = round(share * 1000)
    tenths -= tenths % 5 == 0 and tenths - share * 1000 > 1e-6
    return f"{tenths / 10:.1f}".removesuffix(".0") + "%"


@register.filter
def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 999.5:
        return _("%(milliseconds)d ms") % {"milliseconds": round(ms)}
    if ms < 59_950:
        return _("%(seconds)s s") % {"seconds": f"{ms / 1000:.1f}".removesuffix(".0")}
    minutes, seconds = divmod(round(ms / 1000), 60)
    if minutes < 60:
        return _("%(minutes)d min %(seconds)d s") % {"minutes": minutes, "seconds": seconds}
    hours, minutes = divmod(round(ms / 60_000), 60)
    return _("%(hours)s h %(minutes)d min") % {"hours": number(hours), "minutes": minutes}


class _LowerBound(float):
    """A cost that leaves out some calls."""


@register.filter
def at_least(nano_usd: float | None, is_partial: object) -> float | None:
    """Marks a partial cost, so that `cost` says "at least" wherever it is shown."""
    return _LowerBound(nano_usd) if is_partial and nano_usd is not None else nano_usd


@register.filter
def cost(nano_usd: float | None) -> str:
    if nano_usd is None:
        return UNKNOWN
    if isinstance(nano_usd, _LowerBound):
        return _("at least %(cost)s") % {"cost": cost(float(nano_usd))}
    usd = nano_usd / 1e9
    if 0 < usd < 0.00005:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


@register.filter
def day(value: date | None) -> str:
    """12 Jan, with the year unless it is this one."""
    if value is None:
        return UNKNOWN
    if isinstance(value, datetime):
        value = day_of(value)
    return _day_words(value, today().year, get_language())


def day_span(first: date, last: date) -> str:
    ends = {"first": day(first), "last": day(last)}
    return ends["first"] if first == last else _("%(first)s – %(last)s") % ends


# A page of charts names the same few days hundreds of times.
@lru_cache(maxsize=1024)
def _day_words(value: date, year: int, language: str) -> str:
    this_year = value.year == year
    pattern = pgettext("date format", "j M") if this_year else pgettext("date format", "j M Y")
    return format_date(value, pattern)


@register.filter
def moment(value: datetime | None) -> str:
    """12 Jan, 09:00 in the site's zone, as plain text."""
    if value is None:
        return UNKNOWN
    return _("%(day)s, %(time)s") % {
        "day": day(value),
        "time": f"{timezone.localtime(value):%H:%M}",
    }


@register.filter
def when(value: datetime | None) -> str:
    """`moment` as a <time> element."""
    return _time_element(value, moment(value)) if value else UNKNOWN


@register.filter
def ago(value: datetime | None) -> str:
    """5 min ago, or the day if that was long ago, as a <time> element."""
    return _time_element(value, _age(value)) if value else UNKNOWN


@register.filter
def class_name(error_class: str) -> str:
    known = ALL_CLASSES.get(error_class)
    return _(known.name) if known else error_class


@register.filter
def class_meaning(error_class: str) -> str:
    known = ALL_CLASSES.get(error_class)
    return _(known.meaning) if known else ""


@register.filter
def family_name(family: str) -> str:
    return next((_(name) for each, name in FAMILY_NAMES.items() if each == family), family)


@register.simple_tag
def classes_by_family() -> list[tuple[str, list[str]]]:
    """The classes that an error can have, for a menu."""
    return [(f, [name for name in classes_in(f) if name in ERROR_CLASSES]) for f in FAMILY_NAMES]


@register.simple_tag
def class_chip(error_class: str, url: str = "") -> str:
    """An error class in its colour: `{% class_chip "rate_limit" %}`, a link if given a URL."""
    name = class_name(error_class)
    if url:
        markup = '<a class="chip" data-class="{}" href="{}">{}</a>'
        return format_html(markup, error_class, url, name)
    return format_html('<span class="chip" data-class="{}">{}</span>', error_class, name)


@register.simple_tag
def outcome_badge(outcome: str) -> str:
    """A run's outcome, an attempt's status, or "recovered"."""
    name = OUTCOME_NAMES.get(outcome, outcome)
    return format_html('<span class="badge" data-outcome="{}">{}</span>', outcome, name)


@register.simple_tag
@lru_cache
def icon(name: str) -> str:
    """A symbol from static/icons.svg."""
    markup = '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(markup, static("icons.svg"), name)


@register.simple_tag(takes_context=True)
def live(context: Any, seconds: int = 30) -> str:
    """Refresh an element in place: `<div id="runs" {% live %}>`. See static/js/live.js."""
    markup = 'data-live hx-get="{}" hx-trigger="every {}s" hx-swap="innerHTML" hx-disinherit="*"'
    return format_html(markup, context["request"].get_full_path(), seconds)


def _time_element(value: datetime, text: str) -> str:
    local = timezone.localtime(value)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(timespec="seconds"),
        f"{local:%Y-%m-%d %H:%M:%S %Z}",
        text,
    )


def _age(value: datetime) -> str:
    minutes = int((timezone.now() - value).total_seconds() / 60)
    hours, days = minutes // 60, minutes // (24 * 60)
    if minutes < 0 or days >= 14:
        return day(value)
    if days:
        return ngettext("%(count)d day ago", "%(count)d days ago", days) % {"count": days}
    if hours:
        return ngettext("%(count)d hour ago", "%(count)d hours ago", hours) % {"count": hours}
    return _("%(count)d min ago") % {"count": minutes} if minutes else _("just now")
