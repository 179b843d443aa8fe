"""One HTTP exchange, with the standard library: loading httpx2 would slow every command."""

import contextlib
import functools
import http.client
import ssl
import urllib.request
from collections.abc import Mapping
from email.message import Message
from typing import Any, NamedTuple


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
