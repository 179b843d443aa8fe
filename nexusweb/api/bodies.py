"""Reading a request's body: plain or compressed, sized or chunked, and never past the limit."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable
from threading import Lock
from typing import IO, Any

from django.db import connection
from django.http import HttpRequest

from nexuscore.reporting.wire import MAX_BODY_BYTES, MAX_JSON_DEPTH, MAX_JSON_VALUES
from nexusweb.api.problems import Problem, unprocessable

_TOO_LARGE = f"The body must be at most {MAX_BODY_BYTES // 2**20} MiB, after decompression."
_LARGE = 4 * 2**20
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
# A small body can unpack to the limit, so each process unpacks one at a time.
_UNPACKING = Lock()


def read_json(request: HttpRequest) -> Any:
    body = read_body(request)
    try:
        with _UNPACKING:
            _check_values(body)
            return json.loads(body, object_hook=_sharing_texts() if len(body) > _LARGE else None)
    except RecursionError:
        detail = f"The body nests too deeply; a report may be {MAX_JSON_DEPTH} levels deep"
        raise unprocessable([{"pointer": "#", "detail": detail}]) from None
    except UnicodeDecodeError as error:
        raise Problem(400, f"The body must be UTF-8; byte {error.start} is not.") from None
    except ValueError as error:
        raise Problem(400, f"The body must be JSON. {error}.") from None


def _sharing_texts() -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Half a million steps repeat a few words, and a copy for each would double their size."""
    seen: dict[str, str] = {}

    def share(fields: dict[str, Any]) -> dict[str, Any]:
        for name in fields.keys() & ("type", "status", "name"):
            if isinstance(text := fields[name], str):
                fields[name] = seen.setdefault(text, text)
        return fields

    return share


def read_body(request: HttpRequest) -> bytes:
    encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
    if encoding not in _DECODERS:
        accepted = ", ".join(_DECODERS)
        detail = f"Content-Encoding must be one of {accepted}."
        raise Problem(415, detail, headers={"Accept-Encoding": accepted})
    sent = _within_limit(_read_as_sent(request))
    try:
        with _UNPACKING:
            return _within_limit(_DECODERS[encoding](sent))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Problem(400, f"The body is not whole {encoding}, as Content-Encoding says.") from None


def _read_as_sent(request: HttpRequest) -> bytes:
    promised = int(request.META.get("CONTENT_LENGTH") or 0)
    if promised > MAX_BODY_BYTES:
        raise Problem(413, _TOO_LARGE)
    # An upload may stall, and must not keep one of the pool's few connections meanwhile.
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()
    # Django reads only as far as Content-Length, which a chunked request lacks.
    chunked = not promised and request.META.get("wsgi.input_terminated")
    stream: IO[bytes] | HttpRequest = request.META["wsgi.input"] if chunked else request
    try:
        body = stream.read(MAX_BODY_BYTES + 1)
    except OSError:
        raise Problem(408, "The body stopped arriving. Send the request again.") from None
    if len(body) < promised:
        raise Problem(400, "The body is shorter than its Content-Length.")
    return body


def _within_limit(body: bytes) -> bytes:
    if len(body) > MAX_BODY_BYTES:
        raise Problem(413, _TOO_LARGE)
    return body


def _check_values(body: bytes) -> None:
    """Parsed, a body of nothing but tiny values would take thirty times its size."""
    if (
        _separators(body) > MAX_JSON_VALUES
        and _separators(_STRING.sub(b"", body)) > MAX_JSON_VALUES
    ):
        raise Problem(413, f"The body must hold at most {MAX_JSON_VALUES:,} JSON values.")


def _separators(body: bytes) -> int:
    return sum(map(body.count, b",[{"))


def _gunzip(body: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(body, MAX_BODY_BYTES + 1)
    if not inflater.eof and len(inflated) <= MAX_BODY_BYTES:
        raise EOFError
    return inflated


_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": _gunzip,
    "deflate": _inflate,
    "identity": bytes,
}
