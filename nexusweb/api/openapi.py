"""The parts of the OpenAPI document that django-ninja cannot see in the routes' signatures."""

from importlib.resources import files
from typing import Any

from pydantic.json_schema import models_json_schema

from nexuscore.reporting.wire import MAX_BATCH_REPORTS, Report
from nexusweb.api.answers import ProblemDocument
from nexusweb.api.problems import PROBLEM_JSON
from runs.selectors.filters import FILTERS
from runs.selectors.selection import MAX_DAYS

Spec = dict[str, Any]

_REF = "#/components/schemas/{model}"
REPORT = {"$ref": _REF.format(model="Report")}
BATCH = {
    "type": "object",
    "required": ["runs"],
    "properties": {"runs": {"type": "array", "maxItems": MAX_BATCH_REPORTS, "items": REPORT}},
}
_RANGE = {
    "since": "An ISO 8601 date or time, or epoch seconds. Inclusive, on started_at.",
    "until": "As since, but exclusive.",
    "days": f"In place of since: 1 to {MAX_DAYS} whole days that end with today.",
}
# What a filter finds, where its name does not say.
_FINDS = {
    "outcome": "`counted` is succeeded and failed.",
    "rated": "Interactive sessions, and runs known only from evidence folders, are not rated.",
    "class": "Runs with such an error, even if they got past it.",
    "group": "Runs with such an error, even if they got past it.",
    "family": "Runs that such an error ended.",
    "failure_class": "Runs that such an error ended.",
    "failure_group": "Runs that such an error ended.",
    "without_group": "Runs with no such error.",
    "internal_retry": "Runs whose agent retried such an error by itself.",
    "change": "`arrived` is merged or reverted, and `decided` is any but open.",
    "task_makes_changes": "Whether the run's task has ever made a change.",
}


def json_body(schema: Spec) -> Spec:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def selection_parameters() -> Spec:
    described = _RANGE | {
        name: f"{each.accepts.capitalize()}. {_FINDS.get(name, '')}".strip()
        for name, each in FILTERS.items()
    }
    return {
        "parameters": [
            {"in": "query", "name": name, "description": text, "schema": {"type": "string"}}
            for name, text in described.items()
        ]
    }


def complete(document: Spec) -> None:
    document["info"]["description"] = files("nexusweb.api").joinpath("guide.md").read_text("utf-8")
    _, schemas = models_json_schema(
        [(Report, "validation"), (ProblemDocument, "validation")], ref_template=_REF
    )
    document["components"]["schemas"] |= schemas["$defs"]
    content = {PROBLEM_JSON: {"schema": {"$ref": _REF.format(model="ProblemDocument")}}}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"] |= {
                "4XX": {"description": "Refused, and nothing was stored", "content": content},
                "503": {"description": "Send it again after Retry-After", "content": content},
            }
