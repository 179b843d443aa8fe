"""Absolute URLs, for API answers, mail and alerts."""

from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest

DEFAULT_BIND = "127.0.0.1:8000"


def absolute_url(path: str, request: HttpRequest | None = None) -> str:
    """The full address of a path from `reverse()`, which already holds any sub-path."""
    if settings.BASE_URL:
        base = urlsplit(settings.BASE_URL)
        return f"{base.scheme}://{base.netloc}{path}"
    if request:
        return f"{request.scheme}://{request.get_host()}{path}"
    return f"http://{DEFAULT_BIND}{path}"
