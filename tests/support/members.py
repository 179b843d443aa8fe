"""A signed-in member of `project` for each role, as fixtures for a conftest to import."""

import pytest

from tests.support.users import make_user, signed_in


@pytest.fixture
def viewer(project):
    return signed_in(make_user("vera", project=project, role="viewer"))


@pytest.fixture
def engineer(project):
    return signed_in(make_user("enid", project=project, role="engineer"))


@pytest.fixture
def admin(project):
    return signed_in(make_user("ada", project=project, role="admin"))
