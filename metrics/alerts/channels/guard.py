"""Which addresses an alert may go to. A project's admin must not reach the server's network."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from metrics.alerts.channels.kind import Undelivered

Address = IPv4Address | IPv6Address

PRIVATE = gettext_noop(
    "The address is private or local. The server's operator can allow it with NEXUS_ALERT_NETWORKS."
)
UNENCRYPTED = gettext_noop("An address on the internet must begin with https://.")


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        # The first three carry an IPv4 address, which may be any.
        wraps = address.ipv4_mapped or address.sixtofour or address.teredo
        if wraps or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def refusal(addresses: Sequence[Address], *, scheme: str) -> str | None:
    """Why a host with these addresses may not be used. One bad address rules out the host."""
    unlisted = [a for a in addresses if not any(a in net for net in settings.ALERT_NETWORKS)]
    if not all(map(is_public, unlisted)):
        return PRIVATE
    return UNENCRYPTED if unlisted and scheme != "https" else None


def resolve(host: str) -> list[Address]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(entry[4][0]) for entry in found]


def checked_addresses(host: str, *, scheme: str) -> list[Address]:
    """Connect to these, and never to the name: a second lookup could give another answer."""
    try:
        addresses = resolve(host)
    except OSError:
        raise Undelivered(gettext_noop("The host's name could not be looked up.")) from None
    if problem := refusal(addresses, scheme=scheme):
        raise Undelivered(problem, is_final=True)
    return addresses


def validate_url(text: str) -> None:
    """Refuse what is plainly wrong as it is typed. A name is judged each time that it is used."""
    if not _is_well_formed(text):
        raise ValidationError(_("Enter a whole address that begins with https://."))
    url = urlsplit(text)
    if "@" in url.netloc:
        raise ValidationError(_("Leave the username and password out of the address."))
    with suppress(ValueError):
        if problem := refusal([ip_address(url.hostname or "")], scheme=url.scheme):
            raise ValidationError(_(problem))


def _is_well_formed(text: str) -> bool:
    with suppress(ValueError):
        url = urlsplit(text)
        has_host = bool((url.hostname or "").encode("idna")) and url.port != 0
        return (
            has_host and url.scheme in ("http", "https") and text.isprintable() and " " not in text
        )
    return False
