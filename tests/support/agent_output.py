"""Made-up output of agent CLIs, in the formats that their documentation and source give."""

import json


def lines(*events):
    return "".join(f"{json.dumps(event)}\n" for event in events)


def claude_result(**changes):
    main = {"inputTokens": 10, "outputTokens": 300}
    main |= {"cacheReadInputTokens": 5000, "cacheCreationInputTokens": 1000}
    return {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "num_turns": 4,
        "result": "Renamed the module.",
        "total_cost_usd": 0.25,
        "usage": {"input_tokens": 10, "output_tokens": 300},
        "modelUsage": {
            "claude-haiku-4-5": {"inputTokens": 500, "outputTokens": 40},
            "claude-opus-4-1": main,
        },
        "session_id": "s",
    } | changes


_SYSTEM = {"type": "system", "session_id": "s"}
CLAUDE = lines(
    _SYSTEM | {"subtype": "init", "model": "claude-opus-4-1", "claude_code_version": "2.1.9"},
    _SYSTEM | {"subtype": "api_retry", "error_status": 429, "retry_delay_ms": 500},
    {"type": "something_new"},
    claude_result(),
    _SYSTEM | {"subtype": "hook_response"},
)

CODEX = lines(
    {"type": "thread.started", "thread_id": "t"},
    {"type": "turn.started"},
    {"type": "error", "message": "Reconnecting... 1/5 (connection reset)"},
    {"type": "item.completed", "item": {"type": "command_execution", "status": "failed"}},
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
    {
        "type": "turn.completed",
        "usage": {"input_tokens": 3000, "cached_input_tokens": 1000, "output_tokens": 70},
    },
)

_GEMINI_MODEL = {
    "api": {"totalRequests": 2, "totalErrors": 1},
    "tokens": {"prompt": 700, "input": 500, "cached": 200, "candidates": 30, "thoughts": 60},
}
GEMINI = json.dumps(
    {"response": "All good.", "stats": {"models": {"gemini-2.5-flash": _GEMINI_MODEL}}}, indent=2
)

AIDER = """\
Aider v0.86.1
Model: gpt-4.1 with diff edit format

litellm.InternalServerError: OpenAIException - try later
Retrying in 0.2 seconds...
I will rename it.

Tokens: 10k sent, 1.1k cache write, 3.0k cache hit, 200 received.
Cost: $0.03 message, $0.03 session.
Applied edit to shop.py

Tokens: 1.5k sent, 60 received. Cost: $0.0070 message, $0.04 session.
"""
