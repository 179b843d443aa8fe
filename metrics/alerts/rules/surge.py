"""One class of error is far more common in the recent runs than in those before them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import ceil

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import LATEST_RUNS, LiveRun, ProjectSnapshot
from metrics.statistics import Rate, difference
from nexuscore.taxonomy import ERROR_CLASSES
from runs.access.forms import KeepsOthersChanges
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import class_name, percent

# Strict, because the test is made for every class after every run.
_SIGNIFICANCE = 0.0001
_FACTOR = 3
_FEWEST_RUNS = 2 * RECENT_WINDOW


class SurgeForm(KeepsOthersChanges):
    min_runs = forms.IntegerField(
        label=gettext_lazy("Fewest runs with the class"),
        initial=5,
        min_value=3,
        max_value=RECENT_WINDOW,
    )
    counts_recovered = forms.BooleanField(
        label=gettext_lazy("Also count errors that a run got past"),
        initial=False,
        required=False,
        help_text=gettext_lazy("This warns of throttling while retries still hide it."),
    )


class Surge(AlertRule):
    name = "surge"
    title = gettext_lazy("An error class is surging")
    recovery = gettext_lazy("The surge of errors is over")
    Form = SurgeForm
    means_outage = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        if len(snapshot.runs) < _FEWEST_RUNS:
            return
        for error_class in sorted(self._counts(snapshot.runs[:LATEST_RUNS])):
            hit = self._having(error_class, snapshot.runs[:RECENT_WINDOW])
            if len(hit) >= self.settings["min_runs"] and snapshot.is_recent(hit[0]):
                yield from self._if_unusual(error_class, hit, snapshot)

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        # The usual level is the one from before it began, since a long surge becomes the past.
        recent = snapshot.runs[:RECENT_WINDOW]
        usual = ceil(finding.level * RECENT_WINDOW)
        return len(recent) == RECENT_WINDOW and len(self._having(finding.subject, recent)) <= usual

    def headline(self, finding: Finding) -> str:
        return _("“%(class)s” errors are surging") % {"class": class_name(finding.subject)}

    def evidence(self, finding: Finding) -> str:
        words = _("It hit %(count)d of the last %(of)d runs, against %(usual)s of those before.")
        return words % {"count": finding.count, "of": finding.of, "usual": percent(finding.level)}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _(
            "Fires when one class hits at least %(count)d of the last %(window)d runs, three times "
            "its usual share and far beyond chance. Errors that an agent retried by itself count "
            "too. Recovers when it is back to usual."
        ) % {"count": self.settings["min_runs"], "window": RECENT_WINDOW}

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        if len(snapshot.runs) < _FEWEST_RUNS:
            words = _("Waiting for live runs: %(count)d of %(needed)d so far.")
            return words % {"count": len(snapshot.runs), "needed": _FEWEST_RUNS}
        for name, count in self._counts(snapshot.runs[:RECENT_WINDOW]).most_common(1):
            words = _("The commonest now is “%(class)s”, in %(count)d of %(of)d runs.")
            return words % {"class": class_name(name), "count": count, "of": RECENT_WINDOW}
        return _("None of the recent runs failed.")

    def _if_unusual(
        self, error_class: str, hit: Sequence[LiveRun], snapshot: ProjectSnapshot
    ) -> Iterator[Finding]:
        earlier = snapshot.runs[RECENT_WINDOW:]
        now = Rate(len(hit), RECENT_WINDOW)
        usual = Rate(len(self._having(error_class, earlier)), len(earlier))
        level = usual.count / usual.of
        rise = now.count / now.of >= _FACTOR * level and difference(now, usual)
        if not rise or rise.p_value >= _SIGNIFICANCE:
            return
        if not snapshot.mix_explains(RECENT_WINDOW, lambda run: error_class in self._classes(run)):
            by_error = self.settings["counts_recovered"] and error_class in ERROR_CLASSES
            filters = {"class" if by_error else "failure_class": error_class}
            if sum(error_class in run.classes for run in hit) * 2 < len(hit):
                filters = {"internal_retry": error_class}
            yield self.finding_of_class(error_class, hit, of=now.of, level=level, filters=filters)

    def _classes(self, run: LiveRun) -> Collection[str]:
        counts_all = self.settings["counts_recovered"]
        return run.internal_classes | (
            run.classes if counts_all else run.classes & {run.failure_class}
        )

    def _counts(self, runs: Sequence[LiveRun]) -> Counter[str]:
        return Counter(name for run in runs for name in self._classes(run))

    def _having(self, error_class: str, runs: Sequence[LiveRun]) -> list[LiveRun]:
        return [run for run in runs if error_class in self._classes(run)]
