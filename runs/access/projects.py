"""Creating, changing and deleting projects."""

from itertools import chain, count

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


def is_name_taken(name: str, *, by_other_than: Project | None = None) -> bool:
    """Names that differ only in case or punctuation are too easily confused."""
    others = (each for each in Project.objects.filter(is_deleted=False) if each != by_other_than)
    return slug_for(name) in (slug_for(each.name) for each in others)


@transaction.atomic
def find_or_create_project(name: str, *, actor: str) -> Project:
    """By name, else by slug: a renamed project keeps its first slug."""
    name, projects = name.strip(), Project.objects.filter(is_deleted=False)
    found = projects.filter(name=name).first() or projects.filter(slug=slug_for(name)).first()
    return found or create_project(name, actor=actor)


@transaction.atomic
def create_project(name: str, *, actor: str) -> Project:
    slug = slug_for(name)
    numbered = (f"{slug[: _MAX_NAME_LENGTH - 5]}-{n}" for n in count(2))
    free = next(s for s in chain([slug], numbered) if not Project.objects.filter(slug=s).exists())
    project, is_new = Project.objects.get_or_create(slug=free, defaults={"name": name})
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
