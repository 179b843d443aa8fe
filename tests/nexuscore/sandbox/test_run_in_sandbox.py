import os
import socket
import sys
import venv

import pytest

from nexuscore import (
    RetryContext,
    SandboxExceptionType,
    SandboxExecutionError,
    SandboxPolicy,
    SandboxSecurityError,
    SandboxUnavailableError,
    record_run,
    retry,
    run_in_sandbox,
)
from tests.support.commands import THROTTLED, python
from tests.support.healing import git, needs_bubblewrap, write
from tests.support.inbox import Inbox
from tests.support.secrets import nexus_token, openai_key, password

COUNT = "echo x >> runs"


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NEXUS_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.delenv("NEXUS_ALLOW_UNISOLATED", raising=False)
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def runs(work):
    return len((work / "runs").read_text().split())


@needs_bubblewrap
class TestResult:
    def test_success_gives_both_streams_and_no_error(self):
        result = run_in_sandbox("echo out; echo err >&2")
        assert (result.exit_code, result.stdout, result.stderr) == (0, "out\n", "err\n")
        assert (result.exception_type, result.error, result.isolated) == (None, None, True)
        assert result.duration_s > 0

    def test_timeout_comes_from_the_environment_and_is_not_retried(self, monkeypatch):
        monkeypatch.setenv("NEXUS_SANDBOX_TIMEOUT_SEC", "0.3")
        context = RetryContext()
        result = run_in_sandbox(["sleep", "60"], retry_on_errors=True, retry_context=context)
        assert (result.exception_type, result.exit_code) == (SandboxExceptionType.TIMEOUT, 124)
        assert (context.retry_count, context.last_error_class) == (0, "sandbox")
        with pytest.raises(SandboxExecutionError, match=r"after 0\.3 s"):
            result.check()

    @pytest.mark.parametrize(
        "output",
        [
            "FAILED test_api.py::test_get - ConnectionResetError: reset\n1 failed in 0.1s",
            "SecurityError: forbidden module os",
            "nothing that a rule knows",
        ],
    )
    def test_failing_code_is_recorded_and_never_retried(self, work, output):
        context = RetryContext()
        script = f"{COUNT}; echo '{output}'; exit 1"
        result = run_in_sandbox(script, retry_on_errors=True, retry_context=context)
        assert result.exception_type is SandboxExceptionType.EXECUTION_ERROR
        assert (runs(work), context.last_error_class) == (1, "sandbox")

    @pytest.mark.parametrize(("asked", "attempts"), [(True, 3), (False, 1)])
    def test_transient_fault_is_retried_on_request(self, work, asked, attempts):
        context = RetryContext()
        script = f"{COUNT}; echo '{THROTTLED}' >&2; exit 1"
        result = run_in_sandbox(script, retry_on_errors=asked, retry_context=context, base_delay=0)
        assert result.exception_type is SandboxExceptionType.TRANSIENT
        assert (runs(work), context.retry_count) == (attempts, attempts - 1)

    def test_missing_command_is_named(self):
        result = run_in_sandbox(["no-such-program"])
        assert (result.exit_code, result.exception_type) == (127, SandboxExceptionType.NOT_STARTED)
        assert str(result.error) == "no-such-program: command not found"


