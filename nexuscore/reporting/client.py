"""The one client of a Nexus server."""

import json
import math
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx2

from nexuscore import __version__
from nexuscore.reporting.settings import Settings

Trouble = Literal["url", "token", "scope", "unreachable", "busy", "missing", "refused", "fault"]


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


@dataclass(frozen=True)
class Result:
    """The server's word on one report: the run's page if it was stored, or else why not."""

    url: str | None = None
    refusal: str | None = None


class Client:
    """Raises only `ServerError`. `timeout_s` bounds each wait for the network, not their sum."""

    def __init__(self, settings: Settings, *, timeout_s: float = 30.0) -> None:
        self.project_uid: str | None = None
        """The token's project, once an answer has named it."""
        self._server = settings.server
        self._timeout_s = timeout_s
        self._settings = settings
        self._http: httpx2.Client | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._http:
            self._http.close()

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object at `path`, which is relative to /api/v1/."""
        return self._request("GET", path, params=params)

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

    def send(self, reports: Sequence[bytes]) -> list[Result]:
        """Post encoded reports as one batch, and return their results in order."""
        body = b'{"runs":[' + b",".join(reports) + b"]}"
        results = self._request("POST", "batches", content=body).get("results")
        if not isinstance(results, list) or len(results) != len(reports):
            raise self._not_nexus("an answer without a result for each report")
        return [self._read_result(result) for result in results]

    def _read_result(self, result: Any) -> Result:
        match result:
            case {"status": 200 | 201}:
                return Result(url=result.get("url"))
            case {"status": 413 | 422}:
                return Result(refusal=_describe_errors(result) or "the report is not valid")
        raise ServerError("fault", f"{self._server} could not store a report")

    def _request(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        try:
            response = self._connect().request(method, f"{self._server}/api/v1/{path}", **options)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
            raise ServerError("url", f"NEXUS_URL is not a valid address: {error}") from error
        except httpx2.TimeoutException as error:
            raise ServerError("unreachable", f"{self._server} did not answer in time") from error
        except (httpx2.HTTPError, OSError, ImportError, ValueError) as error:
            # The last three come from unusable proxy or certificate settings.
            raise ServerError("unreachable", f"cannot reach {self._server}: {error}") from error
        document = _read_object(response)
        if not response.is_success or document is None:
            raise self._explain(response, document)
        self.project_uid = response.headers.get("Nexus-Project", self.project_uid)
        return document

    def _connect(self) -> httpx2.Client:
        if self._http is None:
            _check(self._settings)
            # Loading the trusted certificates is slow, and plain HTTP never consults them.
            plain = self._server.lower().startswith("http:")
            self._http = httpx2.Client(
                verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True,
                timeout=self._timeout_s,
                headers={
                    "Authorization": f"Bearer {self._settings.token}",
                    "Content-Type": "application/json",
                    "User-Agent": f"nexus/{__version__}",
                },
            )
        return self._http

    def _explain(self, response: httpx2.Response, problem: dict[str, Any] | None) -> ServerError:
        status, server = response.status_code, self._server
        detail = _describe_errors(problem or {})
        said = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
        ours = response.headers.get("Content-Type", "").startswith("application/problem+json")
        if status == 401:
            return ServerError("token", f"{server} does not accept NEXUS_TOKEN ({said})")
        if status == 403:
            return ServerError("scope", f"{server} does not let NEXUS_TOKEN do this ({said})")
        if status == 404 and ours and response.request.method == "GET":
            return ServerError("missing", f"{server} has no such record ({said})")
        if status == 413 or (ours and status in (400, 422)):
            return ServerError("refused", said)
        if status == 500:
            return ServerError("fault", f"{server} failed ({said})", _retry_after_s(response))
        if status in (408, 429) or status > 500:
            return ServerError("busy", f"{server} is busy ({said})", _retry_after_s(response))
        if response.is_redirect:
            # Following it would hand the token to whoever is named.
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


def _read_object(response: httpx2.Response) -> dict[str, Any] | None:
    try:
        document = json.loads(response.content)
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
    return " ".join(line.split())[:500]


def _retry_after_s(response: httpx2.Response) -> float | None:
    try:
        seconds = float(response.headers.get("Retry-After", ""))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None
