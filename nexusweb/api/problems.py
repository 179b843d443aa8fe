"""Every refusal, as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError

from runs.access.models import Project
from runs.selectors.selection import BadSelection

PROBLEM_JSON = "application/problem+json"
RETRY_AFTER_S = 2

logger = logging.getLogger(__name__)


class Problem(Exception):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        errors: Sequence[Mapping[str, Any]] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.errors = status, detail, errors
        self.headers = dict(headers or {})

    def response(self) -> HttpResponse:
        document = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail,
            "errors": self.errors,
        }
        return JsonResponse(
            document, status=self.status, content_type=PROBLEM_JSON, headers=self.headers
        )


def unprocessable(errors: Sequence[Mapping[str, Any]]) -> Problem:
    return Problem(422, "; ".join(error["detail"] for error in errors), errors=errors)


def unauthorised(reason: str) -> Problem:
    advice = "Send a project's token as `Authorization: Bearer TOKEN`."
    return Problem(401, f"{reason} {advice}", headers={"WWW-Authenticate": "Bearer"})


def problem_of(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case AuthenticationError():
            return unauthorised("The request has no token.")
        case HttpError():
            return Problem(error.status_code, "The body must be JSON.")
        case Project.DoesNotExist():
            return unauthorised("The token's project has been deleted.")
        case Http404():
            return Problem(404, str(error))
        case BadSelection():
            return unprocessable([{"parameter": error.parameter, "detail": str(error)}])
        case ValidationError():
            return unprocessable([_parameter_error(found) for found in error.errors])
        case OperationalError() | InterfaceError():
            logger.warning("The database is busy or away: %s", error)
            detail = "The database is busy or away. Send the same request again."
            return Problem(503, detail, headers={"Retry-After": str(RETRY_AFTER_S)})
    logger.error("A request failed", exc_info=error)
    return Problem(500, "Nexus failed. The server's log says how.")


def answer_with_problem(request: HttpRequest, error: Any) -> HttpResponse:
    return problem_of(error).response()


def _parameter_error(found: Mapping[str, Any]) -> dict[str, str]:
    # In a body's list, the place ends in an index.
    name = next(step for step in reversed(found["loc"]) if isinstance(step, str))
    return {"parameter": name, "detail": f"{name} {found['msg'].removeprefix('Input ')}"}
