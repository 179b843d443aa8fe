"""Finds the run, if any, that a retried call is part of."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from nexuscore.core.retry.events import AttemptEnd, Observer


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

_watcher: ContextVar[Watcher | None] = ContextVar("nexus_watcher", default=None)
_main_thread_watchers: list[Watcher] = []


def observers_of(call: Call) -> list[Observer]:
    own = _watcher.get()
    return [watcher(call) for watcher in ([own] if own else _main_thread_watchers[-1:])]


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Show `watcher` the calls made in this context, and in tasks that start from it.

    Threads do not inherit a context. But the main thread, outside an event loop, is doing what
    the whole program is doing, so its watcher also gets the calls that no other has.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(_watcher.set, _watcher.get())
        _watcher.set(watcher)
        if threading.current_thread() is threading.main_thread() and not _in_event_loop():
            _main_thread_watchers.append(watcher)
            stack.callback(_main_thread_watchers.remove, watcher)
        yield


def _in_event_loop() -> bool:
    try:
        sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):
        return False
    return True
