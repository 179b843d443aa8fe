"""Rates as every page writes them: with their counts, and the interval that they lie in."""

from typing import Any

from django import template
from django.utils.translation import gettext as _

from metrics.statistics import Rate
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
    """64–94.8%"""
    if rate.interval is None:
        return UNKNOWN
    return f"{percent(rate.interval.low).removesuffix('%')}–{percent(rate.interval.high)}"


@register.filter
def points(difference: float) -> str:
    """A difference of two rates, in percentage points: +4.2 pts"""
    signed = f"{difference * 100:+.1f}".removesuffix(".0").replace("-", "−")
    return _("%(difference)s pts") % {"difference": "0" if signed[1:] == "0" else signed}


@register.inclusion_tag("components/rate.html", name="rate")
def rate_tag(rate: Rate, count_url: str = "", of_url: str = "") -> dict[str, Any]:
    return {"rate": rate, "count_url": count_url, "of_url": of_url}
