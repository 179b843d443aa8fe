import re
from datetime import timedelta

import pytest
from django.core import serializers
from django.utils import timezone

from runs.access.models import AuditEntry, Project, Role, Token
from runs.access.tokens import TokenRefused, authenticate
from tests.support.users import make_user, signed_in, text_of

pytestmark = pytest.mark.django_db

PAGE = "/projects/demo/settings/tokens/"


@pytest.fixture
def admin():
    project = Project.objects.create(slug="demo", name="Demo")
    return signed_in(make_user("ada", project=project, role=Role.ADMIN))


def token_in(response):
    return re.search(r"nxs_[\w-]{40,}", text_of(response))[0]


def create(admin, **fields):
    return admin.post(PAGE, {"name": "CI", "scopes": ["ingest", "read"], **fields})


def test_a_token_is_shown_once_and_stored_nowhere(admin):
    response = create(admin)
    text = token_in(response)
    assert f"NEXUS_TOKEN={text}" in text_of(response)
    assert "no-store" in response["Cache-Control"]
    assert text not in text_of(admin.get(PAGE))
    stored = serializers.serialize("json", [*Token.objects.all(), *AuditEntry.objects.all()])
    assert text not in stored + str(dict(admin.session))


def test_a_token_has_its_scopes_expiry_and_last_use(admin):
    authenticate(token_in(create(admin, scopes=["logs"], days=7)))
    token = Token.objects.get()
    assert token.scopes == ["logs"]
    assert round((token.expires_at - token.last_used_at) / timedelta(days=1)) == 7


def test_a_token_needs_a_scope(admin):
    assert "Choose at least one" in text_of(create(admin, scopes=[]))
    assert not Token.objects.exists()


def test_a_revoked_token_stops_working_and_cannot_be_rotated_back(admin):
    text = token_in(create(admin))
    key = Token.objects.get().pk
    admin.post(f"{PAGE}{key}/revoke/")
    admin.post(f"{PAGE}{key}/rotate/", {"overlap_hours": 24})
    with pytest.raises(TokenRefused, match="revoked"):
        authenticate(text)
    assert Token.objects.count() == 1


def test_rotation_replaces_a_token_with_its_like(admin):
    old = token_in(create(admin, scopes=["logs"], days=30))
    new = token_in(admin.post(f"{PAGE}{Token.objects.get().pk}/rotate/", {"overlap_hours": 0}))
    with pytest.raises(TokenRefused):
        authenticate(old)
    token = authenticate(new)
    assert (token.name, token.scopes) == ("CI", ["logs"])
    assert round((token.expires_at - timezone.now()) / timedelta(days=1)) == 30
    actions = AuditEntry.objects.order_by("id").values_list("actor", "action")
    assert list(actions) == [("ada", "token.created"), ("ada", "token.rotated")]


def test_rotation_can_leave_the_old_token_a_day(admin):
    old = token_in(create(admin))
    new = token_in(admin.post(f"{PAGE}{Token.objects.get().pk}/rotate/", {"overlap_hours": 24}))
    assert round((authenticate(old).expires_at - timezone.now()) / timedelta(hours=1)) == 24
    assert authenticate(new).expires_at is None
