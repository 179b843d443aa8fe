"""JSON to any address, signed as the Standard Webhooks specification says."""

import hmac
import json
import secrets
import time
from base64 import b64decode, b64encode

from django.utils.translation import gettext_lazy

from metrics.alerts.channels.kind import OutgoingMessage
from metrics.alerts.channels.posting import PostingKind, post
from metrics.alerts.models import Channel

_PREFIX = "whsec_"
_FIELDS = {"project", "title", "alert_id", "rule", "count", "error_class", "cause"}


class Webhook(PostingKind):
    title = gettext_lazy("Webhook")
    instructions = gettext_lazy(
        "Nexus posts JSON to this address, signed as Standard Webhooks. You get the secret next."
    )

    def new_signing_secret(self) -> str:
        return _PREFIX + b64encode(secrets.token_bytes(32)).decode()

    def send(self, channel: Channel, outgoing: OutgoingMessage) -> None:
        body, uid, timestamp = _body(outgoing), f"msg_{outgoing.uid}", str(int(time.time()))
        key = b64decode(channel.signing_secret.removeprefix(_PREFIX))
        signature = hmac.digest(key, f"{uid}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "webhook-id": uid,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        post(channel.destination, body, headers)


def _body(outgoing: OutgoingMessage) -> bytes:
    message = outgoing.message
    data = message.model_dump(include=_FIELDS) | {
        "text": "\n".join(message.lines),
        "url": outgoing.url,
    }
    event = {"type": message.kind, "timestamp": message.at.isoformat(), "data": data}
    return json.dumps(event).encode()
