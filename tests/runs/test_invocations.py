"""One run id, used several times by runners that know nothing of each other."""

import json
from datetime import timedelta
from itertools import permutations

import pytest
from django.utils import timezone

from metrics.rollups.rebuild import wrong_days
from metrics.triage.export import jsonl_parts
from nexusweb.scrubbing.erasers import ValueEraser
from nexusweb.scrubbing.history import HistoryScrub
from tests.support import secrets
from tests.support.pages import Shown
from tests.support.reports import failed, report, store, succeeded
from tests.support.users import make_user, signed_in

START = timezone.now().replace(microsecond=0) - timedelta(hours=2)


def at(seconds):
    return START + timedelta(seconds=seconds)


def written(invocation, status, *attempts, began, ended, **fields):
    """A runner's report. Times are seconds after START, by the runner's clock."""
    errors = [each["error"]["class"] for each in attempts if each.get("error")]
    tally = {"retry_count": 0, "last_error_class": [None, *errors][-1], "error_summary": errors}
    return {
        **report(status=status, invocation=invocation, details=tally),
        "revision": int(at(ended).timestamp() * 1000),
        "started_at": at(began),
        "finished_at": None if status == "running" else at(ended),
        "attempts": [each | {"started_at": at(began)} for each in attempts],
        **fields,
    }


def calls(run):
    return [(each["call"], each["number"], each["status"]) for each in run["attempts"]]


FIRST = written("a", "failed", failed("auth"), began=0, ended=10, failure_class="auth")
SECOND = written("b", "succeeded", failed("timeout"), succeeded(), began=60, ended=70)


def test_a_second_invocation_adds_to_the_run(api):
    store(api.project, FIRST, SECOND, FIRST, SECOND)

    run = api.run()
    assert calls(run) == [(1, 1, "failed"), (2, 1, "failed"), (2, 2, "succeeded")]
    assert (run["outcome"], run["recovered"], run["duration_s"]) == ("succeeded", True, 70)
    assert run["details"] == {
        "retry_count": 1,
        "last_error_class": "timeout",
        "error_summary": ["auth", "timeout"],
    }
    assert wrong_days(api.project) == []


def test_any_order_of_arrival_gives_the_same_outcome_and_attempts(api):
    running = written("a", "running", {"status": "running"}, began=0, ended=1)
    last = written("c", "failed", failed("connection"), began=90, ended=95)
    for index, order in enumerate(permutations([running, FIRST, SECOND, last])):
        for each in order:
            store(api.project, each | {"run_id": f"order-{index}"})

        run = api.run(f"order-{index}")
        assert (run["failure_class"], run["duration_s"]) == ("connection", 95)
        assert run["details"]["error_summary"] == ["auth", "timeout", "connection"]
        assert [a["status"] for a in run["attempts"]] == ["failed", "failed", "succeeded", "failed"]
        assert {a["call"] for a in run["attempts"]} == {1, 2, 3}


@pytest.mark.parametrize(("first_skew", "second_skew"), [(300, 0), (0, -300), (-300, -600)])
def test_the_latest_invocation_decides_whatever_the_clocks_say(project, first_skew, second_skew):
    for name, status, attempt, now, skew in [
        ("a", "succeeded", succeeded(), 10, first_skew),
        ("b", "failed", failed("auth"), 70, second_skew),
    ]:
        own = now + skew
        sent = written(name, status, attempt, began=own - 10, ended=own, sent_at=at(own))
        run = store(project, sent, now=at(now))

    assert (run.outcome, run.failure_class) == ("failed", "auth")


def test_a_clock_that_is_ahead_needs_no_time_of_sending(project):
    store(project, written("a", "failed", began=300, ended=310), now=at(10))

    assert store(project, SECOND, now=at(70)).outcome == "succeeded"


@pytest.mark.parametrize("skew", [0, 300, -300])
def test_a_report_that_waited_in_an_outbox_undoes_nothing(project, skew):
    store(project, SECOND | {"sent_at": at(70)}, now=at(70))
    late = written("a", "failed", failed("auth"), began=skew, ended=skew + 10)

    run = store(project, late | {"sent_at": at(skew + 75)}, now=at(75))

    assert (run.outcome, run.attempts.count()) == ("succeeded", 3)


