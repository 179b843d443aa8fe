import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from runs.access.models import AuditEntry, Invitation, Membership, Project, Role
from runs.access.permissions import role_of
from tests.support.site import free_port
from tests.support.users import PASSWORD, link_in, make_user, signed_in, text_of

pytestmark = pytest.mark.django_db

SETTINGS = "/projects/demo/settings/"


@pytest.fixture
def project():
    return Project.objects.create(slug="demo", name="Demo")


@pytest.fixture
def admin(project):
    return signed_in(make_user("ada", project=project, role=Role.ADMIN))


def invite(admin, role="viewer", **fields):
    response = admin.post(f"{SETTINGS}members/", {"role": role, **fields})
    return link_in(text_of(response), "/invitation/")


def join(link, name, password=PASSWORD):
    return Client().post(link, {"username": name, "password1": password, "password2": password})


def test_an_invitation_makes_one_account_with_its_role(admin, project):
    link = invite(admin, "engineer")
    assert join(link, "eve").url == "/projects/demo/"
    assert role_of(User.objects.get(username="eve"), project) == Role.ENGINEER
    assert join(link, "second").status_code == 404
    assert User.objects.count() == 2


def test_looking_at_an_invitation_or_mistyping_does_not_use_it_up(admin, client):
    link = invite(admin)
    assert "Demo" in text_of(client.get(link))
    assert "too common" in text_of(join(link, "eve", "password"))
    assert "already exists" in text_of(join(link, "ADA"))
    assert join(link, "eve").status_code == 302


def test_someone_with_an_account_joins_with_it_and_never_loses_a_role(admin, project):
    eve = make_user("eve")
    signed_in(eve).post(invite(admin, "engineer"))
    signed_in(eve).post(invite(admin, "viewer"))
    assert role_of(eve, project) == Role.ENGINEER


@pytest.mark.parametrize("end", ["expiry", "withdrawal", "the inviter's removal"])
def test_an_invitation_ends_with(admin, end):
    link = invite(admin)
    if end == "expiry":
        Invitation.objects.update(expires_at=timezone.now())
    elif end == "withdrawal":
        admin.post(f"{SETTINGS}invitations/{Invitation.objects.get().pk}/withdraw/")
    else:
        admin.post(f"{SETTINGS}members/{Membership.objects.get().pk}/remove/", {"sure": ""})
    assert join(link, "eve").status_code == 404


def test_an_invitation_is_mailed_where_there_is_a_mail_server(admin, settings, mailoutbox):
    invite(admin, email="eve@example.com")
    assert not mailoutbox
    settings.EMAIL_HOST = "127.0.0.1"
    link = invite(admin, email="eve@example.com")
    assert link in mailoutbox[0].body


def test_the_link_is_still_shown_when_the_mail_server_is_away(admin, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    page = text_of(admin.post(f"{SETTINGS}members/", {"role": "viewer", "email": "e@example.com"}))
    assert "could not be sent" in page
    assert join(link_in(page, "/invitation/"), "eve").status_code == 302


def test_changes_to_a_member_hold_at_once_and_are_audited(admin, project):
    eve = signed_in(make_user("eve", project=project, role=Role.ADMIN))
    member = f"{SETTINGS}members/{Membership.objects.get(user__username='eve').pk}/"
    admin.post(f"{member}role/", {"role": "owner"})
    assert eve.get(SETTINGS).status_code == 200
    admin.post(f"{member}role/", {"role": "viewer"})
    assert eve.get(SETTINGS).status_code == 403
    admin.post(f"{member}remove/", {"sure": ""})
    assert eve.get(SETTINGS).status_code == 404
    details = AuditEntry.objects.order_by("id").values_list("action", "detail")
    assert list(details) == [
        ("member.role_changed", "eve: admin → viewer"),
        ("member.removed", "eve"),
    ]
