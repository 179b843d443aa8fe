"""Keeping exactly one comment of ours under a key, and up to date."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import tenacity

from nexuscore.integration.forge import Comment, ForgeError, Thread

_MAX_TRIES = 4
_MAX_TOTAL_S = 120


class StickyComment:
    def __init__(
        self, thread: Thread, key: str, *, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._thread = thread
        self._sleep = sleep
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]
        self._marker = f"<!-- nexus-card v1 {digest} -->"

    def write(self, text: str) -> str:
        """Add or update the comment, and say what was done. Raises `ForgeError`.

        Each try starts by looking, so a comment whose answer was lost is found, not repeated.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: _asked_wait_s(error) is not None),
            wait=_wait_s,
            stop=tenacity.stop_after_attempt(_MAX_TRIES) | tenacity.stop_before_delay(_MAX_TOTAL_S),
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(self._write_once, f"{text}\n\n{self._marker}")

    def _write_once(self, body: str) -> str:
        name = self._thread.place.name
        if ours := self._ours():
            self._keep_first(ours, body)
            return f"updated the comment on {name}"
        added = self._thread.add(body)
        # Another job, such as a matrix leg, may have added one at the same moment.
        with suppress(ForgeError):
            self._keep_first(self._ours(), body)
            if added.author not in (None, self._login):
                advice = f"set NEXUS_COMMENT_AUTHOR to {added.author} so that it can be updated"
                return f"commented on {name}; {advice}"
        return f"commented on {name}"

    @cached_property
    def _login(self) -> str:
        return self._thread.own_login()

    def _ours(self) -> list[Comment]:
        """Oldest first. Anyone can copy the marker, so the author must match as well."""
        marked = [c for c in self._thread.comments() if c.body.rstrip().endswith(self._marker)]
        return sorted((c for c in marked if c.author == self._login), key=lambda c: c.id)

    def _keep_first(self, ours: list[Comment], body: str) -> None:
        if ours and ours[0].body != body:
            try:
                self._thread.edit(ours[0], body)
            except ForgeError as error:
                # Somebody has just deleted it, and the next try adds another.
                error.wait_s = 0 if error.status == 404 else error.wait_s
                raise
        with suppress(ForgeError):
            for double in ours[1:]:
                self._thread.delete(double)


def _asked_wait_s(error: BaseException | None) -> float | None:
    return error.wait_s if isinstance(error, ForgeError) else None


def _wait_s(state: tenacity.RetryCallState) -> float:
    asked = _asked_wait_s(state.outcome.exception() if state.outcome else None)
    return max(asked or 0, 2.0 ** (state.attempt_number - 1))
