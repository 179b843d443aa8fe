import socket
import threading

import pytest

from nexuscore.reporting.client import Client, ServerError
from nexuscore.reporting.settings import Settings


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
