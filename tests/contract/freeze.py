"""`python -m tests.contract.freeze NAME` saves a sample of today's stored formats in `stored/`."""

import gzip
import json
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import django

from tests.support.commands import IMPATIENT

os.environ.pop("DATABASE_URL", None)
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402

from metrics.rollups.rebuild import seal  # noqa: E402
from metrics.tasks.services import set_retired  # noqa: E402
from nexuscore.reporting import wire  # noqa: E402
from nexusweb.otlp.messages import read_logs  # noqa: E402
from nexusweb.retention.services import expire  # noqa: E402
from runs.changes.services import record_sync  # noqa: E402
from runs.ingestion.store import writing  # noqa: E402
from runs.prices.services import set_price  # noqa: E402
from runs.services.corrections import correct_class  # noqa: E402
from runs.services.groups import correct_group  # noqa: E402
from runs.traces.service import expire_traces, ingest_spans  # noqa: E402
from tests.contract.stored_formats import STORED, answers, open_database, send  # noqa: E402
from tests.real_agents.recordings import FOLDER  # noqa: E402
from tests.support.commands import THROTTLED, THROTTLED_ONCE, Workspace, sh  # noqa: E402
from tests.support.reports import failed, make_project, report, store, succeeded  # noqa: E402
from tests.support.repositories import run_in  # noqa: E402
from tests.support.sessions import calls, imported, telemetry, transcript, wrapped  # noqa: E402
from tests.support.site import free_port  # noqa: E402


def on_day(day, run_id, status, *attempts, **fields):
    times = {"started_at": f"2026-01-{day}T09:00:00Z", "finished_at": f"2026-01-{day}T09:01:00Z"}
    return report(run_id, status, task="review", attempts=list(attempts), **times, **fields)


def add_changes(project):
    for name, state in (("a", "merged"), ("b", "reverted")):
        change = {"branch": f"fix-{name}", "commits": [name * 40], "patch_id": name * 32}
        change |= {"base": "c" * 40, "paths": ["calc.py"], "lines_added": 3}
        fields = {"repo": "acme/shop", "change": change, "cost_usd": 1.5, "invocation": name}
        run = store(project, on_day(13, state, "succeeded", succeeded(), **fields))
        found = wire.Change(state=state, state_at=run.started_at + timedelta(days=1))
        with writing(project):
            record_sync(project, "acme/shop", {run.change.pk: found})


def add_sessions(project, scratch):
    """A wrapped run has the first calls of an imported session. Another is only telemetry."""
    start = datetime(2026, 1, 14, 9, tzinfo=UTC)
    made, first, second = calls(4, start=start), *(str(UUID(int=n)) for n in (1, 2))
    store(project, wrapped("wrapped", first, made[:2]))
    store(project, *imported(transcript(scratch, first, made)))
    body = json.dumps(telemetry(second, calls(2, name="b", start=start))).encode()
    ingest_spans(project, read_logs(body, "application/json"), now=start)
    expire_traces(now=start + timedelta(days=1))


def add_tasks(project):
    """One has a schedule and a corrected failure. Another is retired."""
    broken = failed(stderr="Error: the ledger is out of step")
    nightly = {"task": "nightly", "schedule": "0 9 * * *"}
    run = store(project, on_day(15, "nightly", "failed", broken) | nightly)
    correct_group(project.groups.get(key=run.failure_group), "setup")
    store(project, on_day(15, "old", "succeeded") | nightly | {"task": "old"})
    set_retired(project, "old", is_retired=True, actor="admin")


def freeze_database(folder, scratch):
    """With a sealed day, folded days, and changes that still wait to be folded."""
    call_command("migrate", verbosity=0)
    project = make_project("kept")
    project.memberships.create(user=User.objects.create_user("viewer"), role="viewer")
    set_price(project, "own", actor="admin", input_usd=Decimal(2), output_usd=Decimal(8))
    throttled = failed(stderr=f"接続中\n{THROTTLED}\n", wait_s=1, action="retry")
    priced = succeeded(model="own", input_tokens=1000, output_tokens=100)
    store(project, on_day(10, "expired", "failed", failed("quota", "No credit")))
    kept = store(project, on_day(11, "recovered", "fixed", throttled, priced, labels={"p": "v7"}))
    seal(project, kept.started_at.replace(hour=0))
    expire(project)
    correct_class(store(project, on_day(12, "corrected", "failed", throttled)), "quota")
    details = {"retry_count": 2, "last_error_class": "timeout", "ours": [1.5, None]}
    store(project, on_day(12, "plain", "error", details=details, cost_usd=0.25))

    refused = {"type": "model", "name": "own", "status": "failed", "error": {"class": "rate_limit"}}
    answered = {"type": "model", "name": "own", "status": "succeeded", "input_tokens": 1000}
    denied = {"type": "tool", "name": "Bash", "status": "denied", "summary": "make test"}
    worked = succeeded(session_id="s1", resumed=True, steps=[refused, answered, denied])
    store(project, on_day(12, "verified", "succeeded", throttled, worked, verified=True))
    store(project, on_day(12, "doubtful", "succeeded", warnings=["tools_denied"]))
    call_command("policy", "kept", "--class-limit=timeout=1", "--base-delay=4", "--pause-after=9")
    call_command("policy", "kept", "--task=review", "--pause")

    add_changes(project)
    add_sessions(project, scratch)
    add_tasks(project)

    call_command("backup", folder / "site.backup")
    copy = folder / "nexus.sqlite3"
    connection.cursor().execute("VACUUM INTO %s", [str(copy)])
    copy.with_suffix(".sqlite3.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    copy.unlink()


def freeze_runner(folder, scratch):
    runner = Workspace(scratch)
    runner.env |= IMPATIENT | {
        "NEXUS_URL": f"http://127.0.0.1:{free_port()}",
        "NEXUS_TOKEN": "unused",
    }
    options = ["--host=ci-1", "--task=review", "--evidence-dir=evidence"]
    runner.run(*options, "--run-id=recovered", "--", *sh(f"{THROTTLED_ONCE}; true"))
    runner.run(*options, "--run-id=failed", "--", *sh("echo half; echo 'Error: no' >&2; exit 3"))
    recording = json.loads((FOLDER / "claude-stream.json").read_text())
    (scratch / "output").write_text("\n".join(recording["stdout"]))
    checked = ["--run-id=checked", "--agent=claude", "--verify=echo FAILED test_tax; exit 1"]
    runner.run(*options, *checked, "--", "cat", "output")
    runner.folder = scratch / "shop"
    runner.folder.mkdir()
    run_in(runner.folder, "git init --quiet -b main && git commit --quiet --allow-empty -m Start")
    runner.run("--host=ci-1", "--task=fix", "--run-id=changed", "--", *sh("echo 1 >calc.py"))
    shutil.copytree(scratch / "state", folder / "state")
    shutil.copytree(scratch / "evidence", folder / "evidence")


def freeze(folder, scratch):
    folder.mkdir(parents=True)
    freeze_database(folder, scratch)
    freeze_runner(folder, scratch)
    with open_database(folder, scratch / "site") as site:
        expected = {"database": answers(site, site.token("kept", ["read", "logs"]))}
        for part in ("state", "evidence"):
            expected[part] = answers(site, send(folder, part, site, scratch / f"from-{part}"))
    (folder / "answers.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        freeze(STORED / sys.argv[1], Path(scratch))
