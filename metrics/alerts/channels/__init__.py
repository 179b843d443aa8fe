"""The kinds of channel."""

from metrics.alerts.channels import mail, slack, webhook
from metrics.alerts.channels.kind import Kind

KINDS: dict[str, Kind] = {
    "email": mail.Mail(),
    "slack": slack.Slack(),
    "webhook": webhook.Webhook(),
}
