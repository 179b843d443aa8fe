"""Rates as every page writes them: with their counts, and the interval that they lie in."""

from typing import Any

from django import template
from django.utils.translation import gettext as _

from metrics.statistics import Rate
from metrics.tasks.results import Judgement
from runs.templatetags.formats import UNKNOWN, number, percent

register = template.Library()


@register.filter
def counts(rate: Rate) -> str:
    """17 of 20"""
    return _("%(count)s of %(total)s") % {"count": number(rate.count), "total": number(rate.of)}


@register.filter
def rate_words(rate: Rate) -> str:
    """85% (17 of 20)"""
    if not rate:
        return UNKNOWN
    return _("%(percent)s (%(counts)s)") % {"percent": percent(rate.value), "counts": counts(rate)}


@register.filter
def interval(rate: Rate) -> str:
    """From 64 to 94.8%, written with a dash."""
    return share_range(*rate.interval) if rate.interval else UNKNOWN


def share_range(low: float, high: float) -> str:
    return f"{percent(low).removesuffix('%')}–{percent(high)}"


@register.filter
def points(difference: float) -> str:
    """A difference of two rates, in percentage points: +4.2 points"""
    signed = f"{difference * 100:+.1f}".removesuffix(".0").replace("-", "−")
    return _("%(difference)s points") % {"difference": "0" if signed[1:] == "0" else signed}


@register.filter
def trend_words(change: Judgement | None) -> str:
    if change is None or change.difference is None:
        return UNKNOWN
    if change.outage:
        return _("Outage (%(when)s)") % {"when": change.outage}
    words = {"good": _("Better (%(change)s)"), "bad": _("Worse (%(change)s)")}.get(change.tone)
    return words % {"change": points(change.difference.value)} if words else _("No clear change")


@register.inclusion_tag("components/rate.html", name="rate")
def rate_tag(rate: Rate, count_url: str = "", of_url: str = "") -> dict[str, Any]:
    return {"rate": rate, "count_url": count_url, "of_url": of_url}


@register.inclusion_tag("components/rate.html", name="share")
def share_tag(share: tuple[Rate, str, str]) -> dict[str, Any]:
    """`rate`, given a rate and its two URLs together."""
    return rate_tag(*share)


@register.inclusion_tag("components/interval_plot.html")
def interval_plot(
    share: tuple[Rate, str, str], lowest: float, mark: float | None = None, tone: str = ""
) -> dict[str, str]:
    """A rate and its interval, on a scale from `lowest` to 100%."""
    rate, _count_url, url = share
    if rate.value is None or rate.interval is None:
        return {}
    places = {"value": rate.value, **rate.interval._asdict()}
    places |= {} if mark is None else {"mark": mark}
    style = "; ".join(
        f"--{name}: {(at - lowest) / (1 - lowest):.1%}" for name, at in places.items()
    )
    return {"url": url, "style": style, "tone": tone}
