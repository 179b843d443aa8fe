import pytest

from tests.support.site import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """One real server for all tests. Each test keeps to a project of its own."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site
