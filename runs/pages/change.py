"""The run page's card on what the run left in Git."""

from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _

from nexuscore.git.change import MAX_PATHS
from runs.changes.models import Change
from runs.models import Run
from runs.pages.summary import Fact, link_fact
from runs.templatetags.formats import CHANGE_STATES, moment, number

_TONES = {"merged": "good", "reverted": "bad"}
_HASH_CHARS = 8


class ChangeCard(NamedTuple):
    state: object
    tone: str
    sentence: str
    facts: list[Fact]
    paths: list[str]
    unlisted: int


def change_card(run: Run) -> ChangeCard | None:
    if "change" not in run.stated:
        return None
    change, paths = run.change, run.stated["change"].get("paths", [])
    unlisted = (
        max(run.stated.get("files_changed", 0) - len(paths), 0) if len(paths) >= MAX_PATHS else 0
    )
    tone = _TONES.get(change.state, "")
    sentence = _sentence(change, run.finished_at or run.started_at)
    return ChangeCard(CHANGE_STATES[change.state], tone, sentence, _facts(change), paths, unlisted)


def _sentence(change: Change, ended_at: datetime) -> str:
    if change.state != "open":
        return {
            "merged": _("It reached the default branch."),
            "reverted": _("It reached the default branch, and was taken out again."),
            "closed": _("It was closed unmerged, or did not arrive within 30 days."),
        }[change.state]
    if sync := change.project.syncs.filter(repo=change.repo, at__gte=ended_at).first():
        return _("It was not on the default branch at the last sync, on %(time)s.") % {
            "time": moment(sync.at)
        }
    return _("Run “nexus sync” in a clone of the repository to learn whether it gets merged.")


def _facts(change: Change) -> list[Fact]:
    stated = change.stated
    commits = " ".join(commit[:_HASH_CHARS] for commit in stated.get("commits", ()))
    lines = None
    if "lines_added" in stated:
        lines = f"+{number(stated['lines_added'])} −{number(stated.get('lines_removed', 0))}"
    facts = [
        Fact(_("Since"), moment(change.state_at) if change.state_at else None),
        link_fact(_("Pull request"), change.pull_request),
        Fact(_("Branch"), stated.get("branch")),
        Fact(_("Commits"), commits or _("Left uncommitted")),
        Fact(_("Lines"), lines),
    ]
    return [fact for fact in facts if fact.value]
