"""The API of GitHub or GitLab, for one repository."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

import httpx2
import tenacity

from nexuscore import __version__
from nexuscore.http import http_client, retry_after_s
from nexuscore.reporting.ci import on_gitlab

# GitHub ends a request after ten seconds, so one that outlasts this will not land later.
TIMEOUT_S = 15.0
_MAX_PAGES = 100
_UNSTATED_WAIT_S = 60.0
_MAX_TRIES = 4
_MAX_TOTAL_S = 120
_FORGES = (
    ("github.com", "GITHUB_API_URL", ("GITHUB_TOKEN", "GH_TOKEN")),
    ("gitlab.com", "CI_API_V4_URL", ("GITLAB_TOKEN",)),
)
TOKENS = tuple(name for _, _, names in _FORGES for name in names)


class ForgeError(Exception):
    """`wait_s` is None where trying again cannot help, and else the least wait before it."""

    def __init__(self, message: str, *, status: int = 0, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait_s = wait_s


@dataclass(frozen=True)
class Repository:
    name: str
    is_gitlab: bool
    api: str
    path: str
    """Of the repository's own routes, below `api`."""
    headers: Mapping[str, str] = field(repr=False)


def repository_on_forge(env: Mapping[str, str], name: str) -> Repository:
    """On GitLab in its CI or with only its token, and else on GitHub."""
    has_github_token = env.get("GITHUB_TOKEN") or env.get("GH_TOKEN")
    if on_gitlab(env) or (env.get("GITLAB_TOKEN") and not has_github_token):
        api = env.get("CI_API_V4_URL") or "https://gitlab.com/api/v4"
        headers = {"PRIVATE-TOKEN": _token(env, "GITLAB_TOKEN")}
        return Repository(name, True, api, f"projects/{quote(name, safe='')}", headers)
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", name, re.ASCII):
        raise ForgeError("a GitHub repository is named as owner/repo")
    headers = {
        "Authorization": f"Bearer {_token(env, 'GITHUB_TOKEN', 'GH_TOKEN')}",
        "Accept": "application/vnd.github+json",
        # A later version leaves out `merge_commit_sha`.
        "X-GitHub-Api-Version": "2022-11-28",
    }
    api = env.get("GITHUB_API_URL") or "https://api.github.com"
    return Repository(name, False, api, f"repos/{name}", headers)


def has_token(env: Mapping[str, str]) -> bool:
    return any(map(env.get, TOKENS))


def without_other_tokens(env: Mapping[str, str], host: str | None) -> dict[str, str]:
    """The variables, less the tokens of a forge on which a remote at `host` does not lie.

    Otherwise the token of a company's own server would be sent to the public one.
    """
    kept = dict(env)
    for domain, api, tokens in _FORGES:
        if not (env.get(api) or f".{host}".endswith(f".{domain}")):
            kept = {name: value for name, value in kept.items() if name not in tokens}
    return kept


def _token(env: Mapping[str, str], *names: str) -> str:
    for name in names:
        if token := env.get(name, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ForgeError(f"{name} holds characters that no token has")
            return token
    raise ForgeError(f"{names[0]} is not set")


class Forge:
    """Makes one request a call, page by page for a listing, and raises `ForgeError`."""

    def __init__(self, repository: Repository, *, timeout_s: float = TIMEOUT_S) -> None:
        self.repository = repository
        api, headers = repository.api, {"User-Agent": f"nexus/{__version__}", **repository.headers}
        self._http = http_client(api, base_url=api, headers=headers, timeout=timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def items(self, path: str, **query: str) -> Iterator[Any]:
        params = httpx2.QueryParams(per_page=100, **query)
        for _ in range(_MAX_PAGES):
            response = self.request("GET", path, params=params)
            yield from response.json()
            if "next" not in response.links:
                return
            # Only the link's query is used, so that the token goes to no other address.
            params = httpx2.URL(response.links["next"]["url"]).params
        raise ForgeError(f"{path} has more than {_MAX_PAGES} pages")

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx2.TransportError as error:
            host = self._http.base_url.host
            raise ForgeError(f"no answer from {host} ({error})", wait_s=0) from error
        if not response.is_success:
            raise _explain(response, "read this" if method == "GET" else "write comments")
        return response


def _explain(response: httpx2.Response, action: str) -> ForgeError:
    status, said = response.status_code, _message(response)
    if (wait_s := _rate_limit_wait_s(response, said)) is not None:
        return ForgeError(f"rate limited for {wait_s:.0f} s", status=status, wait_s=wait_s)
    answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == 403:
        return ForgeError(f"the token may not {action} ({answer})", status=status)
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


def retrying(sleep: Callable[[float], None] = time.sleep) -> tenacity.Retrying:
    """Tries again after a fault or a rate limit, if that can end within two minutes."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _least_wait_s(error) is not None),
        wait=_wait_s,
        stop=tenacity.stop_after_attempt(_MAX_TRIES) | tenacity.stop_before_delay(_MAX_TOTAL_S),
        sleep=sleep,
        reraise=True,
    )
