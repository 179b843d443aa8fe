"""The links of the settings pages' side menu."""

from typing import Any

from django import template
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.html import format_html

register = template.Library()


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
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, current, title)
