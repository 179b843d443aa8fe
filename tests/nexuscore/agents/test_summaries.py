import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nexuscore.agents.listener import MAX_EVENT_BYTES, Listener, readers
from nexuscore.agents.report import usage_fields
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import Tokens
from nexuscore.agents.summary import AgentSummary
from nexuscore.reporting.wire import Attempt
from tests.support import agent_output as said


def hear(stdout="", stderr="", *, argv=("./wrapper",), agent="auto", step=7):
    listener = Listener(argv, agent)
    for stream, data in (("stderr", stderr.encode()), ("stdout", stdout.encode())):
        for start in range(0, len(data), step):
            listener.feed(stream, data[start : start + step])
    listener.finish()
    if not listener.agent:
        return None
    return SimpleNamespace(name=listener.agent.name, summary=with_totals(listener.summary()))


def untimed(summary):
    steps = [replace(step, started_at=None, finished_at=None) for step in summary.steps]
    return vars(summary) | {"steps": steps}


def figures(reader, *names):
    fields = usage_fields(reader.summary, str)
    return tuple(fields.get(name) for name in names)


TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


@pytest.mark.parametrize("output", [said.CLAUDE, said.CODEX, said.GEMINI, said.AIDER])
def test_a_bom_crlf_and_a_missing_last_line_end_change_nothing(output):
    saved = "\ufeff" + output.replace("\n", "\r\n").rstrip()
    assert untimed(hear(saved).summary) == untimed(hear(output).summary)


def test_claude_counts_subagents_and_cached_tokens_once():
    reader = hear(said.CLAUDE)
    assert (reader.name, reader.summary.version, reader.summary.error) == ("claude", "2.1.9", None)
    assert figures(reader, *TOKENS) == (6510, 340, 5000, 1000)
    assert figures(reader, "model", "cost_usd", "cost_estimated", "turns", "internal_retries") == (
        ("claude-opus-4-1", 0.25, None, None, 1)
    )


def test_claude_fails_by_is_error_whatever_the_subtype():
    result = said.claude_result(is_error=True, result="Overloaded", api_error_status=529)
    assert hear(json.dumps([result])).summary.error == "Overloaded (HTTP 529)"
    result = said.claude_result(subtype="error_max_turns", errors=["Too many turns"], result=None)
    assert hear(json.dumps(result, indent=2)).summary.error == "Too many turns"


def test_claudes_turns_are_its_model_calls_however_many_tools_each_called():
    def message(key, *content):
        body = {"id": key, "model": "m", "content": content}
        return {"type": "assistant", "session_id": "s", "message": body}

    init = {"type": "system", "subtype": "init", "session_id": "s"}
    calls = [message("m1", {"type": "tool_use", "id": f"t{n}", "name": "Bash"}) for n in range(6)]
    result = said.claude_result(num_turns=7, session_id="s")
    assert hear(said.lines(init, *calls, message("m2"), result)).summary.turns == 2
    assert hear(said.lines(result)).summary.turns is None


def test_a_program_that_imitates_claudes_json_is_read_but_not_called_claude():
    init = {"type": "system", "subtype": "init", "session_id": "s", "model": "GPT-5"}
    result = {"type": "result", "subtype": "error", "is_error": True, "result": "Out of usage"}
    summary = hear(said.lines(init, result), argv=["cursor-agent"]).summary
    assert (summary.agent, summary.error) == (None, "Out of usage")


def test_a_stream_that_was_cut_off_leaves_the_figures_unknown():
    reader = hear(said.CLAUDE[: said.CLAUDE.index('"modelUsage"')])
    assert figures(reader, "model", "cost_usd", "input_tokens") == ("claude-opus-4-1", None, None)
    assert reader.summary.error is None


def test_codex_gets_past_reconnections_and_is_priced_by_its_flag():
    reader = hear(said.CODEX, argv=["npx", "@openai/codex", "exec", "--json", "-m", "gpt-4.1"])
    assert (reader.summary.error, reader.summary.answer) == (None, "Done.")
    assert figures(reader, *TOKENS, "internal_retries") == (3000, 70, 1000, None, 1)
    # 2,000 fresh, 1,000 cached and 70 output tokens, at $2, $0.50 and $8 a million.
    assert figures(reader, "cost_usd", "cost_estimated") == (pytest.approx(0.00506), True)
    assert figures(hear(said.CODEX), "model", "cost_usd") == (None, None)


def test_codex_fails_with_its_turn():
    reader = hear(said.lines({"type": "turn.failed", "error": {"message": "401 Unauthorized"}}))
    assert (reader.name, reader.summary.error) == ("codex", "401 Unauthorized")


def test_codexs_zeros_mean_that_the_provider_gave_no_usage():
    done = {"type": "turn.completed", "usage": {"input_tokens": 0, "output_tokens": 0}}
    reader = hear(said.lines(done), argv=["codex", "-m", "gpt-4.1"])
    assert figures(reader, "input_tokens", "output_tokens", "cost_usd") == (None, None, None)


def test_gemini_counts_thinking_as_output_and_each_retry_once():
    reader = hear(said.GEMINI, "Attempt 1 failed with status 429. Retrying with backoff...\n")
    assert (reader.name, reader.summary.answer) == ("gemini", "All good.")
    assert figures(reader, *TOKENS, "internal_retries") == (700, 90, 200, None, 1)