@needs_bubblewrap
class TestIsolation:
    def test_a_server_on_this_machine_cannot_be_reached(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            code = f"import socket; socket.create_connection({server.getsockname()}, 5)"
            assert "ConnectionRefusedError" in run_in_sandbox(python(code)).stderr

    def test_only_the_working_folder_keeps_what_is_written(self, work, tmp_path):
        shared = write(tmp_path / "shared", {"data": "readable"})
        script = f"cat {shared}/data > here; touch {shared}/new ../beside ~/at-home"
        run_in_sandbox(script, policy=SandboxPolicy(readable_paths=[shared]))
        files = {path.name for path in tmp_path.rglob("*") if path.is_file()}
        assert (files, (work / "here").read_text()) == ({"data", "here"}, "readable")

    def test_home_is_out_of_sight_but_for_its_tools(self, tmp_path, monkeypatch):
        private = [".ssh/id", ".aws/credentials", "notes.txt", ".local/share/app/login"]
        home = write(tmp_path / "home", dict.fromkeys(private, "private"))
        write(home, {".local/bin/tool": "#!/bin/sh\necho works"})
        (home / ".local/bin/tool").chmod(0o755)
        monkeypatch.setenv("PATH", f"{home}/.local/bin:{home}:{os.environ['PATH']}")
        assert run_in_sandbox(f"tool; cd ~; cat {' '.join(private)}").stdout == "works\n"

    def test_credentials_stay_hidden_when_home_is_the_working_folder(self, tmp_path):
        home = write(tmp_path / "home", {".ssh/id": "private", ".netrc": "private", "a": "mine"})
        assert run_in_sandbox("cat a .ssh/id .netrc", cwd=home).stdout == "mine"

    def test_files_in_the_working_folder_cannot_bring_others_into_sight(self, work, tmp_path):
        home = write(tmp_path / "home", dict.fromkeys(["a/x", "b/x", ".ssh/x.py"], "private"))
        venv.create(work / "env", symlinks=True)
        write(next(work.glob("env/lib/*/site-packages")), {"x.pth": f"{home}/a\n{home}/.ssh"})
        (work / "env/libexec").symlink_to(home / "b")
        result = run_in_sandbox("env/bin/python -c 'print(1)'; cat ~/a/x ~/b/x ~/.ssh/x.py")
        assert result.stdout == "1\n"

    def test_no_key_is_in_the_environment_whatever_its_name(self, work, monkeypatch):
        for name, value in {"OPENAI_API_KEY": openai_key(), "MISC": password(), "A": "1"}.items():
            monkeypatch.setenv(name, value)
        run_in_sandbox("env > seen", policy=SandboxPolicy(pass_env=["A"]), env={"B": "2"})
        seen = dict(line.split("=", 1) for line in (work / "seen").read_text().splitlines())
        assert not {"OPENAI_API_KEY", "MISC"} & seen.keys()
        assert (seen["A"], seen["B"]) == ("1", "2")

    def test_an_environment_in_the_home_folder_works_with_editable_packages(self, tmp_path):
        venv.create(env := tmp_path / "home/envs/app", symlinks=True)
        library = write(tmp_path / "library", {"lib_a.py": "print('imported')"})
        write(next(env.glob("lib/*/site-packages")), {"lib_a.pth": f"{library}\n"})
        assert run_in_sandbox([env / "bin/python", "-c", "import lib_a"]).stdout == "imported\n"

    @pytest.mark.parametrize(
        "command",
        [
            python("b'x' * (200 << 20)"),
            python("import os, time; os.fork(); os.fork(); x = b'x' * (24 << 20); time.sleep(60)"),
            "for n in $(seq 20); do sleep 60 & done; wait",
        ],
        ids=["memory of one", "memory of all", "processes"],
    )
    def test_limits_end_the_command(self, command):
        result = run_in_sandbox(command, policy=SandboxPolicy(memory_mb=64, max_processes=10))
        assert result.exception_type is SandboxExceptionType.RESOURCE_LIMIT
        assert isinstance(result.error, SandboxExecutionError)


@needs_bubblewrap
class TestPolicy:
    @pytest.mark.parametrize(
        "code",
        [
            "try:\n import socket\nexcept BaseException: pass",
            "import importlib; importlib.import_module('sock' + 'et')",
            "import http.client, own",
            "from xml import dom",
        ],
    )
    def test_importing_a_forbidden_module_is_a_violation(self, work, code):
        write(work, {"own.py": "import socket"})
        policy = SandboxPolicy(forbidden_modules=["socket", "xml.dom"])
        with pytest.raises(SandboxSecurityError, match="imports the forbidden module"):
            run_in_sandbox([sys.executable, "-c", code], policy=policy)

    def test_libraries_may_import_what_the_code_may_not(self):
        policy = SandboxPolicy(forbidden_modules=["socket"])
        run_in_sandbox([sys.executable, "-c", "import http.client"], policy=policy).check()

    @pytest.mark.parametrize(
        "script", ["echo x > conf/prod.ini; true", "rm conf/prod.ini", "touch conf/new.ini"]
    )
    def test_changing_a_protected_path_is_a_violation(self, work, script):
        write(work, {"conf/prod.ini": "kept"})
        with pytest.raises(SandboxSecurityError, match="protected path conf/"):
            run_in_sandbox(script, policy=SandboxPolicy(protected_paths=["conf/*.ini"]))
        assert (work / "conf/prod.ini").read_text() == "kept"

    def test_violation_is_retried_by_nothing_and_reported_once(self, work, monkeypatch):
        write(work, {".git/config": ""})
        context = RetryContext()

        @retry(retry_on=(Exception,), base_delay=0)
        def work_in_sandbox():
            script = f"{COUNT}; echo x > .git/config"
            run_in_sandbox(script, retry_on_errors=True, retry_context=context)

        with Inbox() as inbox:
            monkeypatch.setenv("NEXUS_URL", inbox.url)
            monkeypatch.setenv("NEXUS_TOKEN", nexus_token())
            with pytest.raises(SandboxSecurityError), record_run():
                work_in_sandbox()
        (failed,) = (attempt for attempt in inbox.attempts if attempt["status"] == "failed")
        assert (failed["error"]["class"], failed["action"]) == ("sandbox_security", "abort")
        assert "Read-only file system" in failed["logs"][1]["text"]
        assert (runs(work), context.last_error_class) == (1, "sandbox_security")


class TestWithoutBubblewrap:
    @pytest.fixture(autouse=True)
    def broken(self, tmp_path, monkeypatch):
        write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1"})
        (tmp_path / "bin/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def test_nothing_runs(self, work):
        context = RetryContext()
        with pytest.raises(SandboxUnavailableError, match=r"no namespaces.*NEXUS_ALLOW_UNISOLATED"):
            run_in_sandbox(COUNT, retry_context=context)
        assert not (work / "runs").exists()
        assert context.last_error_class == "sandbox"

    def test_running_bare_needs_leave_and_is_called_what_it_is(self, caplog):
        result = run_in_sandbox("echo hi", policy=SandboxPolicy(allow_unisolated=True))
        assert (result.stdout, result.isolated) == ("hi\n", False)
        assert "WITHOUT a sandbox" in caplog.text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"forbidden_modules": "socket"}, "must be a list"),
        ({"forbidden_modules": ["a,b"]}, "not the name of a module"),
        ({"protected_paths": ["../x"]}, "must lie in the working folder"),
        ({"readable_paths": ["absent"]}, "does not exist"),
        ({"memory_mb": 0}, "1 or more"),
    ],
)
def test_bad_policy_is_refused_by_name(fields, words):
    with pytest.raises(ValueError, match=words):
        SandboxPolicy(**fields)


