import gc
import shutil
from collections import defaultdict

import pytest
from django.db import connection

from tests.support.browser import chromium, watched_page
from tests.support.reports import Api, make_project
from tests.support.site import (
    Site,
    create_on_postgres,
    drop_on_postgres,
    migrated_database,
    shared_folder,
)

pytest.register_assert_rewrite("tests.real_agents.cases")

# The runner's tests reach the database only through the API, and a browser only through pages.
_SAME_ON_ANY_DATABASE = ("tests/nexuscore/", "tests/manual/", "tests/metrics/test_in_")


def pytest_configure():
    # Before the workers start, so that they inherit it.
    shared_folder()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs that tests import make millions of objects, which no collector need look at."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that CI runs a second time, on PostgreSQL."""
    for item in items:
        uses = {"_django_db_helper", "db", "site", "transactional_db"} & set(item.fixturenames)
        is_server_test = item.nodeid.startswith(("tests/nexusweb/", "tests/contract/test_stored"))
        uses_database = uses or is_server_test or item.get_closest_marker("django_db")
        is_left_out = item.nodeid.startswith(_SAME_ON_ANY_DATABASE)
        if uses_database and not (is_left_out or item.get_closest_marker("agents")):
            item.add_marker("database")


@pytest.hookimpl(wrapper=True, specname="pytest_collection_modifyitems")
def pytest_slow_files_first(items):
    """So that the workers end together. Browsers are the slowest, and then real processes."""
    yield
    fixtures = defaultdict(set)
    for item in items:
        fixtures[item.path].update(item.fixturenames)
    slow = ("browser", "firefox", "tmp_path_factory")
    items.sort(key=lambda item: ([name not in fixtures[item.path] for name in slow], item.path))


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment):
    """In place of pytest-django's, which would migrate again in each worker."""
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        shutil.copy(migrated_database(), name)
        yield
        connection.close()
    else:
        create_on_postgres(name, migrated_database())
        yield
        connection.close()
        connection.close_pool()
        drop_on_postgres(name)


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
