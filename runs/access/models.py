import uuid
from datetime import datetime

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Project(models.Model):
    slug = models.SlugField(max_length=100, unique=True, allow_unicode=True)
    name = models.CharField(max_length=100)
    # Lets a runner tell this project from another of the same name.
    uid = models.UUIDField(default=uuid.uuid4, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    is_sample = models.BooleanField(default=False)
    target_rate = models.FloatField(default=0.9)
    rules_toml = models.TextField(blank=True)
    log_retention_days = models.PositiveIntegerField(null=True, blank=True)
    run_retention_days = models.PositiveIntegerField(null=True, blank=True)
    # Runs that started earlier have expired, and live on only in sealed rollups.
    sealed_before = models.DateTimeField(null=True, blank=True)
    # No counted run has finished longer than this after its start.
    longest_run_s = models.BigIntegerField(default=0)
    # Nobody can reach it any more, and the worker is removing its rows.
    is_deleted = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    def is_sealed(self, moment: datetime) -> bool:
        return self.sealed_before is not None and moment < self.sealed_before


class Role(models.TextChoices):
    """Each role may do all that the ones before it may."""

    VIEWER = "viewer", _("Viewer")
    ENGINEER = "engineer", _("Engineer")
    ADMIN = "admin", _("Admin")

    def includes(self, other: "Role") -> bool:
        return Role.values.index(self) >= Role.values.index(other)

    @property
    def is_engineer(self) -> bool:
        """For templates: `{% if request.role.is_engineer %}` holds for an admin too."""
        return self.includes(Role.ENGINEER)

    @property
    def reads_logs(self) -> bool:
        return self.includes(Role.ENGINEER)

    @property
    def is_admin(self) -> bool:
        return self.includes(Role.ADMIN)


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role")]


class Invitation(models.Model):
    """A link that makes one person a member. Only its hash is kept, and using it deletes it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=16, choices=Role)
    email = models.EmailField(blank=True)
    digest = models.CharField(max_length=64, unique=True)
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()


class SignInTry(models.Model):
    """Counted in the database, so that the limit holds across workers and nodes."""

    account = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=timezone.now)


class Submission(models.Model):
    """A form that has been sent, so that sending it again does nothing more."""

    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    # Encrypted. Both are empty while the form is being handled.
    answer = models.TextField(blank=True)
    answer_until = models.DateTimeField(null=True)


class Scope(models.TextChoices):
    INGEST = "ingest", _("Send reports")
    READ = "read", _("Read runs and figures")
    LOGS = "logs", _("Read and search raw logs")


class Token(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    # The last characters, by which a person tells one token from another.
    hint = models.CharField(max_length=4)
    scopes = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    rotated_at = models.DateTimeField(null=True, blank=True)
    created_by = models.CharField(max_length=200, blank=True, db_default="")

    @property
    def reads_logs(self) -> bool:
        return Scope.LOGS in self.scopes

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def is_usable(self) -> bool:
        return not (self.revoked_at or self.is_expired)


class AuditEntry(models.Model):
    """Who did what. It names people and projects in plain text, so that it outlives them."""

    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="audit_entries")
    project_name = models.CharField(max_length=100, blank=True)
    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=50)
    detail = models.TextField(blank=True)
