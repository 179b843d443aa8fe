"""Email, through the site's mail server."""

from email.utils import parseaddr
from smtplib import SMTPDataError, SMTPRecipientsRefused, SMTPResponseException

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMultiAlternatives
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop

from metrics.alerts.channels.kind import ChannelForm, ChannelKind, OutgoingMessage, Undelivered
from metrics.alerts.models import Channel


class MailForm(ChannelForm):
    destination = forms.EmailField(label=gettext_lazy("Email address"), max_length=254)
    gets_alerts = forms.BooleanField(label=gettext_lazy("Alerts"), initial=True, required=False)
    gets_weekly = forms.BooleanField(
        label=gettext_lazy("The weekly report, on Monday mornings"), required=False
    )

    def clean(self) -> None:
        if not (self.cleaned_data["gets_alerts"] or self.cleaned_data["gets_weekly"]):
            raise ValidationError(_("Choose alerts, the weekly report or both."))


class Mail(ChannelKind):
    title = gettext_lazy("Email")
    instructions = gettext_lazy("One address, which can be that of a list.")
    Form = MailForm

    def hint(self, destination: str) -> str:
        return f"…@{destination.rpartition('@')[2]}"

    def send(self, channel: Channel, outgoing: OutgoingMessage) -> None:
        if not settings.EMAIL_HOST:
            raise Undelivered(gettext_noop("The site has no mail server. Set NEXUS_SMTP_URL."))
        try:
            _mail(channel.destination, outgoing).send()
        except SMTPRecipientsRefused as error:
            [(code, _text)] = error.recipients.values()
            problem = gettext_noop("The mail server refused the address.")
            raise Undelivered(problem, code, is_final=code >= 500) from None
        except SMTPResponseException as error:
            problem = gettext_noop("The mail server refused the message or the sign-in.")
            # The operator can mend a sign-in. A refused message would only hold up the next.
            is_final = isinstance(error, SMTPDataError) and error.smtp_code >= 500
            status = error.smtp_code if error.smtp_code > 0 else None
            raise Undelivered(problem, status, is_final=is_final) from None
        except OSError:
            problem = gettext_noop("The mail server could not be used. Check NEXUS_SMTP_URL.")
            raise Undelivered(problem) from None


def _mail(address: str, outgoing: OutgoingMessage) -> EmailMultiAlternatives:
    message = outgoing.message
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    mail = EmailMultiAlternatives(
        subject=" ".join(f"[{message.project}] {message.title}".split()),
        body=message.markdown
        or "\n".join([message.title, "", *message.lines, "", outgoing.url, ""]),
        to=[address],
        headers={"Message-ID": f"<{outgoing.uid}@{domain}>", "Auto-Submitted": "auto-generated"},
    )
    if message.markdown:
        mail.attach_alternative(_as_html(message.markdown), "text/html")
    return mail


def _as_html(markdown: str) -> str:
    # Imported here, since it is needed once a week.
    from markdown_it import MarkdownIt

    renderer = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    return str(renderer.render(markdown))
