import json
import stat
from datetime import UTC, datetime, timedelta

import pytest

from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.sender import Receipt
from nexuscore.reporting.wire import MAX_ATTEMPTS, Attempt, Report
from tests.support.inbox import problem
from tests.support.secrets import anthropic_key, leaks, nexus_token, random_text
from tests.support.site import wait_for

NEVER = {"tick_s": 60, "heartbeat_s": 60}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_short_run_costs_one_request(inbox, state_dir):
    recorder = Recorder(task="build", **NEVER)
    recorder.record(Attempt(status="running"))
    recorder.record(Attempt(status="succeeded"))
    receipt = recorder.finish("succeeded")
    assert receipt == Receipt(delivered=True, url=f"/runs/{recorder.run_id}")
    [request] = inbox.requests
    report = Report.model_validate(*request.body["runs"])
    assert (report.task, [attempt.status for attempt in report.attempts]) == (
        "build",
        ["succeeded"],
    )
    assert report.details == {"retry_count": 0, "last_error_class": None, "error_summary": []}
    assert not list(state_dir.rglob("waiting/*"))


def test_without_a_server_nothing_is_queued(state_dir):
    assert Recorder().finish("failed") == Receipt()
    assert not (state_dir / "outbox").exists()


def test_long_run_reports_as_it_goes(inbox):
    recorder = Recorder(tick_s=0.01)
    wait_for(lambda: recorder.url)
    recorder.record(Attempt(status="failed"))
    wait_for(lambda: inbox.attempts)
    recorder.record(Attempt(status="running", number=2))
    recorder.finish("cancelled")
    reports = sorted({r["revision"]: r for r in inbox.reports}.items())
    assert (reports[0][1]["status"], reports[0][1]["heartbeat_s"]) == ("running", 30)
    assert reports[-1][1]["status"] == "cancelled"
    assert [attempt["status"] for attempt in inbox.attempts] == ["failed", "cancelled"]


def test_heartbeats_are_sent_but_never_queued(inbox, state_dir):
    inbox.script(problem(503))
    recorder = Recorder(heartbeat_s=0.01)
    wait_for(lambda: len({report["revision"] for report in inbox.reports}) > 3)
    assert len(list(state_dir.rglob("waiting/*"))) == 1
    recorder.finish("succeeded")


def test_large_run_is_split_and_ends_with_its_last_part(inbox):
    recorder = Recorder(**NEVER)
    for number in range(1, MAX_ATTEMPTS + 2):
        recorder.record(Attempt(status="succeeded", number=number))
    recorder.finish("succeeded")
    parts = [(report["status"], len(report["attempts"])) for report in inbox.reports]
    assert parts == [("running", MAX_ATTEMPTS), ("succeeded", 1)]


def test_long_log_is_cut_around_its_cause(inbox):
    recorder = Recorder(**NEVER)
    text = "noise\n" * 20_000 + "the cause\n" + "noise\n" * 20_000
    error = {"stream": "stderr", "line": 20_001}
    recorder.record(
        Attempt(status="failed", error=error, logs=[{"stream": "stderr", "text": text}])
    )
    recorder.finish("failed")
    [attempt] = inbox.attempts
    [log] = attempt["logs"]
    assert (log["truncated"], log["original_bytes"]) == (True, len(text))
    assert log["text"].splitlines()[attempt["error"]["line"] - 1] == "the cause"


def test_state_folder_is_private_and_holds_no_secret(inbox, state_dir, monkeypatch):
    inbox.script(problem(503))
    recorder = Recorder(**NEVER)
    key, shapeless = anthropic_key(), random_text(20, "abcdefgh")
    monkeypatch.setenv("DEPLOY_PASSWORD", shapeless)
    text = f"{key} {shapeless} {nexus_token()}"
    recorder.record(Attempt(status="failed", command=text, error={"message": text}))
    recorder.finish("failed", task=text, labels={"a": text}, details={"a": [text]})
    stored = "".join(f"{path} {path.read_text()}" for path in files_in(state_dir))
    assert recorder.run_id in stored
    assert not any(leaks(secret, stored) for secret in text.split())
    paths = [state_dir, *state_dir.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_awkward_details_still_make_a_report(inbox):
    deep = json.loads("[" * 50 + "]" * 50)
    details = {"deep": deep, "set": {1}, "object": range(3), "nan": float("nan"), "half": "\udc80"}
    assert Recorder(details=details).finish("succeeded").delivered
    sent = inbox.reports[-1]["details"]
    assert (sent["set"], sent["nan"], sent["half"]) == ([1], "nan", "\ufffd")
    assert json.dumps(sent["deep"]).index('"') < 30


@pytest.mark.parametrize(
    "run_id", ["", "a\nb", f"job-{anthropic_key()}"], ids=["empty", "line", "key"]
)
def test_bad_run_id_is_refused_without_being_quoted(run_id):
    with pytest.raises(ValueError, match=r"run.id") as raised:
        Recorder(run_id)
    assert not leaks(anthropic_key(), str(raised.value))


@pytest.mark.parametrize(
    ("logs", "uploaded"),
    [
        ("failed", [False, True, True, False, True]),
        ("all", [True] * 5),
        ("none", [False] * 5),
    ],
)
def test_logs_chooses_whose_output_is_uploaded(inbox, logs, uploaded):
    recorder = Recorder(logs=logs, **NEVER)
    statuses = ["succeeded", "failed", "expected_failure", "cancelled", "succeeded"]
    for number, status in enumerate(statuses, 1):
        attempt = Attempt(status=status, number=number, logs=[{"stream": "stdout", "text": "x"}])
        recorder.record(attempt, is_doubtful=number == 5)
    recorder.finish("succeeded")
    assert ["logs" in attempt for attempt in inbox.attempts] == uploaded


def test_a_jump_of_the_clock_moves_none_of_a_runs_times(inbox, monkeypatch):
    recorder = Recorder()

    class NextYear(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=365)

    monkeypatch.setattr("nexuscore.reporting.recorder.datetime", NextYear)
    recorder.finish("succeeded")
    assert datetime.fromisoformat(inbox.reports[-1]["finished_at"]) < datetime.now(UTC) + timedelta(
        1
    )
