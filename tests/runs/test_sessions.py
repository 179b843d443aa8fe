"""Each model call is counted once, in the innermost wrapped run that made it or in its session."""

import random
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from nexuscore.importers import sessions as importer
from nexusweb.retention.services import expire
from runs.models import Session, SessionStep
from runs.services.corrections import delete_runs
from runs.traces.models import StoredSpan
from tests.support.reports import report, succeeded
from tests.support.sessions import CALL_USD, START, calls, imported, telemetry, transcript, wrapped

PARENT, FORK = "bbbbbbbb-0000-4000-8000-000000000001", "aaaaaaaa-0000-4000-8000-000000000002"
OWN = f"session-{PARENT}"


def tokens(api):
    return {run.run_id: run.input_tokens for run in api.project.runs.all() if run.input_tokens}


def cost(api):
    return api.summary()["cost_usd"]["total"]


def export(api, body):
    answer = api.post(body, "/v1/logs")
    assert (answer.status_code, answer.json()) == (200, {})


def arrivals(chance, folder):
    """Each with the calls that it tells of; and the run that each call must end in."""
    made = calls(12)
    if chance.random() < 0.5:
        made = [call._replace(input_tokens=chance.randrange(1, 9000)) for call in made]
    forked = made[: chance.randint(1, 12)] + calls(2, name="f", start=START + timedelta(hours=1))
    owners = dict.fromkeys(forked, f"session-{FORK}") | dict.fromkeys(made, OWN)
    first, inner, last, resumed = sorted(chance.sample(range(12), 4))
    runs = [("outer", made[first : last + 1], 4), ("inner", made[inner : inner + 1], 3)]
    runs += [("resumed", made[resumed:], 3)]
    sent = []
    for run_id, own, margin_s in runs:
        if chance.random() < 0.7:
            sent.append((wrapped(run_id, PARENT, own, margin_s=margin_s), own))
            owners |= dict.fromkeys(own, run_id)
    for session_id, own in (
        (PARENT, made[: chance.randint(1, 11)]),
        (PARENT, made),
        (FORK, forked),
    ):
        sent.append((imported(transcript(folder, session_id, own))[0], own))
    for _ in range(3):
        own = chance.sample(made, chance.randint(1, 4))
        sent.append((telemetry(PARENT, own), own))
    sent += chance.sample(sent, 3)
    return chance.sample(sent, len(sent)), owners


@pytest.mark.parametrize("seed", range(8))
def test_any_order_and_any_repeats_count_each_call_once(api, tmp_path, seed):
    sent, owners = arrivals(random.Random(seed), tmp_path)
    told = set()
    for body, own in sent:
        export(api, body) if "resourceLogs" in body else api.send(body)
        told |= set(own)
        assert sum(tokens(api).values()) >= sum(call.input_tokens for call in told)
    expected = dict.fromkeys(owners.values(), 0)
    for call, owner in owners.items():
        expected[owner] += call.input_tokens
    assert tokens(api) == expected
    assert cost(api) == pytest.approx(sum(call.usd for call in owners))
    assert sum(api.run(run_id)["turns"] for run_id in expected) == len(owners)


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_wrapped_turn_takes_only_itself_from_an_imported_session(api, tmp_path, with_ids):
    made = calls(102)
    api.send(*imported(transcript(tmp_path, PARENT, made[:100])))
    api.send(wrapped("job", PARENT, made[100:101], with_ids=with_ids))
    assert cost(api) == pytest.approx(101 * CALL_USD)
    api.send(*imported(transcript(tmp_path, PARENT, made)))
    assert tokens(api) == {OWN: 101_000, "job": 1000}


def test_later_telemetry_adds_to_an_imported_session_and_makes_it_live(api, tmp_path):
    made = calls(101)
    [history] = imported(transcript(tmp_path, PARENT, made[:100]))
    api.send(history)
    export(api, telemetry(PARENT, made[100:], **{"nexus.task": "review"}))
    run = api.send(history | {"revision": history["revision"] + 10**6})
    assert (run["input_tokens"], run["task"], run["imported"]) == (101_000, "review", False)


def test_a_wrapped_run_gains_the_calls_that_it_did_not_see(api):
    made = calls(4)
    api.send(wrapped("job", PARENT, made, sees=slice(3)))
    export(api, telemetry(PARENT, made[2:]))
    run = api.send(wrapped("job", PARENT, made, sees=slice(3)))
    assert (tokens(api), len(run["attempts"][0]["steps"])) == ({"job": 4000}, 4)


