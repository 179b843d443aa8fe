"""What an admin can do by mistake, or in an unusual order."""

import re

import pytest
from django.urls import reverse

from nexusweb.accounts.passwords import reset_path
from runs.access.models import AuditEntry, Project
from runs.access.pages.audit import detail_words
from tests.support.members import admin
from tests.support.users import make_user, signed_in

__all__ = ["admin"]


@pytest.fixture
def root(db):
    return signed_in(make_user("root", is_superuser=True))


def test_a_renamed_projects_old_name_is_free(project, root):
    Project.objects.update(name="Shop")
    for name in ("demo", "shop"):
        root.post(reverse("project-new"), {"name": name})
    assert dict(Project.objects.values_list("slug", "name")) == {"demo": "Shop", "demo-2": "demo"}


def test_a_disabled_account_gets_no_reset_link_and_an_earlier_one_is_void(root, client):
    person = make_user("dana")
    link = reset_path(person)
    person.is_active = False
    person.save()
    answer = root.post(reverse("person-reset-link", args=[person.pk]), follow=True)
    assert "This account is disabled" in answer.text
    assert not client.get(link, follow=True).context["validlink"]


def test_a_price_cannot_be_renamed_over_another(project, admin):
    path = reverse("project-prices", args=["demo"])
    for query, model, usd in (("", "a", 1), ("", "b", 2), ("?model=a", "b", 3)):
        answer = admin.post(path + query, {"model": model, "input_usd": usd, "output_usd": usd})
    assert "has a price already" in answer.text
    assert dict(project.prices.values_list("model", "input_usd")) == {"a": 1, "b": 2}


def test_the_language_can_be_switched_on_a_page_that_answers_a_post(project, root):
    came_from = "http://testserver" + reverse("project-settings", args=["demo"])
    page = root.post(reverse("project-new"), {"name": ""}, headers={"Referer": came_from})
    assert re.search(r'name="next" value="(.*?)"', page.text)[1] == came_from


@pytest.mark.parametrize(
    ("action", "detail", "shown"),
    [
        ("project.changed", "target_rate: 0.655", "Target success rate: 65.5%"),
        ("policy.paused", "Task fix: no limits", "Task fix"),
        ("failure.corrected", "0a1b: rate_limit → quota", "0a1b: Rate limited → Out of quota"),
    ],
)
def test_the_audit_trail_uses_the_words_of_the_pages(action, detail, shown):
    assert detail_words(AuditEntry(action=action, detail=detail)) == shown
