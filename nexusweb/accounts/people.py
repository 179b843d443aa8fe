"""The site administrators' page of all accounts."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from nexusweb.accounts.passwords import reset_path
from nexusweb.links import absolute_url
from runs.access.audit import audit
from runs.access.permissions import SignedInRequest, site_admin_view

# Each change, by its name in the audit trail.
_CHANGES = {
    "disabled": {"is_active": False},
    "enabled": {"is_active": True},
    "promoted": {"is_superuser": True},
    "demoted": {"is_superuser": False},
}


@site_admin_view
def listing(request: SignedInRequest) -> HttpResponse:
    people = User.objects.order_by("-is_active", "username")
    context = {"people": people.prefetch_related("memberships__project")}
    return render(request, "accounts/people.html", context)


@site_admin_view
@require_POST
def change(request: SignedInRequest, key: int) -> HttpResponse:
    person = get_object_or_404(User, pk=key)
    if (name := request.POST.get("change")) not in _CHANGES:
        raise BadRequest
    if person == request.user:
        # So the site always keeps an administrator.
        raise PermissionDenied(_("Another site administrator must change your own account."))
    with transaction.atomic():
        User.objects.filter(pk=key).update(**_CHANGES[name])
        audit(None, actor=request.user.username, action=f"account.{name}", detail=person.username)
    messages.success(request, _("Saved."))
    return redirect("people")


@site_admin_view
@require_POST
@never_cache
def reset_link(request: SignedInRequest, key: int) -> HttpResponse:
    person = get_object_or_404(User, pk=key)
    audit(None, actor=request.user.username, action="password.link_made", detail=person.username)
    context = {"person": person, "link": absolute_url(reset_path(person), request)}
    return render(request, "accounts/reset_link.html", context)
