import logging
import secrets

from django.conf import settings
from django.utils.module_loading import import_string


def logged(message, error=None):
    formatter = import_string(settings.LOGGING["formatters"]["redacting"]["class"])()
    exc_info = error and (type(error), error, None)
    return formatter.format(logging.makeLogRecord({"msg": message, "exc_info": exc_info}))


def test_a_credential_in_a_traceback_is_removed():
    token = f"nxs_{secrets.token_urlsafe(32)}"
    line = logged("A request failed", ValueError(f"bad value {token}"))
    assert "ValueError: bad value" in line
    assert token not in line


def test_the_servers_own_secrets_are_removed_whatever_their_shape(monkeypatch):
    secret = secrets.token_hex(8)
    monkeypatch.setenv("NEXUS_OIDC_CLIENT_SECRET", secret)
    assert secret not in logged(f"The provider did not like {secret}")


def test_a_link_that_opens_an_account_is_cut_short():
    line = logged(f"Service Unavailable: /accounts/invitation/{secrets.token_hex(4)}/")
    assert line.endswith("/accounts/invitation/…")
