import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nexuscore import BaseAgent, ModelRateLimitError, record_run, retry
from tests.support import secrets
from tests.support.inbox import problem

RESPONSE = {"model": "gpt-4.1", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}


@retry
def ask(model=None):
    return RESPONSE


@retry(base_delay=0)
def throttled():
    raise ModelRateLimitError("slow down")


def final(inbox):
    return max(inbox.reports, key=lambda report: report["revision"])


def calls_by_task(inbox):
    calls = {report.get("task"): set() for report in inbox.reports}
    for report in inbox.reports:
        calls[report.get("task")] |= {attempt["call"] for attempt in report.get("attempts", ())}
    return {task: len(numbers) for task, numbers in calls.items() if task}


def test_each_call_is_an_attempt_with_its_usage(inbox):
    with record_run(task="summarise", labels={"prompt": "v7"}) as run:
        ask()
        ask()
        run.status = "fixed"
    ask()
    report = final(inbox)
    assert (report["status"], report["model"], report["labels"]) == (
        "fixed",
        "gpt-4.1",
        {"prompt": "v7"},
    )
    assert [(a["stage"], a["call"], a["number"]) for a in inbox.attempts] == [
        ("ask", 1, 1),
        ("ask", 2, 1),
    ]
    assert (inbox.attempts[0]["input_tokens"], inbox.attempts[0]["cost_estimated"]) == (1000, True)
    assert run.url == f"/runs/{run.run_id}"


@pytest.mark.parametrize(
    ("exception", "status"),
    [
        (KeyError("name"), "failed"),
        (SystemExit(2), "failed"),
        (SystemExit(0), "succeeded"),
        (KeyboardInterrupt(), "cancelled"),
        (asyncio.CancelledError(), "cancelled"),
    ],
)
def test_exception_passes_through_and_sets_the_status(inbox, exception, status):
    with pytest.raises(type(exception)), record_run():
        raise exception
    assert final(inbox)["status"] == status
    types = [attempt["error"]["type"] for attempt in inbox.attempts]
    assert types == ([type(exception).__name__] if status == "failed" else [])


def test_failure_that_leaves_nested_calls_is_counted_once(inbox):
    with pytest.raises(ModelRateLimitError), record_run():
        retry(throttled, stage="outer")()
    failed = [attempt for attempt in inbox.attempts if attempt["status"] == "failed"]
    assert [attempt["action"] for attempt in failed] == ["retry", "retry", "abort"]
    details = final(inbox)["details"]
    assert (details["retry_count"], len(details["error_summary"])) == (2, 3)


def test_response_that_leaves_nested_calls_is_counted_once(inbox):
    with record_run():
        retry(ask, stage="outer")()
    assert sum(attempt.get("input_tokens", 0) for attempt in inbox.attempts) == 1000


def test_unusable_answer_is_kept_and_failover_is_a_new_call(inbox):
    agent = BaseAgent([lambda prompt: "Certainly!", lambda prompt: "{}"], max_retries=0)
    with record_run():
        agent.execute_llm_task("Hello", as_json=True, task_type="review")
    first, second = inbox.attempts
    assert (first["stage"], first["action"], second["call"]) == ("review", "failover", 2)
    assert {"stream": "stdout", "text": "Certainly!"}.items() <= first["logs"][0].items()


def test_run_of_the_main_thread_gets_the_calls_of_every_thread(inbox):
    with record_run("all"), ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, ["gpt-4.1"] * 8))
    assert calls_by_task(inbox) == {"all": 8}


def test_runs_on_other_threads_get_only_their_own_calls(inbox):
    together = threading.Barrier(2)

    def job(task, calls):
        with record_run(task) as run, ThreadPoolExecutor(1) as pool:
            together.wait()
            pool.submit(ask).result()
            for _ in range(calls):
                pool.submit(run.bind(ask)).result()
            ask()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, "ab", [1, 2]))
    assert calls_by_task(inbox) == {"a": 2, "b": 3}


def test_concurrent_async_runs_get_their_own_tasks_calls(inbox):
    @retry(stage="ask")
    async def ask_async():
        await asyncio.sleep(0)

    async def job(task, calls):
        async with record_run(task):
            await asyncio.gather(asyncio.to_thread(ask), *(ask_async() for _ in range(calls)))

    async def main():
        await asyncio.gather(job("a", 1), job("b", 3))

    asyncio.run(main())
    assert calls_by_task(inbox) == {"a": 2, "b": 4}


def test_bad_fields_are_logged_and_the_run_is_still_reported(inbox, caplog):
    with record_run("task", run_id="a\nb", pr_number="many") as run:
        assert retry(ask, stage=" ")() is RESPONSE
        run.status = "great"
    assert (final(inbox)["task"], final(inbox)["status"]) == ("task", "failed")
    assert all(word in caplog.text for word in ("run_id", "pr_number", "stage", "status"))


def test_trouble_with_the_server_is_logged(inbox, caplog):
    inbox.script(problem(401))
    with record_run(), contextlib.suppress(ModelRateLimitError):
        throttled()
    assert "does not accept NEXUS_TOKEN" in caplog.text


@pytest.mark.parametrize(
    "shape", ["db:\n  password: |\n    {}\n  host: a", "[db]\npassword = {}\na = 1"]
)
@pytest.mark.parametrize(
    "call",
    [
        lambda fail: fail(),
        lambda fail: retry(fail)(),
        lambda fail: BaseAgent(fail).execute_llm_task(""),
    ],
    ids=["block", "retry", "agent"],
)
def test_secret_that_only_its_line_gives_away_is_not_in_the_one_line_cause(inbox, shape, call):
    password = "".join(filter(str.isalpha, secrets.password())).lower()[:8]

    def fail(prompt=None):
        raise ValueError(f"bad settings:\n{shape.format(password)}")

    with pytest.raises(Exception, match="bad settings"), record_run():
        call(fail)
    assert inbox.attempts[0]["error"]["message"].startswith("ValueError: bad settings: ")
    assert password not in json.dumps(inbox.reports)


def test_a_stated_end_is_kept_and_stated_attempts_are_refused_aloud(inbox, caplog):
    with record_run(finished_at="2026-01-12T09:00:00Z", attempts=[{"status": "failed"}]):
        pass
    assert (final(inbox)["finished_at"], inbox.attempts) == ("2026-01-12T09:00:00Z", [])
    assert "left out attempts" in caplog.text
