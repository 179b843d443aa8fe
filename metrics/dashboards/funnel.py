"""Are the agents worth the money? From runs to changes that stayed."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.changes import Changes
from metrics.dashboards.figures import Figures
from metrics.dashboards.wording import Link, Name, RateLink, Sentence
from runs.changes.selectors import last_syncs
from runs.templatetags.formats import cost, moment, number

_NAMED_REPOS = 3


class Stage(NamedTuple):
    name: str
    link: Link
    length: str  # Against all runs, as CSS.


class Funnel:
    def __init__(self, whole: Figures) -> None:
        self.whole, self.changes = whole, Changes.of(whole.selection)

    def __bool__(self) -> bool:
        return bool(self.changes)

    @cached_property
    def syncs(self) -> dict[str, datetime | None]:
        return last_syncs(self.whole.selection)

    @property
    def is_followed(self) -> bool:
        """Imported reports can state what became of a change without any sync."""
        return any(self.syncs.values()) or bool(self.changes.merge_rate)

    def stages(self) -> list[Stage]:
        """Each counts runs, as its list does."""
        whole, succeeded = self.whole, "outcome=succeeded"
        values = {"any": _("Made a change")}
        if self.is_followed:
            values |= {"arrived": _("Merged"), "merged": _("Still there")}
        counts = [
            (_("Runs"), whole.tally["runs"], whole.runs_url),
            (_("Succeeded"), whole.tally[succeeded], whole.url(succeeded)),
            *((name, self.changes.runs(v), self.changes.url(v)) for v, name in values.items()),
        ]
        most = max(runs for _name, runs, _url in counts)
        return [
            Stage(name, Link(number(runs), url), f"{runs / most:.1%}") for name, runs, url in counts
        ]

    def others(self) -> list[tuple[str, Link]]:
        """The changes that are not on the default branch, by their state."""
        names = {
            "open": _("%(count)s open"),
            "closed": _("%(count)s closed"),
            "reverted": _("%(count)s reverted"),
        }
        return [
            (state, Link(words % {"count": number(count)}, self.changes.url(state)))
            for state, words in names.items()
            if (count := self.changes.count(state))
        ]

    def sharing(self) -> Sentence | None:
        runs, changes = self.changes.runs("any"), self.changes.count("any")
        if runs == changes:
            return None
        words = ngettext(
            "Some runs worked on the same change, so %(runs)s runs made %(count)s change.",
            "Some runs worked on the same change, so %(runs)s runs made %(count)s changes.",
            changes,
        )
        return Sentence(words, runs=number(runs), count=number(changes))

    def sync_words(self) -> list[Sentence]:
        """A sentence for each repository, the stalest first."""
        return [
            Sentence(
                _("%(repo)s was last synced on %(time)s.")
                if at
                else _("%(repo)s has never been synced."),
                repo=Name(repo) if repo else _("The repository"),
                time=moment(at),
            )
            for repo, at in self.syncs.items()
        ]

    def sentences(self) -> Iterator[Sentence]:
        """All of it in words, for a report."""
        changes, made = self.changes, self.changes.runs("any")
        words = ngettext("%(count)s run made a change.", "%(count)s runs made a change.", made)
        yield Sentence(words, count=Link(number(made), changes.url("any")))
        yield from filter(None, [self.sharing()])
        if not self.is_followed:
            yield Sentence(_("Run “nexus sync” in a clone to learn which of them get merged."))
            return
        if changes.merge_rate:
            rate = RateLink(changes.merge_rate, changes.url("decided"))
            yield Sentence(_("The merge rate is %(rate)s."), rate=rate)
        if others := dict(self.others()):
            places = _(", ").join(f"%({state})s" for state in others)
            yield Sentence(_("Not merged: %(states)s.") % {"states": places}, **others)
        if changes.cost_per_merged is not None:
            each = Link(cost(changes.cost_per_merged), changes.cost_url)
            yield Sentence(_("A merged change cost %(cost)s."), cost=each)
        yield from (syncs := self.sync_words())[:_NAMED_REPOS]
        if (more := len(syncs) - _NAMED_REPOS) > 0:
            words = ngettext(
                "The project’s page lists %(count)s more repository.",
                "The project’s page lists %(count)s more repositories.",
                more,
            )
            yield Sentence(words, count=number(more))
