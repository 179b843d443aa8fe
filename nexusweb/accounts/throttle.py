"""Slowing down the guessing of passwords, without locking out the account's owner.

A try is counted against its source. That is the browser, if it has signed in to the account
before, and otherwise the client's address. Nobody else can use up a known browser's tries.
"""

import secrets
from contextlib import suppress
from datetime import timedelta
from ipaddress import IPv6Address, ip_network

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from nexusweb.proxy import client_address
from runs.access.models import SignInTry

WINDOW = timedelta(minutes=5)
# For one account, from one source.
TRIES_PER_SOURCE = 5
# For all accounts. Higher, because a whole office may share one address.
TRIES_PER_ADDRESS = 50
# For one account, from all addresses. Past the first, each address has a single try.
TRIES_UNDER_ATTACK, TRIES_PER_ACCOUNT = 20, 100
MAILS_PER_RECIPIENT = 5
_BROWSER_KNOWN_FOR = timedelta(days=365)


def count_try(request: HttpRequest, account: str) -> None:
    """Refuse a try that is one too many. Whether the account exists makes no difference."""
    # Written before it is counted, so that tries made at once cannot all slip under the limit.
    this = SignInTry.objects.create(**_counted_as(request, account))
    of_account = recent_tries().filter(account=this.account)
    in_all, from_here = of_account.count(), of_account.filter(address=this.address).count()
    most_from_here = TRIES_PER_SOURCE if in_all <= TRIES_UNDER_ATTACK else 1
    _refuse_if(from_here > most_from_here or in_all > TRIES_PER_ACCOUNT, this)


def count_mail(request: HttpRequest, recipient: str) -> None:
    """Whoever asks, the mail goes to the owner, so one limit serves for all addresses."""
    this = SignInTry.objects.create(account=_key(f"reset {recipient}"), address=_address(request))
    _refuse_if(recent_tries().filter(account=this.account).count() > MAILS_PER_RECIPIENT, this)


def reset_tries(request: HttpRequest, account: str) -> None:
    """Only this source's: the owner's sign-in must not give a guesser more tries."""
    SignInTry.objects.filter(**_counted_as(request, account)).delete()


def remember_browser(response: HttpResponse, account: str) -> None:
    response.set_signed_cookie(
        _cookie_name(account),
        secrets.token_urlsafe(16),
        salt=_key(account),
        max_age=_BROWSER_KNOWN_FOR,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def recent_tries() -> QuerySet[SignInTry]:
    return SignInTry.objects.filter(at__gt=timezone.now() - WINDOW)


def _refuse_if(is_too_many: bool, this: SignInTry) -> None:
    if is_too_many or recent_tries().filter(address=this.address).count() > TRIES_PER_ADDRESS:
        this.delete()
        raise ValidationError(_("Too many tries. Wait five minutes and try again."), "throttled")


def _counted_as(request: HttpRequest, account: str) -> dict[str, str]:
    browser = request.get_signed_cookie(
        _cookie_name(account), default=None, salt=_key(account), max_age=_BROWSER_KNOWN_FOR
    )
    if browser:
        return dict.fromkeys(["account", "address"], _key(f"browser {browser}"))
    return {"account": _key(f"account {account}"), "address": _address(request)}


def _address(request: HttpRequest) -> str:
    address = client_address(request)
    with suppress(ValueError):
        # One IPv6 client has a whole /64 network to choose from.
        address = str(IPv6Address(address).ipv4_mapped or ip_network((address, 64), strict=False))
    return _key(address)


def _cookie_name(account: str) -> str:
    return f"known_browser_{_key(account)[:8]}"


def _key(text: str) -> str:
    # People do type their password into the username field.
    return salted_hmac(__name__, text.casefold(), algorithm="sha256").hexdigest()
