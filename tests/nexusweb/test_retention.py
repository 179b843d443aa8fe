import secrets
from datetime import timedelta

import pytest
from django.db import connection

from metrics.dashboards.rolling import rolling_chart
from metrics.rollups.query import tally_by_day
from metrics.rollups.rebuild import rebuild, update_rollups, wrong_days
from nexusweb.retention.services import apply_retention, expire
from runs.access.models import Role
from runs.days import start_of, today
from runs.models import Attempt, LogArtifact
from runs.selectors.selection import Selection
from runs.services.corrections import correct_class
from runs.services.groups import reclassify_project
from runs.templatetags.formats import day
from tests.support.reports import failed, make_project, report, store
from tests.support.users import make_user, signed_in, text_of

pytestmark = pytest.mark.django_db(transaction=True)

THROTTLED = "working\nopenai.RateLimitError: Error code: 429 - slow down\n"


def aged(days, status="failed", log=THROTTLED, name=""):
    started_at = (start_of(today() - timedelta(days=days)) + timedelta(seconds=1)).isoformat()
    attempts = [failed(stderr=log)]
    return report(f"{days} days{name}", status, started_at=started_at, attempts=attempts)


def keep(project, *, runs=None, logs=None):
    project.run_retention_days, project.log_retention_days = runs, logs
    project.save()
    return expire(project)


def without_recent(summary):
    return {name: figures for name, figures in summary.items() if name != "recent"}


def test_nothing_expires_by_default(api):
    api.send(aged(3000))
    apply_retention()
    assert api.log(api.run("3000 days")["attempts"][0]) == THROTTLED


def test_old_runs_go_and_their_figures_stay(api, project):
    other = make_project("other")
    store(other, aged(40))
    api.send(aged(40), aged(31), aged(30), aged(0))
    before, by_day = api.summary(), tally_by_day(Selection(project))

    assert keep(project, runs=30) == (2, 0)

    assert api.run_ids() == ["0 days", "30 days"]
    assert (Attempt.objects.count(), LogArtifact.objects.count()) == (3, 3)
    assert without_recent(api.summary()) == without_recent(before)
    assert tally_by_day(Selection(project)) == by_day
    assert project.audit_entries.get().action == "retention.applied"


def test_the_rolling_rate_has_no_point_whose_window_has_lost_runs(project):
    def points():
        return [point.text for point in rolling_chart(Selection(project)).series[0].points]

    store(project, aged(40), *(aged(5, "succeeded", name=f" {n:02}") for n in range(32)))
    before = points()
    keep(project, runs=30)
    assert points() == before[-3:]


def test_the_run_list_says_once_that_runs_have_expired(project):
    store(project, aged(40), aged(5))
    keep(project, runs=30)
    browser = signed_in(make_user("viewer", project=project, role=Role.VIEWER))
    counted, mixed = (
        text_of(browser.get(f"/projects/demo/runs/?days=all&{filters}"))
        for filters in ("", "host=a&branch=b")
    )
    assert (counted.count("expired"), "1 of these runs has expired" in counted) == (1, True)
    assert (mixed.count("expired"), "leave them out" in mixed) == (1, True)


def test_a_rebuild_and_a_new_time_zone_leave_sealed_days_as_they_were(api, project, settings):
    api.send(aged(40), aged(31), aged(30))
    keep(project, runs=30)
    sealed = list(tally_by_day(Selection(project)).items())[:1]
    before = api.summary()
    rebuild(project)
    assert api.summary() == before
    settings.TIME_ZONE = "America/New_York"
    assert api.summary() == before
    update_rollups()
    assert (api.summary(), wrong_days(project)) == (before, [])
    assert list(tally_by_day(Selection(project)).items())[:1] == sealed
    assert keep(project, runs=5).runs == 1
    assert without_recent(api.summary()) == without_recent(before)


