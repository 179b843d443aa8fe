import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from metrics.rollups.rebuild import wrong_days
from metrics.triage.export import jsonl_parts
from nexusweb.retention.services import expire
from nexusweb.schema import finish_upgrade
from nexusweb.scrubbing.erasers import ValueEraser
from nexusweb.scrubbing.history import HistoryScrub
from runs.access.models import Role
from runs.models import Attempt
from runs.selectors.selection import Selection
from tests.support.pages import Shown
from tests.support.reports import Api, failed, report, store, succeeded
from tests.support.users import make_user, signed_in

CALL = {"type": "model", "name": "m", "status": "succeeded", "input_tokens": 100}
THROTTLED = CALL | {"status": "failed", "wait_s": 2.5, "error": {"message": "HTTP 429"}}
THROTTLED.pop("input_tokens")
LISTING = {"type": "tool", "name": "Bash", "status": "failed", "summary": "ls /private/plans"}
STEPS = [THROTTLED, THROTTLED, CALL, LISTING, CALL]


def with_steps(steps=STEPS, run_id="run-1", **fields):
    return report(run_id, "succeeded", attempts=[succeeded() | {"steps": steps}], **fields)


def found(project, **where):
    return [run.run_id for run in Selection(project, where=where).runs()]


def test_steps_come_back_in_order_and_give_the_totals(api):
    [attempt] = api.send(with_steps())["attempts"]

    classed = THROTTLED | {"error": {"class": "rate_limit", "message": "HTTP 429"}}
    assert attempt["steps"] == [classed, classed, CALL, LISTING, CALL]
    assert (attempt["input_tokens"], attempt["turns"], attempt["internal_retries"]) == (200, 2, 2)
    summary = api.summary()
    assert (summary["retries"]["total"], summary["first_try_rate"]) == (0, 1)
    assert summary["internal_retries"] == {
        "total": 2,
        "runs": 1,
        "wait_s": 5,
        "by_class": {"rate_limit": 2},
    }
    assert found(api.project, tool_failed="Bash", internal_retry="rate_limit") == ["run-1"]
    assert wrong_days(api.project) == []


@pytest.mark.parametrize(
    ("steps", "field"),
    [
        (12, "steps"),
        (["plan"], "steps/0"),
        ([LISTING, CALL | {"input_tokens": -1}], "steps/1/input_tokens"),
        ([LISTING, CALL | {"type": "thought"}], "steps/1/type"),
    ],
)
def test_a_bad_step_is_refused_by_name(api, steps, field):
    answer = api.post(with_steps(steps))

    assert answer.status_code == 422
    assert [error["pointer"] for error in answer.json()["errors"]] == [f"#/attempts/0/{field}"]
    assert api.run_ids() == []


def test_an_upgrade_turns_the_raw_steps_in_details_into_steps(api):
    own = [{"name": "lint"}]
    api.send(report(attempts=[succeeded(), succeeded(details={"steps": own})]))
    attempt = Attempt.objects.get(number=1)
    attempt.stated["unknown"] = {"steps": [CALL | {"output_tokens": -1}, LISTING, "plan"]}
    attempt.save()

    finish_upgrade()

    assert "/private/plans" not in json.dumps(Api(api.project, ["read"]).run())
    first, second = api.run()["attempts"]
    assert (first["steps"], first["details"]) == ([CALL, LISTING], {})
    assert second["details"] == {"steps": own}
    assert (api.run()["input_tokens"], wrong_days(api.project)) == (100, [])


def test_five_hundred_steps_take_a_few_kilobytes_and_no_more_statements(project):
    rng, clock, steps = Random(0), datetime(2025, 3, 1, tzinfo=UTC), []
    for number in range(500):
        step = [CALL | {"input_tokens": rng.randrange(90_000)}, LISTING][number % 2]
        times = {"started_at": clock.isoformat()}
        clock += timedelta(milliseconds=rng.randrange(9000))
        steps.append(step | times | {"finished_at": clock.isoformat()})
    counts = []
    for run_id, some in (("warm", steps[:2]), ("few", steps[:2]), ("many", steps)):
        with CaptureQueriesContext(connection) as queries:
            store(project, with_steps(some, run_id))
        counts.append(len(queries))

    assert counts[1] == counts[2]
    assert len(Attempt.objects.get(run__run_id="many").packed_steps) < 4000


