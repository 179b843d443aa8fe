"""Writing the audit trail."""

from nexuscore.redaction import redact_sensitive_text
from runs.access.models import AuditEntry, Project

# The actor of what a `nexusweb` command does. No username has a space.
COMMAND_LINE = "command line"


def audit(project: Project | None, *, actor: str, action: str, detail: str = "") -> None:
    """Record an act, such as `token.revoked`, on a project or else on the whole site."""
    AuditEntry.objects.create(
        project=project,
        project_name=project.name if project else "",
        actor=actor,
        action=action,
        detail=redact_sensitive_text(detail),
    )
