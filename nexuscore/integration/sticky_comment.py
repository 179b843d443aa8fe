"""One comment on a pull request or a merge request, which is updated in place."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nexuscore.integration.forge import Forge, ForgeError, retrying


@dataclass(frozen=True)
class Comment:
    id: int
    author: str | None
    body: str


class Thread:
    """The comments of one request. `bot_login` is who a GitHub token is that cannot ask."""

    def __init__(self, forge: Forge, number: int, bot_login: str | None = None) -> None:
        self._forge, repository = forge, forge.repository
        if repository.is_gitlab:
            self.name = f"{repository.name}!{number}"
            self._all = self._one = f"{repository.path}/merge_requests/{number}/notes"
            self._edit_method, self._author_key, self._login_key = "PUT", "author", "username"
            self._bot_login = None
        else:
            self.name = f"{repository.name}#{number}"
            self._all = f"{repository.path}/issues/{number}/comments"
            self._one = f"{repository.path}/issues/comments"
            self._edit_method, self._author_key, self._login_key = "PATCH", "user", "login"
            self._bot_login = bot_login or "github-actions[bot]"

    def own_login(self) -> str:
        try:
            return str(self._forge.request("GET", "user").json()[self._login_key])
        except ForgeError as error:
            if error.wait_s is None and self._bot_login:
                return self._bot_login
            raise

    def comments(self) -> Iterator[Comment]:
        return map(self._read, self._forge.items(self._all))

    def add(self, body: str) -> Comment:
        return self._read(self._forge.request("POST", self._all, json={"body": body}).json())

    def edit(self, comment: Comment, body: str) -> None:
        self._forge.request(self._edit_method, f"{self._one}/{comment.id}", json={"body": body})

    def delete(self, comment: Comment) -> None:
        self._forge.request("DELETE", f"{self._one}/{comment.id}")

    def _read(self, item: Mapping[str, Any]) -> Comment:
        author = item.get(self._author_key) or {}
        return Comment(int(item["id"]), author.get(self._login_key), item.get("body") or "")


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
        return retrying(self._sleep)(self._write_once, f"{text}\n\n{self._marker}")

    def _write_once(self, body: str) -> str:
        name = self._thread.name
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
