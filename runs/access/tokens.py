"""API tokens, of which only a hash is kept."""

import hashlib
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import OperationalError, transaction
from django.utils import timezone

from runs.access.audit import audit
from runs.access.models import Project, Scope, Token

DEFAULT_SCOPES = (Scope.INGEST, Scope.READ)
# Noting every use would turn each read into a write.
_LAST_USED_PRECISION = timedelta(minutes=1)


class TokenRefused(Exception):
    """Says why a token does not work."""


def create_token(
    project: Project,
    *,
    name: str,
    scopes: Iterable[str] = DEFAULT_SCOPES,
    expires_at: datetime | None = None,
    created_by: str = "",
) -> str:
    """Return the new token's text, which cannot be had again."""
    text = f"nxs_{secrets.token_urlsafe(32)}"
    project.tokens.create(
        name=name,
        digest=digest_of(text),
        hint=text[-4:],
        scopes=sorted(set(scopes)),
        expires_at=expires_at,
        created_by=created_by,
    )
    return text


@transaction.atomic
def issue_token(
    project: Project,
    *,
    actor: str,
    name: str,
    scopes: Iterable[str],
    expires_at: datetime | None = None,
) -> str:
    """Create a token at someone's request, and note that in the audit trail."""
    scopes = sorted(set(scopes))
    audit(project, actor=actor, action="token.created", detail=f"{name} ({', '.join(scopes)})")
    return create_token(project, name=name, scopes=scopes, expires_at=expires_at, created_by=actor)


@transaction.atomic
def revoke_token(token: Token, *, actor: str) -> None:
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit(token.project, actor=actor, action="token.revoked", detail=_label(token))


@transaction.atomic
def rotate_token(token: Token, *, actor: str, overlap: timedelta = timedelta(0)) -> str | None:
    """Return a token of the same scopes and lifetime. The old one works for `overlap` more.

    None if it has been rotated already: its shortened life must not be handed on.
    """
    now = timezone.now()
    if not Token.objects.filter(pk=token.pk, rotated_at=None).update(rotated_at=now):
        return None
    expires_at = now + (token.expires_at - token.created_at) if token.expires_at else None
    if overlap:
        token.expires_at = min(filter(None, [token.expires_at, now + overlap]))
    else:
        token.revoked_at = now
    token.save(update_fields=["expires_at", "revoked_at"])
    audit(token.project, actor=actor, action="token.rotated", detail=_label(token))
    return create_token(
        token.project, name=token.name, scopes=token.scopes, expires_at=expires_at, created_by=actor
    )


@transaction.atomic
def stop_reading(token: Token, *, actor: str) -> None:
    """Runners that send reports with the token can go on doing so."""
    if Scope.INGEST not in token.scopes:
        revoke_token(token, actor=actor)
        return
    Token.objects.filter(pk=token.pk).update(scopes=[Scope.INGEST])
    audit(token.project, actor=actor, action="token.limited", detail=_label(token))


@transaction.atomic
def take_over_token(token: Token, *, actor: str) -> None:
    Token.objects.filter(pk=token.pk).update(created_by=actor)
    audit(token.project, actor=actor, action="token.taken_over", detail=_label(token))


def authenticate(text: str) -> Token:
    """The token is read for every request, so that a revoked one stops at once."""
    try:
        token = Token.objects.select_related("project").get(digest=digest_of(text))
    except Token.DoesNotExist:
        raise TokenRefused("This server does not know the token.") from None
    if token.revoked_at:
        raise TokenRefused("The token has been revoked.")
    if token.is_expired:
        raise TokenRefused("The token has expired.")
    _note_use(token)
    return token


def _note_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USED_PRECISION:
        # A full disk must not stop reads.
        with suppress(OperationalError):
            Token.objects.filter(pk=token.pk).update(last_used_at=now)


def _label(token: Token) -> str:
    return f"{token.name} (…{token.hint})"


def digest_of(text: str) -> str:
    # A fast hash is enough: 256 random bits cannot be guessed.
    return hashlib.sha256(text.encode()).hexdigest()
