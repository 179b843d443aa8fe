import pytest

from tests.support.browser import chromium, watched_page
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


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it ends with each test file."""
    with pytest.MonkeyPatch.context() as patch, chromium() as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page
