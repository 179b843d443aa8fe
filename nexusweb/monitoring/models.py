from django.db import models
from django.urls import reverse

from runs.access.models import Project


class Badge(models.Model):
    """A project has one only while its badge is on."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    key = models.CharField(max_length=32, unique=True)

    def get_absolute_url(self) -> str:
        return reverse("badge", args=[self.key])
