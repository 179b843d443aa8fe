"""What transcripts tell of forks, subagents, costs and endings."""

import json
import os

import pytest
import zstandard

from nexuscore.agents.report import within_step_limit
from nexuscore.agents.steps import Steps
from tests.real_agents.provider import Provider
from tests.real_agents.test_replay import replayed
from tests.support.commands import Workspace
from tests.support.reports import report, succeeded
from tests.support.sessions import calls, imported, transcript

SESSION = "aaaaaaaa-0000-4000-8000-000000000001"


def rollout(folder, name, *events, **meta):
    """Each event is its second and its payload."""
    start = {"type": "session_meta", "payload": {"id": name, "source": "exec", **meta}}
    records = [(0, start), (0, {"type": "turn_context", "payload": {"model": "gpt-5.4"}})]
    records += [(second, {"type": "event_msg", "payload": body}) for second, body in events]
    lines = (json.dumps(each | {"timestamp": f"2026-08-12T10:00:{s:02}Z"}) for s, each in records)
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"rollout-{name}.jsonl").write_text("\n".join(lines) + "\n")
    return path


def used(last, total):
    info = {
        "last_token_usage": {"input_tokens": last},
        "total_token_usage": {"input_tokens": total},
    }
    return {"type": "token_count", "info": info}


def attempt_in(path):
    [sent] = imported(path)
    return sent["attempts"][0]


def test_a_codex_fork_has_none_of_its_parents_counts(tmp_path):
    copies = [(0, used(100, 100)), (0, used(200, 300))]
    own = [(30, used(0, 300)), (33, used(40, 340))]
    attempt = attempt_in(rollout(tmp_path, "fork", *copies, *own, forked_from_id="parent"))
    assert (attempt["input_tokens"], attempt["turns"]) == (40, 1)


def test_an_approval_review_is_part_of_its_session_even_if_it_was_once_a_run(api, tmp_path):
    review = rollout(tmp_path, "review", (5, used(20, 20)), (6, {"type": "task_complete"}))
    api.send(*imported(review))
    source = {"subagent": {"other": "guardian"}}
    rollout(tmp_path, "review", (5, used(20, 20)), source=source, parent_thread_id="main")
    rollout(tmp_path, "main", (4, used(500, 500)), (9, {"type": "error", "message": "HTTP 401"}))
    run = api.send(*imported(tmp_path))
    assert (run["outcome"], run["input_tokens"]) == ("failed", 520)
    assert api.run_ids(since="2026-01-01") == ["session-main"]


def test_a_wrapped_codex_has_its_subagents_calls_and_its_scripts_tools(tmp_path, scenario):
    recording = scenario("codex-subagent")
    attempt = replayed(tmp_path, "codex", "json", recording)
    tools = [(s["name"], s["status"]) for s in attempt["steps"] if s["type"] == "tool"]
    served = len(recording["moves"])
    assert (attempt["turns"], attempt["input_tokens"]) == (served, served * 1200)
    assert tools[:3] == [
        ("exec_command", "failed"),
        ("exec", "failed"),
        ("spawn_agent", "succeeded"),
    ]
    assert any("session_id" in step for step in attempt["steps"])


def test_with_no_path_it_finds_archived_and_compressed_sessions_and_names_the_rest(tmp_path):
    codex = tmp_path / "elsewhere"
    rollout(codex / "sessions/2026/08/12", "idle")
    rollout(codex / "archived_sessions", "archived", (1, used(1, 1)))
    old = rollout(codex / "sessions/2026/08/12", "old", (1, used(2, 2)))
    old.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(old.read_bytes()))
    old.unlink()
    homes = {"CLAUDE_CONFIG_DIR": str(tmp_path), "GEMINI_CLI_HOME": str(tmp_path)}
    env = homes | {"HOME": str(tmp_path), "CODEX_HOME": str(codex)}
    (work := Workspace(tmp_path)).env |= env
    done = work.nexus("import", "--dry-run")
    assert b"Would import 2 runs" in done.stdout
    assert b"Passed over 1 session" in done.stdout
    assert all(word in done.stderr for word in ("rollout-idle", "claude: nothing at", "archived_s"))


def edited(path, change):
    *earlier, last = path.read_text().splitlines()
    change((record := json.loads(last))["message"])
    path.write_text("\n".join([*earlier, json.dumps(record)]))
    return path


def test_an_advisors_tokens_have_their_own_price(tmp_path):
    advice = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 100_000}
    parts = [{"type": "message", "input_tokens": 1000}, advice]
    path = edited(
        transcript(tmp_path, SESSION, calls(1)), lambda m: m["usage"].update(iterations=parts)
    )
    attempt = attempt_in(path)
    assert (attempt["input_tokens"], attempt["cost_usd"]) == (101_000, pytest.approx(0.50375))


def test_a_session_that_stops_mid_thought_has_not_succeeded(tmp_path):
    blocks = [{"type": "server_tool_use", "id": "s", "name": "web_search"}, {"type": "thinking"}]
    path = transcript(tmp_path, SESSION, calls(1), entrypoint=None)
    [sent] = imported(edited(path, lambda message: message.update(content=blocks)))
    assert (sent["status"], sent["labels"]) == ("cancelled", {})
    assert sent["attempts"][0]["steps"][-1]["name"] == "web_search"


def test_a_retry_has_the_providers_words_and_not_its_headers(tmp_path):
    body = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    error = {"status": 529, "headers": {"server": "proxy"}, "error": body}
    path = transcript(tmp_path, SESSION, calls(1))
    retry = {"type": "system", "subtype": "api_error", "error": error}
    path.write_text(f"{path.read_text()}{json.dumps(retry)}\n")
    [step] = [step for step in attempt_in(path)["steps"] if "error" in step]
    assert step["error"]["message"] == "API Error: Overloaded (HTTP 529)"


def test_a_success_after_retries_has_an_answered_call_even_if_no_source_shows_it():
    steps = Steps()
    steps.model_failed("m", "HTTP 500", (None, None), will_retry=True)
    steps.note_answer("m")
    steps.note_answer("m")
    assert [step.status for step in steps] == ["failed", "succeeded"]


def test_tools_are_counted_exactly_past_what_a_report_lists(api, monkeypatch):
    monkeypatch.setattr("nexuscore.agents.report.MAX_SENT_STEPS", 10)
    attempt = within_step_limit(
        succeeded(steps=[{"type": "tool", "name": "Bash", "status": "failed"} for _ in range(25)])
    )
    api.send(report(attempts=[attempt]))
    assert (len(attempt["steps"]), api.project.runs.get().activity["tool:failed:Bash"]) == (10, 25)


def test_an_action_that_timed_out_is_reported_from_its_transcript(tmp_path):
    work = Workspace(tmp_path)
    name = "".join(c if c.isalnum() else "-" for c in os.path.realpath(work.folder))
    (folder := tmp_path / "config/projects" / name).mkdir(parents=True)
    edited(transcript(folder, SESSION, calls(2)), lambda m: m.update(stop_reason="tool_use"))
    with Provider([]) as server:
        work.env |= {"CLAUDE_CONFIG_DIR": str(tmp_path / "config")}
        work.env |= {"NEXUS_URL": server.url, "NEXUS_TOKEN": "made-up"}
        work.nexus("report", "--outcome=failure", "--since=1", "absent.json")
        server.shutdown()
    [attempt] = server.reports[-1]["attempts"]
    assert (attempt["status"], attempt["input_tokens"]) == ("failed", 2000)
