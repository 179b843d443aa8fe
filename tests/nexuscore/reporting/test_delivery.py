import json
import time

import pytest
import typer
from typer.testing import CliRunner

from nexuscore.cli.commands import flush as flush_command
from nexuscore.reporting import sender
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.settings import Settings
from tests.support.inbox import accept, problem
from tests.support.provider import Reply, drop, hang
from tests.support.secrets import nexus_token


def flush(*args):
    app = typer.Typer()
    app.command()(flush_command.command)
    return CliRunner().invoke(app, args, catch_exceptions=False)


def outbox():
    return Outbox(Settings.from_environment())


def queue(*run_ids, **fields):
    for run_id in run_ids:
        outbox().put(json.dumps({"run_id": run_id, "status": "failed", **fields}).encode())


def run():
    return Recorder(tick_s=60).finish("succeeded")


def sent(inbox):
    return [report["run_id"] for report in inbox.reports]


def test_report_is_on_disk_before_it_is_sent(inbox):
    waiting = []
    inbox.script(lambda request: waiting.extend(outbox().own.waiting()) or accept())
    assert run().delivered
    assert len(waiting) == 1


def test_next_run_delivers_the_backlog_in_batches_after_its_own(inbox):
    backlog = [f"old-{n}" for n in range(101)]
    queue(*backlog)
    run()
    assert [len(batch) for batch in inbox.batches] == [1, 100, 1]
    assert sent(inbox)[1:] == backlog
    assert flush().output == "Nothing is waiting.\n"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (problem(401), "does not accept NEXUS_TOKEN"),
        (problem(403, "It lacks the ingest scope."), "lacks the ingest scope"),
        (problem(404), "check NEXUS_URL"),
        (Reply(400, "Bad host", {"content-type": "text/html"}), "check NEXUS_URL"),
        (Reply(200, "<html>"), "check NEXUS_URL"),
        (Reply(200, {"ok": True}), "check NEXUS_URL"),
        (Reply(308, "", {"location": "/elsewhere"}), "redirect to /elsewhere"),
        (problem(500), "HTTP 500"),
        (drop(), "cannot reach"),
    ],
)
def test_trouble_keeps_the_report_and_says_why(inbox, step, words):
    inbox.script(step)
    assert words in run().problem
    flushed = flush()
    assert (flushed.exit_code, words in flushed.stderr) == (1, True)
    inbox.script()
    assert flush().output.startswith("Delivered 1 report ")


@pytest.mark.parametrize("url", ["nexus", "http://", "http://127.0.0.1:port"])
def test_report_made_with_a_bad_url_is_delivered_once_that_is_corrected(inbox, monkeypatch, url):
    with monkeypatch.context() as patch:
        patch.setenv("NEXUS_URL", url)
        assert "NEXUS_URL" in run().problem
    assert flush().exit_code == 0
    assert len(inbox.reports) == 1


def test_hanging_server_is_given_up_on(inbox):
    inbox.script(hang(600))
    assert "did not answer in time" in run().problem
    assert len(outbox().own.waiting()) == 1


def test_a_server_that_comes_back_gets_the_report_and_the_wait_is_announced(inbox, monkeypatch):
    monkeypatch.delenv("NEXUS_REPORT_TIMEOUT_SEC")
    monkeypatch.setattr(sender, "_MOMENT_S", 0.1)
    inbox.script(drop(), problem(502), problem(500), accept())
    said = []
    assert Recorder(tick_s=60).finish("succeeded", sender.Waiting(said.append)).delivered
    assert said == [
        f"still trying to send the report to {inbox.url}, for up to 30 s "
        "(Ctrl-C keeps it for later)"
    ]


def test_older_reports_show_that_the_outbox_lasts_so_one_try_is_enough(inbox, monkeypatch):
    monkeypatch.delenv("NEXUS_REPORT_TIMEOUT_SEC")
    queue("older")
    inbox.script(drop(), accept())
    assert "the report waits" in run().problem
    assert len(inbox.requests) == 1


