"""Recorded output and transcripts, read as `nexus run` reads them."""

from pathlib import Path

import pytest

from nexuscore.agents.following import Sessions
from nexuscore.agents.listener import Listener
from nexuscore.agents.report import usage_fields
from nexuscore.agents.transcript import Launch
from nexuscore.diagnosis import diagnose
from tests.real_agents import cases, recordings
from tests.real_agents.isolation import COMMANDS, HOME, MODES


def replayed(home, agent, mode, recording):
    argv = [*COMMANDS[agent], *MODES[agent][mode]]
    listener = Listener(argv)
    sessions = Sessions(listener, Launch(argv, {"HOME": str(home)}, Path(HOME, "work"), 0))
    recordings.restore_files(recording, home)
    for stream in ("stderr", "stdout"):
        listener.feed(stream, "\n".join(recording[stream]).encode())
    listener.finish()
    return usage_fields(sessions.finish(0), str)


@pytest.mark.parametrize(("agent", "mode"), cases.CELLS)
def test_calls_retries_tools_and_tokens_are_those_that_were_served(tmp_path, agent, mode):
    recording = recordings.load(f"{agent}-{mode}")
    attempt = replayed(tmp_path, agent, mode, recording)
    # These two tell of retries only in their output, which has no times of its own.
    is_live = agent in ("codex", "gemini")
    moves = sorted(recording["moves"], key=str.isdigit) if is_live else recording["moves"]
    cases.assert_steps_are_what_was_served(agent, attempt, moves, mode=mode)


@pytest.mark.parametrize("agent", cases.CLIS[:3])
def test_a_transcript_in_a_new_format_costs_only_detail(tmp_path, agent):
    recording = recordings.load(f"{agent}-json")
    recording["files"] = {name: ['{"new": 1}', "[]", "cut {"] for name in recording["files"]}
    attempt = replayed(tmp_path, agent, "json", recording)
    assert (attempt["input_tokens"], attempt["output_tokens"]) == (3600, 150)


@pytest.mark.parametrize("agent", ["copilot", "pi", "qwen"])
def test_a_refusal_is_read_from_the_output_alone(agent):
    stdout = "\n".join(recordings.load(f"{agent}-refused")["stdout"])
    listener = Listener(["./nightly.sh"])
    listener.feed("stdout", stdout.encode())
    listener.finish()
    summary = listener.summary()

    assert (summary.agent, diagnose(message=summary.error).error_class) == (agent, "auth")
    assert diagnose(stdout=stdout, exit_code=1).error_class == "auth"