def test_telemetry_that_leaves_its_session_no_call_is_stored(api):
    made = calls(3, every_s=600)
    api.send(wrapped("job", PARENT, made[1:], sees=slice(1)))
    tool = {"event.name": "tool_result", "tool_name": "Bash", "success": "true"}
    export(api, telemetry(PARENT, made[:1], **tool))
    assert set(api.run_ids()) == {"job", OWN}

    export(api, telemetry(PARENT, made[1:]))
    connection.check_constraints()
    assert (api.run_ids(), tokens(api)) == (["job"], {"job": 2000})


def test_work_after_a_run_goes_to_the_session_once_the_run_is_known_to_have_ended(api, tmp_path):
    made = calls(3)
    ended = wrapped("job", PARENT, made[:1])
    going = {"status": "running", "finished_at": None}
    api.send(ended | going | {"attempts": [ended["attempts"][0] | going]})
    api.send(*imported(transcript(tmp_path, PARENT, made)))
    assert tokens(api) == {"job": 3000}
    api.send(ended | {"revision": 1})
    assert (tokens(api), api.run(OWN)["task"]) == ({"job": 1000, OWN: 2000}, "shop")


def test_a_session_does_not_repeat_the_failure_of_the_run_that_went_on_with_it(api, tmp_path):
    made = calls(2)
    [history] = imported(transcript(tmp_path, PARENT, made))
    failure = {"status": "failed", "error": {"message": "Reached max turns (1)"}}
    api.send(history | {"status": "failed", "attempts": [history["attempts"][0] | failure]})
    api.send(wrapped("job", PARENT, made[1:]))
    assert (api.run(OWN)["outcome"], api.summary()["error_classes"]) == ("succeeded", {})


def as_release_0_2_stored(api, sent):
    """With its steps only in its attempt, and there without digests or costs."""
    [attempt] = sent["attempts"]
    new = ("digest", "cost_usd", "cost_estimated")
    steps = [{name: s[name] for name in s if name not in new} for s in attempt["steps"]]
    api.send(sent | {"run_id": "old", "attempts": [attempt | {"steps": steps}]})
    api.project.runs.filter(run_id="old").update(run_id=sent["run_id"])


def test_what_release_0_2_stored_is_kept_and_importing_again_corrects_it(api, tmp_path):
    made = calls(5)
    forked = made[:3] + calls(1, name="f", start=START + timedelta(hours=1))
    for session_id, own in ((PARENT, made[:3]), (FORK, forked)):
        as_release_0_2_stored(api, *imported(transcript(tmp_path, session_id, own)))
    export(api, telemetry(PARENT, made[2:4]))
    api.send(wrapped("job", PARENT, made[4:]))
    assert tokens(api) == {OWN: 4000, "job": 1000, f"session-{FORK}": 4000}
    assert cost(api) == pytest.approx(9 * CALL_USD)
    transcript(tmp_path, PARENT, made)
    api.batch(imported(tmp_path))
    assert tokens(api) == {OWN: 4000, "job": 1000, f"session-{FORK}": 1000}


def test_a_session_with_more_steps_than_a_report_holds_is_sent_in_parts(api, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "MAX_SENT_STEPS", 4)
    parts = imported(transcript(tmp_path, PARENT, calls(10)))
    run = api.send(*parts, *parts)
    assert (len(parts), run["turns"], run["input_tokens"]) == (3, 10, 10_000)


def test_a_batch_of_telemetry_reads_only_the_latest_records(api):
    made = calls(301)
    export(api, telemetry(PARENT, made[:300]))
    StoredSpan.objects.filter(pk__lt=StoredSpan.objects.latest("pk").pk - 50).update(facts={})
    export(api, telemetry(PARENT, made[300:]))
    assert tokens(api) == {OWN: 301_000}


def test_dropped_records_are_named(api):
    ahead = calls(1, start=START + timedelta(days=9))
    for body, words in (
        (telemetry("", calls(1)), "session.id"),
        (telemetry(PARENT, ahead), "ahead"),
    ):
        assert words in api.post(body, "/v1/logs").json()["partialSuccess"]["errorMessage"]


def test_wrapped_runs_that_share_no_session_cost_few_queries(api):
    runs = [report(f"r{n}", attempts=[succeeded(session_id=f"session{n}")]) for n in range(50)]
    with CaptureQueriesContext(connection) as queries:
        api.batch(runs)
    assert (len(queries) < 40, Session.objects.count()) == (True, 0)


def test_stored_steps_lose_their_commands_with_the_logs_and_go_with_their_run(api, tmp_path):
    [history] = imported(transcript(tmp_path, PARENT, calls(1)))
    step = {"type": "tool", "status": "succeeded", "summary": "cat notes", "digest": 7}
    history["attempts"][0]["steps"].append(step)
    assert "cat notes" in str(api.send(history))
    api.project.log_retention_days = 1
    expire(api.project)
    assert "cat notes" not in str([api.send(history), *SessionStep.objects.values()])
    delete_runs(api.project, api.project.runs.all())
    assert (Session.objects.count(), SessionStep.objects.count()) == (0, 0)


