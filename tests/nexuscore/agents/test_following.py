"""A script's agents are found among its processes. A small program stands in for pi."""

import json
import os
import subprocess
import sys

import pytest

from nexuscore.agents.summary import NO_WORK
from nexuscore.process.descendants import Descendants
from tests.support import agent_output as said
from tests.support.commands import Workspace, sh

PI = f"""#!{sys.executable} -S
import json, os, pathlib, sys, time, uuid

prompt, ending = sys.argv[2:4]
prompt = sys.stdin.read() if prompt == "-" else prompt
while ending == "wait" and not os.path.exists("go"):
    time.sleep(0.05)
if ending != "wait":
    time.sleep(float(os.environ.get("THINK_S", 0.5)))
    own, now = str(uuid.uuid4()), time.time()
    answer = dict(role="assistant", model="m", responseId=own, content="Done", stopReason=ending)
    answer |= dict(errorMessage="401 Invalid API key")
    answer |= dict(usage=dict(input=10, cost=dict(total=0.25)) if ending == "stop" else dict())
    records = [dict(type="session", id=own, cwd=os.getcwd())]
    records += [dict(message=dict(role="user", content=prompt)), dict(message=answer)]
    lines = (json.dumps(dict(record, timestamp=now)) + "\\n" for record in records)
    folder = pathlib.Path(os.environ["PI_CODING_AGENT_SESSION_DIR"])
    (folder / f"t_{{own}}.jsonl").write_text("".join(lines))
    time.sleep(float(os.environ.get("LINGER_S", 0)))
"""


@pytest.fixture
def work(tmp_path):
    work = Workspace(tmp_path)
    (work.folder / "pi").write_text(PI)
    (work.folder / "pi").chmod(0o755)
    (tmp_path / "sessions").mkdir()
    work.env["PI_CODING_AGENT_SESSION_DIR"] = str(tmp_path / "sessions")
    return work


def test_sessions_add_up_wherever_their_prompts_come_from(work):
    result = work.stage(
        sh("./pi -p 'Fix it' error; ./pi -p 'Fix it' stop; echo Go | ./pi -p - stop")
    )

    assert (result.status, result.last.agent, result.last.usage["cost_usd"]) == (
        ("succeeded", "pi", 0.5)
    )
    assert list(result.doubts()) == ["agent_failed"]


def test_a_cost_that_lacks_an_ambiguous_session_is_partial(work):
    twin = "LINGER_S=1.5 ./pi -p 'Test it' stop"
    usage = work.stage(sh(f"./pi -p 'Fix it' stop; {twin} & {twin}; wait")).last.usage

    assert (usage["cost_usd"], usage["cost_partial"]) == (0.25, True)


@pytest.mark.parametrize(
    ("more", "is_partial"), [("--no-session", True), ("--no-session --help", None)]
)
def test_a_cost_that_lacks_an_unrecorded_session_is_partial(work, more, is_partial):
    unrecorded = f"PI_CODING_AGENT_SESSION_DIR=. ./pi -p 'Test it' stop {more}"
    usage = work.stage(sh(f"./pi -p 'Fix it' stop; {unrecorded}")).last.usage

    assert (usage["cost_usd"], usage.get("cost_partial")) == (0.25, is_partial)


def test_a_session_without_a_transcript_that_prints_its_cost_is_complete(work):
    (work.folder / "output").write_text(said.CLAUDE)
    # A launcher, and the agent that it starts.
    (work.folder / "claude").write_text(
        '#!/bin/sh\n[ "$INNER" ] || { INNER=1 "$0" "$@"; exit; }\nsleep 0.6; cat output; exit\n'
    )
    (work.folder / "claude").chmod(0o755)
    work.env["CLAUDE_CONFIG_DIR"] = str(work.folder / "config")
    usage = work.stage(sh("./claude -p Go --no-session-persistence; true")).last.usage

    assert usage["cost_usd"]
    assert "cost_partial" not in usage


def test_the_last_sessions_failure_is_the_runs(work):
    result = work.stage(sh("./pi -p 'Fix it' stop; ./pi -p 'Test it' error || true"))

    assert (result.diagnosis.error_class, result.last.exit.code) == ("auth", 0)


def test_a_script_keeps_its_exit_code_when_its_agent_does_nothing(work):
    told = {"type": "result", "is_error": False, "num_turns": 0, "total_cost_usd": 0}
    (work.folder / "claude").write_text(f"sleep 1; echo '{json.dumps(told)}'")

    done = work.nexus("run", "--", *sh("sh claude -p Go; true"))

    assert (done.returncode, NO_WORK in done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("prompt", "times"),
    [("Fix it", "LINGER_S=1.5"), ("Something else", "LINGER_S=1.5"), ("Another", "THINK_S=2.3")],
)
def test_a_session_of_someone_else_in_the_same_folder_is_not_taken(work, prompt, times):
    line = f"until [ -e began ]; do sleep 0.05; done; {times} ./pi -p '{prompt}' stop; touch go"
    with subprocess.Popen(["sh", "-c", line], cwd=work.folder, env=work.env):
        result = work.stage(sh("touch began; ./pi -p 'Fix it' wait; true"))

    assert len(list(work.folder.glob("sessions/*"))) == 1
    assert (result.status, result.last.summary) == ("succeeded", None)


def test_a_time_beyond_all_reason_in_the_last_line_does_not_cost_the_run(work):
    answer = {"role": "assistant", "content": "Done", "stopReason": "stop", "timestamp": 10**400}

    result = work.stage(["printf", json.dumps({"type": "message_end", "message": answer})])

    assert (result.status, result.last.summary.answer) == ("succeeded", "Done")


def test_an_orphan_is_a_descendant_and_a_stranger_is_not():
    marks = {"NEXUS_RUN_ID": f"run-{os.getpid()}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    line = "exec 3<&0; (cat <&3 & echo $!); cat"
    with (
        subprocess.Popen(["sh", "-c", line], env=os.environ | marks, **pipes) as command,
        subprocess.Popen(["cat"], **pipes) as stranger,
    ):
        orphan = int(command.stdout.readline())
        descendants = Descendants(command.pid, marks)
        descendants.scan()

    assert {command.pid, orphan} <= descendants.programs.keys()
    assert stranger.pid not in descendants.programs
