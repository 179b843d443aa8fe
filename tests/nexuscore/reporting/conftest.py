import pytest

from tests.support.inbox import Inbox
from tests.support.secrets import nexus_token


@pytest.fixture(autouse=True)
def state_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("NEXUS_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("NEXUS_TOKEN", nexus_token())
    monkeypatch.setenv("NEXUS_REPORT_TIMEOUT_SEC", "1")
    monkeypatch.delenv("NEXUS_URL", raising=False)
    return tmp_path / "state"


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("NEXUS_URL", inbox.url)
        yield inbox
