"""The kinds of channel."""

from metrics.alerts.channels import mail, slack, webhook
from metrics.alerts.channels.kind import ChannelKind

KINDS: dict[str, ChannelKind] = {
    "email": mail.Mail(),
    "slack": slack.Slack(),
    "webhook": webhook.Webhook(),
}
