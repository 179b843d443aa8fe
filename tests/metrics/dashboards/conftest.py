from functools import partial

import pytest

from tests.support.members import engineer, viewer
from tests.support.pages import Shown

__all__ = ["engineer", "viewer"]


@pytest.fixture
def show(viewer):
    return partial(Shown, viewer)
