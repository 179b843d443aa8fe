"""The one client of a Nexus server."""

from __future__ import annotations

import json
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential_jitter

from nexuscore.reporting.settings import Settings

# httpx2 is slow to import, and a run without a server never needs it.
if TYPE_CHECKING:
    from httpx2 import Response

T = TypeVar("T")
Trouble = Literal["url", "token", "scope", "unreachable", "busy", "missing", "refused", "fault"]

_BACKOFF = wait_exponential_jitter(0.2, max=2, jitter=0.2)


class ServerError(Exception):
    """A request failed. The message says why and what to do, and `trouble` names the kind.

    `url`: no Nexus server is there. `token`, `scope`: the token is bad, or may not do this.
    `unreachable`, `busy`, `fault`: it may work later. `missing`: there is no such thing.
    `refused`: this request will never be accepted.
    """

    def __init__(self, trouble: Trouble, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.trouble = trouble
        self.retry_after_s = retry_after_s

    @property
    def is_temporary(self) -> bool:
        return self.trouble in ("unreachable", "busy", "fault")


def keep_trying(request: Callable[[], T], deadline: float) -> T:
    """Repeat a request while it fails for a temporary reason. `deadline` is monotonic time."""

    def wait_s(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return getattr(error, "retry_after_s", None) or _BACKOFF(state)

    return Retrying(
        retry=retry_if_exception(lambda e: isinstance(e, ServerError) and e.is_temporary),
        wait=wait_s,
        stop=lambda state: time.monotonic() + state.upcoming_sleep >= deadline,
        reraise=True,
    )(request)


@dataclass(frozen=True)
class Result:
    """The server's answer for one report: the run's page, or why it was refused."""

    url: str | None = None
    refusal: str | None = None
    run_id: str | None = None
    """The report's own, unless it is of a session whose calls all belong to another run."""


class Client:
    """Raises only `ServerError`. `timeout_s` bounds each wait for the network, not their sum."""

    def __init__(self, settings: Settings, *, timeout_s: float = 30.0) -> None:
        self.project_uid: str | None = None
        """The token's project, once an answer has named it."""
        self._server = settings.server
        self._timeout_s = timeout_s
        self._settings = settings

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object at `path`, which is relative to /api/v1/."""
        return self._request(f"{path}?{urlencode(params, doseq=True)}" if params else path)

    def post(self, path: str, document: Mapping[str, Any]) -> dict[str, Any]:
        return self._request(path, json.dumps(document).encode())

    def project(self) -> dict[str, Any]:
        """The token's project: `slug`, `name`, `uid`, `url` and `scopes`."""
        project = self.get("project")
        if not isinstance(project.get("uid"), str):
            raise self._not_nexus("an answer that names no project")
        self.project_uid = project["uid"]
        return project

    def run(self, run_id: str) -> dict[str, Any]:
        # Unencoded, "." and ".." would be taken for steps in the path.
        return self.get(f"runs/{quote(run_id, safe='').replace('.', '%2E')}")

    def log(self, url: str) -> str:
        """The text of a log that a run names. It is asked of this server, whatever `url` says."""
        response = self._exchange(f"logs/{quote(url.rpartition('/')[2], safe='')}", None)
        if response.status_code != 200:
            raise self._explain(response, _read_object(response))
        return response.text

    def send(self, reports: Sequence[bytes]) -> list[Result]:
        """Post encoded reports as one batch, and return their results in order."""
        # The time of sending lets the server tell a slow clock from a report that has waited.
        ending = b',"sent_at":%.3f}' % time.time()
        body = b'{"runs":[' + b",".join(each.rstrip()[:-1] + ending for each in reports) + b"]}"
        results = self._request("batches", body).get("results")
        if not isinstance(results, list) or len(results) != len(reports):
            raise self._not_nexus("an answer without a result for each report")
        return [self._read_result(result) for result in results]

    def _read_result(self, result: Any) -> Result:
        match result:
            case {"status": 200 | 201}:
                return Result(url=result.get("url"), run_id=result.get("run_id"))
            case {"status": 413 | 422}:
                return Result(refusal=_describe_errors(result) or "the report is not valid")
        raise ServerError("fault", f"{self._server} could not store a report")

    def _request(self, path: str, body: bytes | None = None) -> dict[str, Any]:
        response = self._exchange(path, body)
        document = _read_object(response)
        if response.status_code == 404 and body is None and _is_problem(response):
            raise ServerError("missing", f"{self._server} has no {path.partition('?')[0]}")
        if response.status_code // 100 != 2 or document is None:
            raise self._explain(response, document)
        self.project_uid = response.headers.get("Nexus-Project", self.project_uid)
        return document

    def _exchange(self, path: str, body: bytes | None) -> Response:
        import httpx2

        from nexuscore.http import http_client

        _check(self._settings)
        server, method = self._server, "GET" if body is None else "POST"
        headers = {
            "Authorization": f"Bearer {self._settings.token}",
            "Content-Type": "application/json",
            "User-Agent": "nexus",
        }
        try:
            urlsplit(server).port  # noqa: B018 (raises for a port out of range)
            with http_client(server, headers=headers, timeout=self._timeout_s) as client:
                return client.request(method, f"{server}/api/v1/{path}", content=body)
        except httpx2.TimeoutException as error:
            raise ServerError("unreachable", f"{server} did not answer in time") from error
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, ValueError) as error:
            raise ServerError("url", f"NEXUS_URL is not a valid address: {error}") from error
        except (httpx2.HTTPError, OSError, ImportError) as error:
            # Waiting cures neither a bad certificate nor a bad proxy setting.
            may_pass = isinstance(error, httpx2.HTTPError) and not _is_untrusted(error)
            trouble: Trouble = "unreachable" if may_pass else "url"
            raise ServerError(trouble, f"cannot reach {server}: {error}") from error

    def _explain(self, response: Response, problem: dict[str, Any] | None) -> ServerError:
        from nexuscore.http import retry_after_s

        status, server = response.status_code, self._server
        detail = _describe_errors(problem or {})
        said = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
        if status == 401:
            return ServerError("token", f"{server} does not accept NEXUS_TOKEN ({said})")
        if status == 403:
            return ServerError("scope", f"{server} does not let NEXUS_TOKEN do this ({said})")
        if status == 413 or (_is_problem(response) and status in (400, 422)):
            return ServerError("refused", said)
        if status == 500:
            return ServerError(
                "fault", f"{server} failed ({said})", retry_after_s(response.headers)
            )
        if status in (408, 429) or status > 500:
            return ServerError(
                "busy", f"{server} is busy ({said})", retry_after_s(response.headers)
            )
        if status // 100 == 3:
            target = response.headers.get("Location", "").partition("?")[0]
            return self._not_nexus(f"a redirect to {target}")
        return self._not_nexus(said)

    def _not_nexus(self, evidence: str) -> ServerError:
        return ServerError(
            "url",
            f"{self._server} does not answer like a Nexus server ({evidence}); check NEXUS_URL",
        )


def _check(settings: Settings) -> None:
    if not settings.url:
        raise ServerError("url", "NEXUS_URL is not set")
    if not settings.url.lower().startswith(("http://", "https://")):
        raise ServerError("url", "NEXUS_URL must start with http:// or https://")
    if settings.url != settings.server:
        raise ServerError("url", "NEXUS_URL must not hold a user name or password")
    if not settings.token:
        raise ServerError("token", "NEXUS_TOKEN is not set")
    if not (settings.token.isascii() and settings.token.isprintable()):
        raise ServerError("token", "NEXUS_TOKEN holds characters that no token has")


def _is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _is_problem(response: Response) -> bool:
    """Whether Nexus itself wrote this error, rather than a proxy or some other site."""
    return str(response.headers.get("Content-Type", "")).startswith("application/problem+json")


def _read_object(response: Response) -> dict[str, Any] | None:
    try:
        document = response.json()
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def _describe_errors(document: dict[str, Any]) -> str:
    """One line from an RFC 9457 problem or a batch result."""
    errors = document.get("errors")
    parts = [
        f"{error.get('pointer', '')} {error.get('detail', '')}"
        if isinstance(error, dict)
        else error
        for error in (errors if isinstance(errors, list) else ())
    ]
    line = "; ".join(map(str, parts)) or str(document.get("detail") or "")
    return " ".join(line.split())[:500].rstrip(".")