def test_an_outer_run_that_goes_on_after_its_inner_one_keeps_its_later_calls(api):
    made = calls(3)
    api.send(wrapped("inner", PARENT, made[:2], margin_s=1))
    api.send(wrapped("outer", PARENT, made[:2], margin_s=4) | {"revision": 1})
    final = wrapped("outer", PARENT, made, margin_s=4) | {"revision": 2}
    for _ in range(2):
        api.send(final)
        assert tokens(api) == {"inner": 2 * made[0].input_tokens, "outer": made[0].input_tokens}


@pytest.mark.parametrize("order", [1, -1])
def test_nested_runs_with_more_steps_than_are_kept_count_each_call_once(api, monkeypatch, order):
    monkeypatch.setattr("runs.ingestion.parse.MAX_STORED_STEPS", 4)
    made = calls(20)
    nested = [
        wrapped("inner", PARENT, made[3:9], margin_s=1),
        wrapped("middle", PARENT, made[2:12], margin_s=2),
        wrapped("short", PARENT, made[14:15], margin_s=1),
        wrapped("outer", PARENT, made, margin_s=4),
    ]
    for _ in range(2):
        api.send(*nested[::order])
        assert tokens(api) == {"inner": 6000, "middle": 4000, "short": 1000, "outer": 9000}
        assert cost(api) == pytest.approx(20 * CALL_USD)
    assert api.project.runs.get(run_id="outer").attempts.get().stated["step_counts"]["steps"] == 9


def test_a_run_costs_no_more_for_the_earlier_runs_of_its_session(api):
    def queries(number):
        own = made[number : number + 1]
        with CaptureQueriesContext(connection) as captured:
            api.batch([wrapped(f"job{number}", PARENT, own)])
        count = len(captured)
        export(api, telemetry(PARENT, own))
        return count

    made = calls(8, every_s=600)
    counts = [queries(number) for number in range(8)]
    assert (counts[7], tokens(api)) == (counts[2], {f"job{n}": 1000 for n in range(8)})


@pytest.mark.parametrize("order", [1, -1])
def test_calls_that_a_later_run_lists_again_are_counted_once(api, order):
    made = calls(3)
    again = wrapped("again", PARENT, made[2:])
    again["attempts"][0]["steps"] = wrapped("", PARENT, made[1:])["attempts"][0]["steps"]
    api.send(*[wrapped("first", PARENT, made[:2]), again][::order])
    assert sum(tokens(api).values()) == 3000


def test_deleting_a_later_run_leaves_a_session_its_subagents_calls(api, tmp_path):
    made = calls(4)
    api.send(wrapped("job", PARENT, made[2:3]))
    [history] = imported(transcript(tmp_path, PARENT, made[:3]))
    history["attempts"][0]["steps"][1]["session_id"] = "subagent"
    api.send(history)
    delete_runs(api.project, api.project.runs.filter(run_id="job"))
    export(api, telemetry(PARENT, made[3:]))
    assert tokens(api) == {OWN: 3000}


def test_a_session_outlasts_the_first_of_the_runs_that_have_its_calls(api):
    made = calls(3)
    for run_id, own in (("first", made[:1]), ("second", made[1:])):
        api.send(last := wrapped(run_id, PARENT, own, sees=slice(1)))
        export(api, telemetry(PARENT, own))
    delete_runs(api.project, api.project.runs.filter(run_id="first"))
    api.send(last | {"revision": 1})
    assert tokens(api) == {"second": 2000}


def test_commands_expire_that_only_the_transcript_of_a_wrapped_run_gave(api, tmp_path):
    made = calls(1)
    step = {"type": "tool", "status": "succeeded", "digest": 7}
    step["finished_at"] = made[0].at.isoformat()
    job, [history] = wrapped("job", PARENT, made), imported(transcript(tmp_path, PARENT, made))
    job["attempts"][0]["steps"].append(step)
    history["attempts"][0]["steps"].append(step | {"summary": "cat notes"})
    api.send(job, history)
    for days, is_kept in ((3, True), (1, False)):
        api.project.log_retention_days = days
        expire(api.project)
        assert SessionStep.objects.filter(summary="cat notes").exists() == is_kept


def test_a_step_may_have_the_time_zero(api, tmp_path):
    [history] = imported(transcript(tmp_path, PARENT, calls(2)))
    history["attempts"][0]["steps"][0]["started_at"] = "1970-01-01T00:00:00Z"
    assert api.send(history)["input_tokens"] == 2000
