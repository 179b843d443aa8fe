"""The HTTP client for Nexus servers, forges and webhooks."""

import ssl
from collections.abc import Mapping
from typing import Any

import httpx2

from nexuscore.diagnosis.waits import stated_wait_s


def http_client(url: str, **options: Any) -> httpx2.Client:
    """A client for `url`, with the environment's proxies and certificates.

    It follows no redirect, since that would hand a token to whoever the redirect names.
    """
    return httpx2.Client(verify=tls_context(url), **options)


def tls_context(url: str) -> ssl.SSLContext:
    """Loading certificates is slow, so for plain HTTP this is a context that trusts nobody."""
    if not url.lower().startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise OSError(f"the trusted certificates cannot be read: {error}") from error


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The wait that a response asks for, in seconds or as a date by the server's own clock."""
    lines = (f"{name}: {headers.get(name)}" for name in ("date", "retry-after"))
    return stated_wait_s("\n".join(lines))
