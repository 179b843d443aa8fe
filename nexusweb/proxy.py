"""Makes each request look as it did at the public address, whatever a proxy has changed.

A proxy may pass on the host or its own loopback name, keep the sub-path or cut it off, and
state the scheme or not. NEXUS_BASE_URL says what all three were.
"""

import logging
from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse

logger = logging.getLogger(__name__)

_Handler = Callable[[HttpRequest], HttpResponse]


def public_address(get_response: _Handler) -> _Handler:
    base = urlsplit(settings.BASE_URL)

    def middleware(request: HttpRequest) -> HttpResponse:
        _remove_sub_path(request, base.path)
        if request.path_info == "/healthz":
            # A load balancer asks each node by its own address.
            request.META |= {"HTTP_HOST": "localhost", "HTTP_X_FORWARDED_PROTO": base.scheme}
        if fix := _wrong_host(request) or _wrong_scheme(request):
            logger.warning(fix)
            headers = {"X-Content-Type-Options": "nosniff"}
            return HttpResponse(f"{fix}\n", "text/plain; charset=utf-8", 400, headers=headers)
        if settings.BASE_URL:
            request.META["HTTP_HOST"] = base.netloc
            request.META["HTTP_X_FORWARDED_PROTO"] = _stated_scheme(request) or base.scheme
        return get_response(request)

    return middleware


def client_address(request: HttpRequest) -> str:
    """Behind a proxy, the last address in X-Forwarded-For: the client writes the others."""
    forwarded = request.META.get("HTTP_X_FORWARDED_FOR", "") if settings.BASE_URL else ""
    return str(forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))


def _remove_sub_path(request: HttpRequest, sub_path: str) -> None:
    if sub_path and f"{request.path_info}/".startswith(f"{sub_path}/"):
        request.path_info = request.path_info.removeprefix(sub_path) or "/"
        request.path = sub_path + request.path_info


def _wrong_host(request: HttpRequest) -> str | None:
    try:
        request.get_host()
    except DisallowedHost:
        host = request.META.get("HTTP_HOST", "")[:100]
        if not settings.BASE_URL:
            return (
                f"Nexus was asked for the host {host!r}, but answers only to localhost. Set "
                "NEXUS_BASE_URL to the address that people open, and restart it."
            )
        return (
            f"Nexus was asked for the host {host!r}, but NEXUS_BASE_URL is {settings.BASE_URL}. "
            "Use that address or correct the setting. A proxy must pass on the Host header "
            "(nginx: proxy_set_header Host $host)."
        )
    return None


def _wrong_scheme(request: HttpRequest) -> str | None:
    if not settings.SECURE_SSL_REDIRECT or _stated_scheme(request) in ("", "https"):
        return None
    # Browsers send Sec-Fetch headers only over HTTPS, and redirecting those would never end.
    if request.method in ("GET", "HEAD") and "HTTP_SEC_FETCH_MODE" not in request.META:
        return None
    return (
        f"NEXUS_BASE_URL is {settings.BASE_URL}, but the proxy says that this request was not "
        "HTTPS. Use that address. If you did, the proxy must send X-Forwarded-Proto: https "
        "(nginx: proxy_set_header X-Forwarded-Proto https)."
    )


def _stated_scheme(request: HttpRequest) -> str:
    return str(request.META.get("HTTP_X_FORWARDED_PROTO", "")).partition(",")[0].strip().lower()
