"""Alert on a failure that someone has to act on."""

from collections.abc import Iterator
from datetime import timedelta
from operator import attrgetter

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import AlertRule, Finding
from metrics.alerts.snapshot import LiveRun, ProjectSnapshot
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import class_name, moment

_VIOLATION = "sandbox_security"
_HEADLINES = {
    "auth": gettext_lazy("A key is missing, wrong or expired"),
    "quota": gettext_lazy("An account is out of credit or past its limit"),
    _VIOLATION: gettext_lazy("Code tried something that the sandbox forbids"),
}
_QUIET = timedelta(hours=1)


class NeedsAction(AlertRule):
    name = "person"
    title = gettext_lazy("A key, a quota or the sandbox needs attention")
    recovery = gettext_lazy("Runs succeed again, and the error has stayed away")
    is_urgent = True

    def find(self, snapshot: ProjectSnapshot) -> Iterator[Finding]:
        for name in _HEADLINES:
            if runs := [run for run in _having(name, snapshot) if snapshot.is_recent(run)]:
                found = self.finding_of_class(name, runs, filters={"class": name})
                # A key that works again needs nobody, but a violation must still be looked into.
                if name == _VIOLATION or not self.is_over(found, snapshot):
                    yield found

    def is_over(self, finding: Finding, snapshot: ProjectSnapshot) -> bool:
        last = max([finding.at, *(run.finished_at for run in _having(finding.subject, snapshot))])
        later = [run for run in snapshot.runs if run.finished_at > last]
        is_long_ago = len(later) >= RECENT_WINDOW or snapshot.now - last >= _QUIET
        return is_long_ago and any(not run.failure_class for run in later)

    def headline(self, finding: Finding) -> str:
        return str(_HEADLINES[finding.subject])

    def evidence(self, finding: Finding) -> str:
        return ngettext(
            "%(count)d run met this error. Retrying cannot help.",
            "%(count)d runs met this error. Retrying cannot help.",
            finding.count,
        ) % {"count": finding.count}

    def explanation(self, snapshot: ProjectSnapshot) -> str:
        return _(
            "Fires at the first bad key, spent quota or sandbox violation. Recovers once a run "
            "succeeds and the error has stayed away for an hour or for %(count)d runs."
        ) % {"count": RECENT_WINDOW}

    def current_state(self, snapshot: ProjectSnapshot) -> str:
        seen = [(run.finished_at, name) for name in _HEADLINES for run in _having(name, snapshot)]
        if not seen:
            return _("None in the latest runs.")
        at, name = max(seen)
        words = _("The last was “%(class)s”, on %(time)s.")
        return words % {"class": class_name(name), "time": moment(at)}


def _having(error_class: str, snapshot: ProjectSnapshot) -> list[LiveRun]:
    runs = {
        run
        for some in (snapshot.runs, snapshot.failures)
        for run in some
        if error_class in run.classes
    }
    return sorted(runs, key=attrgetter("finished_at"), reverse=True)
