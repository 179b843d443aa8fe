from importlib import import_module

from django.apps import apps

from metrics.models import Rollup
from metrics.rollups.rebuild import seal, update_rollups
from runs.days import ONE_DAY, start_of, today
from tests.support.pages import lister, runs_on
from tests.support.reports import store

TASKS = "/projects/demo/tasks/"


def test_a_task_that_never_works_comes_before_healthy_ones(project, show, viewer):
    for number in range(9):
        store(project, *runs_on(2, succeeded=93, failures=7, task=f"healthy-{number}"))
    store(project, *runs_on(2, failures=6, task="broken", cost_usd=1))
    page = show(TASKS)
    assert page.answer == "broken needs attention: 0% (0 of 6) of its runs succeeded."
    assert "broken Never works 0% 0 of 6" in page.text
    assert len(lister(viewer)(dict(page.links)["6 failed"])) == 6
    assert (
        "Top causeCost broken 0%" in show("/projects/demo/weekly/", week=today() - 2 * ONE_DAY).text
    )


def test_more_tasks_than_a_day_has_rollups_for_are_paged_and_searched(project, api, show):
    for number in range(60):
        fields = {"task": f"Task-{number:02}", "cost_usd": 0.5}
        store(project, *runs_on(1, succeeded=1, failures=number % 2, **fields))
    update_rollups()
    first = api.get("/api/v1/tasks").json()
    second = api.get("/api/v1/tasks", cursor=first["next"]).json()
    assert len({item["task"] for item in first["items"] + second["items"]}) == 60
    assert second["next"] is None
    item = first["items"][0]
    assert [item[key] for key in ("task", "counted", "succeeded", "cost_usd")] == [
        "Task-01",
        2,
        1,
        1,
    ]
    assert "Page 3 of 3" in show(TASKS, page=3).text
    found = show(TASKS, q="task-07").text
    assert "1 task." in found
    assert "$1.00" in found
    assert len(api.get("/api/v1/tasks", outcome="failed").json()["items"]) == 30


def test_sealed_days_get_their_counts_by_task_in_an_upgrade(project):
    for task, model in (("a", "x"), ("a", "y"), ("b", "x")):
        fields = {"task": task, "model": model, "error_class": "quota", "cost_usd": 1}
        store(project, *runs_on(3, succeeded=2, failures=1, **fields))
    seal(project, start_of(today()))
    rollups = Rollup.objects.exclude(cut__in=["branch", "host"]).order_by("digest")
    columns = ("digest", "cut", "values", "figures", "groups", "tasks", "task_costs", "sealed")
    expected = list(rollups.values_list(*columns))
    Rollup.objects.filter(cut="model,agent,agent_version").delete()
    Rollup.objects.update(tasks={}, task_costs={})
    project.tasks.all().delete()
    import_module("metrics.migrations.0004_count_tasks").count_tasks(apps, None)
    assert list(rollups.values_list(*columns)) == expected


def test_the_count_of_recent_failures_opens_only_those(project, show, viewer):
    store(project, *runs_on(9, failures=5), *runs_on(2, succeeded=26, failures=4))
    page = show(TASKS)
    assert page.answer.startswith("Runs that state no task need attention: 74.3%")
    assert [run.outcome for run in lister(viewer)(dict(page.links)["4 failed"])] == ["failed"] * 4


def test_tasks_are_compared_without_a_verdict(project, show):
    store(project, *runs_on(2, succeeded=9, task="easy"), *runs_on(2, failures=8, task="hard"))
    page = show("/projects/demo/compare/", by="task")
    assert page.answer == "Tasks do different work, so their figures come without a verdict."
    assert "hard 0% 0 of 8" in page.text
    assert "aseline" not in page.text
