"""The yardstick: a django-ninja endpoint that only inserts a report into three minimal tables.

It has the same database settings, and no middleware, token, merging, redaction, diagnosis, search
index or figures. Run as a program, it makes its tables.
"""

import os
from datetime import datetime
from typing import Any

import django
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection, models, transaction
from django.http import HttpRequest
from django.urls import path

os.environ["DJANGO_SETTINGS_MODULE"] = "nexusweb.settings"
django.setup()
settings.MIDDLEWARE, settings.ROOT_URLCONF = [], __name__

from ninja import NinjaAPI, Schema  # noqa: E402


class Row(models.Model):
    class Meta:
        abstract, app_label = True, "bare"


class Run(Row):
    run_id = models.TextField(unique=True)
    status = models.TextField()
    task = models.TextField()
    model = models.TextField()
    branch = models.TextField()
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()


class Attempt(Row):
    run = models.ForeignKey(Run, models.CASCADE)
    stage = models.TextField()
    status = models.TextField()
    started_at = models.FloatField()
    finished_at = models.FloatField()
    exit_code = models.IntegerField()


class StoredLog(Row):
    attempt = models.ForeignKey(Attempt, models.CASCADE)
    stream = models.TextField()
    text = models.TextField()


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
    rows: dict[Any, list[Any]] = {Run: [], Attempt: [], StoredLog: []}
    for report in reports:
        rows[Run].append(run := Run(**report.model_dump(exclude={"attempts"})))
        for sent in report.attempts:
            rows[Attempt].append(attempt := Attempt(run=run, **sent.model_dump(exclude={"logs"})))
            rows[StoredLog] += [StoredLog(attempt=attempt, **log.model_dump()) for log in sent.logs]
    with transaction.atomic():
        for model, some in rows.items():
            model.objects.bulk_create(some)
    return len(reports)


urlpatterns = [path("api/v1/", api.urls)]
application = WSGIHandler()

if __name__ == "__main__":
    with connection.schema_editor() as editor:
        for table in (Run, Attempt, StoredLog):
            editor.create_model(table)
