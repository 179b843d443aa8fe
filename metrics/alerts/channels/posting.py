"""One POST to a destination that the guard has passed.

`http.client` knows nothing of proxies and redirects, and talks over the socket that it is given.
"""

import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from threading import Timer
from urllib.parse import urlsplit

from django import forms
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext_lazy, gettext_noop

from metrics.alerts.channels import guard
from metrics.alerts.channels.kind import ChannelForm, ChannelKind, Undelivered

TIMEOUT_S = 10.0
_CONNECT_S = 5
_MOST_ADDRESSES = 4


class UrlForm(ChannelForm):
    destination = forms.CharField(
        label=gettext_lazy("Webhook address"),
        max_length=2000,
        validators=[guard.validate_url],
        widget=forms.URLInput({"autocomplete": "off", "placeholder": "https://"}),
    )


class PostingKind(ChannelKind):
    Form = UrlForm

    def hint(self, destination: str) -> str:
        host = urlsplit(destination).hostname or ""
        labels = host.split(".")
        # Some services put the secret in a subdomain.
        if len(labels) > 2 and not labels[-1].isdigit():
            host = "…" + ".".join(labels[-2:])
        return f"{host}/…"


def post(url: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Raises `Undelivered` unless the answer is 2xx. The answer's body is never read."""
    try:
        answer = _exchange(url, body, headers)
    except ssl.SSLError:
        raise Undelivered(gettext_noop("TLS failed. Check the receiver's certificate.")) from None
    except (OSError, HTTPException):
        raise Undelivered(gettext_noop("The receiver did not answer, or not in time.")) from None
    if not 200 <= answer.status < 300:
        raise _failure(answer)


def _exchange(destination: str, body: bytes, headers: Mapping[str, str]) -> HTTPResponse:
    url = urlsplit(destination)
    host, usual_port = url.hostname or "", 443 if url.scheme == "https" else 80
    target = iri_to_uri((url.path or "/") + (f"?{url.query}" if url.query else ""))
    headers = {"Content-Type": "application/json", "User-Agent": "Nexus", **headers}
    addresses = guard.checked_addresses(host, scheme=url.scheme)
    with closing(HTTPConnection(host, url.port or usual_port)) as connection:
        connection.default_port, connection.auto_open = usual_port, False
        connection.sock = _connect(addresses, connection.port)
        with _cut_off_in_time(connection.sock):
            if url.scheme == "https":
                connection.sock = _tls().wrap_socket(connection.sock, server_hostname=host)
            connection.request("POST", target, body, headers)
            with connection.getresponse() as answer:
                return answer


def _connect(addresses: Sequence[guard.Address], port: int) -> socket.socket:
    *earlier, last = addresses[:_MOST_ADDRESSES]
    for address in earlier:
        with suppress(OSError):
            return socket.create_connection((str(address), port), _CONNECT_S)
    return socket.create_connection((str(last), port), _CONNECT_S)


@contextmanager
def _cut_off_in_time(connected: socket.socket) -> Iterator[None]:
    """A socket's own timeout starts again with every byte, so a trickle would never meet it."""

    def cut_off() -> None:
        with suppress(OSError):
            same.shutdown(socket.SHUT_RDWR)

    connected.settimeout(TIMEOUT_S)
    with connected.dup() as same:
        timer = Timer(TIMEOUT_S, cut_off)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _failure(answer: HTTPResponse) -> Undelivered:
    if answer.status == HTTPStatus.GONE:
        problem = gettext_noop("The receiver says that the address is gone for good.")
        return Undelivered(problem, answer.status, is_final=True, is_gone=True)
    if 300 <= answer.status < 400:
        problem = gettext_noop("The receiver redirected. Add the final address instead.")
        return Undelivered(problem, answer.status, is_final=True)
    wait = answer.headers.get("Retry-After", "")[:9]
    problem = gettext_noop("The receiver did not take the message.")
    return Undelivered(problem, answer.status, retry_after_s=int(wait) if wait.isdecimal() else 0)
