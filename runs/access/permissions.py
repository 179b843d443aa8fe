"""Who may see what. Every page states its rule with one of the decorators here.

The rule stays on the view as `access_rule`, where a test reads it and holds the site to it.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Any, TypeVar, cast

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _

from runs.access.models import Membership, Project, Role

View = Callable[..., HttpResponseBase]
_V = TypeVar("_V", bound=View)


class Audience(StrEnum):
    """The rules of pages that belong to no project."""

    PUBLIC = "public"
    SIGNED_IN = "signed_in"
    SITE_ADMIN = "site_admin"


class SignedInRequest(HttpRequest):
    user: User


class ProjectRequest(SignedInRequest):
    project: Project
    role: Role


def visible_projects(user: User | AnonymousUser) -> QuerySet[Project]:
    if not user.is_active:
        return Project.objects.none()
    projects = Project.objects.filter(is_deleted=False).order_by("name", "slug")
    return projects if user.is_superuser else projects.filter(memberships__user=user.pk)


def administered_projects(user: User) -> QuerySet[Project]:
    projects = visible_projects(user).only("pk")
    as_admin = {"memberships__user": user.pk, "memberships__role": Role.ADMIN}
    return projects if user.is_superuser else projects.filter(**as_admin)


def role_of(user: User | AnonymousUser, project: Project) -> Role | None:
    if not user.is_active or project.is_deleted:
        return None
    if user.is_superuser:
        return Role.ADMIN
    membership = Membership.objects.filter(project=project, user=user.pk).first()
    return Role(membership.role) if membership else None


def public(view: _V) -> _V:
    return _with_rule(view, Audience.PUBLIC)


def signed_in(view: _V) -> _V:
    """For a page that shows only what `visible_projects` allows."""
    return _with_rule(login_required(view), Audience.SIGNED_IN)


def site_admin_view(view: _V) -> _V:
    @wraps(view)
    def guarded(request: SignedInRequest, /, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_superuser:
            raise PermissionDenied(_("Only a site administrator may do this."))
        return view(request, **kwargs)

    return _with_rule(cast(_V, login_required(guarded)), Audience.SITE_ADMIN)


def project_view(role: Role | str) -> Callable[[View], View]:
    """Turn `view(request, project, …)` into a view of a URL with a `slug`. Apply it last."""
    needed = Role(role)

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: ProjectRequest, /, slug: str, **kwargs: Any) -> HttpResponseBase:
            request.project, request.role = _project_and_role(request.user, slug)
            require_role(request, needed)
            return view(request, request.project, **kwargs)

        return _with_rule(login_required(guarded), needed)

    return decorate


def require_role(request: ProjectRequest, needed: Role) -> None:
    if not request.role.includes(needed):
        message = _("This needs the role “%(needed)s”, and yours in this project is “%(held)s”.")
        raise PermissionDenied(message % {"needed": needed.label, "held": request.role.label})


def _project_and_role(user: User, slug: str) -> tuple[Project, Role]:
    project = Project.objects.filter(slug=slug).first() if slug.isprintable() else None
    role = role_of(user, project) if project else None
    if project is None or role is None:
        # The same answer for both, so that a stranger cannot learn which projects exist.
        raise Http404
    return project, role


def _with_rule(view: _V, rule: Audience | Role) -> _V:
    view.access_rule = rule  # type: ignore[attr-defined]
    return view
