import pytest

from tests.real_agents import recordings


@pytest.fixture(params=["recorded", pytest.param("live", marks=pytest.mark.agents)])
def scenario(request, tmp_path_factory):
    """From a scenario's name to its recording, or to the same from running it now."""
    if request.param == "recorded":
        return recordings.load
    return lambda name: recordings.record(name, tmp_path_factory.mktemp("home"))
