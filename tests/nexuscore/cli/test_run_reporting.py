import secrets as random_names
import signal
import subprocess

import httpx2
import pytest

from tests.support import agent_output as said
from tests.support import secrets
from tests.support.commands import IMPATIENT, THROTTLED, THROTTLED_ONCE, Workspace, python, sh
from tests.support.site import free_port, wait_for
from tests.support.users import submit, text_of


@pytest.fixture(scope="module")
def token(site):
    return site.token("nexus-run", scopes=["ingest", "read", "logs"])


@pytest.fixture
def work(tmp_path, site, token):
    work = Workspace(tmp_path)
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": token}
    return work


@pytest.fixture
def run_id():
    return f"run-{random_names.token_hex(4)}"


@pytest.fixture
def stored(site, token, run_id):
    return lambda: site.get(f"/api/v1/runs/{run_id}", token).json()


@pytest.fixture
def logs(site, token):
    return lambda attempt: {
        ref["stream"]: site.get(ref["url"], token).text for ref in attempt["log_refs"]
    }


def test_only_a_failed_attempt_is_reported_with_its_streams(work, run_id, stored, logs):
    done = work.run("--run-id", run_id, *sh(f"echo out; {THROTTLED_ONCE}; echo fine >&2"))
    run = stored()
    first, second = run["attempts"]
    assert (run["outcome"], run["task"][:3], run["retry_count"]) == ("succeeded", "sh-", 1)
    assert (first["stage"], first["kind"], first["exit_code"]) == ("agent", "agent", 1)
    assert (first["error"]["class"], first["action"]) == ("rate_limit", "retry")
    assert logs(first) == {"stdout": "out\n", "stderr": f"{THROTTLED}\n"}
    assert logs(second) == {}
    assert done.stderr.splitlines()[-1] == f"nexus: {run['url']}"


def test_flags_win_over_the_environment_and_both_over_the_agent(work, run_id, stored):
    (work.folder / "output").write_text(said.CLAUDE)
    work.env |= {"NEXUS_LABELS": "team=shop, prompt=v6", "NEXUS_TASK": "old", "NEXUS_MODEL": "mine"}
    work.env |= {"NEXUS_PR_NUMBER": "12", "NEXUS_RUN_ID": "outer"}
    work.run("--run-id", run_id, "--task=new", "--label=prompt=v7=b", "--repo=a/b", "cat", "output")
    run = stored()
    assert (run["task"], run["model"], run["repo"], run["pr_number"]) == ("new", "mine", "a/b", 12)
    assert run["labels"] == {"team": "shop", "prompt": "v7=b"}
    assert run["details"]["parent_run_id"] == "outer"
    assert (run["agent"], run["agent_version"], run["cost_usd"]) == ("claude", "2.1.9", 0.25)
    assert (run["input_tokens"], run["internal_retries"], run["retry_count"]) == (6510, 1, 0)


@pytest.mark.parametrize(
    ("number", "code", "outcome"),
    [(signal.SIGINT, -signal.SIGINT, "cancelled"), (signal.SIGTERM, 143, "failed")],
)
def test_a_run_that_is_stopped_is_still_reported(work, run_id, stored, logs, number, code, outcome):
    with work.start(
        "run", "--logs=all", f"--run-id={run_id}", *sh("echo began; exec sleep 60")
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=60)
    run = stored()
    assert (process.returncode, run["outcome"]) == (code, outcome)
    assert logs(run["attempts"][0])["stdout"] == "began\n"


def test_ctrl_c_ends_the_wait_for_the_server_and_keeps_the_report(work, site, run_id, stored):
    work.env["NEXUS_URL"] = f"http://127.0.0.1:{free_port()}"
    with work.start("run", "--ignore-policy", f"--run-id={run_id}", *sh("exit 3")) as process:
        wait_for(lambda: b"still trying to send the report" in process.stderr.readline())
        process.send_signal(signal.SIGINT)
        assert b"the report waits" in process.communicate(timeout=20)[1]
    assert process.returncode == 3
    work.env["NEXUS_URL"] = site.url
    work.nexus("flush")
    assert stored()["outcome"] == "failed"


def test_with_the_server_down_the_error_survives_and_the_key_does_not(
    work, site, run_id, stored, logs
):
    key, error = secrets.anthropic_key(), 'SyntaxError: "Sure, here is" is not valid JSON'
    code = f"""
        import os, sys, time
        key = sys.stdin.buffer.read()
        sys.stdout.buffer.write(b"a line of the flood\\n" * 300_000)
        sys.stdout.flush()
        os.write(1, b"using " + key[:40])
        time.sleep(0.1)
        os.write(1, key[40:] + b"\\n")
        print({error!r}, file=sys.stderr)
        sys.exit(3)
    """
    work.env |= IMPATIENT | {"NEXUS_URL": f"http://127.0.0.1:{free_port()}"}
    done = work.run("--run-id", run_id, "--max-retries=0", *python(code), input=key.encode())
    assert done.returncode == 3
    assert not leaked_in(work.folder, key)

    work.env["NEXUS_URL"] = site.url
    assert work.nexus("flush").returncode == 0
    texts = logs(stored()["attempts"][0])
    assert texts["stderr"] == f"{error}\n"
    assert texts["stdout"].splitlines()[-1].startswith("using [")
    assert not secrets.leaks(key, texts["stdout"])
    assert error in text_of(as_admin(site, stored()["url"]))
    assert not leaked_in(site.folder, key)


def test_the_ci_job_and_the_changed_files_are_found_and_flags_still_win(work, site, token):
    subprocess.run(["git", "init", "-q"], cwd=work.folder, check=True)
    (work.folder / ".gitignore").write_text("state\n")
    work.env |= {"GITLAB_CI": "true", "CI_JOB_ID": "77", "CI_PROJECT_PATH": "shop/cart"}
    work.env |= {"CI_COMMIT_BRANCH": "main"}
    script = sh(f"{THROTTLED_ONCE}; touch a b; echo $NEXUS_RUN_ID")
    run_id = work.run("--branch=fix", "--evidence-dir=tracked", *script).stdout.decode().strip()
    run = site.get(f"/api/v1/runs/{run_id}", token).json()
    assert "77" in run_id
    assert (run["repo"], run["branch"], run["files_changed"]) == ("shop/cart", "fix", 2)


def test_without_a_server_or_a_pull_request_the_card_goes_to_the_job_summary(tmp_path):
    work = Workspace(tmp_path)
    work.env["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary")
    (tmp_path / "output").write_text(said.CLAUDE)
    assert work.run("--comment", *sh(f"cat output; {THROTTLED_ONCE}; true")).returncode == 0
    card = (tmp_path / "summary").read_text()
    assert "| Retry | 1 |" in card
    assert "| Cost | $0.5000 USD |" in card


def as_admin(site, url):
    username, password = site.admin
    with httpx2.Client(timeout=60, trust_env=False) as browser:
        submit(browser, f"{site.url}/accounts/login/", username=username, password=password)
        return browser.get(url)


def leaked_in(folder, secret):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secrets.leaks(secret, path.read_bytes().decode("latin-1"))]


def test_a_plain_run_loads_no_library_that_it_does_not_need(work):
    work.env["PYTHONPROFILEIMPORTTIME"] = "1"
    said = work.run("true", forked=False).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in said.splitlines()}
    assert {"typer", "urllib"} < loaded
    heavy = {"asyncio", "filelock", "genai_prices", "ijson", "rich", "zstandard"}
    assert not loaded & heavy
