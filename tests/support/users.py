"""Accounts and signed-in browsers."""

import html
import re
import secrets

from django.contrib.auth.models import User
from django.test import Client

PASSWORD = secrets.token_urlsafe()


def make_user(name, *, project=None, role=None, **fields):
    user = User.objects.create_user(name, password=PASSWORD, **fields)
    if project:
        project.memberships.create(user=user, role=role)
    return user


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client


def text_of(response):
    return html.unescape(response.content.decode())


def link_in(text, path):
    """The first full link in a page or a mail that has `path` in it."""
    return re.search(rf"https?://[^\s<\"]*{path}[^\s<\"]+", text)[0]


def submit(browser, url, *, to=None, **fields):
    """With an HTTP client, open the page at `url` and send a form from it, as a browser would."""
    page = browser.get(url)
    fields["csrfmiddlewaretoken"] = re.search(r'csrfmiddlewaretoken" value="(\w+)', page.text)[1]
    origin = f"{page.url.scheme}://{page.url.netloc.decode()}"
    return browser.post(to or url, data=fields, headers={"Origin": origin})
