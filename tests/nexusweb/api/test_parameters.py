"""A parameter that would be ignored is refused, since the answer would count other runs."""

from importlib import import_module

import pytest
from django.db import connection

from tests.support.members import admin
from tests.support.reports import report, store

__all__ = ["admin"]

FILTERED = ["runs", "metrics/summary", "failures", "advice"]


@pytest.mark.parametrize("route", [*FILTERED, "pauses", "policy", "project", "runs/run-1"])
def test_an_unknown_parameter_is_refused_by_name(api, route):
    answer = api.client.get(f"/api/v1/{route}?agnet=codex")
    assert (answer.status_code, answer.json()["errors"][0]["parameter"]) == (422, "agnet")
    assert ("Did you mean agent?" in answer.json()["detail"]) is (route in FILTERED)


@pytest.mark.parametrize(
    "path", ["/api/v1/pauses?task=a", "/metrics?task=a", "/api/v1/runs?task=a&task=b"]
)
def test_so_is_a_filter_that_would_not_apply(api, path):
    answer = api.client.get(path)
    assert (answer.status_code, answer.json()["errors"][0]["parameter"]) == (422, "task")


@pytest.mark.parametrize("page", ["runs/", "runs/export.csv", "runs/export.jsonl", "runs/delete/"])
def test_the_run_list_its_exports_and_deletion_refuse_one_too(admin, page):
    answer = admin.get(f"/projects/demo/{page}?agnet=codex")
    assert answer.status_code == 400
    assert b"agnet" in answer.content


def test_a_report_is_never_lost_over_a_parameter(api):
    assert api.post(report(), "/api/v1/runs?source=ci").status_code == 201


def test_runs_and_figures_are_filtered_by_repository(api):
    store(api.project, report("a", repo="acme/shop"), report("b", repo="acme/blog"), report("c"))
    assert (api.run_ids(repo="acme/shop"), api.run_ids(repo="(none)")) == (["a"], ["c"])
    assert api.summary(repo="acme/blog")["runs"]["total"] == 1


def test_an_upgrade_lets_stored_runs_be_found_by_repository(api):
    repos = {"a": "acme/shop", "b": "acme/" + "long " * 60}
    store(api.project, *(report(run_id, repo=repo) for run_id, repo in repos.items()), report("c"))
    api.project.runs.update(repo="")
    migration = import_module("runs.migrations.0005_repositories")
    migration.copy_repositories(None, connection.schema_editor())
    assert [api.run_ids(repo=repo) for repo in [*repos.values(), "(none)"]] == [["a"], ["b"], ["c"]]
