"""Brings the translation catalogues up to date with the source. Run it with `make messages`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polib

from nexuscore.diagnosis.rule import built_in_rules
from nexuscore.taxonomy import ALL_CLASSES, FAMILY_NAMES

ROOT = Path(__file__).resolve().parents[2]
CATALOGUES = sorted(ROOT.glob("nexusweb/locale/*/LC_MESSAGES/django.po"))
SOURCES = ("metrics", "nexusweb", "runs", "templates")
MAKEMESSAGES = (sys.executable, "-m", "django", "makemessages", "--no-location", "--no-obsolete")


def refreshed(catalogue: Path) -> polib.POFile:
    """The catalogue with exactly today's strings. New ones are empty and changed ones fuzzy."""
    # makemessages writes beside the files that it reads, so it is given a copy, and no settings
    # that would lead it back here.
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    with TemporaryDirectory() as folder:
        copy = Path(folder)
        _copy_sources(copy)
        locale = (copy / "nexusweb" / "locale").rename(copy / "locale")
        language = catalogue.parents[1].name
        subprocess.run([*MAKEMESSAGES, "-v0", "-l", language], cwd=copy, env=env, check=True)
        messages = polib.pofile(locale / language / "LC_MESSAGES" / "django.po", wrapwidth=0)
    messages.metadata.pop("POT-Creation-Date", None)
    return messages


def _copy_sources(copy: Path) -> None:
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    # The runner cannot import Django to mark these, but the pages translate them.
    texts = [text for c in ALL_CLASSES.values() for text in (c.name, c.meaning, c.advice)]
    texts += [*FAMILY_NAMES.values(), *(r.advice for r in built_in_rules().values() if r.advice)]
    marked = "".join(f"gettext_noop({text!r})\n" for text in texts)
    (copy / "nexusweb" / "error_classes.py").write_text(marked, encoding="utf-8")


if __name__ == "__main__":
    for catalogue in CATALOGUES:
        messages = refreshed(catalogue)
        messages.save(catalogue)
        waiting = sum(not entry.translated() for entry in messages)
        print(f"{catalogue.relative_to(ROOT)}: {waiting} of {len(messages)} strings to translate")
