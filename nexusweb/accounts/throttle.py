"""Slowing down the guessing of passwords."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from nexusweb.proxy import client_address
from runs.access.models import SignInTry

WINDOW = timedelta(minutes=5)
TRIES_PER_ACCOUNT = 5
# Higher, because a whole office may share one address.
TRIES_PER_ADDRESS = 50


def count_try(request: HttpRequest, account: str) -> None:
    """Refuse a try that is one too many. Whether the account exists makes no difference."""
    # Written before it is counted, so that tries made at once cannot all slip under the limit.
    this = SignInTry.objects.create(account=_key(account), address=_key(client_address(request)))
    if (
        recent_tries().filter(account=this.account).count() > TRIES_PER_ACCOUNT
        or recent_tries().filter(address=this.address).count() > TRIES_PER_ADDRESS
    ):
        this.delete()
        raise ValidationError(_("Too many tries. Wait five minutes and try again."), "throttled")


def reset_attempts(account: str) -> None:
    SignInTry.objects.filter(account=_key(account)).delete()


def recent_tries() -> QuerySet[SignInTry]:
    return SignInTry.objects.filter(at__gt=timezone.now() - WINDOW)


def _key(text: str) -> str:
    # People do type their password into the username field.
    return salted_hmac(__name__, text.casefold(), algorithm="sha256").hexdigest()
