"""One POST to a destination that the guard has passed.

A transport that is used without a client knows nothing of proxies and redirects, and logs no URL.
"""

import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from threading import Timer
from typing import Any
from urllib.parse import urlsplit

import httpx2
from django import forms
from django.utils.translation import gettext_lazy, gettext_noop

from metrics.alerts.channels import guard
from metrics.alerts.channels.kind import ChannelForm, ChannelKind, Undelivered
from nexuscore.http import retry_after_s, tls_context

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
    headers = {"Content-Type": "application/json", "User-Agent": "Nexus", **headers}
    try:
        answer = _send(httpx2.Request("POST", url, content=body, headers=headers))
    except httpx2.TransportError as error:
        if _is_tls_failure(error):
            raise Undelivered(
                gettext_noop("TLS failed. Check the receiver's certificate.")
            ) from None
        raise Undelivered(gettext_noop("The receiver did not answer, or not in time.")) from None
    if not answer.is_success:
        raise _failure(answer)


def _send(request: httpx2.Request) -> httpx2.Response:
    host = request.url.raw_host.decode()
    *earlier, last = guard.checked_addresses(host, scheme=request.url.scheme)[:_MOST_ADDRESSES]
    request.extensions["sni_hostname"] = host
    request.extensions["timeout"] = httpx2.Timeout(TIMEOUT_S, connect=_CONNECT_S).as_dict()
    for address in earlier:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return _send_to(address, request)
    return _send_to(last, request)


def _send_to(address: guard.Address, request: httpx2.Request) -> httpx2.Response:
    """The Host header and the certificate's name stay those of the destination."""
    request.url = request.url.copy_with(host=str(address))
    tls = tls_context(str(request.url))
    with httpx2.HTTPTransport(verify=tls) as transport, _cut_off_in_time() as trace:
        request.extensions["trace"] = trace
        answer = transport.handle_request(request)
        answer.close()
        return answer


@contextmanager
def _cut_off_in_time() -> Iterator[Callable[[str, Any], None]]:
    """A socket's own timeout starts again with every byte, so a trickle would never meet it."""

    def cut_off(connected: socket.socket) -> None:
        with suppress(OSError):
            connected.shutdown(socket.SHUT_RDWR)

    def trace(event: str, info: Any) -> None:
        if event == "connection.connect_tcp.complete":
            same = cleanup.enter_context(info["return_value"].get_extra_info("socket").dup())
            timer = Timer(TIMEOUT_S, cut_off, [same])
            timer.start()
            cleanup.callback(timer.cancel)

    with ExitStack() as cleanup:
        yield trace


def _is_tls_failure(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None


def _failure(answer: httpx2.Response) -> Undelivered:
    if answer.status_code == HTTPStatus.GONE:
        problem = gettext_noop("The receiver says that the address is gone for good.")
        return Undelivered(problem, answer.status_code, is_final=True, is_gone=True)
    if 300 <= answer.status_code < 400:
        problem = gettext_noop("The receiver redirected. Add the final address instead.")
        return Undelivered(problem, answer.status_code, is_final=True)
    wait_s = retry_after_s(answer.headers) or 0
    problem = gettext_noop("The receiver did not take the message.")
    return Undelivered(problem, answer.status_code, retry_after_s=wait_s)
