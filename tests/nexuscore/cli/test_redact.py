import subprocess

import pytest

from tests.support.commands import Workspace
from tests.support.secrets import github_token, password

TOKEN = github_token().encode()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def test_secrets_go_and_every_other_byte_stays(workspace):
    workspace.env["SERVICE_TOKEN"] = password()
    text = b"\xef\xbb\xbf\xff %s\r\n\x1b[1m%s\x00 no line end"
    done = workspace.nexus("redact", input=text % (TOKEN, password().encode()))
    assert done.stdout == text % (b"[REDACTED:github_token]", b"[REDACTED:known_secret]")
    assert (done.returncode, done.stderr) == (0, "")


def test_files_are_read_in_order_and_not_changed(workspace, tmp_path):
    (tmp_path / "a.log").write_bytes(TOKEN + b"\n")
    done = workspace.nexus("redact", "a.log", "-", input=b"piped\n")
    assert done.stdout == b"[REDACTED:github_token]\npiped\n"
    assert (tmp_path / "a.log").read_bytes() == TOKEN + b"\n"


def test_a_line_comes_out_at_once_and_a_key_in_two_writes_goes(workspace):
    with workspace.start("redact", stdin=subprocess.PIPE) as process:
        process.stdin.write(b"first\n" + TOKEN[:10])
        process.stdin.flush()
        assert process.stdout.readline() == b"first\n"
        assert process.communicate(TOKEN[10:])[0] == b"[REDACTED:github_token]"


def test_utf16_is_refused_rather_than_passed_on(workspace):
    done = workspace.nexus("redact", input=TOKEN.decode().encode("utf-16"))
    assert (done.returncode, done.stdout) == (2, b"")
    assert "Convert it to UTF-8" in done.stderr


def test_a_missing_file_is_named(workspace):
    done = workspace.nexus("redact", "absent.log")
    assert (done.returncode, "absent.log" in done.stderr) == (2, True)
