"""What a browser is shown when a page cannot be."""

import logging

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext as _

logger = logging.getLogger(__name__)


def error_page(status: int, title: str, advice: str) -> HttpResponse:
    # No request is passed to the template, which then cannot touch a database that is away.
    context = {"status": status, "title": title, "advice": advice}
    return render(None, "error.html", context, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice = _("It was malformed or too large. Go back, check what you entered and try again.")
    return error_page(400, _("That request could not be read"), advice)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice = str(exception) or _("Ask an admin of the project for a role that allows it.")
    return error_page(403, _("You do not have access to this"), advice)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice = _("It may have expired or been deleted, or you may not be a member of its project.")
    if sub_path := _unexpected_sub_path(request):
        advice = _("If a proxy serves Nexus under %(path)s, NEXUS_BASE_URL must end in that path.")
        advice %= {"path": sub_path}
    return error_page(404, _("There is no such page"), advice)


def server_error(request: HttpRequest) -> HttpResponse:
    advice = _("The fault is in Nexus, and the server's log has the details.")
    return error_page(500, _("Something went wrong"), advice)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = _("The form was too old, or cookies are off. Reload its page and send it again.")
    origin, own = request.headers.get("Origin"), f"{request.scheme}://{request.get_host()}"
    if origin and origin != own:
        advice = _(
            "The form came from %(origin)s, but Nexus takes its own address to be %(own)s. "
            "Open that address, or set NEXUS_BASE_URL to the one that people use."
        ) % {"origin": origin, "own": settings.BASE_URL or own}
    return error_page(403, _("The form was not accepted"), advice)


class DatabaseTroubleMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        logger.warning("The database could not be used: %s", error)
        advice = _("It may be restarting, busy or out of disk space. Try again in a moment.")
        response = error_page(503, _("The database is not answering"), advice)
        response["Retry-After"] = 5
        return response


def _unexpected_sub_path(request: HttpRequest) -> str | None:
    """The start of a path that leads to a page once that start is taken off."""
    if request.resolver_match or settings.FORCE_SCRIPT_NAME:
        return None
    first, slash, rest = request.path_info[1:].partition("/")
    return f"/{first}" if slash and is_valid_path(f"/{rest}") else None