def test_geminis_streamed_answer_is_what_follows_its_last_tool():
    stats = {"total_tokens": 150, "input_tokens": 100, "output_tokens": 20, "cached": 0}
    reader = hear(
        said.lines(
            {"type": "init", "session_id": "s", "model": "gemini-2.5-flash"},
            {"type": "message", "role": "assistant", "content": "Let me look."},
            {"type": "tool_use", "tool_name": "read_file"},
            {"type": "error", "severity": "warning", "message": "Loop detected"},
            *({"type": "message", "role": "assistant", "content": c} for c in ("[1,", " ", "2]")),
            {"type": "result", "status": "success", "stats": stats},
        )
    )
    assert (reader.summary.answer, reader.summary.error) == ("[1, 2]", None)
    assert reader.summary.tokens == {None: Tokens(100, 50, 0)}


@pytest.mark.parametrize(("answer", "error"), [("", "Too many turns"), ("Done.", None)])
def test_geminis_success_after_an_error_needs_an_answer(answer, error):
    events = said.lines(
        {"type": "message", "role": "assistant", "content": answer},
        {"type": "error", "severity": "error", "message": "Too many turns"},
        {"type": "result", "status": "success"},
    )
    assert hear(events, agent="gemini").summary.error == error


def test_geminis_fatal_error_is_found_on_stderr():
    error = {"session_id": "s", "error": {"type": "Error", "message": "Slow down", "code": 429}}
    reader = hear(stderr=f"Loaded cached credentials.\n{json.dumps(error, indent=2)}\n")
    assert reader.summary.error == "Slow down (HTTP 429)"


def test_a_cost_is_partial_if_one_of_the_models_has_no_price():
    summary = json.loads(said.GEMINI)
    summary["stats"]["models"]["in-house"] = {"tokens": {"prompt": 5, "candidates": 5}}
    assert figures(hear(said.GEMINI), "cost_estimated") == (True,)
    assert figures(hear(json.dumps(summary)), "cost_usd", "cost_partial") == (0.000381, True)


def test_aider_sums_its_messages_and_takes_the_last_running_cost():
    reader = hear(said.AIDER)
    assert (reader.summary.version, reader.summary.error) == ("0.86.1", None)
    assert figures(reader, *TOKENS) == (11_500, 260, 3000, 1100)
    assert figures(reader, "model", "cost_usd", "internal_retries") == ("gpt-4.1", 0.04, 1)


def test_aiders_cost_is_read_when_the_line_wraps_inside_it():
    usage = (
        "Tokens: 10k sent, 3.0k cache hit, 200 received. Cost: $0.03 message, $0.07 \nsession.\n"
    )
    assert hear(said.AIDER + usage).summary.cost_usd == 0.07


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("litellm.APIError: no\nmore credit\n\n", "litellm.APIError: no more credit"),
        ("Model gpt-4.1 has hit a token limit!\n", "Model gpt-4.1 has hit a token limit!"),
        ("Only 3 reflections allowed, stopping.\n", "Only 3 reflections allowed, stopping."),
        ("Empty response received\n\nTokens: 5 sent, 0 received.\n", "Empty response received"),
        ("Traceback (most recent call last):\nLoggedByATest\n1 passed\n", None),
        ("litellm.APIError: no\nCommit 0a1b2c3 (no commit message provided)\n", None),
        ("litellm.RateLimitError is raised here.\n\nTokens: 5 sent, 5 received.\n", None),
    ],
)
def test_aider_fails_only_by_an_error_that_nothing_follows(ending, error):
    assert hear(said.AIDER + ending).summary.error == error


def test_aider_that_crashes_before_any_reply_has_failed():
    crash = 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1\n'
    assert hear(f"Aider v0.86.1\n\n{crash}").summary.error


def test_a_result_is_found_among_floods_and_lines_too_long_to_hold():
    flood = '{"type": "log"}\n' * 20_000 + "x" * (MAX_EVENT_BYTES + 200_000) + "\n"
    reader = hear(flood + said.lines(said.claude_result()) + flood[:320_000], step=65_536)
    assert reader.summary.cost_usd == 0.25


@pytest.mark.parametrize(
    "output",
    [
        '{"type": "result", "session_id": 1, "error": "x"}',
        '{"error": {"message": "x"}, "stats": 1}',
    ],
)
def test_other_programs_json_is_no_agents(output):
    assert hear(output) is None


@pytest.mark.parametrize("program", ["claude", "gemini"])
def test_an_answer_in_text_mode_is_not_taken_for_an_event(program):
    answers = said.lines({"error": {"message": "found one"}}, {"type": "result"}, {"stats": {}})
    assert untimed(hear(answers, argv=[program]).summary) == untimed(AgentSummary(program))


def test_readers_can_be_chosen_or_switched_off():
    assert hear("", agent="codex").name == "codex"
    assert hear("", argv=["env", "A=1", "uvx", "aider-chat"]).name == "aider"
    assert hear(said.CLAUDE, argv=["claude"], agent="none") is None


JUNK = st.sampled_from([None, True, -1, 1e400, 10**30, "", "\ud800", [], [[]], {}, {"a": {}}])


def damaged(value, data):
    if data.draw(st.integers(0, 7)) == 7:
        return data.draw(JUNK)
    return {k: damaged(v, data) for k, v in value.items()} if isinstance(value, dict) else value


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(readers())), st.data())
def test_events_of_any_shape_give_a_valid_attempt(agent, data):
    events = [*map(json.loads, (said.CLAUDE + said.CODEX).splitlines()), json.loads(said.GEMINI)]
    reader = hear(said.lines(*(damaged(event, data) for event in events)), agent=agent, step=999)
    assert (
        Attempt(status="failed", **usage_fields(reader.summary, str)).to_wire()["status"]
        == "failed"
    )
