import pytest

from tests.support.reports import Api, make_project
from tests.support.site import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """One real server for all tests. Each test keeps to a project of its own."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def project(db):
    return make_project()


@pytest.fixture
def api(project):
    """The API inside this process, with a token of every scope for `project`."""
    return Api(project)
