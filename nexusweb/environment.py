"""Reading the site's environment variables. A bad one gets a single line that names the fix."""

import os
import secrets
import sqlite3
import tempfile
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from zoneinfo import ZoneInfo

import dj_database_url
from django.http.request import split_domain_port

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SMTP_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_MIN_KEY_LENGTH = 50
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_CLIENT_AUTH_METHODS = ("client_secret_basic", "client_secret_post")
# The last one lets the write-ahead log shrink again after a burst.
_SQLITE_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", f"journal_size_limit={2**24}")


class SettingError(Exception):
    """Not Django's ImproperlyConfigured, which its command runner hides for a while."""


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def data_dir() -> Path:
    folder = Path(variable("NEXUS_DATA_DIR") or "~/.local/share/nexus").expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise _unusable_folder(folder, error) from error
    return folder


def secret_key(folder: Path) -> str:
    key = variable("NEXUS_SECRET_KEY") or _stored_key(folder / "secret-key")
    if len(key) < _MIN_KEY_LENGTH:
        raise SettingError(
            f"The secret key is shorter than {_MIN_KEY_LENGTH} characters. Set NEXUS_SECRET_KEY "
            f"to the output of `openssl rand -hex 32`, or unset it and delete {folder}/secret-key."
        )
    return key


def _stored_key(file: Path) -> str:
    try:
        if not file.exists():
            _publish_key(file)
        return file.read_text().strip()
    except OSError as error:
        raise _unusable_folder(file.parent, error) from error


def _publish_key(file: Path) -> None:
    # A link appears whole and never replaces a file, so racing processes agree on one key.
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(48), file=draft, flush=True)
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)


def _unusable_folder(folder: Path, error: OSError) -> SettingError:
    return SettingError(
        f"Cannot use the data folder {folder}: {error.strerror}. "
        "Set NEXUS_DATA_DIR to a folder that this user may read and write."
    )


def time_zone() -> str:
    name = variable("NEXUS_TIME_ZONE") or "UTC"
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise SettingError(
            f"NEXUS_TIME_ZONE is {name!r}, which is no time zone. "
            "Use a name such as UTC, Europe/London or Asia/Tokyo."
        ) from None
    return name


def base_url() -> str:
    """The site's public address as a browser would write it, with no final slash."""
    if not (text := variable("NEXUS_BASE_URL")):
        return ""
    url = _split(text)
    plain = text.isascii() and not set(text) & set(" ?#@%")
    if not (url and plain and url.scheme in _DEFAULT_PORTS and split_domain_port(url.netloc)[0]):
        raise SettingError(
            "NEXUS_BASE_URL is not a plain http or https address. Set it to the one that people "
            "open, such as https://nexus.example.com or https://example.com/nexus."
        )
    host = url.netloc.lower().removesuffix(f":{_DEFAULT_PORTS[url.scheme]}")
    return f"{url.scheme}://{host}{url.path.rstrip('/')}"


def database(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3"}
    config["NAME"] = str(folder / "nexus.sqlite3")
    if url := variable("DATABASE_URL"):
        config = _parse_database_url(url)
    options = config.get("OPTIONS", {})
    if config["ENGINE"].endswith("sqlite3"):
        _check_sqlite_version()
        options |= {
            "transaction_mode": "IMMEDIATE",
            "timeout": 10,
            "init_command": ";".join(f"PRAGMA {pragma}" for pragma in _SQLITE_PRAGMAS),
        }
        return config | {"OPTIONS": options, "CONN_MAX_AGE": None, "ENGINE": "nexusweb.sqlite3"}
    pool = {"min_size": 1, "max_size": 16, "timeout": 5, "reconnect_timeout": 3}
    options = {"connect_timeout": 5, **options, "pool": pool}
    # PgBouncer may give each transaction another connection, and a cursor cannot follow.
    config["DISABLE_SERVER_SIDE_CURSORS"] = True
    return config | {"OPTIONS": options, "ENGINE": "nexusweb.postgresql"}


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise SettingError(
            f"Nexus needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python "
            f"has {sqlite3.sqlite_version}. Use a newer Python, or set DATABASE_URL to PostgreSQL."
        )


def _parse_database_url(url: str) -> dict[str, Any]:
    with suppress(ValueError):
        config = dict(dj_database_url.parse(url))
        if str(config["ENGINE"]).endswith((".postgresql", ".sqlite3")) and config["NAME"]:
            return config
    # The value is not repeated, because it may hold a password.
    raise SettingError(
        "DATABASE_URL cannot be read. Write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, "
        "with special characters percent-encoded, or unset it to use SQLite."
    )


def mail_server() -> dict[str, Any]:
    """Django's mail settings. An empty `EMAIL_HOST` means that the site sends no mail."""
    if not (text := variable("NEXUS_SMTP_URL")):
        return {"EMAIL_HOST": ""}
    url = _split(text)
    if not url or url.scheme not in _SMTP_PORTS:
        raise SettingError(
            "NEXUS_SMTP_URL cannot be read. Write it as smtp+starttls://USER:PASSWORD@HOST:587 "
            "(or smtps://, or smtp:// for no encryption), with special characters percent-encoded."
        )
    return {
        "EMAIL_HOST": url.hostname,
        "EMAIL_PORT": url.port or _SMTP_PORTS[url.scheme],
        "EMAIL_HOST_USER": unquote(url.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(url.password or ""),
        "EMAIL_USE_TLS": url.scheme == "smtp+starttls",
        "EMAIL_USE_SSL": url.scheme == "smtps",
    }


def alert_networks() -> list[IPv4Network | IPv6Network]:
    """The private networks that alerts may be posted to."""
    parts = variable("NEXUS_ALERT_NETWORKS").replace(",", " ").split()
    try:
        return [ip_network(part) for part in parts]
    except ValueError as error:
        raise SettingError(
            f"NEXUS_ALERT_NETWORKS cannot be read: {error}. List addresses or networks, "
            "such as 127.0.0.1, 10.2.0.0/16."
        ) from None


def openid_provider() -> dict[str, Any] | None:
    """The single sign-on provider, in django-allauth's terms."""
    names = ["NEXUS_OIDC_ISSUER", "NEXUS_OIDC_CLIENT_ID", "NEXUS_OIDC_CLIENT_SECRET"]
    issuer, client_id, secret = values = [variable(name) for name in names]
    if not any(values):
        return None
    if not all(values) or not _split(issuer):
        raise SettingError(
            "Single sign-on needs all of NEXUS_OIDC_ISSUER (such as https://id.example.com), "
            "NEXUS_OIDC_CLIENT_ID and NEXUS_OIDC_CLIENT_SECRET. Set all three, or none."
        )
    # Left empty, the provider's metadata decides.
    if (method := variable("NEXUS_OIDC_AUTH_METHOD")) not in ("", *_CLIENT_AUTH_METHODS):
        raise SettingError(f"NEXUS_OIDC_AUTH_METHOD must be {' or '.join(_CLIENT_AUTH_METHODS)}.")
    settings = {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True}
    return {
        "provider_id": "sso",
        "name": variable("NEXUS_OIDC_NAME") or urlsplit(issuer).hostname,
        "client_id": client_id,
        "secret": secret,
        "settings": settings | ({"token_auth_method": method} if method else {}),
    }


def _split(text: str) -> SplitResult | None:
    """The parts of a URL, if it has a host and a usable port."""
    with suppress(ValueError):
        url = urlsplit(text)
        if url.hostname and url.port != 0:
            return url
    return None
