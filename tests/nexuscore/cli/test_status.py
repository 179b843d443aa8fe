import json
import re
import time

import pytest

from tests.support.commands import IMPATIENT, Workspace
from tests.support.provider import Provider, Reply
from tests.support.reports import failed, report
from tests.support.site import free_port


@pytest.fixture(scope="module")
def token(site):
    token = site.token("nexus-status")
    broken = {"attempts": [failed("auth", "The key has expired")], "task": "a\n::error::b"}
    runs = [report(f"good-{n}", task="review") for n in range(17)]
    runs += [report(f"bad-{n}", "failed", **broken) for n in range(3)]
    site.post("/api/v1/batches", token, {"runs": runs}).raise_for_status()
    return token


@pytest.fixture
def work(tmp_path, site, token):
    work = Workspace(tmp_path)
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    return work


def status(work, *options):
    done = work.nexus("status", "--json", *options)
    return done.returncode, json.loads(done.stdout)


def test_it_shows_the_rate_the_latest_runs_and_the_top_failures(work):
    done = work.nexus("status")
    lines = [" ".join(line.split()) for line in done.stdout.decode().splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[1:3] == [
        "Recent success rate: 85.0% (17 of the last 20)",
        "Runs, last 7 days: 17 succeeded, 3 failed",
    ]
    dated = r"\d{4}-\d\d-\d\d \d\d:\d\d \S+ failed 0 auth a ::error::b bad-2"
    assert any(re.fullmatch(dated, line) for line in lines)
    assert lines[-1] == "3 auth The key has expired"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--min-success-rate=0.85"], 0),
        (["--min-success-rate=85.1%"], 1),
        (["--min-success-rate=100", "--task=review"], 0),
        (["--min-success-rate=0.5", "--task=never-run"], 1),
    ],
)
def test_the_gate_opens_only_at_a_known_rate_that_is_high_enough(work, options, code):
    got, document = status(work, *options)
    assert (got, document["project"]["slug"]) == (code, "nexus-status")
    assert (document["problem"] or {}).get("kind") == ("rate" if code else None)


def test_a_missed_run_closes_the_gate_until_the_task_runs_again(work, site):
    work.env["NEXUS_TOKEN"] = token = site.token("nexus-status-missed")
    last = report(task="nightly", schedule="0 3 * * *", started_at=time.time() - 4 * 86_400)
    site.post("/api/v1/runs", token, last).raise_for_status()
    gate = ("--task=nightly", "--min-success-rate=90%")
    done = work.nexus("status", *gate)
    assert (done.returncode, b"Missed: nightly was expected at" in done.stdout) == (1, True)
    assert work.nexus("run", "--schedule=nightly", "--", "true").returncode == 2
    work.nexus("run", "--task=nightly", "--schedule=TZ=Asia/Tokyo 0 3 * * *", "--", "true")
    assert status(work, *gate)[0] == 0
    [task] = site.get("/api/v1/tasks", token).json()["items"]
    assert task["expected_at"].endswith("T18:00:00Z")


def test_a_rate_that_is_none_is_refused(work):
    done = work.nexus("status", "--min-success-rate=nan")
    assert done.returncode == 2
    assert "0.9 or 90%" in done.stderr


def test_a_wrong_url_is_told_from_a_bad_token(work):
    work.env["NEXUS_TOKEN"] = "mistyped"
    code, document = status(work)
    assert (code, document["problem"]["kind"]) == (4, "token")
    with Provider(Reply(200, "<html>Welcome</html>")) as other_site:
        work.env["NEXUS_URL"] = other_site.url
        code, document = status(work)
    assert (code, document["problem"]["kind"]) == (3, "url")


def test_a_waiting_outbox_shows_whether_or_not_the_server_answers(work, site):
    work.env |= IMPATIENT | {"NEXUS_URL": f"http://127.0.0.1:{free_port()}"}
    work.run("true")
    done = work.nexus("status")
    assert (done.returncode, done.stdout) == (5, b"Outbox: 1 report waiting; run `nexus flush`\n")
    assert "cannot reach" in done.stderr

    work.env["NEXUS_URL"] = site.url
    code, document = status(work)
    assert (code, document["outbox"]["waiting"], document["runs"]["total"]) == (0, 1, 20)
