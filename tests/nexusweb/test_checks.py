import secrets

import pytest

from nexusweb.management.commands.serve import start_up_advice
from tests.support.users import make_user, signed_in

pytestmark = pytest.mark.django_db


def test_listening_to_the_network_needs_a_base_url(settings):
    assert "NEXUS_BASE_URL" in "".join(start_up_advice("0.0.0.0:8000"))
    settings.BASE_URL = "https://nexus.example.com"
    assert list(start_up_advice("0.0.0.0:8000")) == []


def test_a_node_with_another_secret_key_says_so(settings):
    signed_in(make_user("ada"))
    assert list(start_up_advice("127.0.0.1:8000")) == []
    settings.SECRET_KEY = secrets.token_urlsafe(48)
    assert "NEXUS_SECRET_KEY" in "".join(start_up_advice("127.0.0.1:8000"))
