"""Builders for reports, and a client of the API inside the test's process."""

import json
from urllib.parse import quote

from django.test import Client

from runs.access.models import Project, Scope
from runs.access.tokens import create_token
from runs.ingestion.service import ingest


def report(run_id="run-1", status="succeeded", **fields):
    return {"run_id": run_id, "status": status, **fields}


def failed(error_class=None, message=None, *, stdout=None, stderr=None, **fields):
    """A failed attempt."""
    error = {"class": error_class, "message": message} if error_class or message else None
    streams = {"stdout": stdout, "stderr": stderr}
    logs = [{"stream": name, "text": text} for name, text in streams.items() if text is not None]
    return {"status": "failed", "error": error, "logs": logs, **fields}


def succeeded(**fields):
    """A successful attempt."""
    return {"status": "succeeded", **fields}


def make_project(slug="demo", **fields):
    return Project.objects.create(slug=slug, name=slug, **fields)


def store(project, *reports, **options):
    """Ingest reports that must be accepted, and return the last one's run."""
    receipts = ingest(project, reports, **options)
    assert [error for receipt in receipts for error in receipt.errors] == []
    return receipts[-1].run


class Api:
    def __init__(self, project, scopes=Scope.values):
        self.project = project
        self.token = create_token(project, name="test", scopes=scopes)
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})

    def post(self, body, path="/api/v1/runs", **options):
        body = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.post(path, body, content_type="application/json", **options)

    def send(self, *reports):
        """Post reports that must be accepted, and return the last one's run as it is stored."""
        for each in reports:
            answer = self.post(each)
            assert answer.status_code in (200, 201), answer.content
        return self.run(answer.json()["run_id"])

    def batch(self, reports):
        return self.post({"runs": reports}, "/api/v1/batches")

    def get(self, path, **query):
        answer = self.client.get(path, query)
        assert answer.status_code == 200, answer.content
        return answer

    def run(self, run_id="run-1"):
        return self.get(f"/api/v1/runs/{quote(run_id, safe='')}").json()

    def run_ids(self, **query):
        return [item["run_id"] for item in self.get("/api/v1/runs", **query).json()["items"]]

    def summary(self, **query):
        return self.get("/api/v1/metrics/summary", **query).json()

    def log(self, attempt, stream="stderr"):
        [ref] = [ref for ref in attempt["log_refs"] if ref["stream"] == stream]
        return self.get(ref["url"]).content.decode()
