from datetime import UTC, datetime
from importlib import import_module
from random import Random

import pytest
from django.apps import apps
from django.utils import timezone

from metrics.alerts.models import Watch
from metrics.alerts.rules import rules_with
from metrics.rollups.rebuild import update_rollups
from metrics.tasks.services import set_retired, update_tasks
from tests.support import simulations
from tests.support.alerts import DAY, HOUR, MINUTE, Watched
from tests.support.pages import Shown, runs_on
from tests.support.reports import report, store

TASKS = "/projects/demo/tasks/"


def nightly(project, last_ago, nights=10, task="nightly", **fields):
    days = range(last_ago, last_ago + nights)
    store(project, *(runs_on(ago, succeeded=1, task=task, **fields)[0] for ago in days))


def listed(api, **query):
    return {item["task"]: item for item in api.get("/api/v1/tasks", **query).json()["items"]}


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize("cron", simulations.CRONS.values(), ids=simulations.CRONS)
def test_a_late_job_is_not_missed_and_a_dead_one_soon_is(cron, is_stated):
    days = 4 if cron.startswith("17 *") else 38
    starts = simulations.scheduled_starts(Random(1), cron, days=days)
    stated = cron if is_stated else None
    assert simulations.false_alarms(starts, stated) == 0
    expected = simulations.expected_after(starts[:-1], stated)
    assert abs(expected.at - starts[-1]) < 1.5 * HOUR
    assert expected.overdue_at - expected.at < 4.5 * HOUR


@pytest.mark.parametrize("per_day", [0.3, 1, 3, 10])
def test_a_task_on_demand_is_not_expected(per_day):
    assert simulations.false_alarms(simulations.starts_on_demand(Random(1), per_day, days=40)) == 0


def test_a_schedule_that_lacks_its_zone_raises_no_daily_alarm():
    starts = [datetime(2026, 1, day, 18, tzinfo=UTC) for day in range(1, 9)]
    assert simulations.expected_after(starts, "0 3 * * *").overdue_at > starts[-1] + DAY


@pytest.mark.parametrize("has_worker_run", [False, True])
def test_a_dead_nightly_job_shows_while_other_tasks_run(project, api, show, has_worker_run):
    nightly(project, 4)
    nightly(project, 4, task="history", imported=True, schedule="0 12 * * *")
    nightly(project, 4, nights=1, task="stated", schedule="TZ=Asia/Tokyo 0 21 * * *")
    store(project, *runs_on(1, succeeded=40, task="review"))
    if has_worker_run:
        update_rollups()
        update_tasks()
    tasks = listed(api, days=2)
    assert [name for name in tasks if tasks[name]["missed"]] == ["nightly", "stated"]
    due = (timezone.now() - 3 * DAY).strftime("%Y-%m-%dT12:00:00Z")
    assert [tasks[name]["expected_at"] for name in sorted(tasks)] == [None, due, None, due]
    assert show("/").answer.startswith("demo needs attention: nightly missed its run of")
    assert "nightly missed its run" in show("/projects/demo/", task="nightly").text
    assert "missed its run" not in show("/projects/demo/", task="review").text


def test_an_admin_retires_a_task_until_it_runs_again_and_can_set_a_schedule(project, api, admin):
    nightly(project, 4)
    admin.post(f"{TASKS}retire/", {"name": "nightly"})
    assert listed(api)["nightly"]["expected_at"] is None
    assert "Retired" in Shown(admin, TASKS).text
    store(project, report(task="nightly", started_at=(timezone.now() + MINUTE).isoformat()))
    assert "Retired" not in Shown(admin, TASKS).text
    form = f"{TASKS}schedule/?name=nightly"
    assert "Give five cron fields" in admin.post(form, {"schedule": "daily"}).content.decode()
    admin.post(form, {"schedule": "0 0 1 7 *"})
    assert listed(api)["nightly"]["expected_at"].endswith("-07-01T00:00:00Z")
    assert project.audit_entries.filter(action__startswith="task.").count() == 2


@pytest.mark.parametrize("schedule", ["nightly", "61 * * * *", "TZ=Mars/Base 0 3 * * *", "* " * 6])
def test_a_bad_schedule_is_refused_by_name(api, schedule):
    answer = api.post(report(schedule=schedule))
    assert answer.status_code == 422
    assert answer.json()["errors"][0]["pointer"].endswith("/schedule")


def run_hourly(watched, *tasks):
    for task in tasks:
        watched.add(1, task=task, schedule="0 * * * *", started_at=watched.now.isoformat())
    watched.wait(MINUTE)


def test_missed_tasks_send_one_alert_and_one_recovery(project):
    watched = Watched(project)
    run_hourly(watched, "sync", "audit")
    for _ in range(3):
        watched.wait(5 * HOUR)
        watched.succeed(1, task="other")
    [alert] = watched.messages
    assert (alert["rule"], alert["title"]) == ("missed", "A task missed its run")
    assert all(f"{task} missed its run" in " ".join(alert["lines"]) for task in ("sync", "audit"))
    run_hourly(watched, "sync", "audit")
    assert watched.kinds == ["fired", "recovered"]


def test_a_new_channel_hears_of_a_task_that_died_this_week_but_not_of_older_ones(project):
    nightly(project, 4)
    nightly(project, 20, task="long-gone")
    watched = Watched(project)
    watched.wait(MINUTE)
    [alert] = watched.messages
    assert (alert["cause"], len(alert["lines"])) == ("nightly", 1)


def test_retiring_a_missed_task_claims_no_recovery(project):
    watched = Watched(project)
    watched.now -= HOUR
    run_hourly(watched, "sync")
    watched.wait(6 * HOUR)
    set_retired(project, "sync", is_retired=True, actor="ada")
    watched.wait(MINUTE)
    assert (watched.kinds, Watch.objects.get().memory["incidents"]) == (["fired"], [])


@pytest.mark.parametrize(("solved_before", "kinds"), [(2, []), (4, ["fired"])])
def test_a_batch_of_a_hard_task_raises_no_alert_unless_it_got_harder(project, solved_before, kinds):
    watched = Watched(project)
    watched.set("new_failure", is_on=False)
    for _ in range(3):
        watched.add(solved_before, task="hard")
        if solved_before < 4:
            watched.add(2, "sandbox", task="hard")
        watched.add(80, task="easy")
    for _ in range(13):
        watched.add(1, task="hard")
        watched.fail(1, "sandbox", task="hard")
    assert watched.kinds == kinds


@pytest.mark.parametrize(
    ("saved", "is_on", "hours"),
    [({}, True, None), ({"is_on": True, "hours": 3}, True, 3), ({"is_on": False}, False, None)],
)
def test_the_settings_of_the_silence_rule_are_taken_over(project, saved, is_on, hours):
    Watch.objects.create(project=project, rules={"silence": saved})
    import_module("metrics.alerts.migrations.0004_missed_runs").replace_silence(apps, None)
    rule = rules_with(Watch.objects.get().rules)["missed"]
    assert (rule.is_on, rule.settings["hours"]) == (is_on, hours)
