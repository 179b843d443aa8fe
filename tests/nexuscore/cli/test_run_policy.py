"""Real runners that follow a real server's policy."""

import re
import socket
import time
from contextlib import closing

import pytest

from nexuscore import RunPausedError, heal, record_run, retry
from nexuscore.core.errors import ModelRateLimitError
from tests.support.commands import IMPATIENT, THROTTLED, Workspace, sh
from tests.support.postgres import Postgres
from tests.support.reports import failed, report
from tests.support.site import Site, wait_for
from tests.support.slow_link import slow_tls_link

ALWAYS_THROTTLED = sh(f'echo tried; echo "{THROTTLED}" >&2; exit 1')


def runner_of(site, project, folder):
    work = Workspace(folder)
    work.env |= {"NEXUS_URL": site.url, "NEXUS_TOKEN": site.token(project)}
    # The tests keep the machine busy, and a late answer counts as none.
    work.env["NEXUS_POLICY_TIMEOUT_SEC"] = "60"
    return work


@pytest.fixture(scope="module")
def limited(site):
    site.token("limited")
    site.manage("policy", "limited", "--class-limit=rate_limit=1", "--class-limit=auth=5")
    site.manage("policy", "limited", "--task=held", "--pause")


@pytest.fixture
def work(site, limited, tmp_path):
    return runner_of(site, "limited", tmp_path)


@pytest.mark.parametrize(
    ("options", "attempts"),
    [
        ((), 2),
        (("--max-retries=0",), 1),
        (("--class-limit=rate_limit=2",), 3),
        (("--ignore-policy",), 3),
    ],
)
def test_the_policy_only_lowers_a_limit_that_the_user_has_not_set(work, options, attempts):
    assert work.run(*options, "--", *ALWAYS_THROTTLED).stdout == b"tried\n" * attempts


def test_the_policy_never_adds_a_retry_and_the_run_records_it(site, work):
    done = work.run("--run-id=refused", "--", *sh("echo tried; echo 'Error code: 401' >&2; exit 1"))
    run = site.get("/api/v1/runs/refused", work.env["NEXUS_TOKEN"]).json()
    assert done.stdout == b"tried\n"
    assert run["details"]["policy"] == {"class_limits": {"rate_limit": 1, "auth": 5}}


def test_a_paused_task_starts_nothing_and_leaves_a_run_with_its_id_alone(site, work, tmp_path):
    token = work.env["NEXUS_TOKEN"]
    site.post("/api/v1/runs", token, report("taken", "failed", task="held"))
    (tmp_path / "p.toml").write_text('[[stage]]\nname = "a"\ncommand = ["echo", "ran"]\n')
    for done in (
        work.run("--task=held", "--run-id=taken", "--", "echo", "ran"),
        work.nexus("pipeline", "--task=held", "p.toml"),
    ):
        assert (done.returncode, done.stdout) == (75, b""), done.stderr
        assert "An admin paused it" in done.stderr
    runs = site.get("/api/v1/runs", token, task="held").json()["items"]
    assert sorted(run["outcome"] for run in runs) == ["failed", "skipped", "skipped"]
    assert b"An admin paused it" in work.nexus("status").stdout


def test_python_code_follows_the_policy_unless_told_not_to(work, monkeypatch, tmp_path):
    for name in ("NEXUS_URL", "NEXUS_TOKEN", "NEXUS_STATE_DIR", "NEXUS_POLICY_TIMEOUT_SEC"):
        monkeypatch.setenv(name, work.env[name])
    with pytest.raises(RunPausedError, match="An admin"), record_run(task="held"):
        pytest.fail("The block ran.")
    with pytest.raises(RunPausedError, match="An admin"):
        heal("touch ran", model=pytest.fail, cwd=tmp_path, task="held")
    with record_run(task="held", follow_policy=False) as run:
        assert run.run_id


