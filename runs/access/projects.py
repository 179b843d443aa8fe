"""Creating, changing and deleting projects."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.text import slugify
from django.utils.translation import gettext as _

from runs.access.audit import audit
from runs.access.models import Project

_MAX_NAME_LENGTH = 100


def slug_for(name: str) -> str:
    """The part of a project's address that follows from its name."""
    slug = slugify(name.replace("/", "-").replace(".", "-"), allow_unicode=True)
    if not slug or not name.isprintable() or max(len(name), len(slug)) > _MAX_NAME_LENGTH:
        raise ValidationError(
            _("A project's name is one line of up to 100 characters, with a letter or a digit.")
        )
    return slug


def find_project(name: str) -> Project | None:
    """By slug, else by name: a renamed project keeps its first slug."""
    projects = Project.objects.filter(is_deleted=False)
    return projects.filter(slug=slug_for(name)).first() or projects.filter(name=name).first()


@transaction.atomic
def find_or_create_project(name: str, *, actor: str) -> Project:
    name = name.strip()
    if found := find_project(name):
        return found
    project, is_new = Project.objects.get_or_create(slug=slug_for(name), defaults={"name": name})
    if is_new:
        audit(project, actor=actor, action="project.created", detail=name)
    return project


@transaction.atomic
def save_settings(project: Project, fields: list[str], *, actor: str) -> None:
    """Store the named fields alone, so that another change made meanwhile is kept."""
    if fields:
        project.save(update_fields=fields)
        changes = "; ".join(f"{field}: {getattr(project, field)}" for field in fields)
        audit(project, actor=actor, action="project.changed", detail=changes)


@transaction.atomic
def delete_project(project: Project, *, actor: str) -> None:
    """Put a project out of reach and free its name. The worker removes its rows in batches."""
    audit(project, actor=actor, action="project.deleted", detail=project.slug)
    project.memberships.all().delete()
    project.invitations.all().delete()
    project.tokens.all().delete()
    project.slug, project.is_deleted = f"deleted-{project.uid}", True
    project.save(update_fields=["slug", "is_deleted"])
