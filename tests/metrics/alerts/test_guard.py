"""Only loopback is connected to. Other addresses are mere values, and no name is looked up."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from ipaddress import ip_address, ip_network

import pytest
from django.core.exceptions import ValidationError

from metrics.alerts.channels import guard, posting
from metrics.alerts.channels.kind import Undelivered
from nexusweb import environment
from tests.support.provider import Provider, Reply

LOOPBACK, PUBLIC = ip_address("127.0.0.1"), ip_address("93.184.216.34")


def failure_of(url):
    with pytest.raises(Undelivered) as caught:
        posting.post(url, b"{}", {})
    return caught.value


@pytest.fixture
def lookups(monkeypatch):
    """Every name means loopback."""
    asked = []
    monkeypatch.setattr(guard, "resolve", lambda host: asked.append(host) or [LOOPBACK])
    return asked


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1"),
        *("fec0::1", "ff0e::1", "::ffff:127.0.0.1", f"::ffff:{PUBLIC}", "::10.1.2.3"),
        *("64:ff9b::10.1.2.3", "2002:a01:203::1"),
    ],
)
def test_one_address_that_is_not_public_rules_out_a_host(address):
    assert guard.refusal([PUBLIC, ip_address(address)], scheme="https") == guard.PRIVATE


def test_public_addresses_need_https():
    addresses = [PUBLIC, ip_address("2606:2800:220:1::1")]
    assert guard.refusal(addresses, scheme="https") is None
    assert guard.refusal(addresses, scheme="http") == guard.UNENCRYPTED


def test_the_operator_allows_only_the_networks_named(settings, monkeypatch):
    monkeypatch.setenv("NEXUS_ALERT_NETWORKS", "10.2.0.0/16, ::1")
    settings.ALERT_NETWORKS = environment.alert_networks()
    assert guard.refusal([ip_address("10.2.3.4"), ip_address("::1")], scheme="http") is None
    assert guard.refusal([ip_address("10.3.0.1")], scheme="http") == guard.PRIVATE
    monkeypatch.setenv("NEXUS_ALERT_NETWORKS", "yes")
    with pytest.raises(environment.SettingError, match=r"NEXUS_ALERT_NETWORKS.*'yes'"):
        environment.alert_networks()


@pytest.mark.parametrize(
    "text",
    [
        *("hooks.test/x", "ftp://hooks.test/", "https://", "https://hooks.test:port/"),
        *("https://a b/", "https://a..b/", "https://[::1", "https://hooks.test/\r\nX: 1"),
        *("https://ada@hooks.test/", "https://127.0.0.1/", "https://[::1]/"),
    ],
)
def test_a_bad_address_is_refused_as_it_is_typed(text):
    with pytest.raises(ValidationError):
        guard.validate_url(text)


def test_loopback_gets_nothing_unless_it_is_allowed(receiver, settings):
    settings.ALERT_NETWORKS = [ip_network("127.0.0.2")]
    assert failure_of(receiver.url).problem == guard.PRIVATE
    assert receiver.requests == []


def test_a_name_is_judged_by_its_address(receiver, settings, lookups):
    settings.ALERT_NETWORKS = []
    assert failure_of(receiver.url.replace("127.0.0.1", "hooks.test")).problem == guard.PRIVATE
    assert receiver.requests == []


def test_the_address_that_was_checked_is_used_with_no_proxy(receiver, lookups, monkeypatch):
    url = receiver.url.replace("127.0.0.1", "hooks.test")
    with Provider() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        posting.post(url, b"{}", {})
    assert (lookups, proxy.requests) == (["hooks.test"], [])
    assert receiver.requests[0].headers["host"] == url.removeprefix("http://")


def test_a_redirect_is_not_followed(receiver):
    receiver.script(Reply(307, headers={"Location": f"{receiver.url}/elsewhere"}), Reply(200))
    assert failure_of(receiver.url).status == 307
    assert len(receiver.requests) == 1


def test_the_body_of_an_answer_is_not_read(receiver):
    receiver.script(Reply(200, "ok", cut=True))
    posting.post(receiver.url, b"{}", {})
    assert len(receiver.requests) == 1


def test_an_answer_that_trickles_is_cut_off(receiver, monkeypatch):
    monkeypatch.setattr(posting, "TIMEOUT_S", 0.3)
    sent = []

    def trickle():
        with server.accept()[0] as client, suppress(OSError):
            for byte in b"HTTP/1.1" + b" " * 200:
                sent.append(client.send(bytes([byte])))
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=trickle)
        thread.start()
        failure = failure_of(f"http://127.0.0.1:{server.getsockname()[1]}/")
        thread.join()
    assert not failure.is_final
    assert len(sent) < 200


def test_the_certificate_must_be_that_of_the_name(receiver, lookups, monkeypatch, tmp_path):
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hooks.test -addext"
    arguments = ["subjectAltName=DNS:hooks.test", "-out", pem, "-keyout", key]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    secure = Provider(Reply(200))
    secure._server.socket = context.wrap_socket(secure._server.socket, server_side=True)
    with secure:
        port = secure.url.rpartition(":")[2]
        posting.post(f"https://hooks.test:{port}/", b"{}", {})
        assert "TLS" in failure_of(f"https://other.test:{port}/").problem
    assert len(secure.requests) == 1


def test_a_retry_after_can_be_a_date(receiver):
    dates = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    receiver.script(Reply(429, headers=dates))
    assert failure_of(receiver.url).retry_after_s == pytest.approx(600, abs=30)


def test_plain_http_loads_no_certificates(receiver, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such/file")
    posting.post(receiver.url, b"{}", {})
    assert len(receiver.requests) == 1
