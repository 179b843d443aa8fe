from functools import partial

import pytest

from tests.support.pages import Shown
from tests.support.people import person, signed_in


@pytest.fixture
def viewer(project):
    return signed_in(person("vera", project=project, role="viewer"))


@pytest.fixture
def show(viewer):
    return partial(Shown, viewer)
