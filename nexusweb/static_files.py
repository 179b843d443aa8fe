"""Static files, served straight from the installed packages with nothing to collect."""

import gzip
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.files.storage import FileSystemStorage, Storage
from django.http import HttpRequest, HttpResponseBase
from whitenoise.middleware import WhiteNoiseMiddleware

_FOREVER = "public, max-age=31536000, immutable"
_COMPRESSIBLE = (".css", ".js", ".json", ".svg")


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


class VersionedStorage(FileSystemStorage):
    """Puts a hash of each file in its URL, so that an upgrade changes the URL."""

    def url(self, name: str | None) -> str:
        return f"{settings.STATIC_URL}{name}?v={_version(name)}"


class StaticFilesMiddleware(WhiteNoiseMiddleware):  # type: ignore[misc]
    """Adds the long caching and compression that WhiteNoise has only for collected files."""

    def serve(self, static_file: Any, request: HttpRequest) -> HttpResponseBase:
        name = request.path_info.removeprefix(self.static_prefix)
        response = super().serve(static_file, request)
        # A module that another imports has no hash in its URL, and is revalidated instead.
        is_current = request.GET.get("v") == _version(name)
        response["Cache-Control"] = _FOREVER if is_current else "no-cache"
        response["Vary"] = "Accept-Encoding"
        has_body = request.method == "GET" and response.status_code == 200
        wants_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        if has_body and wants_gzip and name.endswith(_COMPRESSIBLE):
            response.streaming_content = [_compressed(name)]
            response["Content-Length"] = len(_compressed(name))
            response["Content-Encoding"] = "gzip"
        return response  # type: ignore[no-any-return]


@cache
def _version(name: str) -> str:
    return hashlib.sha256(_content(name)).hexdigest()[:12]


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_content(name), compresslevel=6, mtime=0)


def _content(name: str) -> bytes:
    path = finders.find(name)
    return Path(path).read_bytes() if path else b""
