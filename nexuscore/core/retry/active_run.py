"""Finds the run, if any, that a retried call is part of."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from nexuscore.core.retry.events import AttemptEnd, Observer
from nexuscore.core.retry.policy import NO_POLICY, ProjectPolicy, RetryPolicy


@dataclass(frozen=True)
class Call:
    """One pass through a retry loop. `models` names each alternative's model, if it is known.

    `fields_of` gives further fields of an attempt, such as the logs of a process.
    """

    stage: str
    models: Sequence[str | None] = ()
    response_of: Callable[[AttemptEnd[Any]], object] = attrgetter("value")
    fields_of: Callable[[AttemptEnd[Any]], Mapping[str, Any]] = lambda ended: {}


Watcher = Callable[[Call], Observer]


class _Run(NamedTuple):
    watcher: Watcher
    policy: ProjectPolicy


_run: ContextVar[_Run | None] = ContextVar("nexus_run", default=None)
_main_thread_runs: list[_Run] = []


def _active() -> list[_Run]:
    return [own] if (own := _run.get()) else _main_thread_runs[-1:]


def observers_of(call: Call) -> list[Observer]:
    return [run.watcher(call) for run in _active()]


def within_policy(own: RetryPolicy) -> RetryPolicy:
    return next((run.policy.applied_to(own) for run in _active()), own)


@contextlib.contextmanager
def watching(watcher: Watcher, policy: ProjectPolicy = NO_POLICY) -> Iterator[None]:
    """Show `watcher` the calls made in this context, and in tasks that start from it.

    Threads do not inherit a context. But the main thread, outside an event loop, is doing what
    the whole program is doing, so its watcher also gets the calls that no other has.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(_run.set, _run.get())
        _run.set(run := _Run(watcher, policy))
        if threading.current_thread() is threading.main_thread() and not _in_event_loop():
            _main_thread_runs.append(run)
            stack.callback(_main_thread_runs.remove, run)
        yield


def _in_event_loop() -> bool:
    try:
        sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):
        return False
    return True
