import re
from xml.etree import ElementTree

import pytest
from django.test import Client

from runs.access.models import Role
from runs.access.projects import delete_project
from tests.support.reports import report, store
from tests.support.users import make_user, signed_in, text_of

PAGE = "/projects/demo/settings/monitoring/"


@pytest.fixture
def admin(project):
    return signed_in(make_user("ada", project=project, role=Role.ADMIN))


def turn_on(admin):
    page = text_of(admin.post(PAGE, {"on": "", "sure": ""}, follow=True))
    return re.search(r"/badges/[0-9a-f]{32}\.svg", page)[0]


@pytest.mark.parametrize(
    ("successes", "failures", "value", "colour"),
    [
        (0, 0, "no runs", "#646775"),
        (9, 1, "90%", "#0a7360"),
        (17, 3, "85%", "#8a5700"),
        (0, 1, "0%", "#8a5700"),
        (0, 5, "0%", "#c02b34"),
    ],
)
def test_anyone_with_the_address_sees_the_rate(admin, project, successes, failures, value, colour):
    for number, status in enumerate(["succeeded"] * successes + ["failed"] * failures):
        store(project, report(str(number), status))
    answer = Client().get(turn_on(admin))
    image = ElementTree.fromstring(answer.content)
    assert answer["Content-Type"] == "image/svg+xml"
    assert image.get("aria-label") == f"agent success: {value}"
    assert image.find("{*}rect").get("fill") == colour
    assert project.name not in text_of(answer)


def test_only_the_latest_address_works_and_only_while_it_is_on(admin):
    assert "/badges/" not in text_of(admin.get(PAGE))
    old, new = turn_on(admin), turn_on(admin)
    assert [Client().get(path).status_code for path in (old, new)] == [404, 200]
    admin.post(PAGE, {"off": ""})
    assert Client().get(new).status_code == 404


def test_a_deleted_project_has_no_badge(admin, project):
    path = turn_on(admin)
    delete_project(project, actor="ada")
    assert Client().get(path).status_code == 404
