import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import anthropic
import openai
import pytest

from nexuscore import ModelTimeoutError, record_run, retry
from nexuscore.reporting.client import Client
from nexuscore.reporting.outbox import Outbox
from nexuscore.reporting.settings import Settings
from tests.support.provider import Provider, answer, throttle


@pytest.fixture(scope="module")
def token(site):
    return site.token("recorded-runs")


@pytest.fixture
def client(site, token, monkeypatch):
    monkeypatch.setenv("NEXUS_URL", site.url)
    monkeypatch.setenv("NEXUS_TOKEN", token)
    monkeypatch.delenv("NEXUS_REPORT_TIMEOUT_SEC")
    return Client(Settings.from_environment())


@pytest.mark.parametrize("sdk", [openai.OpenAI, anthropic.Anthropic])
def test_recovered_run_is_a_success_with_its_retries(client, sdk):
    with (
        Provider(throttle(), throttle(), answer()) as provider,
        sdk(base_url=provider.url, api_key="test", max_retries=0) as llm,
        record_run(task="recovers") as run,
    ):
        create = llm.chat.completions.create if sdk is openai.OpenAI else llm.messages.create
        retry(create, base_delay=0)(model="gpt-4.1", messages=[], max_tokens=9)
    stored = client.run(run.run_id)
    assert (stored["outcome"], stored["retry_count"], stored["url"]) == ("succeeded", 2, run.url)
    assert (stored["last_error_class"], stored["model"]) == ("rate_limit", "gpt-4.1")
    assert (stored["input_tokens"], stored["output_tokens"]) == (10, 5)


def test_run_id_used_again_on_a_new_machine_that_may_only_ingest_adds_to_the_run(
    client, site, state_dir, monkeypatch
):
    monkeypatch.setenv("NEXUS_TOKEN", site.token("recorded-runs", ["ingest"]))

    @retry(base_delay=0)
    def step():
        raise ModelTimeoutError

    for _ in range(2):
        with pytest.raises(ModelTimeoutError), record_run(run_id="nightly/../1 ü?"):
            step()
        shutil.rmtree(state_dir)
    stored = client.run("nightly/../1 ü?")
    assert [attempt["call"] for attempt in stored["attempts"]] == [1, 1, 1, 2, 2, 2]
    assert (stored["retry_count"], len(stored["details"]["error_summary"])) == (4, 6)


def test_run_id_used_again_while_the_server_is_away_continues(client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NEXUS_URL", "not an address")
        for _ in range(2):
            with record_run(run_id="while-away") as run:
                run.context.retry_count = 2
    waiting = [path.read_bytes() for path in Outbox(Settings.from_environment()).own.waiting()]
    client.send(waiting[::-1])
    stored = client.run("while-away")
    first = datetime.fromisoformat(json.loads(waiting[0])["started_at"])
    assert abs(datetime.fromisoformat(stored["started_at"]) - first) < timedelta(milliseconds=1)
    assert stored["details"]["retry_count"] == 4


def test_runners_of_one_run_never_share_a_call(client):
    def work(_):
        with record_run(run_id="together"):
            retry(lambda: None, stage="agent")()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(20)))
    assert sorted(each["call"] for each in client.run("together")["attempts"]) == [*range(1, 21)]


def test_flushes_that_share_an_outbox_deliver_each_report(client, monkeypatch, state_dir):
    with monkeypatch.context() as patch:
        patch.setenv("NEXUS_URL", "not an address")
        for _ in range(5):
            with record_run(task="queued"):
                pass
    command = [sys.executable, "-m", "nexuscore", "flush"]
    flushes = [subprocess.Popen(command) for _ in range(2)]
    assert [flush.wait() for flush in flushes] == [0, 0]
    assert len(client.get("runs", {"task": "queued", "limit": 50})["items"]) == 5
    assert not list(state_dir.rglob("waiting/*"))
