"""The one client of a Nexus server."""

import contextlib
import functools
import http.client
import json
import ssl
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException, InvalidURL
from typing import Any, Literal, NamedTuple
from urllib.error import URLError
from urllib.parse import quote, urlencode

from nexuscore.diagnosis.waits import stated_wait_s
from nexuscore.reporting.settings import Settings

Trouble = Literal["url", "token", "scope", "unreachable", "busy", "missing", "refused", "fault"]


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes


def exchange(
    url: str, *, headers: Mapping[str, str], body: bytes | None, timeout_s: float
) -> Response:
    """GET, or POST a `body`, through any proxy that the environment names.

    Redirects are not followed, since that would hand the token to whoever they name.
    """
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    opener.add_handler(_Handler())
    request = urllib.request.Request(url, body, dict(headers))
    with opener.open(request, timeout=timeout_s) as response:
        return Response(response.status, response.headers, response.read())


class _Connection(http.client.HTTPConnection):
    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        # A server may answer 401 or 413 and hang up before it has read the whole body.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            super().send(data)


class _SecureConnection(_Connection, http.client.HTTPSConnection):
    pass


class _Handler(urllib.request.AbstractHTTPHandler, urllib.request.BaseHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_SecureConnection, request, context=_tls_context())


@functools.cache
def _tls_context() -> ssl.SSLContext:
    # Imported only for HTTPS. It finds the system's certificates and reads SSL_CERT_FILE.
    import httpx2

    return httpx2.create_ssl_context()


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
    """The server's answer for one report: the run's page, or why it was refused."""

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
        if response.status != 200:
            raise self._explain(response, _read_object(response))
        return response.body.decode(errors="replace")

    def send(self, reports: Sequence[bytes]) -> list[Result]:
        """Post encoded reports as one batch, and return their results in order."""
        body = b'{"runs":[' + b",".join(reports) + b"]}"
        results = self._request("batches", body).get("results")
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

    def _request(self, path: str, body: bytes | None = None) -> dict[str, Any]:
        response = self._exchange(path, body)
        document = _read_object(response)
        if response.status == 404 and body is None and _is_problem(response):
            raise ServerError("missing", f"{self._server} has no {path.partition('?')[0]}")
        if response.status // 100 != 2 or document is None:
            raise self._explain(response, document)
        self.project_uid = response.headers.get("Nexus-Project", self.project_uid)
        return document

    def _exchange(self, path: str, body: bytes | None) -> Response:
        _check(self._settings)
        url = f"{self._server}/api/v1/{path}"
        headers = {
            "Authorization": f"Bearer {self._settings.token}",
            "Content-Type": "application/json",
            "User-Agent": "nexus",
        }
        try:
            return exchange(url, headers=headers, body=body, timeout_s=self._timeout_s)
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            if isinstance(cause, TimeoutError):
                raise ServerError(
                    "unreachable", f"{self._server} did not answer in time"
                ) from error
            if isinstance(cause, OSError | HTTPException) and not isinstance(cause, InvalidURL):
                raise ServerError("unreachable", f"cannot reach {self._server}: {cause}") from error
            raise ServerError("url", f"NEXUS_URL is not a valid address: {cause}") from error

    def _explain(self, response: Response, problem: dict[str, Any] | None) -> ServerError:
        status, server = response.status, self._server
        detail = _describe_errors(problem or {})
        said = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
        if status == 401:
            return ServerError("token", f"{server} does not accept NEXUS_TOKEN ({said})")
        if status == 403:
            return ServerError("scope", f"{server} does not let NEXUS_TOKEN do this ({said})")
        if status == 413 or (_is_problem(response) and status in (400, 422)):
            return ServerError("refused", said)
        if status == 500:
            return ServerError("fault", f"{server} failed ({said})", _retry_after_s(response))
        if status in (408, 429) or status > 500:
            return ServerError("busy", f"{server} is busy ({said})", _retry_after_s(response))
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


def _is_problem(response: Response) -> bool:
    """Whether Nexus itself wrote this error, rather than a proxy or some other site."""
    return response.headers.get_content_type() == "application/problem+json"


def _read_object(response: Response) -> dict[str, Any] | None:
    try:
        document = json.loads(response.body)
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


def _retry_after_s(response: Response) -> float | None:
    headers = response.headers
    return stated_wait_s(
        "\n".join(f"{name}: {headers.get(name)}" for name in ("date", "retry-after"))
    )
