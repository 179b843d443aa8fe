"""The routes of `nexus sync`."""

from datetime import datetime
from typing import Annotated, Any

from ninja import Query, Router
from pydantic import BaseModel, Field

from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting import wire
from nexuscore.reporting.values import LargeCount, Text, storable
from nexusweb.api.auth import ApiRequest, BearerToken
from runs.access.models import Scope
from runs.changes.services import followed, record_sync
from runs.facts import dimension_value
from runs.ingestion.parse import zoned
from runs.ingestion.store import writing

router = Router(tags=["Changes"])

_PAGE = 1000


class FollowedChange(BaseModel):
    id: int
    started_at: datetime
    change: wire.Change


class FollowedChanges(BaseModel):
    items: list[FollowedChange]
    next: int | None


class Finding(wire.Change):
    """Only `state`, `state_at`, `landed` and `pull_request` are taken."""

    id: LargeCount


class Findings(BaseModel):
    repo: Text = ""
    items: Annotated[list[Finding], Field(max_length=wire.MAX_BATCH_REPORTS)]


class Received(BaseModel):
    received: int


@router.get("/changes", auth=BearerToken(Scope.READ), response=FollowedChanges)
def list_changes(
    request: ApiRequest, repo: str = "", cursor: Annotated[int, Query(ge=0, le=2**62)] = 0
) -> dict[str, Any]:
    """A repository's changes of the last 90 days, and any older ones that are open."""
    rows = followed(request.auth.project, _as_stored(repo), after=cursor, most=_PAGE + 1)
    items = [
        {"id": r.pk, "started_at": r.started_at, "change": r.as_stated()} for r in rows[:_PAGE]
    ]
    return {"items": items, "next": rows[_PAGE - 1].pk if len(rows) > _PAGE else None}


@router.post("/changes", auth=BearerToken(Scope.INGEST), response=Received)
def sync_changes(request: ApiRequest, findings: Findings) -> dict[str, int]:
    """Say what became of some of a repository's changes, and note that it was synced."""
    for each in findings.items:
        each.pull_request = each.pull_request and redact_sensitive_text(each.pull_request)
        each.state_at = each.state_at and zoned(each.state_at)
    with writing(project := request.auth.project):
        record_sync(project, _as_stored(findings.repo), {each.id: each for each in findings.items})
    return {"received": len(findings.items)}


def _as_stored(repo: str) -> str:
    return dimension_value(redact_sensitive_text(storable(repo)))
