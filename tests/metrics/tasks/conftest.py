from functools import partial

import pytest

from tests.support.members import admin, viewer
from tests.support.pages import Shown

__all__ = ["admin", "viewer"]


@pytest.fixture
def show(viewer):
    return partial(Shown, viewer)
