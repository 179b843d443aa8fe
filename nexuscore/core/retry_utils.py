"""Retries for ordinary functions, sync or async."""

import functools
import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

from nexuscore.core.errors import ModelConnectionError, ModelRateLimitError, ModelTimeoutError
from nexuscore.core.retry.active_run import Call, observers_of, within_policy
from nexuscore.core.retry.events import RetryContext
from nexuscore.core.retry.loop import RetryLoop
from nexuscore.core.retry.policy import RetryPolicy

__all__ = ["RetryContext", "retry", "retry_with_context"]

P = ParamSpec("P")
T = TypeVar("T")
RetryOn = type[BaseException] | Iterable[type[BaseException]]

TRANSIENT = (ModelRateLimitError, ModelTimeoutError, ModelConnectionError)


class _Options(TypedDict, total=False):
    max_retries: int
    base_delay: float
    retry_on: RetryOn
    context: RetryContext | None
    max_delay: float
    jitter: float
    class_limits: Mapping[str, int] | None
    class_delays: Mapping[str, float] | None
    deadline: float | None
    stage: str | None
    sleep: Callable[[float], object] | None
    clock: Callable[[], float]


def retry_with_context(
    func: Callable[P, T],
    *,
    max_retries: int = RetryPolicy.max_retries,
    base_delay: float = RetryPolicy.base_delay,
    retry_on: RetryOn = TRANSIENT,
    context: RetryContext | None = None,
    max_delay: float = RetryPolicy.max_delay,
    jitter: float = RetryPolicy.jitter,
    class_limits: Mapping[str, int] | None = None,
    class_delays: Mapping[str, float] | None = None,
    deadline: float | None = None,
    stage: str | None = None,
    sleep: Callable[[float], object] | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Callable[P, T]:
    """Return `func`, wrapped so that it is retried when that can help.

    An SDK's exception matches `retry_on` as its class's Nexus error would. When retries run out,
    the caller gets the original exception. `context` notes every retry and failure, and `stage`
    names the calls in the log and in a recorded run.
    """
    policy = RetryPolicy(
        max_retries=max_retries,
        base_delay=base_delay,
        max_delay=max_delay,
        jitter=jitter,
        class_limits=dict(class_limits or {}),
        class_delays=dict(class_delays or {}),
        deadline=deadline,
    )
    kinds = _exception_types(retry_on)
    _check_can_be_retried(func)
    name = stage or _name_of(func)

    def loop(arguments: Mapping[str, Any]) -> RetryLoop:
        model = arguments.get("model")
        watchers = observers_of(Call(name, [model] if isinstance(model, str) else []))
        observers = [context, *watchers] if context else watchers
        return RetryLoop(
            within_policy(policy),
            name=name,
            retry_on=kinds,
            observers=observers,
            sleep=sleep,
            clock=clock,
        )

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return loop(kwargs).run([lambda _: _finished(func(*args, **kwargs), name)]).result()

    async def call_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        ended = await loop(kwargs).run_async(lambda _: cast(Any, func(*args, **kwargs)))
        return ended.result()

    wrapper: Any = call_async if _is_async(func) else call
    return cast(Callable[P, T], functools.update_wrapper(wrapper, func))


@overload
def retry(func: Callable[P, T], /, **options: Unpack[_Options]) -> Callable[P, T]: ...
@overload
def retry(**options: Unpack[_Options]) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def retry(func: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """`retry_with_context` as a decorator, bare or with its options."""
    if func is None:
        return functools.partial(retry_with_context, **options)
    return retry_with_context(func, **options)


def _exception_types(retry_on: RetryOn) -> tuple[type[BaseException], ...]:
    kinds = (retry_on,) if isinstance(retry_on, type) else tuple(retry_on)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError(f"retry_on must be exception classes, not {retry_on!r}")
    return kinds


def _check_can_be_retried(func: object) -> None:
    if not callable(func):
        raise TypeError(f"only a function can be retried, not {func!r}; give options by name")
    if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
        raise TypeError("a generator fails while it is read: retry the function that reads it")


def _name_of(func: object) -> str:
    inner = func.func if isinstance(func, functools.partial) else func
    return str(getattr(inner, "__name__", type(inner).__name__))


def _is_async(func: Callable[..., Any]) -> bool:
    # The SDKs hide their async methods behind plain wrappers.
    inner = inspect.unwrap(func.func if isinstance(func, functools.partial) else func)
    return any(map(inspect.iscoroutinefunction, (func, inner, type(inner).__call__)))


def _finished(value: T, name: str) -> T:
    """Refuse a coroutine from a plain function, since its failures would silently go unretried."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(f"{name} returned a coroutine: define it with `async def` to retry it")
    return value
