"""There is no default password: a link that `serve` prints creates the first administrator."""

from django.contrib.auth import login
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from nexusweb.accounts.forms import NewAccountForm
from nexusweb.error_pages import error_page
from nexusweb.schema import wait_for_other_nodes
from runs.access.audit import audit
from runs.access.forms import posted
from runs.access.permissions import public


def is_needed() -> bool:
    return not User.objects.exists()


def setup_path() -> str:
    return reverse("setup", args=[_setup_key()])


@public
@never_cache
def setup(request: HttpRequest, key: str) -> HttpResponse:
    if not is_needed() or not constant_time_compare(key, _setup_key()):
        return _unusable_link()
    form = NewAccountForm(posted(request))
    if not form.is_valid():
        return render(request, "accounts/setup.html", {"form": form})
    user = form.save(commit=False)
    if not _save_if_first(user):
        return _unusable_link()
    login(request, user)
    return redirect("overview")


@transaction.atomic
def _save_if_first(user: User) -> bool:
    wait_for_other_nodes()
    if not is_needed():
        return False
    user.is_superuser = user.is_staff = True
    user.save()
    audit(None, actor=user.username, action="account.created", detail="first administrator")
    return True


def _unusable_link() -> HttpResponse:
    advice = _(
        "It works only until the first account exists. Sign in, or copy the whole link again "
        "from the server's output."
    )
    return error_page(404, _("This link does not work"), advice)


def _setup_key() -> str:
    # Derived, so that every worker knows it and a restart prints the same link.
    return salted_hmac(__name__, "setup", algorithm="sha256").hexdigest()[:32]