def test_calls_keep_their_order_when_a_later_one_arrives_first(api):
    store(api.project, written("a", "running", failed("auth", call=3), began=0, ended=3), SECOND)
    earlier = [failed("timeout", call=1), failed("connection", call=2), succeeded(call=4)]
    store(api.project, written("a", "running", *earlier, began=0, ended=2))

    numbers = {a["call"]: a["error"] and a["error"]["class"] for a in api.run()["attempts"]}
    assert numbers == {1: "timeout", 2: "connection", 3: "auth", 4: None, 5: None}


def test_parallel_invocations_lose_nothing_of_each_others(api):
    def sent(name, status, attempt, ended):
        own = {"labels": {name: "1"}, "details": {name: 1}, "notices": [f"From {name}."]}
        return written(name, status, attempt, began=0, ended=ended, **own)

    store(api.project, sent("a", "running", {"status": "running"}, 1))
    store(api.project, sent("b", "running", {"status": "running"}, 2))
    store(api.project, sent("b", "succeeded", succeeded(cost_usd=1), 3))
    store(api.project, sent("a", "succeeded", succeeded(cost_usd=2), 9))

    run = api.run()
    assert calls(run) == [(1, 1, "succeeded"), (2, 1, "succeeded")]
    assert (run["cost_usd"], run["duration_s"], run["labels"]) == (3, 9, {"a": "1", "b": "1"})
    assert run["details"].items() >= {"a": 1, "b": 1}.items()
    assert run["notices"] == ["From a.", "From b."]


def test_an_invocation_follows_what_was_stored_without_one(api):
    store(api.project, FIRST | {"invocation": None}, now=at(10))
    store(api.project, SECOND, now=at(70))

    run = api.run()
    assert calls(run) == [(1, 1, "failed"), (2, 1, "failed"), (2, 2, "succeeded")]
    assert (run["outcome"], run["details"]["error_summary"]) == ("succeeded", ["auth", "timeout"])


def test_a_report_without_an_invocation_goes_by_its_revision(project):
    store(project, SECOND)

    run = store(project, report(status="failed", task="filled"))
    assert (run.outcome, run.task) == ("succeeded", "filled")
    assert store(project, report(status="failed", revision=run.revision + 1)).outcome == "failed"


@pytest.mark.parametrize("order", [list, reversed])
def test_evidence_of_a_run_that_was_reported_live_doubles_nothing(api, order):
    kept = [failed("auth", invocation="a"), failed("timeout", invocation="b")]
    evidence = report(status="lost", imported=True, attempts=kept)

    store(api.project, *order([FIRST, SECOND, evidence]))

    assert (api.run()["outcome"], len(api.run()["attempts"])) == ("succeeded", 3)


def test_importing_the_runs_own_export_changes_nothing(api):
    [line] = jsonl_parts([[store(api.project, FIRST, SECOND)]], with_logs=True)
    before = api.run()

    after = api.send(json.loads(line))

    assert (calls(after), after["details"]) == (calls(before), before["details"])


def test_a_call_number_that_would_not_fit_is_refused(api):
    api.send(report(attempts=[succeeded(call=2**31 - 1)]))

    assert api.post(report(invocation="a", attempts=[succeeded()])).status_code == 422


def test_notices_are_redacted_shown_and_scrubbed(api):
    key = secrets.anthropic_key()
    store(api.project, FIRST | {"notices": [f"No answer for {key}", "<b>Project Osprey</b>"]})
    run = store(api.project, SECOND | {"notices": ["<b>Project Osprey</b>"]})
    engineer = make_user("eve", project=api.project, role="engineer")
    page = Shown(signed_in(engineer), run.get_absolute_url())

    assert len(api.run()["notices"]) == 2
    assert "<b>Project Osprey</b>" in page.text
    assert not secrets.leaks(key, json.dumps(run.stated))

    list(HistoryScrub(api.project, ValueEraser("Osprey"), dry_run=False).runs())

    assert "Osprey" not in json.dumps(api.project.runs.get().stated)
