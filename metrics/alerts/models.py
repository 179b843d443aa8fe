import uuid

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from runs.access.models import Project
from runs.fields import JsonTextField


class Watch(models.Model):
    """A project's rules, and what they have found so far."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="watch")
    # The settings that a person has saved, by rule.
    rules = JsonTextField(default=dict)
    # Runs that finished earlier are history.
    since = models.DateTimeField(default=timezone.now)
    memory = JsonTextField(default=dict)
    # Every write raises it, so that of two checks from one starting point only one counts.
    version = models.BigIntegerField(default=0)
    checked_at = models.DateTimeField(null=True)
    newest_run = models.BigIntegerField(default=0)


class Channel(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="channels")
    kind = models.CharField(max_length=16)
    name = models.CharField(max_length=100)
    # Neither is sealed with the site's key, which a restore on another machine would not have.
    destination = models.TextField()
    signing_secret = models.CharField(max_length=100, blank=True)
    # Where the person who added it reached the site: for links, if there is no NEXUS_BASE_URL.
    origin = models.TextField()
    language = models.CharField(max_length=8, default="en")
    gets_alerts = models.BooleanField(default=True)
    gets_weekly = models.BooleanField(default=False)
    weekly_queued_at = models.DateTimeField(default=timezone.now)
    # The receiver said that it is gone for good.
    is_gone = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.CharField(max_length=200, blank=True, db_default="")


class Delivery(models.Model):
    """One message for one channel."""

    class State(models.TextChoices):
        WAITING = "waiting", _("Waiting")
        SENT = "sent", _("Sent")
        FAILED = "failed", _("Failed")

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    # The same on every try, so that a receiver can tell a repeat.
    uid = models.UUIDField(default=uuid.uuid4)
    kind = models.CharField(max_length=32)
    title = models.TextField()
    # Emptied at the end, so that no reported text outlives its run here.
    message = JsonTextField()
    created_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=8, choices=State, default=State.WAITING)
    # The time of the next try. During a try, it is the end of the sender's lease.
    due_at = models.DateTimeField(default=timezone.now)
    tries = models.PositiveIntegerField(default=0)
    # Why the last try failed, in our own words, with the receiver's HTTP or SMTP status.
    problem = models.TextField(blank=True)
    status = models.PositiveIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["state", "channel", "id"], name="delivery_queue")]
