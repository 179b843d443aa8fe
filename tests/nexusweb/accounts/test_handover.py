"""What an admin made ends with their role, unless another admin takes it over."""

import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client

from metrics.alerts.services import add_channel
from runs.access.members import find_invitation, invite
from runs.access.models import AuditEntry
from runs.access.tokens import digest_of, issue_token
from tests.support.alerts import channel_to
from tests.support.reports import report
from tests.support.users import make_user, signed_in, text_of

MEMBERS = "/projects/demo/settings/members/"
WAYS = ["removed", "made a viewer", "disabled", "no longer site administrator"]


@pytest.fixture
def root(project):
    return signed_in(make_user("root", is_superuser=True))


@pytest.fixture(params=WAYS)
def leaver(request, project):
    """Ada with all that she made, and the form that ends her role."""
    if request.param == WAYS[3]:
        ada, member = make_user("ada", is_superuser=True), None
    else:
        ada = make_user("ada", project=project, role="admin")
        member = ada.memberships.get().pk
    forms = [
        (f"{MEMBERS}{member}/remove/", {}),
        (f"{MEMBERS}{member}/role/", {"role": "viewer"}),
        (f"/accounts/people/{ada.pk}/", {"change": "disabled"}),
        (f"/accounts/people/{ada.pk}/", {"change": "demoted"}),
    ]
    url, fields = forms[WAYS.index(request.param)]
    scopes = {"search": ["read", "logs"], "laptop": ["ingest", "read"], "runner": ["ingest"]}
    tokens = {n: issue_token(project, actor="ada", name=n, scopes=scopes[n]) for n in scopes}
    tokens["others"] = issue_token(project, actor="root", name="others", scopes=["read"])
    channel_to(project, "http://127.0.0.1:1/never-sent")
    invitation = digest_of(invite(project, by=ada, role="admin"))
    return SimpleNamespace(url=url, fields=fields, tokens=tokens, invitation=invitation)


def access_of(tokens):
    """The statuses of a read and of a report, for each token."""
    found = {}
    for name, text in tokens.items():
        client = Client(headers={"Authorization": f"Bearer {text}"})
        sent = client.post("/api/v1/runs", report(name), "application/json")
        found[name] = client.get("/api/v1/runs").status_code, sent.status_code
    return found


def test_what_they_made_is_listed_and_then_ends_but_runners_go_on(project, root, leaver):
    page = text_of(root.post(leaver.url, leaver.fields))
    assert all(name in page for name in ("“search”", "“laptop”", "“On call”", "Invitation (Admin)"))
    assert ("“others”" in page, "never-sent" in page) == (False, False)
    assert project.channels.exists()

    root.post(leaver.url, leaver.fields | {"sure": ""})

    assert access_of(leaver.tokens) == {
        "search": (401, 401),
        "laptop": (403, 201),
        "runner": (403, 201),
        "others": (200, 403),
    }
    assert (project.channels.count(), project.invitations.count()) == (0, 0)


def test_what_is_taken_over_goes_on_under_its_new_owner(project, root, leaver):
    keys = re.findall(r'name="keep" value="(\S+)"', text_of(root.post(leaver.url, leaver.fields)))
    root.post(leaver.url, leaver.fields | {"sure": "", "keep": keys[1:]})

    access = access_of(leaver.tokens)
    assert (access["search"], access["laptop"]) == ((401, 401), (200, 201))
    assert project.tokens.get(name="laptop").created_by == "root"
    assert project.channels.get().created_by == "root"
    assert find_invitation(leaver.invitation).invited_by.username == "root"
    assert AuditEntry.objects.filter(action__endswith=".taken_over", actor="root").count() == 3


def test_nobody_takes_over_from_themselves(project):
    ada = make_user("ada", project=project, role="admin")
    channel = channel_to(project, "http://127.0.0.1:1/never-sent")
    fields = {"sure": "", "keep": f"channel-{channel.pk}"}
    signed_in(ada).post(f"{MEMBERS}{ada.memberships.get().pk}/remove/", fields)
    assert not project.channels.exists()


def test_an_upgrade_finds_who_added_each_channel(project):
    for actor in ("ada", "eve"):
        add_channel(project, "email", actor=actor, origin="", name="Mail", destination="a@b.test")
    project.channels.update(created_by="")
    migration = import_module("metrics.alerts.migrations.0003_channel_created_by")
    migration.copy_from_audit_trail(apps, SimpleNamespace(connection=connection))
    assert [channel.created_by for channel in project.channels.order_by("pk")] == ["ada", "eve"]