def test_a_report_for_a_sealed_day_is_refused_by_name_even_with_retention_off_again(api, project):
    api.send(aged(40))
    keep(project, runs=30)
    keep(project)
    answer = api.post(aged(40))
    assert (answer.status_code, "retention" in answer.json()["detail"]) == (422, True)
    assert api.summary()["runs"]["total"] == 1


def test_no_day_is_sealed_until_a_run_expires(api, project):
    keep(project, runs=30)
    assert api.post(aged(40)).status_code == 201


def test_a_run_that_is_still_going_can_finish(api, project):
    api.send(aged(9), aged(3, "running"))
    keep(project, runs=1)
    assert api.send(aged(3) | {"revision": 1})["outcome"] == "failed"
    assert api.run_ids() == ["3 days"]


def test_old_logs_go_and_their_classes_and_causes_stay(api, project):
    api.send(aged(8), aged(7))
    before, error = api.summary(), api.run("8 days")["attempts"][0]["error"]

    assert keep(project, logs=7) == (0, 1)

    [attempt] = api.run("8 days")["attempts"]
    assert (attempt["log_refs"], attempt["logs_expired"], attempt["error"]) == ([], True, error)
    assert api.log(api.run("7 days")["attempts"][0]) == THROTTLED
    assert not reclassify_project(project)
    run = project.runs.get(run_id="8 days")
    correct_class(run, "quota")
    assert api.run("8 days")["cause"] == error["cause"]
    correct_class(run, "")
    assert api.summary() == before


def test_the_worker_takes_up_a_new_setting_at_once(project):
    store(project, aged(20), aged(10))
    for days, left in ((15, 1), (5, 0)):
        project.run_retention_days = days
        project.save()
        apply_retention()
        assert project.runs.count() == left


def size_of_logs_on_disk():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT * FROM pragma_page_count, pragma_page_size")
        else:
            cursor.execute("SELECT pg_total_relation_size('runs_logartifact'), 1")
        pages, page_size = cursor.fetchone()
    return pages * page_size


def test_disk_is_given_back(project):
    def noise():
        return " ".join(str(secrets.randbelow(10**6)) for _ in range(8000))

    store(project, *(aged(9, log=noise(), name=number) for number in range(30)))
    full = size_of_logs_on_disk()
    keep(project, logs=1)
    assert size_of_logs_on_disk() < full - 500_000


def test_an_admin_is_told_what_would_go_before_it_does(project):
    store(project, aged(40), aged(10))
    browser = signed_in(make_user("admin", project=project, role=Role.ADMIN))
    url, days = "/projects/demo/settings/retention/", {"run_retention_days": 30}
    assert "1 run is past this age" in text_of(browser.post(url, days))
    project.refresh_from_db()
    assert project.run_retention_days is None
    browser.post(url, days | {"confirmed": ""})
    project.refresh_from_db()
    assert project.run_retention_days == 30
    assert project.audit_entries.get().detail == "run_retention_days: 30"
    assert "greater than or equal to 1" in text_of(browser.post(url, {"run_retention_days": 0}))


def test_a_replayed_report_does_not_bring_expired_logs_back(api, project):
    api.send(aged(8))
    keep(project, logs=7)
    before = api.run("8 days")
    assert api.send(aged(8)) == before


def test_only_runs_that_have_logs_are_said_to_lose_them(project):
    store(project, aged(40), aged(30, log=None))
    browser = signed_in(make_user("admin", project=project, role=Role.ADMIN))
    page = browser.post("/projects/demo/settings/retention/", {"log_retention_days": 7})
    assert "1 run will lose its raw logs" in text_of(page)


def test_the_page_names_the_first_kept_day_as_other_pages_do(project):
    store(project, aged(40))
    keep(project, runs=30)
    browser = signed_in(make_user("admin", project=project, role=Role.ADMIN))
    page = text_of(browser.get("/projects/demo/settings/retention/"))
    assert f"before {day(today() - timedelta(days=30))} have expired" in page
