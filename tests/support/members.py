"""A signed-in member of `project` for each role, as fixtures for a conftest to import."""

import pytest

from tests.support.people import person, signed_in


@pytest.fixture
def viewer(project):
    return signed_in(person("vera", project=project, role="viewer"))


@pytest.fixture
def engineer(project):
    return signed_in(person("enid", project=project, role="engineer"))


@pytest.fixture
def admin(project):
    return signed_in(person("ada", project=project, role="admin"))
