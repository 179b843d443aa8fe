"""There is no default password: a link that `serve` prints creates the first administrator."""

from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.crypto import salted_hmac


def is_needed() -> bool:
    return not User.objects.exists()


def setup_path() -> str:
    return reverse("setup", args=[_setup_key()])


def _setup_key() -> str:
    # Derived, so that every worker knows it and a restart prints the same link.
    return salted_hmac(__name__, "setup", algorithm="sha256").hexdigest()[:32]
