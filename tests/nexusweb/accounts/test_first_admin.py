import pytest
from django.contrib.auth.models import User
from django.test import Client

from nexusweb.accounts.first_admin import setup_path
from tests.support.users import PASSWORD, text_of

pytestmark = pytest.mark.django_db


def create(client, path, name):
    return client.post(path, {"username": name, "password1": PASSWORD, "password2": PASSWORD})


def test_the_link_makes_one_signed_in_site_administrator(client):
    assert create(client, setup_path(), "ada").url == "/"
    assert client.get("/new-project/").status_code == 200
    assert create(Client(), setup_path(), "second").status_code == 404
    assert User.objects.get().is_superuser


def test_another_link_makes_nobody(client):
    assert create(client, "/accounts/setup/é/", "ada").status_code == 404
    assert not User.objects.exists()


def test_the_sign_in_page_says_where_the_link_is_without_giving_it_away(client):
    page = text_of(client.get("/accounts/login/"))
    assert "one-time link" in page
    assert setup_path() not in page
