"""The tokens, channels and invitations that someone made, when they stop being an admin.

Each would let them go on seeing the project, so it ends unless another admin takes it over.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from django.contrib.auth.models import User
from django.http import HttpResponse
from django.utils.translation import gettext as _

from metrics.alerts.channels import KINDS
from metrics.alerts.services import remove_channel, take_over_channel
from runs.access.forms import confirm
from runs.access.members import open_invitations, take_over_invitation, withdraw
from runs.access.models import Project, Scope
from runs.access.permissions import SignedInRequest
from runs.access.tokens import stop_reading, take_over_token


@dataclass(frozen=True)
class Item:
    key: str
    project: Project
    name: str
    fate: str  # What becomes of it unless it is taken over.
    # Neither is set for what gives no access, and so goes on working.
    end: Callable[[], None] | None = None
    take_over: Callable[[], None] | None = None

    @property
    def would_end(self) -> bool:
        """For templates, which would call `end` to test it."""
        return self.end is not None


class Handover:
    """What `person` made in `projects`, as the admin who sent `request` decides on it."""

    def __init__(self, request: SignedInRequest, person: User, projects: Iterable[Project]) -> None:
        self.request, self.person, self.admin = request, person, request.user
        self.items = [
            item
            for project in projects
            for find in (self._tokens, self._channels, self._invitations)
            for item in find(project)
        ]

    @property
    def is_confirmed(self) -> bool:
        return "sure" in self.request.POST

    def ask(self, question: str, effect: str, *, button: str, cancel_url: str) -> HttpResponse:
        """A yes sends the keys of what is taken over, as `keep`."""
        listing = {"items": self.items, "may_take_over": self.person != self.admin}
        return confirm(
            self.request, question, effect, button=button, cancel_url=cancel_url, **listing
        )

    def carry_out(self) -> None:
        kept = self.request.POST.getlist("keep")
        for item in self.items:
            is_kept = item.key in kept and self.person != self.admin
            if act := item.take_over if is_kept else item.end:
                act()

    def _tokens(self, project: Project) -> Iterator[Item]:
        for token in project.tokens.filter(created_by=self.person.username).order_by("pk"):
            if not token.is_usable:
                continue
            name = _("Token “%(name)s” (…%(hint)s)") % {"name": token.name, "hint": token.hint}
            item = partial(Item, f"token-{token.pk}", project, name)
            if token.scopes == [Scope.INGEST]:
                yield item(_("It only sends reports, and keeps working."))
                continue
            sends = Scope.INGEST in token.scopes
            yield item(
                _("It will still send reports, but no longer read.")
                if sends
                else _("It will be revoked."),
                partial(stop_reading, token, actor=self.admin.username),
                partial(take_over_token, token, actor=self.admin.username),
            )

    def _channels(self, project: Project) -> Iterator[Item]:
        for channel in project.channels.filter(created_by=self.person.username).order_by("pk"):
            hint = KINDS[channel.kind].hint(channel.destination)
            yield Item(
                f"channel-{channel.pk}",
                project,
                _("Alert channel “%(name)s” (%(hint)s)") % {"name": channel.name, "hint": hint},
                _("It will be removed."),
                partial(remove_channel, channel, actor=self.admin.username),
                partial(take_over_channel, channel, actor=self.admin.username),
            )

    def _invitations(self, project: Project) -> Iterator[Item]:
        made = open_invitations().filter(project=project, invited_by=self.person)
        for invitation in made.order_by("pk"):
            about = ", ".join(filter(None, [invitation.get_role_display(), invitation.email]))
            yield Item(
                f"invitation-{invitation.pk}",
                project,
                _("Invitation (%(about)s)") % {"about": about},
                _("It will be withdrawn."),
                partial(withdraw, invitation, actor=self.admin.username),
                partial(take_over_invitation, invitation, by=self.admin),
            )
