import gzip
import socket
import threading

import pytest

from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.settings import Settings
from tests.support.slow_link import slow_tls_link


def test_answer_that_comes_before_the_body_is_read_is_heard(tmp_path):
    def refuse(listener):
        with listener.accept()[0] as connection:
            connection.recv(1024)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=[listener]).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(ServerError, match="HTTP 413"):
            Client(Settings(url, "t", tmp_path)).send([bytes(2**24)])


def test_proxy_of_the_environment_is_used(inbox, monkeypatch):
    monkeypatch.setenv("http_proxy", inbox.url)
    monkeypatch.setenv("no_proxy", "")
    Client(Settings.from_environment()).project()
    assert inbox.requests[0].path == f"{inbox.url}/api/v1/project"


def test_proxy_for_all_schemes_is_used_unless_the_host_is_excepted(inbox, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", inbox.url)
    for excepted in ("", "127.0.0.1"):
        monkeypatch.setenv("no_proxy", excepted)
        Client(Settings.from_environment()).project()
    paths = [each.path for each in inbox.requests]
    assert paths == [f"{inbox.url}/api/v1/project", "/api/v1/project"]


@pytest.mark.parametrize("scheme", ["https", "socks5"])
def test_nothing_goes_in_the_clear_to_a_proxy_of_another_kind(inbox, monkeypatch, scheme):
    monkeypatch.setenv("http_proxy", inbox.url.replace("http", scheme))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ServerError, match=r"SSL|SOCKS"):
        Client(Settings.from_environment()).project()
    assert not inbox.requests


def test_only_a_trusted_certificate_is_accepted(inbox, tmp_path, monkeypatch):
    with slow_tls_link(inbox.url, tmp_path, delay_s=0) as env:
        monkeypatch.setenv("NEXUS_URL", env["NEXUS_URL"])
        client = Client(Settings.from_environment())
        with pytest.raises(ServerError, match="CERTIFICATE_VERIFY_FAILED") as untrusted:
            client.project()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        with pytest.raises(ServerError, match="certificates cannot be read") as unread:
            client.project()
        assert (untrusted.value.trouble, unread.value.trouble, inbox.requests) == ("url", "url", [])
        monkeypatch.setenv("SSL_CERT_FILE", str(env["SSL_CERT_FILE"]))
        assert client.project()["uid"]


def test_a_compressed_answer_is_read(tmp_path):
    def answer(listener):
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n")
            connection.sendall(gzip.compress(b'{"uid": "u"}'))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=[listener]).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert Client(Settings(url, "t", tmp_path)).project() == {"uid": "u"}


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:x", "http://127.0.0.1:70000"])
def test_a_bad_address_is_not_waited_for(url, tmp_path):
    with pytest.raises(ServerError) as raised:
        Client(Settings(url, "t", tmp_path)).project()
    assert raised.value.trouble == "url"
