"""Real senders' exports, against what the scripted provider served."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.traces.models import StoredSpan
from runs.traces.service import expire_traces
from tests.real_agents import cases
from tests.real_agents.isolation import PROMPT

SENDERS = (*cases.CLIS, "copilot")


def exported(api, exports):
    for path, body in exports:
        answer = api.post(body, path)
        assert (answer.status_code, answer.json()) == (200, {})
    [run_id] = api.run_ids(since="2026-01-01")
    return api.run(run_id)


@pytest.mark.parametrize("agent", SENDERS)
@pytest.mark.parametrize("order", [list, reversed])
def test_a_session_is_one_run_with_its_steps(api, scenario, agent, order):
    recording = scenario(f"otlp-{agent}")
    run = exported(api, [*order(recording["exports"])] * 2)
    [attempt] = run["attempts"]
    assert (run["outcome"], run["agent"], run["warnings"]) == ("succeeded", agent, [])
    assert (run["run_id"], run["imported"]) == (f"session-{attempt['session_id']}", False)
    cases.assert_steps_are_what_was_served(agent, attempt, recording["moves"], commands=False)
    kept = json.dumps(list(StoredSpan.objects.values_list("facts", flat=True)))
    assert StoredSpan.objects.count() < 20
    assert not any(text in kept for text in (PROMPT, "Done.", "/no/such/dir"))


@pytest.mark.parametrize(
    ("name", "error_class"),
    [
        *((f"otlp-{agent}-refused", "auth") for agent in SENDERS),
        ("otlp-claude-limited", "agent_limit"),
        ("openai-agents-refused", "auth"),
        ("openai-agents-limited", "agent_limit"),
        ("openai-refused", "auth"),
        ("openllmetry-refused", "auth"),
    ],
)
def test_a_failed_run_has_failed_once_and_has_its_class(api, scenario, name, error_class):
    run = exported(api, scenario(name)["exports"])
    assert (run["outcome"], run["failure_class"]) == ("failed", error_class)
    assert [each["status"] for each in run["attempts"]].count("failed") == 1
    assert run["model"] or name == "openai-agents-refused"


@pytest.mark.parametrize("signal", ["/v1/logs", "/v1/traces"])
def test_either_of_claudes_signals_is_enough(api, scenario, signal):
    recording = scenario("otlp-claude")
    run = exported(api, [each for each in recording["exports"] if each[0] == signal])
    cases.assert_usage_is_what_was_served(run["attempts"], recording["moves"])
    # Only its spans tell of retries, and what is not told is unknown.
    retries = 2 if signal == "/v1/traces" else None
    assert (run["outcome"], run["internal_retries"]) == ("succeeded", retries)


def test_a_session_whose_ending_cannot_be_told_is_cancelled(api, scenario):
    logs = [each for each in scenario("otlp-claude-limited")["exports"] if each[0] == "/v1/logs"]
    assert exported(api, logs)["outcome"] == "running"
    expire_traces(now=timezone.now() + timedelta(hours=2))
    assert exported(api, [])["outcome"] == "cancelled"


@pytest.mark.parametrize(
    ("name", "calls", "retries"),
    [
        ("openai-agents", [("gpt-4.1", 1200), ("tool", None), ("gpt-4.1", 1200)], None),
        ("pydantic-ai", [("gpt-4.1", None), ("gpt-4o-mini", 1200)], 1),
        ("langgraph", [("gpt-4.1", None), ("gpt-4.1", 1200)], 1),
        ("openai", [("gpt-4.1", None), ("gpt-4.1", None), ("gpt-4.1", 1200)], 2),
        ("openllmetry", [("claude-sonnet-4-5", 1200)], None),
    ],
)
def test_a_librarys_calls_count_once(api, scenario, name, calls, retries):
    run = exported(api, scenario(name)["exports"])
    [attempt] = run["attempts"]
    named = [(s["name"] if s["type"] == "model" else "tool", s) for s in attempt["steps"]]
    assert [(name, step.get("input_tokens")) for name, step in named] == calls
    assert (run["outcome"], run["retry_count"], run["internal_retries"]) == (
        "succeeded",
        0,
        retries,
    )
    assert "unknown" not in api.summary(since="2026-01-01")["internal_retries"]["by_class"]


def test_the_stack_trace_of_a_failed_trace_is_its_log(api, scenario):
    [attempt] = exported(api, scenario("openai-refused")["exports"])["attempts"]
    assert "Traceback" in api.log(attempt)
