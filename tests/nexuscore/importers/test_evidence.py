import json

import pytest

from tests.support.commands import THROTTLED, THROTTLED_ONCE, Workspace, sh
from tests.support.imports import Imported, tries, written


def stage(status, attempts=1, minute=0):
    times = {
        "started_at": f"2026-01-12T09:{minute:02}:00.000Z",
        "completed_at": f"2026-01-12T09:{minute:02}:30.000Z",
    }
    return {"status": status, "actor": "coder", "attempts": attempts, **times}


def specdojo(root, task="T-1", *, executor="succeeded", logs=None, **later):
    folder = root / "exec/evidence" / task / "attempt-1"
    named = {"schema_version": 1, "task_id": task, "run_id": "attempt-1"}
    refs = [{"path": f"docs/exec/evidence/{task}/attempt-1/{name}"} for name in logs or ()]
    first = stage(executor) | {"role": "executor", "exit_code": int(executor != "succeeded")}
    evidence = {"stage": first, "diff_summary": {"files_changed": 3}, "log_refs": refs}
    written(folder / "evidence.json", named | evidence)
    if later:
        stages = {"executor": stage(executor), **later}
        written(folder / "pipeline-state.json", named | {"stages": stages})
    for name, text in (logs or {}).items():
        written(folder / name, text)
    return folder


@pytest.mark.parametrize(
    ("script", "statuses"),
    [
        (f"{THROTTLED_ONCE}; true", ["failed", "succeeded"]),
        (f"echo '{THROTTLED}' >&2; exit 1", ["failed"] * 3),
    ],
)
def test_our_evidence_gives_the_run_that_left_it(api, tmp_path, script, statuses):
    Workspace(tmp_path).run("--run-id=r1", "--task=t", "--", *sh(script))
    run = Imported(tmp_path / ".nexus").into(api)
    assert [attempt["status"] for attempt in run["attempts"]] == statuses
    assert (run["run_id"], run["task"], run["outcome"]) == ("r1", "t", statuses[-1])
    assert api.log(run["attempts"][0]).strip() == THROTTLED


@pytest.mark.parametrize(("signal", "status"), [("INT", "cancelled"), ("KILL", "lost")])
def test_our_evidence_makes_no_success_of_a_retry_that_was_cut_off(api, tmp_path, signal, status):
    Workspace(tmp_path).run("--", *sh(f"{THROTTLED_ONCE}; kill -{signal} $PPID; exec sleep 1"))
    run = Imported(tmp_path / ".nexus").into(api)
    assert run["status"] == status
    assert "succeeded" not in [attempt["status"] for attempt in run["attempts"]]


def test_our_evidence_overrules_nothing_that_the_run_reported(api, tmp_path):
    Workspace(tmp_path).stage(sh("exit 1"))
    api.send({"run_id": "r1", "status": "succeeded", "revision": 1768208400000})
    assert Imported(tmp_path / ".nexus").into(api)["outcome"] == "succeeded"


def test_later_stage_decides_a_specdojo_run_and_keeps_each_log(api, tmp_path):
    logs = {"executor.log": "checked: rate limit handling, ECONNREFUSED"}
    logs |= {f"reporter-attempt-{n}.stdout.log": f"Sure, here is try {n}" for n in (1, 2, 3)}
    specdojo(tmp_path, logs=logs, reporter=stage("failed", 3, minute=1))
    run = Imported(tmp_path).into(api)
    reporter = [("reporter", n, "failed") for n in (1, 2, 3)]
    assert tries(run) == [("executor", 1, "succeeded"), *reporter]
    assert (run["failure_class"], run["retry_count"]) == ("invalid_output", 2)
    assert (run["files_changed"], run["duration_s"]) == (3, 90)
    assert api.log(run["attempts"][0], "output") == logs["executor.log"]
    assert api.log(run["attempts"][2], "stdout") == "Sure, here is try 2"


def test_counted_attempts_are_retries_and_integration_ends_unrecorded(api, tmp_path):
    integrate = stage("running", minute=2) | {"completed_at": None}
    specdojo(tmp_path, reporter=stage("succeeded", 3, minute=1), integrate=integrate)
    run = Imported(tmp_path).into(api)
    assert (run["recovered"], run["retry_count"]) == (True, 2)


def test_state_file_needs_no_schema_version(api, tmp_path):
    state = {"task_id": "T-1", "run_id": "attempt-1", "stages": {"reporter": stage("failed")}}
    written(specdojo(tmp_path) / "pipeline-state.json", state)
    assert Imported(tmp_path).into(api)["outcome"] == "failed"


def test_runs_of_one_name_in_two_tasks_are_two_runs(api, tmp_path):
    specdojo(tmp_path, "T-1", executor="rate_limited", reporter=stage("pending", 0))
    specdojo(tmp_path, "T-2", reporter=stage("pending", 0))
    Imported(tmp_path).into(api)
    assert api.run("T-1/attempt-1")["failure_class"] == "rate_limit"
    assert api.run("T-2/attempt-1")["outcome"] == "cancelled"


def test_resumed_run_replaces_its_earlier_import_in_either_order(api, tmp_path):
    specdojo(tmp_path / "old", reporter=stage("failed", 1, minute=1))
    specdojo(tmp_path / "new", reporter=stage("succeeded", 2, minute=9))
    for copy in ("old", "new", "old"):
        run = Imported(tmp_path / copy).into(api)
    assert (run["outcome"], run["retry_count"]) == ("succeeded", 1)


def test_logs_are_read_only_from_inside_the_imported_folder(tmp_path):
    outside = written(tmp_path / "command.stdout.log", "private words")
    folder = specdojo(tmp_path / "imported", executor="failed")
    (folder / "executor.log").symlink_to(outside)
    evidence = json.loads((folder / "evidence.json").read_text())
    refs = [{"path": str(outside)}, {"path": "../../../../../command.stdout.log"}]
    written(folder / "evidence.json", evidence | {"log_refs": refs})
    result = Imported(tmp_path / "imported")
    assert "private words" not in str(result.reports)
    assert (result.run_ids, result.problems) == (["T-1/attempt-1"], 1)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "evidence.json:1: is not valid JSON"),
        ('{"schema_version": 2, "task_id": "T", "stage": {}}', "stage.status: is required"),
    ],
)
def test_damaged_folder_says_why_and_stops_no_other(tmp_path, text, reason):
    written(specdojo(tmp_path, "T-1") / "evidence.json", text)
    specdojo(tmp_path, "T-2")
    result = Imported(tmp_path)
    assert (result.run_ids, result.problems) == (["T-2/attempt-1"], 1)
    assert reason in result.said[0]


def test_our_evidence_counts_no_attempt_that_its_invocation_reported(api, tmp_path):
    attempt = {"stage": "main", "call": 1, "number": 1}
    failure = attempt | {"invocation": "second", "action": "retry"}
    named = {"schema_version": 1, "task": "t", "run_id": "r1", "status": "succeeded"}
    written(tmp_path / "evidence.json", named | {"attempts": [failure], "log_refs": []})
    for revision, invocation in enumerate(("first", "second"), 1768208400000):
        run = {"run_id": "r1", "status": "failed", "invocation": invocation, "revision": revision}
        api.send(run | {"attempts": [attempt | {"status": "failed"}]})
    attempts = Imported(tmp_path).into(api)["attempts"]
    assert [(a["call"], a["number"]) for a in attempts] == [(1, 1), (2, 1), (2, 2)]
