"""What the made-up runs print."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

_MODULES = ("billing/invoice", "billing/tax", "auth/session", "api/orders", "search/ranking")
_TESTS = (
    ("test_invoice.py", "test_total_includes_tax", "assert {0} == {1}"),
    ("test_invoice.py", "test_total_includes_tax", "assert {0} == {1}"),
    ("test_orders.py", "test_refund_restores_stock", "KeyError: 'warehouse'"),
    ("test_session.py", "test_idle_session_ends", "TypeError: 'NoneType' object is not callable"),
)


class Output(NamedTuple):
    stdout: str
    stderr: str


def progress(rng: Random) -> str:
    steps = ("Reading {}.py", "Searching for callers of {}", "Editing {}.py", "Linting {}.py")
    actions = (rng.choice(steps).format(rng.choice(_MODULES)) for _ in range(rng.randint(4, 12)))
    return "".join(
        f"[step {number}] {action} ({rng.randint(9, 900)} ms)\n"
        for number, action in enumerate(actions, 1)
    )


def _traceback(rng: Random, last_line: str, *, call: str = "client.messages.create") -> Output:
    stderr = (
        "Traceback (most recent call last):\n"
        f'  File "/srv/agent/main.py", line {rng.randint(40, 90)}, in <module>\n'
        "    raise SystemExit(run(task))\n"
        f'  File "/srv/agent/loop.py", line {rng.randint(100, 260)}, in run\n'
        f"    reply = {call}(**request)\n"
        f"{last_line}\n"
    )
    return Output(progress(rng), stderr)


def _api_error(name: str, status: int, kind: str, message: str) -> Callable[[Random, str], Output]:
    def output(rng: Random, model: str) -> Output:
        sdk = "anthropic" if model.startswith("claude") else "openai"
        text = message.format(model=model, n=rng.randint(201_000, 260_000))
        body = f"{{'error': {{'type': '{kind}', 'message': '{text}'}}}}"
        call = "client.messages.create" if sdk == "anthropic" else "client.responses.create"
        return _traceback(rng, f"{sdk}.{name}: Error code: {status} - {body}", call=call)

    return output


def _timeout(rng: Random, model: str) -> Output:
    return _traceback(rng, "httpx.ReadTimeout: The read operation timed out")


def _connection(rng: Random, model: str) -> Output:
    cause = "peer closed connection without sending complete message body (incomplete chunked read)"
    return _traceback(rng, f"httpx.RemoteProtocolError: {cause}")


def _prose_for_json(rng: Random, model: str) -> Output:
    stdout = (
        f"Sure! Here is a friendly summary of the {rng.randint(2, 9)} changes that I reviewed:\n\n"
        f"- `{rng.choice(_MODULES)}.py` now handles empty input.\n"
        "- The tests cover the new branch.\n\n"
        "Let me know if you would like this as JSON.\n"
    )
    cause = "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    return Output(stdout, _traceback(rng, cause, call="parse_report").stderr)


def _failed_test(rng: Random, model: str) -> Output:
    file, name, error = rng.choice(_TESTS)
    error, passed = error.format(rng.randint(100, 109), rng.randint(110, 120)), rng.randint(40, 70)
    stdout = (
        f"{' test session starts ':=^80}\ncollected {passed + 1} items\n\n"
        f"tests/{file} {'.' * (passed // 2)}F{'.' * (passed - passed // 2)}\n\n"
        f"{' FAILURES ':=^80}\n{f' {name} ':_^80}\n\n"
        f"    def {name}(shop):\n>       check(shop.checkout())\nE       {error}\n\n"
        f"{' short test summary info ':=^80}\nFAILED tests/{file}::{name} - {error}\n"
        f"{f' 1 failed, {passed} passed in {rng.uniform(2, 9):.2f}s ':=^80}\n"
    )
    return Output(stdout, "")


def _rejected_patch(rng: Random, model: str) -> Output:
    path = f"src/{rng.choice(_MODULES)}.py"
    stderr = f"error: patch failed: {path}:{rng.randint(10, 200)}\n"
    return Output(f"Checking patch {path}...\n", f"{stderr}error: {path}: patch does not apply\n")


def _crash(rng: Random, model: str) -> Output:
    return _traceback(rng, "KeyError: 'tool_calls'", call="next_step")


def _says(stderr: str) -> Callable[[Random, str], Output]:
    return lambda rng, model: Output("", f"{stderr}\n")


OUTPUT_OF_CLASS: dict[str, Callable[[Random, str], Output]] = {
    "rate_limit": _api_error(
        "RateLimitError", 429, "rate_limit_error", "Too many tokens per minute ({n} used)."
    ),
    "timeout": _timeout,
    "connection": _connection,
    "server_error": _api_error("InternalServerError", 529, "overloaded_error", "Overloaded"),
    "invalid_output": _prose_for_json,
    "auth": _api_error("AuthenticationError", 401, "authentication_error", "The key has expired."),
    "quota": _api_error(
        "RateLimitError", 429, "insufficient_quota", "You exceeded your current quota."
    ),
    "context_length": _api_error(
        "BadRequestError", 400, "invalid_request_error", "prompt is too long: {n} tokens"
    ),
    "sandbox": _failed_test,
    "patch_apply": _rejected_patch,
    "unexpected": _crash,
    "agent_limit": _says("Error: Reached max turns (14)"),
    "tool_denied": _says(
        "Claude requested permissions to use Bash, but you haven't granted it yet."
    ),
    "setup": _says(
        "npm error code ETARGET\nnpm error notarget No matching version found for zod@9"
    ),
    "resources": _says("Error: ENOSPC: no space left on device, write"),
    "git": _says(
        " ! [rejected]        HEAD -> agent/update (fetch first)\nerror: failed to push some refs"
    ),
}
