"""The routes by which runners learn the project's policy."""

from typing import Any

from django.utils import timezone
from ninja import Router
from pydantic import BaseModel, Field

from metrics.policy.selectors import Policies, corrections_of
from metrics.policy.services import claim_trial
from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.values import MAX_NAME_CHARS, storable
from nexusweb.api import answers
from nexusweb.api.auth import ApiRequest, BearerToken
from runs.access.models import Scope
from runs.facts import dimension_value

router = Router(auth=BearerToken(Scope.INGEST), tags=["Policy"])


class TrialClaim(BaseModel):
    task: str = ""
    run_id: str = Field("", max_length=MAX_NAME_CHARS)


@router.get("/policy", response=answers.PolicyAnswer)
def get_policy(request: ApiRequest, task: str = "", run_id: str = "") -> dict[str, Any]:
    """What a run of this task must keep to. Reading it changes nothing."""
    project, task = request.auth.project, _as_stored(task)
    policies = Policies(project, timezone.now())
    answer: dict[str, Any] = vars(policies.limits(task)) | {"paused": None}
    answer |= {"rules": project.rules_toml, "corrections": corrections_of(project)}
    if pause := policies.pause(task):
        is_taken = project.runs.filter(run_id=storable(run_id)).exists()
        answer["paused"] = vars(pause) | {"run_id_taken": is_taken}
    return answer


@router.post("/policy/trial", response=answers.TrialAnswer)
def claim_trial_run(request: ApiRequest, claim: TrialClaim) -> dict[str, bool]:
    """Ask to be a paused task's trial run. The claim lapses unless that run reports."""
    run_id = redact_sensitive_text(storable(claim.run_id))[:MAX_NAME_CHARS]
    return {"granted": claim_trial(request.auth.project, _as_stored(claim.task), run_id)}


@router.get("/pauses", auth=BearerToken(Scope.READ), response=answers.PauseList)
def list_pauses(request: ApiRequest) -> dict[str, Any]:
    """Every pause that is in force."""
    pauses = Policies(request.auth.project, timezone.now()).pauses()
    return {"items": [vars(pause) for pause in pauses]}


def _as_stored(task: str) -> str:
    return dimension_value(redact_sensitive_text(storable(task)))
