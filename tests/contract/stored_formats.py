"""Opening what a release stored, and asking a server all about it."""

import gzip
import shutil
from pathlib import Path

from tests.support.commands import Workspace
from tests.support.site import Site

STORED = Path(__file__).with_name("stored")


def open_database(stored, folder):
    site = Site(folder, env={"DATABASE_URL": ""})
    content = gzip.decompress((stored / "nexus.sqlite3.gz").read_bytes())
    (site.data_dir / "nexus.sqlite3").write_bytes(content)
    return site


def send(stored, part, site, folder):
    """Send the outbox or the evidence to a new project, and return a token for that."""
    shutil.copytree(stored / part, folder / part)
    token, runner = (
        site.token(f"{part}-{stored.name}", ["ingest", "read", "logs"]),
        Workspace(folder),
    )
    runner.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    queues = [f"--adopt={queue.name}" for queue in folder.glob("state/outbox/*/*")]
    done = runner.nexus("flush", *queues) if queues else runner.nexus("import", part)
    assert done.returncode == 0, done.stderr
    return token


def answers(site, token):
    def read(path, **query):
        return _without_urls(site.get(path, token, **query).raise_for_status().json())

    runs = {}
    for item in read("/api/v1/runs")["items"]:
        run = site.get(f"/api/v1/runs/{item['run_id']}", token).json()
        refs = [ref for attempt in run["attempts"] for ref in attempt["log_refs"]]
        logs = [site.get(ref["url"], token).text for ref in refs]
        runs[item["run_id"]] = _without_urls(run) | {"logs": logs}
    return {
        "runs": runs,
        "summary": read("/api/v1/metrics/summary"),
        "labelled": read("/api/v1/metrics/summary", **{"label.p": "v7"}),
        "tasks": read("/api/v1/tasks"),
        "pauses": read("/api/v1/pauses"),
        "throttled": list(read("/api/v1/runs", **{"class": "rate_limit"})["items"]),
    }


def _without_urls(value):
    if isinstance(value, dict):
        return {name: _without_urls(item) for name, item in value.items() if name != "url"}
    return list(map(_without_urls, value)) if isinstance(value, list) else value


def only_known(answer, expected):
    """An answer without the fields that were added after `expected` was saved."""
    if isinstance(answer, dict) and isinstance(expected, dict):
        return {
            name: only_known(answer[name], expected[name]) for name in expected if name in answer
        }
    if isinstance(answer, list) and isinstance(expected, list) and len(answer) == len(expected):
        return list(map(only_known, answer, expected))
    return answer
