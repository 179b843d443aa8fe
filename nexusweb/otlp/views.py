from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from ninja.errors import AuthenticationError

from nexusweb.api.auth import BearerToken
from nexusweb.api.bodies import read_body
from nexusweb.api.problems import Problem, problem_of
from runs.access.models import Project, Scope
from runs.traces.service import ingest_spans


@csrf_exempt
def export(request: HttpRequest, signal: str) -> HttpResponse:
    # Imported here, so that a site which gets no traces does not hold protobuf in memory.
    from nexusweb.otlp import messages

    media_type = messages.JSON if request.content_type == messages.JSON else messages.PROTOBUF
    try:
        project = _project(request)
        if request.method != "POST":
            raise Problem(405, "This path takes POST.", headers={"Allow": "POST"})
        if request.content_type != media_type:
            raise Problem(415, f"Content-Type must be {messages.PROTOBUF} or {messages.JSON}.")
        body = read_body(request)
        # Metrics only repeat what the logs and spans say.
        read = {"traces": messages.read_spans, "logs": messages.read_logs}.get(signal)
        rejected = ingest_spans(project, read(body, media_type) if read else ())
    except Exception as error:
        problem = problem_of(error)
        # An exporter sends again after a 503, and drops its spans after a 408.
        status = 503 if problem.status == 408 else problem.status
        body = messages.failure(status, problem.detail, media_type)
        return HttpResponse(body, media_type, status=status, headers=problem.headers)
    return HttpResponse(messages.success(rejected, signal, media_type), media_type)


export.access_rule = Scope.INGEST  # type: ignore[attr-defined]


def _project(request: HttpRequest) -> Project:
    # OTEL_EXPORTER_OTLP_HEADERS asks for `%20`, and not every exporter decodes it.
    scheme, _, token = request.headers.get("Authorization", "").replace("%20", " ").partition(" ")
    if scheme.lower() != "bearer":
        raise AuthenticationError
    return BearerToken(Scope.INGEST).authenticate(request, token).project
