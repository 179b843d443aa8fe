import asyncio
import inspect
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from nexuscore import (
    InvalidModelOutputError,
    ModelAuthError,
    ModelRateLimitError,
    ModelServerError,
    RetryContext,
    SandboxSecurityError,
    diagnose,
    retry,
    retry_with_context,
)
from nexuscore.supervisor.output import has_retried_itself
from tests.support.secrets import anthropic_key, leaks


class Flaky:
    """Raises each of its errors in turn, then returns `ok`."""

    def __init__(self, *errors):
        self.errors = errors
        self.calls = 0

    def __call__(self):
        self.calls += 1
        if self.calls <= len(self.errors):
            raise self.errors[self.calls - 1]
        return "ok"


def throttles(count):
    return Flaky(*(ModelRateLimitError("slow down") for _ in range(count)))


def test_waits_double_and_each_retry_is_logged(caplog):
    waits = []
    assert retry_with_context(throttles(2), jitter=0, sleep=waits.append, stage="ask")() == "ok"
    assert waits == [1.0, 2.0]
    assert caplog.messages == [
        "ask: attempt 1 failed (rate_limit); retry 1 in 1.0 s",
        "ask: attempt 2 failed (rate_limit); retry 2 in 2.0 s",
    ]


def test_the_error_summary_is_safe_to_log():
    key, context = anthropic_key(), RetryContext()

    def refused():
        raise ValueError(f"bad key {key}")

    with pytest.raises(ValueError, match="bad key"):
        retry_with_context(refused, context=context)()
    assert "bad key" in context.error_summary[0]
    assert not leaks(key, context.error_summary[0])


def test_caller_gets_the_original_exception():
    func, context = throttles(3), RetryContext()
    with pytest.raises(ModelRateLimitError) as raised:
        retry_with_context(func, base_delay=0, context=context)()
    assert raised.value is func.errors[2]
    assert (context.retry_count, len(context.error_summary)) == (2, 3)
    assert pickle.loads(pickle.dumps(raised.value)).args == ("slow down",)


@pytest.mark.parametrize(
    ("error", "options", "calls"),
    [
        (ModelServerError(), {}, 3),
        (ConnectionResetError(), {}, 3),
        (ModelAuthError(), {}, 1),
        (InvalidModelOutputError(), {}, 1),
        (KeyError(), {}, 1),
        (KeyError(), {"retry_on": KeyError}, 3),
        (ModelRateLimitError(), {"retry_on": [KeyError]}, 1),
        (SandboxSecurityError(), {"retry_on": Exception}, 1),
        (KeyboardInterrupt(), {"retry_on": BaseException}, 1),
    ],
)
def test_retry_on_chooses_what_is_retried(error, options, calls):
    func = Flaky(*[error] * 9)
    with pytest.raises(type(error)):
        retry_with_context(func, base_delay=0, **options)()
    assert func.calls == calls


def test_deadline_counts_the_waits():
    waits, func = [], throttles(9)
    options = {"sleep": waits.append, "clock": lambda: sum(waits), "jitter": 0}
    with pytest.raises(ModelRateLimitError):
        retry_with_context(func, max_retries=9, deadline=10, **options)()
    assert waits == [1, 2, 4]


def test_bare_decorator_keeps_the_signature():
    @retry
    def add(a: int, *, b: int = 1) -> int:
        """Adds."""
        return a + b

    assert (add(1, b=2), add.__name__, add.__doc__) == (3, "add", "Adds.")
    assert str(inspect.signature(add)) == "(a: int, *, b: int = 1) -> int"


def test_async_function_is_retried():
    func, waits = throttles(2), []

    @retry(jitter=0, sleep=waits.append)
    async def ask():
        return func()

    assert inspect.iscoroutinefunction(ask)
    assert (asyncio.run(ask()), waits) == ("ok", [1, 2])


def test_cancellation_during_a_wait_counts_no_retry():
    context = RetryContext()

    @retry(base_delay=100, context=context)
    async def ask():
        raise ModelRateLimitError

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(ask(), 0.02))
    assert (context.retry_count, context.last_error_class) == (0, "rate_limit")


def test_what_cannot_be_retried_is_refused():
    def chunks():
        yield

    with pytest.raises(TypeError, match="generator"):
        retry(chunks, stage="reading")
    with pytest.raises(TypeError, match="async def"):
        retry(lambda: asyncio.sleep(0))()
    with pytest.raises(TypeError, match="by name"):
        retry(3)


def test_threads_share_a_context():
    context = RetryContext()
    with ThreadPoolExecutor(8) as pool:
        for _ in range(40):
            pool.submit(retry_with_context(throttles(2), base_delay=0, context=context))
    tally = context.to_dict()
    assert len(tally.pop("error_summary")) == 80
    assert tally == {"retry_count": 80, "last_error_class": "rate_limit"}


def on_another_thread(func):
    with ThreadPoolExecutor() as pool:
        return pool.submit(func).result()


def wrapped_in_another_error(func):
    try:
        return func()
    except Exception as error:
        raise ModelServerError from error


@pytest.mark.parametrize("through", [lambda f: f(), on_another_thread, wrapped_in_another_error])
def test_nested_retries_do_not_multiply(through):
    func = throttles(99)
    inner = retry(func, base_delay=0)
    outer = retry(retry(lambda: through(inner), base_delay=0), base_delay=0)
    with pytest.raises((ModelRateLimitError, ModelServerError)):
        outer()
    assert func.calls == 3


def test_outer_retries_what_the_inner_did_not_and_a_failure_is_noted_once():
    func, context = throttles(2), RetryContext()
    inner = retry(func, max_retries=0, context=context)
    assert retry(inner, base_delay=0, context=context)() == "ok"
    assert (context.retry_count, len(context.error_summary)) == (2, 2)


def test_exception_raised_again_in_a_later_call_is_retried_again():
    func = Flaky(*[ModelRateLimitError()] * 5)
    wrapped = retry(func, base_delay=0)
    with pytest.raises(ModelRateLimitError):
        wrapped()
    assert wrapped() == "ok"


@pytest.mark.parametrize("max_retries", [0, 2])
def test_traceback_tells_a_wrapping_command_of_spent_retries(monkeypatch, max_retries):
    monkeypatch.setenv("NEXUS_ATTEMPT", "1")
    with pytest.raises(ModelRateLimitError) as raised:
        retry(throttles(9), base_delay=0, max_retries=max_retries)()
    stderr = "".join(traceback.format_exception(raised.value))
    assert has_retried_itself(stderr) == bool(max_retries)
    assert diagnose(stderr=stderr, exit_code=1).cause.endswith("slow down")