def test_past_the_limit_the_ends_and_the_failures_are_kept_and_totals_stay_exact(api):
    steps = [CALL | {"name": "first"}, *[CALL] * 1500, THROTTLED, *[CALL] * 1500, LISTING]

    [attempt] = api.send(with_steps(steps))["attempts"]

    assert len(attempt["steps"]) == 2000
    assert (attempt["steps"][0]["name"], attempt["steps"][-1]) == ("first", LISTING)
    assert sum("error" in step for step in attempt["steps"]) == 1
    assert (attempt["turns"], attempt["input_tokens"]) == (3001, 300_100)


def test_summaries_are_for_those_who_may_read_logs(project):
    run = store(project, with_steps())

    def shown_to(role):
        return Shown(
            signed_in(make_user(role, project=project, role=role)), run.get_absolute_url()
        ).html

    assert "/private/plans" in shown_to(Role.ENGINEER)
    assert "/private/plans" not in shown_to(Role.VIEWER)
    assert "/private/plans" not in json.dumps(Api(project, ["read"]).run())
    assert b"/private/plans" not in b"".join(jsonl_parts([[run]], with_logs=False))


def test_summaries_expire_with_the_logs_and_do_not_come_back(api):
    old = with_steps(started_at="2025-01-01T00:00:00Z")
    api.send(old)
    api.project.log_retention_days = 1
    expire(api.project)

    steps = api.send(old)["attempts"][0]["steps"]

    assert len(steps) == len(STEPS)
    assert not any("summary" in step for step in steps)


def test_a_scrub_reaches_summaries(api):
    api.send(with_steps())

    list(HistoryScrub(api.project, ValueEraser("/private/plans"), dry_run=False).runs())

    assert "/private/plans" not in json.dumps(api.run())


def test_an_export_imports_with_the_same_steps(api):
    run = store(
        api.project, with_steps([CALL | {"started_at": "2025-03-01T10:00:00.250Z"}, LISTING])
    )
    [line] = jsonl_parts([[run]], with_logs=True)

    copy = api.send(json.loads(line) | {"run_id": "copy"})

    assert copy["attempts"][0]["steps"] == api.run()["attempts"][0]["steps"]


def test_successes_are_verified_doubtful_or_unchecked(api):
    api.send(report("checked", "succeeded", verified=True, warnings=["tools_denied"]))
    api.send(report("denied", "succeeded", warnings=["tools_denied"]))
    api.send(report("plain", "succeeded"))
    api.send(report("failed", "failed", verified=False, warnings=["unfinished"]))

    assert api.summary()["successes"] == {"verified": 1, "doubtful": 1, "unchecked": 1}
    assert found(api.project, verified="true") == ["checked"]
    assert found(api.project, doubtful="true") == ["denied"]
    assert found(api.project, outcome="succeeded", verified="false", doubtful="false") == ["plain"]


@pytest.mark.parametrize(("text", "is_verified"), [("true", True), ("TRUE", True), ("no", False)])
def test_verified_may_be_text_as_in_a_csv(project, text, is_verified):
    assert store(project, report(verified=text)).is_verified is is_verified


@pytest.mark.parametrize("field", [{"verified": "by Sam"}, {"warnings": ["Deprecated"]}])
def test_a_check_or_warning_that_cannot_be_read_is_refused_by_name(api, field):
    [name] = field
    assert api.post(report(**field)).json()["detail"].startswith(name)


def test_the_pages_tell_of_the_agents_retries_its_tools_and_further_rounds(project):
    work, check = {"stage": "agent"}, {"stage": "verify"}
    again = [succeeded() | work | {"call": 2, "resumed": True}, succeeded() | check | {"call": 2}]
    attempts = [succeeded() | work | {"steps": STEPS}, failed("not_done") | check, *again]
    store(project, report(status="succeeded", attempts=attempts))
    viewer = signed_in(make_user("vera", project=project, role="viewer"))

    retries, tools = (
        Shown(viewer, f"/projects/demo/{n}/", days="all") for n in ("retries", "tools")
    )

    assert retries.answer == "Agents made 2 retries of their own, in 1 run."
    assert "Rate limited 2 50% (1 of 2) 5 s" in retries.text
    assert "Failed checks fixed in round 1 100%" in retries.text
    assert tools.answer.startswith("Bash has the most trouble: of 1 calls, 1 failed")