@needs_bubblewrap
class TestSecretFiles:
    @pytest.mark.parametrize("name", [".env", "api/.env.local", "prod.env", ".envrc", ".npmrc"])
    def test_file_of_secrets_is_empty_inside_and_whole_afterwards(self, work, name):
        write(work, {name: "planted"})
        result = run_in_sandbox(f"cat {name} && echo read; echo x > {name}; rm -f {name}")
        assert (result.stdout, (work / name).read_text()) == ("read\n", "planted")

    def test_link_hides_its_target(self, work):
        write(work, {"settings": "planted"})
        (work / ".env").symlink_to("settings")
        assert run_in_sandbox("cat .env settings").stdout == ""

    def test_other_project_on_the_search_path_is_covered_too(self, tmp_path):
        write(tmp_path / "library", {".env": "planted", "code.txt": "code"})
        env = {"PYTHONPATH": str(tmp_path / "library")}
        assert run_in_sandbox("cd $PYTHONPATH; cat .env code.txt", env=env).stdout == "code"

    def test_template_and_a_file_that_was_named_can_be_read(self, work):
        write(work, {".env.example": "a", ".env.test": "b", ".env": "planted"})
        policy = SandboxPolicy(readable_paths=[".env.test", "."])
        assert run_in_sandbox("cat .env.example .env.test .env", policy=policy).stdout == "ab"

    def test_git_works_without_the_token_in_its_settings(self, work):
        git(work, "init")
        git(work, "remote", "add", "origin", f"https://ci:{password()}@forge.test/a/b")
        git(work, "config", "http.extraheader", f"Authorization: Bearer {openai_key()}")
        result = run_in_sandbox("git config --local --get-regexp 'url|header'")
        assert result.stdout == "remote.origin.url https://forge.test/a/b\n"