def test_a_pause_holds_over_tls_on_a_slow_link(site, work):
    del work.env["NEXUS_POLICY_TIMEOUT_SEC"]
    with slow_tls_link(site.url, work.folder, delay_s=0.3) as env:
        work.env |= env
        done = work.run("--task=held", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (75, b""), done.stderr


def test_without_an_answer_the_work_starts_and_both_stderr_and_the_run_say_so(site, work):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        work.env |= IMPATIENT | {"NEXUS_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        done = work.run("--run-id=unanswered", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, b"ran\n")
    assert "warning: running without the project's policy or pauses" in done.stderr
    work.env["NEXUS_URL"] = site.url
    work.nexus("flush")
    [notice] = site.get("/api/v1/runs/unanswered", work.env["NEXUS_TOKEN"]).json()["notices"]
    assert notice.startswith("It ran without the policy or pauses: ")


def test_of_twenty_runners_on_two_nodes_one_gets_the_trial(tmp_path):
    with Postgres() as postgres:
        env = {"DATABASE_URL": postgres.url}
        with Site(tmp_path / "a", env=env) as first, Site(tmp_path / "b", env=env) as second:
            runners = [runner_of(node, "shared", tmp_path) for node in (first, second)]
            token = runners[0].env["NEXUS_TOKEN"]
            first.manage("policy", "shared", "--pause-after=2")
            ended = {"task": "fix", "finished_at": time.time() - 600}
            for run_id in "ab":
                run = report(run_id, "failed", attempts=[failed("sandbox", "broke")], **ended)
                first.post("/api/v1/runs", token, run)
            trial = sh("touch ran.$$; until [ -e go ]; do sleep 0.1; done")
            arguments = ["run", "--task=fix", "--", *trial]
            started = [each.start(*arguments, forked=True) for each in runners * 10]
            wait_for(lambda: sum(each.poll() is not None for each in started) >= 19)
            (tmp_path / "go").touch()
            for each in started:
                each.communicate(timeout=60)
            assert sorted(each.returncode for each in started) == [0] + [75] * 19
            assert len(list(tmp_path.glob("ran.*"))) == 1
            assert second.get("/api/v1/policy", token, task="fix").json()["paused"] is None


@pytest.fixture
def taught(site, tmp_path, request):
    """A runner of a project of its own, and that project's name."""
    slug = re.sub(r"\W+|_", "-", request.node.name)[-40:].strip("-")
    return runner_of(site, slug, tmp_path), slug


def correct(site, slug, error_class):
    script = (
        "from runs.models import FailureGroup; from runs.services.groups import correct_group; "
        f"correct_group(FailureGroup.objects.get(project__slug={slug!r}), {error_class!r})"
    )
    site.manage("shell", "-c", script)


def test_a_corrected_failure_is_no_longer_retried_until_that_is_undone(site, taught):
    work, slug = taught

    def tries(run_id):
        done = work.run(f"--run-id={run_id}", "--", *ALWAYS_THROTTLED)
        return done.stdout.count(b"tried")

    def stored(run_id):
        return site.get(f"/api/v1/runs/{run_id}", work.env["NEXUS_TOKEN"]).json()

    assert tries("before") == 3
    correct(site, slug, "quota")
    assert (tries("corrected"), stored("corrected")["failure_class"]) == (1, "quota")
    correct(site, slug, "")
    assert (tries("undone"), stored("corrected")["failure_class"]) == (3, "rate_limit")


def test_a_python_program_follows_a_correction_too(site, taught, monkeypatch):
    work, slug = taught
    for name in ("NEXUS_URL", "NEXUS_TOKEN", "NEXUS_POLICY_TIMEOUT_SEC"):
        monkeypatch.setenv(name, work.env[name])

    def retries(run_id):
        with pytest.raises(ModelRateLimitError), record_run("fix", run_id=run_id) as run:
            retry(throttled, base_delay=0)()
        return run.context.retry_count

    def throttled():
        raise ModelRateLimitError("Slow down, request 17")

    assert retries("before") == 2
    correct(site, slug, "quota")
    assert retries("corrected") == 0


def test_the_projects_rules_reach_the_runner(site, taught):
    work, slug = taught
    rule = '[[rule]]\nname = "broker"\nclass = "connection"\npattern = "broker said no"'
    site.sql("UPDATE access_project SET rules_toml = ? WHERE slug = ?", rule, slug)
    done = work.run("--", *sh("echo tried; echo 'Error: the broker said no' >&2; exit 1"))
    assert done.stdout == b"tried\n" * 3
    assert "failed (connection)" in done.stderr
