import pytest
from django.core.management import call_command

from nexusweb.retention.services import purge_deleted_projects
from runs.access.models import AuditEntry, Project, Role
from runs.access.permissions import role_of, visible_projects
from runs.access.tokens import TokenRefused, authenticate, create_token
from runs.models import LogArtifact, Run
from tests.support.users import make_user, signed_in, text_of

pytestmark = pytest.mark.django_db

RULE = '[[rule]]\nname = "busy"\nclass = "rate_limit"\npattern = "all upstreams busy"'


@pytest.fixture
def project():
    return Project.objects.create(slug="demo", name="Demo")


@pytest.fixture
def root():
    return signed_in(make_user("root", is_superuser=True))


def save_settings(client, **changes):
    fields = {"name": "Demo", "target_rate": "90", "rules_toml": "", **changes}
    return client.post("/projects/demo/settings/", fields)


def test_a_person_sees_only_their_own_projects(project):
    other = Project.objects.create(slug="other", name="Other")
    viewer = make_user("vera", project=project, role=Role.VIEWER)
    assert list(visible_projects(viewer)) == [project]
    assert (role_of(viewer, project), role_of(viewer, other)) == (Role.VIEWER, None)


def test_a_site_administrator_is_admin_of_a_project_that_a_command_made(capsys):
    call_command("createtoken", "acme/app")
    project = authenticate(capsys.readouterr().out.strip()).project
    assert (project.slug, project.name) == ("acme-app", "acme/app")
    assert role_of(make_user("root", is_superuser=True), project) == Role.ADMIN


@pytest.mark.parametrize("given", ["demo", "Review bot"])
def test_a_command_finds_a_renamed_project_by_its_slug_or_its_name(root, project, capsys, given):
    save_settings(root, name="Review bot")
    call_command("createtoken", given)
    assert authenticate(capsys.readouterr().out.strip()).project == project


def test_a_new_project_cannot_take_the_name_of_a_renamed_one(root, project):
    save_settings(root, name="Review bot")
    assert "exists" in text_of(root.post("/new-project/", {"name": "Review bot"}))


@pytest.mark.parametrize(("name", "slug"), [("My Agent", "my-agent"), ("自己修復", "自己修復")])
def test_a_new_project_leads_to_its_tokens(root, name, slug):
    response = root.post("/new-project/", {"name": name}, follow=True)
    assert response.resolver_match.url_name == "project-tokens"
    assert Project.objects.get().slug == slug


@pytest.mark.parametrize(("name", "why"), [("DEMO", "exists"), ("!!!", "a letter or a digit")])
def test_an_unusable_name_is_refused_with_the_reason(root, project, name, why):
    assert why in text_of(root.post("/new-project/", {"name": name}))
    assert Project.objects.count() == 1


def test_settings_are_saved_and_only_real_changes_are_audited(root, project):
    save_settings(root)
    assert not AuditEntry.objects.exists()
    save_settings(root, target_rate="99.5", rules_toml="\ufeff" + RULE.replace("\n", "\r\n"))
    project.refresh_from_db()
    assert (project.target_rate, project.rules_toml) == (0.995, RULE)
    assert "Target success rate: 99.5%" in text_of(root.get("/projects/demo/settings/audit/"))
    assert 'value="99.5"' in text_of(root.get("/projects/demo/settings/"))


@pytest.mark.parametrize(
    "bad", [{"rules_toml": "[[rule"}, {"target_rate": "0.9"}, {"name": "a\nb"}]
)
def test_bad_settings_are_refused_and_nothing_is_saved(root, project, bad):
    assert list(save_settings(root, **{"name": "New", **bad}).context["form"].errors) == list(bad)
    assert Project.objects.get().name == "Demo"


def test_deleting_needs_the_slug_typed(root, project):
    response = root.post("/projects/demo/settings/delete/", {"slug": "other"})
    assert "nothing was deleted" in text_of(response)
    assert not Project.objects.get().is_deleted


@pytest.mark.django_db(transaction=True)
def test_a_deleted_project_is_gone_at_once_and_its_rows_follow(root, project, client):
    kept = Project.objects.create(slug="kept", name="Kept")
    attempt = {"status": "failed", "logs": [{"stream": "stderr", "text": "boom"}]}
    report = {"run_id": "r", "status": "failed", "attempts": [attempt]}
    for owner in (kept, project):
        token = create_token(owner, name="CI")
        headers = {"Authorization": f"Bearer {token}"}
        client.post("/api/v1/runs", report, "application/json", headers=headers)

    root.post("/projects/demo/settings/delete/", {"slug": "demo"})
    assert root.get("/projects/demo/settings/").status_code == 404
    with pytest.raises(TokenRefused):
        authenticate(token)

    purge_deleted_projects()
    assert list(Project.objects.all()) == [kept]
    assert (Run.objects.get().project, LogArtifact.objects.count()) == (kept, 1)
    entry = root.get("/audit/", {"action": "project.deleted"}).context["page"][0]
    assert (entry.actor, entry.project_name) == ("root", "Demo")
