"""The comments of one GitHub pull request or GitLab merge request."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import httpx2
import tenacity

from nexuscore import __version__
from nexuscore.http import http_client, retry_after_s

# GitHub ends a request after ten seconds, so one that outlasts this will not land later.
TIMEOUT_S = 15.0
_MAX_PAGES = 100
_UNSTATED_WAIT_S = 60.0
_MAX_TRIES = 4
_MAX_TOTAL_S = 120


class ForgeError(Exception):
    """`wait_s` is None where trying again cannot help, and else the least wait before it."""

    def __init__(self, message: str, *, status: int = 0, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait_s = wait_s


@dataclass(frozen=True)
class Comment:
    id: int
    author: str | None
    body: str


@dataclass(frozen=True)
class Place:
    """Where the comments are, and the words that this forge uses for them."""

    name: str
    api: str
    headers: Mapping[str, str] = field(repr=False)
    list_path: str
    edit_path: str
    edit_method: str
    author_key: str
    login_key: str
    # Who the token is, if it is of a kind that cannot ask.
    bot_login: str | None = None


def github_place(env: Mapping[str, str], repo: str, number: int) -> Place:
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", repo, re.ASCII):
        raise ForgeError("a GitHub repository is named as owner/repo")
    return Place(
        name=f"{repo}#{number}",
        api=env.get("GITHUB_API_URL") or "https://api.github.com",
        headers={
            "Authorization": f"Bearer {_token(env, 'GITHUB_TOKEN', 'GH_TOKEN')}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        },
        list_path=f"repos/{repo}/issues/{number}/comments",
        edit_path=f"repos/{repo}/issues/comments",
        edit_method="PATCH",
        author_key="user",
        login_key="login",
        bot_login=env.get("NEXUS_COMMENT_AUTHOR") or "github-actions[bot]",
    )


def gitlab_place(env: Mapping[str, str], repo: str, number: int) -> Place:
    notes = f"projects/{quote(repo, safe='')}/merge_requests/{number}/notes"
    return Place(
        name=f"{repo}!{number}",
        api=env.get("CI_API_V4_URL") or "https://gitlab.com/api/v4",
        headers={"PRIVATE-TOKEN": _token(env, "GITLAB_TOKEN")},
        list_path=notes,
        edit_path=notes,
        edit_method="PUT",
        author_key="author",
        login_key="username",
    )


def _token(env: Mapping[str, str], *names: str) -> str:
    for name in names:
        if token := env.get(name, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ForgeError(f"{name} holds characters that no token has")
            return token
    raise ForgeError(f"{names[0]} is not set")


class Thread:
    """Makes one request a call, page by page for a listing, and raises `ForgeError`."""

    def __init__(self, place: Place, *, timeout_s: float = TIMEOUT_S) -> None:
        self.place = place
        headers = {"User-Agent": f"nexus/{__version__}", **place.headers}
        self._http = http_client(place.api, base_url=place.api, headers=headers, timeout=timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def own_login(self) -> str:
        try:
            return str(self._request("GET", "user").json()[self.place.login_key])
        except ForgeError as error:
            if error.wait_s is None and self.place.bot_login:
                return self.place.bot_login
            raise

    def comments(self) -> Iterator[Comment]:
        params = httpx2.QueryParams(per_page=100)
        for _ in range(_MAX_PAGES):
            response = self._request("GET", self.place.list_path, params=params)
            yield from map(self._read_comment, response.json())
            if "next" not in response.links:
                return
            # Only the link's query is used, so that the token goes to no other address.
            params = httpx2.URL(response.links["next"]["url"]).params
        raise ForgeError(f"{self.place.name} has more than {_MAX_PAGES} pages of comments")

    def add(self, body: str) -> Comment:
        response = self._request("POST", self.place.list_path, json={"body": body})
        return self._read_comment(response.json())

    def edit(self, comment: Comment, body: str) -> None:
        path = f"{self.place.edit_path}/{comment.id}"
        self._request(self.place.edit_method, path, json={"body": body})

    def delete(self, comment: Comment) -> None:
        self._request("DELETE", f"{self.place.edit_path}/{comment.id}")

    def _read_comment(self, item: Mapping[str, Any]) -> Comment:
        author = item.get(self.place.author_key) or {}
        return Comment(int(item["id"]), author.get(self.place.login_key), item.get("body") or "")

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx2.TransportError as error:
            host = self._http.base_url.host
            raise ForgeError(f"no answer from {host} ({error})", wait_s=0) from error
        if not response.is_success:
            raise _explain(response)
        return response


def _explain(response: httpx2.Response) -> ForgeError:
    status, said = response.status_code, _message(response)
    if (wait_s := _rate_limit_wait_s(response, said)) is not None:
        return ForgeError(f"rate limited for {wait_s:.0f} s", status=status, wait_s=wait_s)
    answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == 403:
        return ForgeError(f"the token may not write comments ({answer})", status=status)
    return ForgeError(answer, status=status, wait_s=0 if response.is_server_error else None)


def _message(response: httpx2.Response) -> str:
    try:
        return " ".join(str(response.json()["message"]).split())[:200]
    except (ValueError, LookupError, TypeError):
        return ""


def _rate_limit_wait_s(response: httpx2.Response, said: str) -> float | None:
    if response.status_code not in (403, 429, 503):
        return None
    if (stated := retry_after_s(response.headers)) is not None:
        return stated
    for prefix in ("X-RateLimit", "RateLimit"):
        reset = _seconds(response, f"{prefix}-Reset")
        if reset is not None and _seconds(response, f"{prefix}-Remaining") == 0:
            return max(reset - time.time(), 0)
    limited = response.status_code == 429 or "rate limit" in said.lower()
    return _UNSTATED_WAIT_S if limited else None


def _seconds(response: httpx2.Response, header: str) -> float | None:
    try:
        seconds = float(response.headers.get(header, ""))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def _least_wait_s(error: BaseException | None) -> float | None:
    return error.wait_s if isinstance(error, ForgeError) else None


def _wait_s(state: tenacity.RetryCallState) -> float:
    stated = _least_wait_s(state.outcome.exception()) if state.outcome else None
    return max(stated or 0, 2.0 ** (state.attempt_number - 1))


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
            retry=tenacity.retry_if_exception(lambda error: _least_wait_s(error) is not None),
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
