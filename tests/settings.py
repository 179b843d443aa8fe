"""The site's settings, with a data folder that goes when the tests end."""

import atexit
import os
import shutil
import tempfile

os.environ["NEXUS_DATA_DIR"] = tempfile.mkdtemp(prefix="nexus-tests-")
atexit.register(shutil.rmtree, os.environ["NEXUS_DATA_DIR"], ignore_errors=True)

from nexusweb.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
