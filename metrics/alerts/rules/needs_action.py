"""A failure that no retry will cure."""

from collections.abc import Iterator
from datetime import timedelta
from operator import attrgetter

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from metrics.alerts.rules.rule import Finding, Rule
from metrics.alerts.snapshot import LiveRun, Look
from runs.selectors.selection import RECENT_WINDOW
from runs.templatetags.formats import moment

_VIOLATION = "sandbox_security"
_HEADLINES = {
    "auth": gettext_lazy("A key is missing, wrong or expired"),
    "quota": gettext_lazy("An account is out of credit or past its limit"),
    _VIOLATION: gettext_lazy("Code tried something that the sandbox forbids"),
}
_QUIET = timedelta(hours=1)


class NeedsPerson(Rule):
    name = "person"
    title = gettext_lazy("A failure needs a person")
    is_urgent = True

    def find(self, look: Look) -> Iterator[Finding]:
        for name in _HEADLINES:
            if runs := [run for run in _having(name, look) if look.is_news(run)]:
                found = self.finding_of_class(name, runs, filters={"class": name})
                # A key that works again needs nobody, but a violation must still be looked into.
                if name == _VIOLATION or not self.is_over(found, look):
                    yield found

    def is_over(self, finding: Finding, look: Look) -> bool:
        last = max([finding.at, *(run.finished_at for run in _having(finding.subject, look))])
        later = [run for run in look.runs if run.finished_at > last]
        is_long_ago = len(later) >= RECENT_WINDOW or look.now - last >= _QUIET
        return is_long_ago and any(not run.failure_class for run in later)

    def headline(self, finding: Finding) -> str:
        return str(_HEADLINES[finding.subject])

    def evidence(self, finding: Finding) -> str:
        return ngettext(
            "%(count)d run met this error. Retrying cannot help.",
            "%(count)d runs met this error. Retrying cannot help.",
            finding.count,
        ) % {"count": finding.count}

    def explanation(self, look: Look) -> str:
        return _(
            "Fires at the first auth, quota or sandbox_security error. Recovers once a run "
            "succeeds and the error has stayed away for an hour or for %(count)d runs."
        ) % {"count": RECENT_WINDOW}

    def standing(self, look: Look) -> str:
        seen = [(run.finished_at, name) for name in _HEADLINES for run in _having(name, look)]
        if not seen:
            return _("None in the latest runs.")
        at, name = max(seen)
        return _("The last was %(class)s, on %(time)s.") % {"class": name, "time": moment(at)}


def _having(error_class: str, look: Look) -> list[LiveRun]:
    runs = {
        run for some in (look.runs, look.failures) for run in some if error_class in run.classes
    }
    return sorted(runs, key=attrgetter("finished_at"), reverse=True)
