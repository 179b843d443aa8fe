"""Importing what real agents left on disk."""

import json
import os
from itertools import permutations

import pytest

from nexuscore.importers.importing import Import
from nexuscore.importers.source import Options
from tests.real_agents import cases, recordings
from tests.real_agents.isolation import PROMPT
from tests.support.commands import Workspace
from tests.support.reports import Api, make_project, report, succeeded

FOLDERS = (".claude/projects", ".codex/sessions", ".gemini/tmp")
FOLDERS += (".copilot/session-state", ".pi/agent/sessions", ".qwen/projects")


def reports_in(*paths, **options):
    job = Import(Options(**options), say=print)
    reports = [json.loads(body) for body in job.dry_run(paths)]
    assert job.counts.problems == 0
    return reports


def history(home, recording):
    recordings.restore_files(recording, home)
    return [home / folder for folder in FOLDERS]


def claude_transcript(home, name="claude-text"):
    history(home, recordings.load(name))
    [path] = home.glob(".claude/projects/*/*.jsonl")
    return path


@pytest.mark.parametrize("agent", [a for a in cases.RESUMABLE if a != "opencode"])
def test_a_session_is_a_run_and_says_nothing_of_its_text(api, tmp_path, scenario, agent):
    recording = scenario(f"{agent}-text")
    [sent] = reports_in(*history(tmp_path, recording))
    assert not any(text in json.dumps(sent) for text in (PROMPT, "Done.", "/no/such/dir"))
    run = api.send(sent)
    assert (run["outcome"], run["agent"], run["task"]) == ("succeeded", agent, "work")
    assert (run["imported"], run["labels"]) == (True, {"interactive": "false"})
    assert run["cost_usd"] > 0
    assert run["internal_retries"] == (2 if agent in ("claude", "pi", "qwen") else None)
    assert agent in ("gemini", "pi") or (run["branch"] and run["agent_version"])
    cases.assert_usage_is_what_was_served(run["attempts"], recording["moves"])
    [asked] = reports_in(*history(tmp_path, recording), with_commands=True)
    assert "ls /no/such/dir" in json.dumps(asked)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("claude-refused", ("failed", "auth")),
        ("codex-refused", ("failed", "auth")),
        *((f"{agent}-refused", ("failed", "auth")) for agent in ("copilot", "pi", "qwen")),
        ("claude-limited", ("failed", "agent_limit")),
        # Gemini CLI leaves no word of the error.
        ("gemini-refused", ("cancelled", None)),
    ],
)
def test_a_session_has_the_ending_that_its_transcript_tells(api, tmp_path, scenario, name, ending):
    run = api.send(*reports_in(*history(tmp_path, scenario(name))))
    assert (run["outcome"], run["failure_class"], run["input_tokens"] > 0) == (*ending, True)


def test_a_session_that_has_grown_is_brought_up_to_date(api, tmp_path):
    path = claude_transcript(tmp_path)
    whole = path.read_text()
    path.write_text("not JSON\n" + whole[: whole.index('"Done."')])
    [early] = reports_in(path)
    assert api.send(early)["outcome"] == "cancelled"
    path.write_text(whole)
    run = api.send(*reports_in(path), early)
    assert (run["outcome"], run["turns"], len(run["attempts"])) == ("succeeded", 3, 1)


def test_copied_messages_count_once_and_subagents_belong_to_their_session(api, tmp_path):
    path = claude_transcript(tmp_path)
    text, other_id = path.read_text(), path.stem[::-1]
    answer = next(line for line in text.splitlines() if '"Done."' in line)
    subagent = path.with_suffix("") / "subagents/agent-1.jsonl"
    subagent.parent.mkdir(parents=True)
    subagent.write_text(
        json.dumps(json.loads(answer.replace("msg_", "sub_")) | {"isSidechain": True})
    )
    later = json.loads(answer.replace("msg_", "new_")) | {"timestamp": "2026-12-29T23:00:00Z"}
    (resumed := path.with_stem(other_id)).write_text(
        (text + json.dumps(later)).replace(path.stem, other_id)
    )
    os.utime(resumed, (10**9, 10**9))
    (path.parent / "tool-output.csv").write_text("run_id,status\nprivate,failed\n")
    api.batch(reports_in(path.parent))
    turns = {run_id: api.run(run_id)["turns"] for run_id in api.run_ids(since="2026-01-01")}
    assert turns == {f"session-{path.stem}": 4, f"session-{other_id}": 1}


