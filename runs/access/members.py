"""A project's members, and the invitations by which people become them."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from runs.access.audit import audit
from runs.access.models import Invitation, Membership, Project, Role
from runs.access.permissions import role_of
from runs.access.tokens import digest_of

INVITATION_DAYS = 7


@transaction.atomic
def invite(project: Project, *, by: User, role: str, email: str = "") -> str:
    """Return the secret part of the invitation's link, which cannot be had again."""
    key = secrets.token_urlsafe(32)
    invitation = project.invitations.create(
        role=role,
        email=email,
        digest=digest_of(key),
        invited_by=by,
        expires_at=timezone.now() + timedelta(days=INVITATION_DAYS),
    )
    audit(project, actor=by.username, action="invitation.created", detail=_label(invitation))
    return key


def open_invitations() -> QuerySet[Invitation]:
    unexpired = Invitation.objects.filter(expires_at__gt=timezone.now())
    return unexpired.select_related("project", "invited_by")


def find_invitation(digest: str) -> Invitation | None:
    invitation = open_invitations().filter(digest=digest).first()
    # Otherwise an admin could keep a link, and come back with it after being removed.
    if invitation and role_of(invitation.invited_by, invitation.project) == Role.ADMIN:
        return invitation
    return None


@transaction.atomic
def accept(invitation: Invitation, user: User) -> None:
    """Use the invitation up. It never lowers a role that the person has."""
    if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
        raise ValidationError(_("Someone has just used this invitation. Ask for another."))
    membership, _is_new = invitation.project.memberships.get_or_create(
        user=user, defaults={"role": invitation.role}
    )
    if not Role(membership.role).includes(Role(invitation.role)):
        membership.role = invitation.role
        membership.save(update_fields=["role"])
    detail = f"{membership.role}, invited by {invitation.invited_by.username}"
    audit(invitation.project, actor=user.username, action="member.joined", detail=detail)


@transaction.atomic
def withdraw(invitation: Invitation, *, actor: str) -> None:
    audit(invitation.project, actor=actor, action="invitation.withdrawn", detail=_label(invitation))
    invitation.delete()


@transaction.atomic
def take_over_invitation(invitation: Invitation, *, by: User) -> None:
    Invitation.objects.filter(pk=invitation.pk).update(invited_by=by)
    detail = _label(invitation)
    audit(invitation.project, actor=by.username, action="invitation.taken_over", detail=detail)


@transaction.atomic
def change_role(membership: Membership, role: str, *, actor: str) -> None:
    if role != membership.role:
        detail = f"{membership.user.username}: {membership.role} → {role}"
        membership.role = role
        membership.save(update_fields=["role"])
        audit(membership.project, actor=actor, action="member.role_changed", detail=detail)


@transaction.atomic
def remove(membership: Membership, *, actor: str) -> None:
    audit(membership.project, actor=actor, action="member.removed", detail=membership.user.username)
    membership.delete()


def _label(invitation: Invitation) -> str:
    return f"{invitation.role}, for {invitation.email}" if invitation.email else invitation.role
