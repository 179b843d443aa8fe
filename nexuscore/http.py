"""HTTP requests to Nexus servers and forges.

They go through the standard library, since importing an HTTP library would add a fifth to the CPU
time of wrapping a command.
"""

import contextlib
import gzip
import http.client
import json
import os
import ssl
import sys
import urllib.request
import zlib
from collections.abc import Mapping
from email.message import Message
from functools import cache
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.parse import quote, urlsplit

_SEND_BYTES = 64 * 1024


class TransportError(Exception):
    """No answer came. Waiting cures neither a bad certificate nor a bad proxy setting."""

    def __init__(self, reason: object) -> None:
        super().__init__(str(reason))
        self.is_timeout = isinstance(reason, TimeoutError)
        self.is_lasting = isinstance(reason, ssl.SSLCertVerificationError | str)


class Response(NamedTuple):
    status: int
    headers: Message
    body: bytes

    @property
    def is_success(self) -> bool:
        return self.status // 100 == 2

    def json(self) -> Any:
        return json.loads(self.body)


def request(
    method: str, url: str, *, headers: Mapping[str, str], body: bytes | None, timeout_s: float
) -> Response:
    """With the environment's proxies and certificates. `timeout_s` bounds each wait.

    It follows no redirect, since that would hand a token to whoever the redirect names.
    Raises `TransportError`, or `ValueError` for a bad address.
    """
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(_proxy_for(url)))
    opener.add_handler(urllib.request.UnknownHandler())
    opener.add_handler(_Handler())
    headers = {"Accept-Encoding": "gzip", **headers}
    asking = urllib.request.Request(_encoded(url), body, headers, method=method)
    try:
        with opener.open(asking, timeout=timeout_s) as answer:
            content = answer.read()
        if answer.headers.get("Content-Encoding") == "gzip":
            content = gzip.decompress(content)
    except URLError as error:
        raise TransportError(error.reason) from error
    except http.client.InvalidURL as error:
        raise ValueError(error) from error
    except (OSError, EOFError, http.client.HTTPException, zlib.error) as error:
        raise TransportError(error) from error
    return Response(answer.status, answer.headers, content)


def tls_context(url: str) -> ssl.SSLContext:
    """Loading certificates is slow, so for plain HTTP this is a context that trusts nobody."""
    if not url.lower().startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file or folder or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return _trusting(file or None, folder or None)
    # The system keeps its certificates where OpenSSL does not look, as macOS does.
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def retry_after_s(headers: Mapping[str, str] | Message) -> float | None:
    """The wait that a response asks for, in seconds or as a date by the server's own clock."""
    from nexuscore.diagnosis.waits import stated_wait_s

    lines = (f"{name}: {headers.get(name)}" for name in ("date", "retry-after"))
    return stated_wait_s("\n".join(lines))


@cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=file, capath=folder)


def _encoded(url: str) -> str:
    parts = urlsplit(url)
    # Reading the port checks it.
    _ = parts.port
    return parts._replace(path=quote(parts.path, safe="/%:@!$&'()*+,;=")).geturl()


def _proxy_for(url: str) -> dict[str, str]:
    """By itself, urllib ignores ALL_PROXY, and would speak plain HTTP to a proxy of any kind."""
    proxies, parts = urllib.request.getproxies(), urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return {}
    if "://" in proxy and not proxy.lower().startswith("http://"):
        raise TransportError("the proxy's address must start with http://")
    return {parts.scheme: proxy if "://" in proxy else f"http://{proxy}"}


class _Connection(http.client.HTTPConnection):
    def send(self, data: Any) -> None:
        """In pieces, so that the timeout is not one for the whole of a large body."""
        if self.sock is None:
            self.connect()
        # A server may answer 401 or 413 and hang up before it has read the whole body.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            for start in range(0, len(data), _SEND_BYTES):
                super().send(data[start : start + _SEND_BYTES])


class _SecureConnection(_Connection, http.client.HTTPSConnection):
    pass


class _Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, asking: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, asking)

    def https_open(self, asking: urllib.request.Request) -> http.client.HTTPResponse:
        try:
            context = tls_context("https:")
        except OSError as error:
            raise URLError(f"the trusted certificates cannot be read: {error}") from error
        return self.do_open(_SecureConnection, asking, context=context)
