from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from metrics.alerts.evaluate import check_projects
from metrics.alerts.models import Watch
from runs.selectors.selection import Selection
from tests.support.alerts import DAY, HOUR, MINUTE, Watched, channel_to
from tests.support.reports import failed, make_project, succeeded


def linked_runs(watched, message):
    """How many runs its link listed when it was sent."""
    query = dict(parse_qsl(urlsplit(message["path"]).query))
    runs = Selection.parse(watched.project, query).runs()
    return runs.filter(received_at__lte=message["at"]).count()


@pytest.mark.parametrize(
    ("history", "classes", "rule"),
    [
        (0, ["server_error"], "rate"),
        (300, ["server_error"], "surge"),
        (100, ["server_error", "timeout", "connection"], "rate"),
        (100, ["quota"], "person"),
    ],
)
def test_an_outage_sends_one_alert_and_one_recovery(watched, history, classes, rule):
    watched.set("missed", is_on=True)
    watched.succeed(history + 1)
    for number in range(18):
        watched.fail(1, classes[number % len(classes)])
    for _ in range(8):
        watched.succeed(5)
    watched.wait(4 * HOUR)
    alert, recovery = watched.messages
    assert watched.kinds == ["fired", "recovered"]
    assert (alert["rule"], alert["alert_id"]) == (rule, recovery["alert_id"])
    assert alert["cause"] == "503 Service Unavailable"
    assert alert["count"] == linked_runs(watched, alert)
    assert recovery["count"] == linked_runs(watched, recovery) == 18
    assert recovery["error_class"] in classes


def test_the_rate_fires_only_when_its_upper_bound_is_below_target(watched):
    watched.succeed(30)
    watched.fail(6)
    assert watched.kinds == []
    watched.fail(1)
    assert watched.messages[0]["lines"][0] == "7 of the last 30 runs failed. The target is 90%."


def test_the_rate_needs_its_minimum_sample(watched):
    watched.fail(9)
    assert watched.kinds == []
    watched.fail(1)
    assert watched.kinds == ["fired"]


@pytest.mark.parametrize(("level", "successes"), [(None, 27), (100, 30)])
def test_the_rate_recovers_at_a_level_of_its_own(watched, level, successes):
    watched.set("rate", recovery_percent=level)
    watched.fail(10)
    watched.succeed(successes - 1)
    assert watched.kinds == ["fired"]
    watched.succeed(1)
    assert watched.kinds == ["fired", "recovered"]


@pytest.mark.parametrize(("counts_recovered", "kinds"), [(False, []), (True, ["fired"])])
def test_errors_that_runs_got_past_surge_only_on_request(watched, counts_recovered, kinds):
    watched.set("surge", counts_recovered=counts_recovered)
    watched.succeed(100)
    watched.succeed(10, attempts=[failed("rate_limit", "429"), succeeded()])
    assert watched.kinds == kinds
    assert all(linked_runs(watched, message) == 10 for message in watched.messages)


def test_a_class_at_its_usual_share_is_no_surge(watched):
    watched.set("rate", is_on=False)
    watched.set("new_failure", is_on=False)
    for _ in range(15):
        watched.add(6)
        watched.fail(2, "sandbox")
    assert watched.kinds == []


def test_imported_history_wakes_nobody(watched):
    watched.add(40, "auth", imported=True)
    watched.wait(4 * HOUR)
    assert watched.kinds == []


def test_an_import_neither_ends_an_alert_nor_hides_live_runs(watched):
    watched.fail(9)
    watched.succeed(40, imported=True)
    watched.fail(1)
    watched.succeed(40, imported=True)
    assert watched.kinds == ["fired"]


def test_a_sample_project_wakes_nobody(db):
    sample = Watched(make_project(is_sample=True))
    sample.fail(2, "auth")
    assert sample.kinds == []


def test_setting_up_announces_no_history(watched):
    watched.add(40, "auth", ago=HOUR)
    watched.wait(4 * HOUR)
    assert watched.kinds == []


def test_a_late_backlog_of_an_outage_that_is_over_raises_no_alert(watched):
    watched.wait(5 * HOUR)
    watched.fail(12, "quota", ago=3 * HOUR)
    watched.succeed(10, ago=2 * HOUR)
    watched.wait(MINUTE)
    assert watched.kinds == []


def test_late_runs_alert_if_they_are_the_latest_word(watched):
    watched.wait(5 * HOUR)
    watched.fail(1, "quota", ago=3 * HOUR)
    watched.wait(MINUTE)
    assert watched.kinds == ["fired"]


def test_runs_that_are_over_a_day_late_are_history(watched):
    watched.wait(3 * DAY)
    watched.add(20, "quota", ago=2 * DAY)
    watched.wait(MINUTE)
    assert watched.kinds == []


