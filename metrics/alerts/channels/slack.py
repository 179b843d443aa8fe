"""Slack's incoming webhooks."""

import html
import json
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from metrics.alerts.channels.kind import OutgoingMessage, Undelivered
from metrics.alerts.channels.posting import PostingKind, post
from metrics.alerts.models import Channel

_SIGNS = {"alert.fired": "🔴", "alert.recovered": "✅", "alert.notice": "🔎"}
_HEADER_CHARS = 150
_SECTION_CHARS = 3000
# Slack means these for good: a bad payload, a forbidden act, and a webhook that was removed.
_FINAL = (400, 403, 404)


class Slack(PostingKind):
    title = gettext_lazy("Slack")
    instructions = gettext_lazy(
        "In Slack, add an incoming webhook to the channel, and paste its address here."
    )

    def send(self, channel: Channel, outgoing: OutgoingMessage) -> None:
        try:
            post(channel.destination, json.dumps(_payload(outgoing)).encode(), {})
        except Undelivered as failure:
            failure.is_final |= failure.status in _FINAL
            raise


def _payload(outgoing: OutgoingMessage) -> dict[str, Any]:
    message = outgoing.message
    title = f"{_SIGNS.get(message.kind, '')} {message.project}: {message.title}".strip()
    link = f"<{_escaped(outgoing.url)}|{_('Open in Nexus')}>"
    return {
        "text": _escaped(title),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "header", "text": _plain(title, _HEADER_CHARS)},
            {"type": "section", "text": _plain("\n".join(message.lines), _SECTION_CHARS)},
            {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
        ],
    }


def _plain(text: str, most_chars: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text)[:most_chars], "emoji": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
