"""OTLP's messages, in protobuf and in JSON."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from nexuscore.reporting.values import storable
from nexusweb.api.problems import Problem
from runs.traces.spans import Attributes, SentSpan

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
MAX_REQUEST_SPANS = 50_000

_IDS = {"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"}
_SCALARS = ("string_value", "int_value", "double_value", "bool_value")
_STATUSES: dict[int, Literal["ok", "error"]] = {
    trace_pb2.Status.STATUS_CODE_OK: "ok",
    trace_pb2.Status.STATUS_CODE_ERROR: "error",
}
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def read_spans(body: bytes, media_type: str) -> Iterator[SentSpan]:
    groups = _decode(ExportTraceServiceRequest(), body, media_type).resource_spans
    _check_size(sum(len(scope.spans) for group in groups for scope in group.scope_spans), "spans")
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            yield from (_span(span, resource, scope.scope.name) for span in scope.spans)


def read_logs(body: bytes, media_type: str) -> Iterator[SentSpan]:
    groups = _decode(ExportLogsServiceRequest(), body, media_type).resource_logs
    _check_size(sum(len(s.log_records) for group in groups for s in group.scope_logs), "records")
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_logs:
            yield from (_log(record, resource, scope.scope.name) for record in scope.log_records)


def _check_size(count: int, noun: str) -> None:
    if count > MAX_REQUEST_SPANS:
        raise Problem(413, f"A request may hold {MAX_REQUEST_SPANS:,} {noun} at most.")


def success(rejected: Counter[str], signal: str, media_type: str) -> bytes:
    """With nothing rejected, the answers for all three signals are the same empty message."""
    response = ExportLogsServiceResponse() if signal == "logs" else ExportTraceServiceResponse()
    if rejected:
        field = "rejected_log_records" if signal == "logs" else "rejected_spans"
        setattr(response.partial_success, field, rejected.total())
        reasons = (f"{count} rejected: {reason}" for reason, count in rejected.most_common(5))
        response.partial_success.error_message = "; ".join(reasons)
    return _encode(response, media_type)


def failure(http_status: int, detail: str, media_type: str) -> bytes:
    code = _CODES.get(http_status, code_pb2.INVALID_ARGUMENT)
    return _encode(status_pb2.Status(code=code, message=detail), media_type)


def _encode(message: Any, media_type: str) -> bytes:
    if media_type == JSON:
        return json.dumps(json_format.MessageToDict(message)).encode()
    return bytes(message.SerializeToString())


def _decode(request: Any, body: bytes, media_type: str) -> Any:
    try:
        if media_type == PROTOBUF:
            request.ParseFromString(body)
        elif isinstance(document := json.loads(body, object_hook=_as_protobuf_json), dict):
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise TypeError
    except json.JSONDecodeError as error:
        raise Problem(400, f"The body must be JSON. {error}.") from None
    except (DecodeError, json_format.ParseError, ValueError, TypeError, RecursionError):
        # The parser's own message can quote a prompt.
        detail = f"The body is not an {type(request).__name__} in {media_type}."
        raise Problem(400, detail) from None
    return request


def _as_protobuf_json(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hexadecimal, which protobuf's parser would take for base64."""
    for name, value in fields.items():
        if isinstance(value, str):
            fields[name] = _base64_id(value) if name in _IDS else storable(value)
    return fields


def _base64_id(hexadecimal: str) -> str:
    try:
        return base64.b64encode(bytes.fromhex(hexadecimal)).decode()
    except ValueError:
        # An id of one byte costs its span, where a parse error would cost the whole request.
        return base64.b64encode(b"?").decode()


def _log(record: logs_pb2.LogRecord, resource: Attributes, scope: str) -> SentSpan:
    attributes = _attributes(record.attributes)
    at_us = (record.time_unix_nano or record.observed_time_unix_nano) // 1000
    return SentSpan(
        trace_id="",
        span_id="",
        parent_id="",
        has_remote_parent=False,
        name=str(attributes.get("event.name", record.event_name)),
        start_us=at_us,
        end_us=at_us,
        status="unset",
        status_message="",
        attributes=attributes,
        exception={},
        resource=resource,
        scope=scope,
        is_log=True,
    )


def _span(span: trace_pb2.Span, resource: Attributes, scope: str) -> SentSpan:
    exceptions = [event for event in span.events if event.name == "exception"]
    return SentSpan(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex() if any(span.parent_span_id) else "",
        has_remote_parent=bool(span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
        name=span.name,
        start_us=span.start_time_unix_nano // 1000,
        end_us=span.end_time_unix_nano // 1000,
        status=_STATUSES.get(span.status.code, "unset"),
        status_message=span.status.message,
        attributes=_attributes(span.attributes),
        exception=_attributes(exceptions[-1].attributes) if exceptions else {},
        resource=resource,
        scope=scope,
    )


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    kinds = ((pair, pair.value.WhichOneof("value") or "") for pair in pairs)
    return {pair.key: getattr(pair.value, kind) for pair, kind in kinds if kind in _SCALARS}
