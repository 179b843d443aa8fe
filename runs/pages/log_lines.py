"""A log as numbered lines of HTML, with marks where text was cut or redacted."""

from typing import NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from nexuscore.evidence.truncate import CUT_MARKER
from nexuscore.redaction import MARKER
from runs.models import LogArtifact
from runs.records import AttemptRecord

# The browser lays out only the blocks that are in view, which keeps a long log quick.
_LINES_PER_BLOCK = 200
_STREAM_ORDER = ("stderr", "output", "stdout")


class ShownLog(NamedTuple):
    artifact: LogArtifact
    anchor: str
    cause_line: int | None
    cut_line: int | None
    lines: SafeString
    redactions: int


def shown_logs(record: AttemptRecord) -> list[ShownLog]:
    """An attempt's logs. The stream that holds the cause comes first."""
    stream, line = (record.error.stream, record.error.line) if record.error else ("", None)
    logs = sorted(record.logs.values(), key=lambda log: (stream, *_STREAM_ORDER).index(log.stream))
    return [_shown(log, line if log.stream == stream else None) for log in logs if log.stored_bytes]


def _shown(log: LogArtifact, cause_line: int | None) -> ShownLog:
    text, anchor = log.text, f"{log.stream}-{log.attempt_id}"
    lines = _lines(text, anchor=anchor, cause_line=cause_line, truncated=log.truncated)
    cut = CUT_MARKER.search(text) if log.truncated else None
    cut_line = text.count("\n", 0, cut.start()) + 1 if cut else None
    return ShownLog(log, anchor, cause_line, cut_line, lines, len(MARKER.findall(text)))


def _lines(text: str, *, anchor: str, cause_line: int | None, truncated: bool) -> SafeString:
    """Built without a template, since one log can have tens of thousands of lines."""
    title = escape(_("A secret was removed here"))
    # Neither marker has a character that escaping changes.
    html = MARKER.sub(
        lambda m: f'<mark class="redacted" title="{title}">{m[0]}</mark>', escape(text)
    )
    rows = []
    for number, line in enumerate(html.removesuffix("\n").split("\n"), 1):
        content, kind = line.removesuffix("\r"), " is-cause" if number == cause_line else ""
        if truncated and (cut := CUT_MARKER.fullmatch(content)):
            content, kind = _cut_notice(cut[1]), " is-cut"
        rows.append(
            f'<div class="line{kind}" id="{anchor}-L{number}">'
            f'<a href="#{anchor}-L{number}" tabindex="-1">{number}</a><samp>{content}</samp></div>'
        )
    blocks = (rows[at : at + _LINES_PER_BLOCK] for at in range(0, len(rows), _LINES_PER_BLOCK))
    return mark_safe("".join(f'<div class="lines">{"".join(block)}</div>' for block in blocks))


def _cut_notice(amount: str) -> str:
    count = 1 if amount == "1" else 2
    notice = ngettext("%(count)s byte was cut here", "%(count)s bytes were cut here", count)
    return format_html("{}", notice % {"count": amount})
