"""Statistics from a tally, each with a link to the runs behind it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from metrics.dashboards.wording import Link, RateLink
from metrics.rollups.query import tally
from metrics.rollups.tallies import Tally, total_cost, under
from metrics.statistics import Rate
from metrics.summary import is_cost_partial, successes
from nexuscore.taxonomy import FAILURE_CLASSES
from runs.facts import UNRATED
from runs.selectors.selection import Selection
from runs.selectors.urls import runs_url
from runs.templatetags.formats import at_least, cost, duration, number

_OF_AN_OUTCOME = re.compile(r"outcome=(succeeded|failed)|first_try|recovered|failure_|family")
_WRITERS = {"duration_ms": duration, "cost_nano_usd": cost}


class Share(NamedTuple):
    """A rate, and the lists of the runs that make its two counts."""

    rate: Rate
    count_url: str
    of_url: str

    @property
    def link(self) -> RateLink:
        return RateLink(self.rate, self.of_url)

    def misses(self, target: float) -> bool:
        return self.rate.value is not None and self.rate.value < target


class Mean(NamedTuple):
    """A measure's mean over the successful runs, of which `known` state it."""

    value: float | None
    text: str
    known: int
    of: int
    url: str

    @property
    def basis(self) -> str:
        counts = {"known": number(self.known), "count": number(self.of)}
        if self.known < self.of:
            return _("known for %(known)s of %(count)s runs") % counts
        return ngettext("from %(count)s run", "mean of %(count)s runs", self.of) % counts


@dataclass(frozen=True)
class Figures:
    selection: Selection
    tally: Tally

    @classmethod
    def of(cls, selection: Selection) -> "Figures":
        return cls(selection, tally(selection))

    @cached_property
    def runs_url(self) -> str:
        return runs_url(self.selection)

    @property
    def only_rated(self) -> str:
        """What a link needs in order to leave out the runs that these rates leave out."""
        return "&rated=true" if self.tally[f"outcome={UNRATED}"] else ""

    def url(self, key: str) -> str:
        return f"{self.runs_url}&{key}{self.only_rated if _OF_AN_OUTCOME.search(key) else ''}"

    def count(self, key: str) -> Link:
        return Link(number(self.tally[key]), self.url(key))

    def share(self, key: str) -> Share:
        """The runs that a key counts, out of the counted runs."""
        rate = Rate(self.tally[key], self.tally["outcome=counted"])
        return Share(rate, self.url(key), self.url("outcome=counted"))

    @property
    def success(self) -> Share:
        return self.share("outcome=succeeded")

    @property
    def first_try(self) -> Share:
        return self.share("first_try=true")

    @property
    def successes(self) -> list[tuple[str, Link]]:
        return kinds_of_success(self.tally, self.runs_url + self.only_rated)

    def ended_by(self, failure_class: str) -> Share:
        return self.share(f"failure_class={failure_class}")

    @property
    def endings(self) -> list[tuple[str, Share]]:
        """The classes that ended runs, the commonest first."""
        shares = ((name, self.ended_by(name)) for name in FAILURE_CLASSES)
        return sorted(
            (each for each in shares if each[1].rate.count), key=lambda e: -e[1].rate.count
        )

    def errors(self, error_class: str) -> Link:
        """A run can have several errors, so the runs are counted too."""
        key = f"class={error_class}"
        return Link(_in_runs(self.tally[f"errors:{error_class}"], self.tally[key]), self.url(key))

    def mean(self, measure: str) -> Mean:
        total, known = (self.tally[f"{measure}:succeeded{end}"] for end in ("", ":known"))
        value = total / known if known else None
        if measure == "cost_nano_usd":
            value = at_least(value, self.tally["partly_priced:succeeded"])
        text = _WRITERS.get(measure, number)(value)
        succeeded = "outcome=succeeded"
        return Mean(value, text, known, self.tally[succeeded], self.url(succeeded))

    @property
    def duration(self) -> Mean:
        return self.mean("duration_ms")

    @property
    def cost(self) -> Mean:
        return self.mean("cost_nano_usd")

    @property
    def priced_runs(self) -> int:
        return _priced_runs(self.tally)

    @property
    def spent(self) -> float | None:
        return spent_in(self.tally)

    @property
    def spent_on_failures(self) -> float | None:
        is_known = self.tally["cost_nano_usd:failed:known"] or not self.tally["outcome=failed"]
        spent = self.tally["cost_nano_usd:failed"] if is_known and self.priced_runs else None
        return at_least(spent, is_cost_partial(self.tally, "failed"))

    @property
    def is_cost_partial(self) -> bool:
        return is_cost_partial(self.tally)

    @property
    def failed_url(self) -> str:
        return self.url("outcome=failed")

    @property
    def spent_per_success(self) -> float | None:
        """All that was spent, failures included, over the successes whose cost is known."""
        spent = total_cost(self.tally) - self.tally[f"cost_nano_usd:{UNRATED}"]
        each = spent / self.cost.known if self.cost.known else None
        return at_least(each, is_cost_partial(self.tally))


def spent_in(counts: Tally) -> float | None:
    """By runs of every outcome, in billionths of a dollar."""
    return at_least(total_cost(counts) if _priced_runs(counts) else None, is_cost_partial(counts))


def _priced_runs(counts: Tally) -> int:
    return sum(n for key, n in under(counts, "cost_nano_usd").items() if ":" in key)


def kinds_of_success(counts: Mapping[str, int], url: str) -> list[tuple[str, Link]]:
    """How many of the successes at `url` are verified, unchecked and doubtful."""
    kinds = {
        "verified": (_("%(count)s verified"), "verified=true"),
        "unchecked": (_("%(count)s unchecked"), "outcome=succeeded&verified=false&doubtful=false"),
        "doubtful": (_("%(count)s doubtful"), "doubtful=true"),
    }
    runs = successes(counts)
    return [
        (kind, Link(words % {"count": number(runs[kind])}, f"{url}&{query}"))
        for kind, (words, query) in kinds.items()
        if runs[kind]
    ]


def _in_runs(errors: int, runs: int) -> str:
    counted = ngettext("%(count)s error", "%(count)s errors", errors) % {"count": number(errors)}
    words = ngettext("%(errors)s in %(count)s run", "%(errors)s in %(count)s runs", runs)
    return words % {"errors": counted, "count": number(runs)}
