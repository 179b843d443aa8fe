"""Static files: finding Plotly's, and collecting all of them for WhiteNoise to serve."""

import hashlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.files.storage import FileSystemStorage, Storage
from django.core.management import call_command
from filelock import FileLock


class PlotlyFinder(finders.BaseFinder):
    """Finds plotly.min.js in the plotly package, without the cost of importing that."""

    def __init__(self) -> None:
        spec = find_spec("plotly")
        assert spec is not None
        self.storage = FileSystemStorage(Path(str(spec.origin)).with_name("package_data"))
        self.storage.prefix = "plotly"  # type: ignore[attr-defined]

    def find(self, path: str, find_all: bool = False, **_: Any) -> Any:
        return self.storage.path("plotly.min.js") if path == "plotly/plotly.min.js" else []

    def list(self, ignore_patterns: Any) -> Iterator[tuple[str, Storage]]:
        yield "plotly.min.js", self.storage


def collect_once() -> None:
    """Hashing and compressing take seconds, so they are done only after a file has changed."""
    folder = Path(settings.STATIC_ROOT)
    folder.mkdir(parents=True, exist_ok=True)
    record, sources = folder.with_name("sources"), "\n".join(sorted(_sources()))
    with FileLock(folder.with_name("lock")):
        is_collected = record.exists() and (folder / "staticfiles.json").exists()
        if not is_collected or record.read_text() != sources:
            record.unlink(missing_ok=True)
            call_command("collectstatic", interactive=False, clear=True, verbosity=0)
            record.write_text(sources)


def _sources() -> Iterator[str]:
    for finder in finders.get_finders():
        for name, storage in finder.list([]):
            yield f"{name} {hashlib.sha256(Path(storage.path(name)).read_bytes()).hexdigest()}"
