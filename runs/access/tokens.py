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
) -> str:
    """Return the new token's text, which cannot be had again."""
    text = f"nxs_{secrets.token_urlsafe(32)}"
    project.tokens.create(
        name=name,
        digest=_digest(text),
        hint=text[-4:],
        scopes=sorted(set(scopes)),
        expires_at=expires_at,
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
    return create_token(project, name=name, scopes=scopes, expires_at=expires_at)


def authenticate(text: str) -> Token:
    try:
        token = Token.objects.select_related("project").get(digest=_digest(text))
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


def _digest(text: str) -> str:
    # A fast hash is enough: 256 random bits cannot be guessed.
    return hashlib.sha256(text.encode()).hexdigest()