def test_a_clock_that_is_ahead_hides_no_outage(watched):
    watched.succeed(30, ago=-9 * HOUR)
    watched.add(7, "server_error")
    watched.wait(MINUTE)
    assert watched.kinds == ["fired"]


def test_new_failures_are_told_once_and_together(watched):
    watched.fail(1, "sandbox", "Only once")
    watched.fail(2, "sandbox", "KeyError: user")
    watched.fail(2, "patch_apply", "Hunk failed")
    assert watched.kinds == []
    watched.succeed(30)
    watched.fail(1, "sandbox", "KeyError: user")
    watched.wait(4 * HOUR)
    [notice] = watched.messages
    assert notice["count"] == 2
    assert sum(line.startswith("Also: A new") for line in notice["lines"]) == 1


def test_a_failure_from_imported_history_or_ignored_is_not_new(watched):
    watched.add(1, "sandbox", "Known", ago=30 * DAY, imported=True)
    watched.fail(2, "sandbox", "Known")
    watched.fail(2, "sandbox", "Dull")
    watched.project.groups.filter(pattern="Dull").update(state="ignored")
    watched.wait(4 * HOUR)
    assert watched.kinds == []


def test_a_resolved_failure_is_told_each_time_that_it_comes_back(watched):
    watched.fail(1, "sandbox")
    for _ in range(2):
        watched.project.groups.update(state="resolved", state_changed_at=watched.now + MINUTE)
        watched.wait(HOUR)
        watched.fail(1, "sandbox")
        watched.wait(4 * HOUR)
    assert [m["title"] for m in watched.messages] == [
        "A resolved failure is back: Tests failed"
    ] * 2


def test_a_violation_is_told_though_many_runs_have_succeeded_since(watched):
    watched.add(1, "sandbox_security", "import socket")
    watched.succeed(340)
    watched.wait(HOUR)
    assert watched.kinds == ["fired", "recovered"]


def test_a_bad_key_does_not_recover_by_time_alone(watched):
    watched.fail(1, "auth")
    watched.wait(3 * DAY)
    assert watched.kinds == ["fired"]
    watched.succeed(1)
    assert watched.kinds == ["fired", "recovered"]


def test_an_open_alert_hides_no_other_trouble(watched):
    watched.succeed(30)
    watched.fail(1, "auth")
    watched.fail(8)
    watched.fail(1, "quota")
    fired = [(m["rule"], m["error_class"]) for m in watched.messages]
    assert fired == [("person", "auth"), ("rate", "server_error"), ("person", "quota")]


def test_trouble_that_comes_and_goes_is_not_told_every_time(watched):
    for _ in range(5):
        watched.fail(1, "auth")
        watched.succeed(30)
    assert watched.kinds == ["fired", "recovered", "fired"]
    watched.wait(HOUR)
    assert watched.kinds == ["fired", "recovered"] * 2


def test_switching_a_rule_off_claims_no_recovery(watched):
    watched.fail(1, "auth")
    watched.set("person", is_on=False)
    watched.succeed(30)
    assert watched.kinds == ["fired"]


def test_a_channel_that_missed_an_alert_gets_no_recovery(watched):
    watched.fail(1, "auth")
    late = channel_to(watched.project, "http://127.0.0.1:1/", created_at=watched.now + MINUTE)
    watched.succeed(30)
    assert (watched.kinds, late.deliveries.count()) == (["fired", "recovered"], 0)


def test_silence_fires_once_and_ends_with_any_live_run(watched):
    watched.set("missed", is_on=True, hours=2)
    watched.succeed(1)
    watched.wait(HOUR)
    watched.succeed(1, imported=True)
    assert watched.kinds == []
    watched.wait(HOUR)
    watched.wait(DAY)
    assert [message["title"] for message in watched.messages] == ["No runs for 2 hours"]
    watched.add(1, status="skipped")
    watched.wait(MINUTE)
    assert watched.kinds == ["fired", "recovered"]


def test_silence_can_leave_out_weekends(watched):
    watched.set("missed", hours=26, skips_weekends=True)
    watched.now = friday_night = datetime(2026, 1, 9, 23, tzinfo=UTC)
    watched.set("missed", on_since=friday_night.isoformat())
    Watch.objects.update(since=friday_night)
    watched.succeed(1)
    watched.wait(3 * DAY + HOUR)
    assert watched.kinds == []
    watched.wait(HOUR)
    assert watched.kinds == ["fired"]


def test_silence_gives_runners_time_after_the_server_was_away(watched):
    watched.set("missed", is_on=True, hours=2)
    watched.succeed(1)
    watched.now += DAY
    check_projects(now=watched.now)
    assert watched.kinds == []
    watched.wait(timedelta(minutes=30))
    assert watched.kinds == ["fired"]
