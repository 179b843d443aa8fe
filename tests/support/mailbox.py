"""A real mail server on loopback."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from nexusweb import environment
from tests.support.site import free_port


class Mailbox:
    """`with Mailbox() as box:`. Set `refusal` to an SMTP reply to turn recipients away."""

    def __init__(self):
        self.mails, self.refusal = [], None
        port = free_port()
        self.url = f"smtp://127.0.0.1:{port}"
        self._server = Controller(self, "127.0.0.1", port, server_hostname="mailbox")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def serve(self, settings, monkeypatch):
        """Become the mail server of the site in this process."""
        monkeypatch.setenv("NEXUS_SMTP_URL", self.url)
        monkeypatch.setattr("django.core.mail.utils.DNS_NAME._fqdn", "nexus", raising=False)
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        for name, value in environment.mail_server().items():
            setattr(settings, name, value)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
