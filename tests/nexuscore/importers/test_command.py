import json
import os
import pty
import shutil
import subprocess
import sys
import uuid

import pytest

from tests.support.commands import Workspace
from tests.support.imports import written
from tests.support.sessions import calls, transcript, wrapped
from tests.support.site import free_port

CSV = (
    "Run ID;Status;Started at;Cost USD\nc1;passed;13.01.2026 09:00;0,5\nc2;failed;14.01.2026;1,25\n"
)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def test_junit_history_and_csv_each_import_twice_and_count_once(site, workspace):
    token, files = site.token("imports"), workspace.folder / "files"
    workspace.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    written(files / "test_it.py", "def test_it(): assert 1 == 2")
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml"]
    subprocess.run(command, cwd=files, env=env, capture_output=True)
    line = {"kind": "self_healing", "status": "fixed", "details": {"retry_count": 1}}
    history = "\n".join(json.dumps(line | {"run_id": f"sh-{n}"}) for n in range(150))
    written(files / ".nexus/history/self_healing.log.jsonl", history)
    written(files / "runs.csv", CSV)
    written(files / "package.json", {"name": "unrelated"})
    shutil.copytree(files, workspace.folder / "copy")

    for folder in ("files", "copy"):
        done = workspace.nexus("import", folder)
        passed_over = f"nexus: {folder}/package.json: note: is in no known format; passed over\n"
        assert (done.returncode, done.stderr) == (0, passed_over)
        assert done.stdout.startswith(b"Imported 153 runs (151 succeeded, 2 failed) from 3 files")
        summary = site.get("/api/v1/metrics/summary", token).json()
        assert (summary["runs"]["total"], summary["retries"]["total"]) == (153, 150)

    written(files / "late.csv", "run_id,status,started_at\nx,passed,2999-01-01\ny,passed,\n")
    done = workspace.nexus("import", "files/late.csv", "absent.json")
    assert done.returncode == 1
    assert "late.csv:2: the server refused it" in done.stderr
    assert "absent.json: is not there" in done.stderr
    assert site.get("/api/v1/runs/y", token).json()["imported"] is True


def test_dry_run_needs_no_server_and_shows_a_bar_on_a_terminal(workspace):
    written(workspace.folder / "runs.csv", CSV + "c3;[red]great\n")
    workspace.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    with workspace.start("import", "--dry-run", "runs.csv", stderr=terminal) as process:
        summary = process.stdout.read()
    shown = os.read(screen, 65536)
    os.close(screen), os.close(terminal)
    assert process.returncode == 1
    assert summary.startswith(b"Would import 2 runs")
    assert b"Importing" in shown
    assert b"runs.csv:4: status" in shown


def test_server_that_is_away_is_named(workspace):
    written(workspace.folder / "runs.csv", CSV)
    workspace.env |= {"NEXUS_URL": f"http://127.0.0.1:{free_port()}", "NEXUS_TOKEN": "unchecked"}
    done = workspace.nexus("import", "runs.csv")
    assert (done.returncode, done.stdout) == (1, b"")
    assert "cannot reach" in done.stderr


def test_hook_keeps_its_report_in_the_outbox_while_the_server_is_away(site, workspace):
    def hook(session_id):
        message = {"id": "m", "model": "claude-x", "content": "Done", "usage": {"input_tokens": 9}}
        record = {"type": "assistant", "sessionId": session_id, "uuid": "u", "message": message}
        path = written(workspace.folder / f"{session_id}.jsonl", json.dumps(record) + "\n")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with workspace.start("import", "--hook", **pipes) as process:
            stdout, stderr = process.communicate(
                json.dumps({"transcript_path": str(path)}).encode()
            )
        assert (process.returncode, stdout) == (0, b"")
        return stderr.decode()

    token = site.token("hooks")
    workspace.env |= {"NEXUS_URL": f"http://127.0.0.1:{free_port()}", "NEXUS_TOKEN": token}
    assert "in the outbox" in hook("earlier")
    workspace.env["NEXUS_URL"] = site.url
    hook("later")
    assert workspace.nexus("flush").returncode == 0
    for session_id in ("earlier", "later"):
        run = site.get(f"/api/v1/runs/session-{session_id}", token).json()
        assert (run["input_tokens"], run["imported"]) == (9, False)


def test_a_session_that_was_wrapped_is_not_counted_as_an_imported_run(site, workspace):
    token = site.token("wrapped-imports")
    workspace.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    ids, made = [str(uuid.uuid4()) for _ in range(2)], [calls(2, name=name) for name in "ab"]
    files = [str(transcript(workspace.folder, *each)) for each in zip(ids, made, strict=True)]
    site.post("/api/v1/runs", token, wrapped("job", ids[0], made[0])).raise_for_status()

    alone, both = workspace.nexus("import", files[0]), workspace.nexus("import", *files)

    found = b". Found 1 session that other runs already count.\n"
    assert (alone.returncode, both.returncode) == (0, 0)
    assert alone.stdout.startswith(b"Imported 0 runs" + found)
    assert both.stdout.startswith(b"Imported 1 run (1 succeeded)")
    assert found in both.stdout
    assert site.get("/api/v1/metrics/summary", token).json()["runs"]["total"] == 2
