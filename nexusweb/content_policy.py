"""The content security policy: no inline script, and nothing from another host."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

_Handler = Callable[[HttpRequest], HttpResponse]
_POLICY = (
    "default-src 'self'",
    # Plotly styles its charts inline, and saves them as images through data and blob URLs.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data: blob:",
    "object-src 'none'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)


def content_security_policy(get_response: _Handler) -> _Handler:
    # Browsers hold a form's redirect to this rule too, and single sign-on leads to the provider.
    forms = () if settings.OPENID_PROVIDER else ("form-action 'self'",)
    policy = "; ".join(_POLICY + forms)

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", policy)
        return response

    return middleware
