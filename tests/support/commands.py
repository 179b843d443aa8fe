"""Real commands, run through the `nexus` executable or as a stage in this process."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from nexuscore.core.retry.policy import NO_POLICY
from nexuscore.evidence.folder import EvidenceFolder
from nexuscore.process.run import Command
from nexuscore.process.signals import Signals
from nexuscore.reporting.opening import OpenRun
from nexuscore.reporting.recorder import Recorder
from nexuscore.reporting.settings import Settings
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.runner import StageRunner
from nexuscore.supervisor.stage import Stage
from tests.support import preloaded

NEXUS = str(Path(sys.executable).with_name("nexus"))
THROTTLED = "openai.RateLimitError: Error code: 429 - Too Many Requests"
THROTTLED_ONCE = f'[ "$NEXUS_ATTEMPT" = 1 ] && {{ echo "{THROTTLED}" >&2; exit 1; }}'


# For a server that is known to be away.
IMPATIENT = {"NEXUS_POLICY_TIMEOUT_SEC": "0.1", "NEXUS_REPORT_TIMEOUT_SEC": "0.5"}


def sh(script):
    return ["sh", "-c", script]


def python(code):
    return [sys.executable, "-S", "-c", textwrap.dedent(code)]


def is_running(pid):
    """A zombie is not running, though in a container nobody may ever reap it."""
    with suppress(OSError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


class Workspace:
    """A working folder and a state folder of its own, and no server unless `env` names one."""

    def __init__(self, folder):
        self.folder = folder
        foreign = ("NEXUS_", "GITHUB_", "GH_", "GITLAB_", "CI")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.env["NEXUS_STATE_DIR"] = str(folder / "state")
        self.said = []

    def start(self, *args, forked=False, **options):
        """Start `nexus` away from any terminal that the tests themselves have.

        It starts much sooner if `forked`, but then takes no signals.
        """
        program = preloaded.command(NEXUS, self.env) if forked else [NEXUS]
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        } | options
        return subprocess.Popen([*program, *args], cwd=self.folder, env=self.env, **options)

    def nexus(self, *args, input=None, **options):
        """Run `nexus` to its end. Unless given `Popen`'s options, it is forked."""
        options.setdefault("forked", not options)
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*args, **options) as process:
            try:
                out, err = process.communicate(input, timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, out, err.decode())

    def run(self, *args, **options):
        """`nexus run`, asked to retry any command and not to wait."""
        return self.nexus("run", "--base-delay=0", "--max-retries=2", *args, **options)

    def stage(self, *argvs, timeout_s=None, evidence=None, **fields):
        """Run a stage in this process, silently unless `echo` says otherwise."""
        recorder = Recorder("r1", settings=Settings("", "", self.folder / "state"))
        root = evidence or self.folder / ".nexus/evidence"
        recorder.evidence = self.kept = EvidenceFolder(root, task="t", run_id="r1")
        commands = [Command(argv, self.folder, self.env, timeout_s, grace_s=0.3) for argv in argvs]
        given = {name: fields.pop(name) for name in StageOptions.model_fields if name in fields}
        options = StageOptions(**{"base_delay": 0, "max_retries": 2} | given)
        stage = Stage(commands=commands, options=options, **{"echo": "none"} | fields)
        return StageRunner(OpenRun(recorder, NO_POLICY, Signals(), self.said.append)).run_stage(
            stage
        )

    @property
    def evidence(self):
        """The evidence folder of the only run that failed here."""
        (index,) = self.folder.glob(".nexus/evidence/*/*/evidence.json")
        return index.parent

    @property
    def index(self):
        return json.loads((self.evidence / "evidence.json").read_text())

    def log(self, name):
        return (self.evidence / f"{name}.log").read_text()
