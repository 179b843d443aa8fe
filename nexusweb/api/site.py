"""The API, put together."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import resolve
from django.utils import translation
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema

from nexusweb.api import changes, figures, openapi, policy, runs
from nexusweb.api.problems import PROBLEM_JSON, Problem, answer_with_problem
from runs.selectors.selection import refuse_unknown

ROOT = "api/v1/"
_REPORT_PATHS = (f"/{ROOT}runs", f"/{ROOT}batches")


class Api(NinjaAPI):
    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(*args, **kwargs)
        openapi.complete(document)
        return document

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)


api = Api(
    title="Nexus",
    version="1",
    urls_namespace="api",
    # Left on, Swagger UI sends the document's address to its makers' validator.
    docs=Swagger(settings={"validatorUrl": None, "persistAuthorization": False}),
)
_ROUTERS = (runs.router, figures.router, policy.router, changes.router)
_OPERATIONS = {
    operation.view_func.__name__: operation
    for router in _ROUTERS
    for path in router.path_operations.values()
    for operation in path.operations
}


def _with_known_parameters(view: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse a read with a parameter that its route does not declare."""
    operation = _OPERATIONS[view.__name__]
    in_query = (model for model in operation.models if model.__ninja_param_source__ == "query")
    own = [name for model in in_query for name in model.model_fields]
    with_filters = operation.openapi_extra == openapi.selection_parameters()

    @wraps(view)
    def checked(request: HttpRequest, **arguments: Any) -> Any:
        if request.method == "GET":
            refuse_unknown(request.GET, own, with_filters=with_filters)
        return view(request, **arguments)

    return checked


api.add_decorator(_with_known_parameters)
for router in _ROUTERS:
    api.add_router("", router)
for error in (Exception, AuthenticationError, Http404, HttpError, ValidationError):
    api.add_exception_handler(error, answer_with_problem)


@cache
def _view_of(path: str) -> Callable[..., Any]:
    return resolve(path).func


def routing_problems(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Middleware that answers a wrong path or method with a problem document too."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "POST" and request.path_info in _REPORT_PATHS:
            # Reports need no session, language or CSRF check, which the later middleware is for.
            translation.deactivate()
            answer: HttpResponse = _view_of(request.path_info)(request)
            answer["Content-Length"] = len(answer.content)
            return answer
        response = get_response(request)
        if (
            not request.path_info.startswith(f"/{ROOT}")
            or response.get("Content-Type") == PROBLEM_JSON
        ):
            return response
        if response.status_code == 405:
            allowed = response["Allow"]
            return Problem(
                405, f"This path takes {allowed}.", headers={"Allow": allowed}
            ).response()
        if response.status_code == 404:
            return Problem(404, f"There is no such route. /{ROOT}docs lists them.").response()
        return response

    return middleware
