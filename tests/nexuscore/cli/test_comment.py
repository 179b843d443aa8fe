import subprocess

import pytest

from nexuscore.integration.commenting import forge_variables
from nexuscore.integration.forge import ForgeError
from tests.support.commands import IMPATIENT, THROTTLED, THROTTLED_ONCE, Workspace, sh
from tests.support.forge import GitHub, GitLab
from tests.support.reports import failed, report, succeeded
from tests.support.site import free_port

RUN_ID = "sh-1234567890-123-abc1234"
CARD = """\
## 🤖 Self-Healing Summary

| Metric | Value |
|--------|-------|
| Model | gpt-4.1 |
| Exec Time | 23.4s |
| Retry | 2 |
| Files Changed | 3 |
| Cost | $0.0123 USD |
| Last Error | rate_limit |

**Project:** `test-project` (owner/repo)
**Run ID:** `sh-1234567890-123-abc1234` (status: `fixed`)
**Recent success rate (last 30 runs):** 85.0%
"""


@pytest.fixture(scope="module")
def token(site):
    token = site.token("test-project")
    runs = [report(f"r{n}", "not_fixed" if n < 3 else "fixed") for n in range(19)]
    run = report(RUN_ID, "fixed", model="gpt-4.1", files_changed=3, cost_usd=0.0123)
    run |= {"started_at": "2026-01-12T09:00:00Z", "finished_at": "2026-01-12T09:00:23.4Z"}
    run |= {"repo": "owner/repo", "pr_number": 7}
    run["attempts"] = [failed(stderr=THROTTLED), failed(stderr=THROTTLED), succeeded()]
    site.post("/api/v1/batches", token, {"runs": [*runs, run]}).raise_for_status()
    return token


@pytest.fixture(scope="module")
def spare_token(site):
    return site.token("nexus-comment")


@pytest.fixture
def forge(request):
    with getattr(request, "param", GitHub)() as forge:
        yield forge


@pytest.fixture
def work(tmp_path, site, token, forge):
    work = Workspace(tmp_path)
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token, **forge.env}
    return work


def test_seventeen_of_twenty_give_the_card_character_for_character(work, site, token, forge):
    done = work.nexus("comment", RUN_ID, "--dry-run")
    url = site.get(f"/api/v1/runs/{RUN_ID}", token).json()["url"]
    assert done.stdout.decode() == f"{CARD}\n17 of 20 succeeded · [Open the run in Nexus]({url})\n"
    assert (done.returncode, forge.requests) == (0, [])


@pytest.mark.parametrize("forge", [GitHub, GitLab], indirect=True)
def test_the_card_is_kept_up_to_date_and_holds_log_text_only_if_asked(work, forge):
    work.nexus("comment", RUN_ID)
    (body,) = forge.bodies
    assert body.startswith(CARD)
    assert "Too Many" not in body

    done = work.nexus("comment", RUN_ID, "--with-cause", "--title=Nightly")
    (body,) = forge.bodies
    assert body.startswith("## Nightly\n")
    assert f"**Cause:** `{THROTTLED}`" in body
    assert done.stderr.startswith("nexus: updated the comment on owner/repo")


def test_outside_a_pull_requests_job_the_runs_own_is_used(work, forge):
    del work.env["GITHUB_ACTIONS"]
    work.nexus("comment", RUN_ID)
    assert len(forge.bodies) == 1


def test_with_a_read_only_token_the_card_goes_to_the_job_summary(work, forge):
    forge.may_write = False
    summary = work.folder / "summary"
    summary.write_text("Earlier words")
    work.env["GITHUB_STEP_SUMMARY"] = str(summary)
    done = work.nexus("comment", RUN_ID, "--strict")
    assert summary.read_text().startswith(f"Earlier words\n{CARD}")
    assert (done.returncode, forge.bodies) == (0, [])
    assert "may not write comments" in done.stderr


@pytest.mark.parametrize(("options", "code"), [([], 0), (["--strict"], 1), (["--dry-run"], 1)])
def test_an_unknown_run_fails_the_job_only_on_request(work, options, code):
    done = work.nexus("comment", "no-such-run", *options)
    assert (done.returncode, done.stdout) == (code, b"")
    assert "no-such-run" in done.stderr


def test_a_run_that_still_waits_in_the_outbox_is_delivered_first(work, site, spare_token, forge):
    work.env |= IMPATIENT | {
        "NEXUS_URL": f"http://127.0.0.1:{free_port()}",
        "NEXUS_TOKEN": spare_token,
    }
    work.run("--run-id=waited", "true")
    work.env["NEXUS_URL"] = site.url
    work.nexus("comment", "waited")
    assert "`waited` (status: `succeeded`)" in forge.bodies[0]


def test_nexus_run_comments_and_keeps_its_exit_code_if_it_cannot(work, spare_token, forge):
    work.env["NEXUS_TOKEN"] = spare_token
    assert work.run("--comment", *sh(f"{THROTTLED_ONCE}; true")).returncode == 0
    assert "| Retry | 1 |" in forge.bodies[0]
    assert "**Project:** `nexus-comment` (owner/repo)" in forge.bodies[0]

    forge.token = "another"
    done = work.run("--comment", *sh("exit 3"))
    assert done.returncode == 3
    assert "no comment: HTTP 401" in done.stderr


def test_in_a_clone_of_another_forge_no_token_is_offered_to_the_public_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in ("init -q", "remote add origin git@git.example:acme/shop.git"):
        subprocess.run(["git", *arguments.split()], check=True)
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    monkeypatch.setenv("GH_TOKEN", "ours")
    with pytest.raises(ForgeError, match=r"to the API of git\.example"):
        forge_variables("acme/shop")
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:1")
    assert forge_variables("acme/shop")["GH_TOKEN"] == "ours"
