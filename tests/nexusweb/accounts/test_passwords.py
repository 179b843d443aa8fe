import secrets

import pytest
from django.test import Client

from tests.support.mailbox import Mailbox
from tests.support.users import PASSWORD, link_in, make_user, signed_in, text_of

pytestmark = pytest.mark.django_db

NEW = secrets.token_urlsafe()
NEW_TWICE = {"new_password1": NEW, "new_password2": NEW}


@pytest.fixture
def ada():
    return make_user("ada", email="ada@example.com")


@pytest.fixture
def mails(settings, monkeypatch):
    """What a real mail server receives, once NEXUS_SMTP_URL names it."""
    with Mailbox() as box:
        box.serve(settings, monkeypatch)
        yield box.mails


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
    root = signed_in(make_user("root", is_superuser=True))
    page = text_of(root.post(f"/accounts/people/{ada.pk}/reset-link/"))
    assert resets_once(link_in(page, "/reset/"))
