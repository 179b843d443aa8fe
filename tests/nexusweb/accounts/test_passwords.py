import secrets
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from django.test import Client

from nexusweb import environment
from tests.support.people import PASSWORD, link_in, person, signed_in, text_of
from tests.support.site import free_port

pytestmark = pytest.mark.django_db

NEW = secrets.token_urlsafe()
NEW_TWICE = {"new_password1": NEW, "new_password2": NEW}


@pytest.fixture
def ada():
    return person("ada", email="ada@example.com")


@pytest.fixture
def mails(settings, monkeypatch):
    """What a real mail server receives, once NEXUS_SMTP_URL names it."""
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    server = Controller(Handler(), "127.0.0.1", free_port(), server_hostname="localhost")
    monkeypatch.setenv("NEXUS_SMTP_URL", f"smtp://127.0.0.1:{server.port}")
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    for name, value in environment.mail_server().items():
        setattr(settings, name, value)
    server.start()
    yield received
    server.stop()


def resets_once(link):
    browser = Client()
    browser.post(browser.get(link).url, NEW_TWICE)
    is_spent = not Client().get(link, follow=True).context["validlink"]
    return is_spent and Client().login(username="ada", password=NEW)


def test_a_changed_password_signs_out_other_browsers(ada):
    here, elsewhere = signed_in(ada), signed_in(ada)
    here.post("/accounts/password/", {"old_password": PASSWORD, **NEW_TWICE})
    assert [each.get("/accounts/password/").status_code for each in (here, elsewhere)] == [200, 302]
    assert Client().login(username="ada", password=NEW)


def test_a_mailed_link_resets_the_password_once(ada, client, mails):
    client.post("/accounts/reset/", {"email": "ada@example.com"})
    assert resets_once(link_in(mails[0].get_content(), "/reset/"))


def test_reset_mails_are_limited(ada, client, mails):
    for _ in range(6):
        response = client.post("/accounts/reset/", {"email": "ada@example.com"})
    assert len(mails) == 5
    assert "Too many tries" in text_of(response)


def test_without_a_mail_server_an_administrator_makes_the_link(ada, client, mailoutbox):
    page = text_of(client.post("/accounts/reset/", {"email": "ada@example.com"}))
    assert "site administrator" in page
    assert not mailoutbox
    root = signed_in(person("root", is_superuser=True))
    page = text_of(root.post(f"/accounts/people/{ada.pk}/reset-link/"))
    assert resets_once(link_in(page, "/reset/"))
