"""The yardstick: a django-ninja endpoint that only inserts a report's rows into Nexus's tables.

It has the same database settings, and no middleware, token, merging, redaction, diagnosis, search
index or figures.
"""

import os
from datetime import datetime
from typing import Any

import django
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import transaction
from django.http import HttpRequest
from django.urls import path

os.environ["DJANGO_SETTINGS_MODULE"] = "nexusweb.settings"
django.setup()
settings.MIDDLEWARE, settings.ROOT_URLCONF = [], __name__

from ninja import NinjaAPI, Schema  # noqa: E402

from runs.models import Attempt, ClassifiedError, LogArtifact, Run  # noqa: E402


class Log(Schema):
    stream: str
    text: str


class SentAttempt(Schema):
    stage: str
    status: str
    started_at: float
    finished_at: float
    exit_code: int
    logs: list[Log] = []


class Report(Schema):
    run_id: str
    status: str
    task: str
    model: str
    branch: str
    started_at: datetime
    finished_at: datetime
    attempts: list[SentAttempt]


class Batch(Schema):
    runs: list[Report]


api = NinjaAPI()


@api.post("/runs")
def one(request: HttpRequest, report: Report) -> int:
    return _insert([report])


@api.post("/batches")
def many(request: HttpRequest, batch: Batch) -> int:
    return _insert(batch.runs)


def _insert(reports: list[Report]) -> int:
    rows: dict[Any, list[Any]] = {Run: [], Attempt: [], ClassifiedError: [], LogArtifact: []}
    for report in reports:
        rows[Run].append(run := _run(report))
        for number, sent in enumerate(report.attempts, 1):
            rows[Attempt].append(attempt := _attempt(run, sent, number))
            for log in sent.logs:
                rows[ClassifiedError].append(ClassifiedError(attempt=attempt))
                fields = {"stream": log.stream, "original_bytes": len(log.text), "text": log.text}
                rows[LogArtifact].append(LogArtifact(attempt=attempt, truncated=False, **fields))
    with transaction.atomic():
        for model, some in rows.items():
            model.objects.bulk_create(some)
    return len(reports)


def _run(report: Report) -> Run:
    return Run(
        **report.model_dump(exclude={"attempts", "status"}),
        **dict.fromkeys(["received_at", "last_contact_at", "counted_at"], report.finished_at),
        **dict.fromkeys(["first_try", "imported", "cost_estimated"], False),
        **dict.fromkeys(["labels", "errors", "retries", "stated"], ()),
        project_id=1,
        outcome=report.status,
        revision=0,
        retry_count=len(report.attempts) - 1,
    )


def _attempt(run: Run, sent: SentAttempt, number: int) -> Attempt:
    places = {"call": 1, "number": number, "position": number, "revision": 0, "first_revision": 0}
    return Attempt(run=run, stage=sent.stage, stated=sent.model_dump(exclude={"logs"}), **places)


urlpatterns = [path("api/v1/", api.urls)]
application = WSGIHandler()
