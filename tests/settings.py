"""The site's settings, with a data folder that goes when the tests end."""

import atexit
import os
import shutil
import tempfile

os.environ["NEXUS_DATA_DIR"] = tempfile.mkdtemp(prefix="nexus-tests-")
atexit.register(shutil.rmtree, os.environ["NEXUS_DATA_DIR"], ignore_errors=True)

from nexusweb.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Only a real server collects the static files.
STORAGES = {"staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}}
STATIC_ROOT, WHITENOISE_USE_FINDERS = None, True

_database = DATABASES["default"]  # noqa: F405
if _database["ENGINE"].endswith("sqlite3"):
    # A file, so that threads and subprocesses share it.
    _database["NAME"] = f"{DATA_DIR}/nexus.sqlite3"  # noqa: F405
    _database["OPTIONS"]["init_command"] += ";PRAGMA synchronous=OFF"
    _database["CONN_MAX_AGE"] = 0
else:
    # A name of its own, so that two test runs can share a server.
    _database["NAME"] = f"nexus_test_{os.getpid()}"
