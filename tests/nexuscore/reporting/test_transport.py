import socket
import threading

from nexuscore.reporting.client import exchange


def test_answer_that_comes_before_the_body_is_read_is_heard():
    def refuse(listener):
        with listener.accept()[0] as connection:
            connection.recv(1024)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=[listener]).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        assert exchange(url, headers={}, body=bytes(2**24), timeout_s=30).status == 413


def test_proxy_of_the_environment_is_used(inbox, monkeypatch):
    monkeypatch.setenv("http_proxy", inbox.url)
    monkeypatch.setenv("no_proxy", "")
    exchange(f"{inbox.url}/project", headers={}, body=None, timeout_s=30)
    assert inbox.requests[0].path == f"{inbox.url}/project"
