"""`nexusweb serve` as an operator meets it, starting from an empty data folder."""

import json
import os
import socket
import stat
from contextlib import suppress

import httpx2
import pytest

from tests.support.site import Site, wait_for


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), migrated=False) as site:
        yield site


@pytest.fixture(scope="module")
def token(site):
    return site.token()


def is_alive(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def begin_report(site, token, run_id):
    """Send a report but for its last byte, which is a closing brace."""
    body = json.dumps({"run_id": run_id, "status": "succeeded"})
    upload = socket.create_connection(("127.0.0.1", site.port), 60)
    head = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
    upload.sendall(f"POST /api/v1/runs HTTP/1.1\r\n{head}\r\n\r\n{body[:-1]}".encode())
    return upload


def test_it_prints_a_setup_link_that_works(site):
    assert 'name="password1"' in httpx2.get(site.setup_link, trust_env=False).text


def test_the_secret_key_is_for_its_owner_alone(site):
    assert stat.S_IMODE((site.data_dir / "secret-key").stat().st_mode) == 0o600


def test_sigterm_finishes_the_request_in_hand_and_a_restart_changes_nothing(site, token):
    worker, link = site.worker_pid, site.setup_link
    with begin_report(site, token, "in-hand") as upload:
        # Connections are accepted in order, so the upload is in hand once this is answered.
        assert site.is_up()
        site.process.terminate()
        wait_for(lambda: not is_alive(worker))
        upload.sendall(b"}")
        assert b" 201 " in upload.recv(100)
    assert site.process.wait(60) == 0
    site.start()
    assert site.get("/api/v1/runs/in-hand", token).status_code == 200
    assert (site.setup_link, site.output.count("Migrated")) == (link, 1)


def test_help_lists_our_own_commands_with_a_line_each_and_not_djangos(site):
    ours, all_of_them = (site.manage(word).stdout for word in ("--help", "help"))
    assert "  backup       Save the whole site in one file\n" in ours
    assert ("dumpdata" in ours, "dumpdata" in all_of_them) == (False, True)
