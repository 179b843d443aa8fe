import codecs
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import preloaded
from tests.support.reports import failed, report
from tests.support.secrets import password
from tests.support.site import NEXUSWEB, Site

VALUE = password()


@pytest.fixture(scope="module")
def own_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("scrubbed")) as site:
        yield site


def scrub(site, *args, value=b""):
    command = [*preloaded.command(NEXUSWEB, site.env), "scrub", *args]
    done = subprocess.run(command, env=site.env, input=value, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def every_byte(site):
    if url := site.env.get("DATABASE_URL"):
        return subprocess.run(["pg_dump", url], capture_output=True, check=True).stdout
    return b"".join(path.read_bytes() for path in site.folder.rglob("*") if path.is_file())


def test_no_byte_of_the_value_remains_though_the_server_goes_on(own_site):
    token = own_site.token(scopes=["ingest", "read", "logs"])
    for revision in range(3):
        # Each revision replaces long rows, which leaves the old ones in free pages.
        fields = {"revision": revision, "task": VALUE, "details": {"x": f"{VALUE} " * 900}}
        attempts = [failed(stderr=f"OSError: bad {VALUE}")]
        runs = [report(f"r{n}", "failed", attempts=attempts, **fields) for n in range(25)]
        own_site.post("/api/v1/batches", token, {"runs": runs})
    assert VALUE.encode() in every_byte(own_site)

    sent = 0
    with ThreadPoolExecutor(1) as pool:
        # As Notepad saves it.
        scrubbing = pool.submit(scrub, own_site, value=codecs.BOM_UTF8 + VALUE.encode() + b"\r\n")
        while not scrubbing.done() and sent < 200:
            assert own_site.post("/api/v1/runs", token, report(f"new{sent}")).status_code == 201
            sent += 1
    code, output = scrubbing.result()

    assert code == 0, output
    assert "runs: 25" in output
    assert "Backups" in output
    assert ("VACUUM FULL" in output) == ("DATABASE_URL" in own_site.env)
    assert VALUE[:8].encode() not in every_byte(own_site) + output.encode()
    assert own_site.get("/api/v1/metrics/summary", token).json()["runs"]["total"] == 25 + sent
    own_site.manage("rollups", "--check")


def test_an_argument_is_refused_and_not_repeated(own_site):
    code, output = scrub(own_site, VALUE)
    assert (code, "cannot be an argument" in output, VALUE in output) == (1, True, False)


def test_a_terminal_is_asked_and_does_not_show_the_value(own_site):
    ours, theirs = pty.openpty()
    command = [NEXUSWEB, "scrub", "--dry-run"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, env=own_site.env, start_new_session=True, **streams) as process:
        os.close(theirs)
        shown = b""
        while b"Value to remove" not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, password(1).encode() + b"\n")
        while b"Would change nothing." not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    assert (process.returncode, password(1).encode() in shown) == (0, False)