def test_an_interactive_session_is_labelled(tmp_path):
    path = claude_transcript(tmp_path)
    path.write_text(path.read_text().replace('"sdk-cli"', '"cli"'))
    assert reports_in(path)[0]["labels"] == {"interactive": "true"}


@pytest.mark.parametrize(
    "order", [*permutations(["wrapped", "transcript", "telemetry"])], ids="-".join
)
def test_a_session_that_arrives_in_three_ways_is_paid_for_once(db, tmp_path, order):
    api, recording = Api(make_project()), recordings.load("otlp-claude")
    [imported] = reports_in(*history(tmp_path, recording))
    attempt = succeeded(session_id=imported["attempts"][0]["session_id"])
    wrapped = report("job", started_at=imported["started_at"], attempts=[attempt])
    posts = {"telemetry": recording["exports"], "transcript": [("/api/v1/runs", imported)]}
    for path, body in (
        each for way in order for each in posts.get(way, [("/api/v1/runs", wrapped)])
    ):
        assert api.post(body, path).status_code in (200, 201)
    assert api.run_ids(since="2026-01-01") == ["job"]
    run, summary = api.run("job"), api.summary(since="2026-01-01")
    assert (summary["runs"]["total"], summary["cost_usd"]["total"]) == (1, pytest.approx(0.01143))
    assert summary["internal_retries"]["by_class"] == {"server_error": 1, "rate_limit": 1}
    assert (run["imported"], run["input_tokens"]) == (False, 3600)


def test_what_a_wrapped_run_states_stays_and_two_of_them_never_merge(api, tmp_path):
    [imported] = reports_in(claude_transcript(tmp_path))
    attempt = succeeded(
        session_id=imported["attempts"][0]["session_id"], cost_usd=1, input_tokens=5
    )
    api.batch([imported, report("first", attempts=[attempt]), report("next", attempts=[attempt])])
    api.send(imported)
    assert sorted(api.run_ids(since="2026-01-01")) == ["first", "next"]
    assert api.summary()["cost_usd"]["total"] == 2


@pytest.fixture
def execution_file(tmp_path):
    """claude-code-action saves the events of a session as one indented list."""
    events = [json.loads(line) for line in recordings.load("claude-limited")["stdout"]]
    (path := tmp_path / "execution.json").write_text(json.dumps(events, indent=2))
    return path


def test_an_execution_file_is_imported(api, execution_file):
    run = api.send(*reports_in(execution_file))
    assert (run["failure_class"], run["input_tokens"]) == ("agent_limit", 2400)
    assert [step["type"] for step in run["attempts"][0]["steps"]] == ["model", "tool"] * 2


def test_an_execution_file_that_is_printed_has_failed(tmp_path, execution_file):
    done = Workspace(tmp_path).run("--agent", "claude", "--", "cat", str(execution_file))
    assert done.returncode == 1
    assert "maximum number of turns" in done.stderr


def test_show_prints_exactly_the_reports_that_would_go(tmp_path):
    path = claude_transcript(tmp_path)
    done = Workspace(tmp_path).nexus("import", "--show", *(str(tmp_path / f) for f in FOLDERS))
    assert (done.returncode, [json.loads(done.stdout)]) == (0, reports_in(path))
    assert "Would import 1 run (1 succeeded)" in done.stderr
