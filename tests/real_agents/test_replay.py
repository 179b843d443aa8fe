"""Recorded output and transcripts, read as `nexus run` reads them."""

from pathlib import Path

import pytest

from nexuscore.agents.listener import Listener
from nexuscore.agents.report import usage_fields
from nexuscore.agents.session import Session
from nexuscore.agents.transcript import Launch
from tests.real_agents import cases, recordings
from tests.real_agents.isolation import COMMANDS, HOME, MODES


def replayed(home, agent, mode, recording):
    argv = [*COMMANDS[agent], *MODES[agent][mode]]
    listener = Listener(argv)
    session = Session(listener, Launch(argv, {"HOME": str(home)}, Path(HOME, "work"), 0))
    recordings.restore_files(recording, home)
    for stream in ("stderr", "stdout"):
        listener.feed(stream, "\n".join(recording[stream]).encode())
    listener.finish()
    return usage_fields(session.summary(), str)


@pytest.mark.parametrize(("agent", "mode"), cases.CELLS)
def test_calls_retries_tools_and_tokens_are_those_that_were_served(tmp_path, agent, mode):
    recording = recordings.load(f"{agent}-{mode}")
    attempt = replayed(tmp_path, agent, mode, recording)
    # These two tell of retries only in their output, which has no times of its own.
    is_live = agent in ("codex", "gemini")
    moves = sorted(recording["moves"], key=str.isdigit) if is_live else recording["moves"]
    cases.assert_steps_are_what_was_served(agent, attempt, moves)


@pytest.mark.parametrize("agent", cases.CLIS[:3])
def test_a_transcript_in_a_new_format_costs_only_detail(tmp_path, agent):
    recording = recordings.load(f"{agent}-json")
    recording["files"] = {name: ['{"new": 1}', "[]", "cut {"] for name in recording["files"]}
    attempt = replayed(tmp_path, agent, "json", recording)
    assert (attempt["input_tokens"], attempt["output_tokens"]) == (3600, 150)