def test_runners_that_end_together_do_not_leave_the_waiting_to_each_other(inbox, monkeypatch):
    monkeypatch.delenv("NEXUS_REPORT_TIMEOUT_SEC")
    recorder = Recorder(tick_s=60)
    queue("the other's")
    inbox.script(drop(), accept())
    assert recorder.finish("succeeded").delivered
    assert "the other's" in sent(inbox)


def test_short_pause_is_waited_for(inbox):
    inbox.script(problem(503, retry_after=0.2), accept())
    assert run().delivered
    assert inbox.gaps_s[0] >= 0.2


@pytest.mark.parametrize("retry_after", [600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_long_pause_is_obeyed_by_later_commands(inbox, retry_after):
    inbox.script(problem(429, retry_after=retry_after), accept())
    run()
    assert "asks for a pause" in run().problem
    assert "asks for a pause" in flush().stderr
    assert len(inbox.requests) == 1
    outbox().own.note(not_before=time.time())
    assert flush().output.startswith("Delivered 2 reports")


def test_refused_report_is_set_aside_with_the_reason(inbox):
    queue("good", "bad")
    errors = [{"pointer": "#/started_at", "detail": "lies in the future"}]
    inbox.script(Reply(200, {"results": [{"status": 201}, {"status": 422, "errors": errors}]}))
    assert flush().exit_code == 1
    [kept] = outbox().own.refused()
    assert kept.with_suffix(".reason").read_text() == "#/started_at lies in the future\n"
    inbox.script()
    assert (flush().exit_code, sent(inbox)) == (0, [])
    assert (flush("--retry-refused").exit_code, sent(inbox)) == (0, ["bad"])


def test_damaged_file_holds_up_no_other(inbox):
    outbox().put(b'{"run_id": "cut sh')
    queue("whole")
    assert "cannot be read" in flush().stderr
    assert sent(inbox) == ["whole"]


def test_report_that_breaks_the_server_holds_up_no_other(inbox):
    queue("poison", "a", "b")
    inbox.script(lambda request: problem(500) if "poison" in str(request.body) else accept())
    assert flush().stdout.startswith("Delivered 2 reports")
    assert len(outbox().own.waiting()) == 1


def test_too_large_a_body_is_divided_until_it_fits(inbox):
    stored = []

    def proxy(request):
        attempts = [each for report in request.body["runs"] for each in report["attempts"]]
        if len(attempts) > 2:
            return Reply(413, "Too large")
        stored.extend(attempt["number"] for attempt in attempts)
        return accept()

    queue("a", "b", attempts=[{"status": "failed", "number": n} for n in range(1, 6)])
    inbox.script(proxy)
    assert flush().exit_code == 0
    assert stored == [1, 2, 3, 4, 5] * 2


def test_unwritable_state_folder_does_not_stop_the_report(inbox, state_dir):
    state_dir.write_text("not a folder")
    assert run().delivered
    inbox.script(problem(503))
    assert "the report is lost" in run().problem


def test_report_never_goes_to_another_project(inbox, monkeypatch):
    run()
    queue("theirs")
    theirs = outbox().own.name
    monkeypatch.setenv("NEXUS_TOKEN", nexus_token(seed=1))
    inbox.script(accept(uid="project-two"))
    run()
    assert f"1 report waiting for {inbox.url} under another token" in flush().stderr
    assert "belongs to another project" in flush("--adopt", theirs).stderr
    assert "theirs" not in sent(inbox)


def test_new_token_of_the_same_project_delivers_the_old_ones_reports(inbox, monkeypatch):
    run()
    queue("earlier")
    monkeypatch.setenv("NEXUS_TOKEN", nexus_token(seed=1))
    run()
    assert "earlier" in sent(inbox)


def test_reports_of_an_unconfirmed_token_wait_to_be_adopted(inbox, monkeypatch):
    queue("orphan")
    orphans = outbox().own.name
    monkeypatch.setenv("NEXUS_TOKEN", nexus_token(seed=1))
    assert f"--adopt {orphans}" in flush().stderr
    assert sent(inbox) == []
    assert (flush("--adopt", orphans).exit_code, sent(inbox)) == (0, ["orphan"])
