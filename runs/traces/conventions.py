"""Reads the GenAI and OpenInference conventions. An attribute that is not named here is dropped."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

from nexuscore import foreign_json
from nexuscore.evidence.truncate import cut
from nexuscore.foreign_json import parse
from nexuscore.redaction import redact_sensitive_text
from nexuscore.reporting.values import storable
from nexuscore.text import plain_text, printable
from runs.traces.spans import Attributes, Role, SentSpan, Span

# By `gen_ai.operation.name`, or by `openinference.span.kind` in lower case.
_ROLES: dict[str, tuple[Role, str]] = {
    "chat": ("model", "chat"),
    "text_completion": ("model", "chat"),
    "generate_content": ("model", "chat"),
    "llm": ("model", "chat"),
    "embeddings": ("model", "embeddings"),
    "embedding": ("model", "embeddings"),
    "execute_tool": ("tool", "tool"),
    "tool": ("tool", "tool"),
    "invoke_agent": ("agent", "agent"),
    "invoke_workflow": ("agent", "agent"),
    "agent": ("agent", "agent"),
}
_NAMES = {"tool": ("gen_ai.tool.name", "tool.name"), "agent": ("gen_ai.agent.name", "agent.name")}
_MODEL = ("gen_ai.response.model", "llm.model_name", "embedding.model_name")
_REQUESTED_MODEL = "gen_ai.request.model"
_SERVICE_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
# LangGraph raises these to wait for a person, or to hand over to another graph.
_NOT_ERRORS = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")
_TOKENS = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
        "llm.token_count.prompt_details.cache_write",
    ),
}
_RUN_FIELDS = {
    "agent": _NAMES["agent"],
    "agent_version": ("gen_ai.agent.version", "service.version"),
    "service": ("service.name",),
    "environment": ("deployment.environment.name", "deployment.environment"),
    "host": ("host.name",),
    "repo": ("vcs.repository.name", "vcs.repository.url.full"),
    "branch": ("vcs.ref.head.name",),
    "commit": ("vcs.ref.head.revision",),
    "ci_url": ("cicd.pipeline.run.url.full",),
}
_MAX_NAME_CHARS = 180
# The sum over a full trace still fits a report.
_MAX_COUNT = 4 * 10**8


def read_span(sent: SentSpan) -> Span:
    attributes = sent.attributes
    role, stage = _role(sent)
    requested_model = _name(attributes, _REQUESTED_MODEL) or _invoked_model(attributes)
    model = _name(attributes, *_MODEL) or requested_model
    counts = {field: _number(attributes, *names) for field, names in _TOKENS.items()}
    tokens = {field: int(count) for field, count in counts.items() if count is not None}
    cached = tokens.get("cache_read_tokens", 0) + tokens.get("cache_write_tokens", 0)
    if cached > tokens.get("input_tokens", cached):
        # This sender's input leaves out what was cached, as Anthropic's API does.
        tokens["input_tokens"] += cached
    return Span(
        span_id=sent.span_id,
        start_us=sent.start_us,
        end_us=sent.end_us,
        name=short(sent.name),
        parent_id=sent.parent_id,
        has_remote_parent=sent.has_remote_parent,
        is_ok=sent.status == "ok",
        role=role,
        stage=stage,
        model=model,
        requested_model=requested_model,
        tokens=tokens,
        tier=_name(attributes, *_SERVICE_TIER),
        cost_usd=_number(attributes, "llm.cost.total", most=10**6),
        resends=int(_number(attributes, "http.request.resend_count") or 0),
        error=error_of(sent),
        run=run_fields({**sent.resource, **attributes}),
        scope=short(sent.scope),
        response_id=_digest(attributes.get("gen_ai.response.id")),
        is_http=not role and bool(_name(attributes, "http.request.method", "http.method")),
    )


def _invoked_model(attributes: Attributes) -> str:
    """OpenInference names the model of a failed call only among its parameters."""
    parameters = parse(str(attributes.get("llm.invocation_parameters", "")).encode()) or {}
    return short(foreign_json.text(parameters.get("model")) or "")


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:12] if value else ""


def _role(sent: SentSpan) -> tuple[Role | None, str]:
    attributes = sent.attributes
    kinds = [_name(attributes, n) for n in ("gen_ai.operation.name", "openinference.span.kind")]
    if not any(kinds) and _name(attributes, _REQUESTED_MODEL, *_MODEL):
        # Older instrumentation names a model and no operation.
        kinds = ["chat"]
    role, stage = next((_ROLES[k.lower()] for k in kinds if k.lower() in _ROLES), (None, ""))
    if role in _NAMES:
        span_name = short(sent.name).removeprefix(kinds[0]).strip()
        stage = f"{stage} {_name(attributes, *_NAMES[role]) or span_name}".strip()
    return role, stage


def error_of(sent: SentSpan) -> dict[str, str] | None:
    stated_type = str(sent.attributes.get("error.type", ""))
    if sent.status == "ok" or (sent.status == "unset" and not stated_type):
        return None
    if str(sent.exception.get("exception.type") or stated_type).endswith(_NOT_ERRORS):
        return None
    http_status = _name(sent.attributes, "http.response.status_code", "http.status_code")
    if stated_type.isdigit():
        http_status, stated_type = stated_type, ""
    message = str(sent.exception.get("exception.message") or sent.status_message)
    if http_status.startswith(("4", "5")) and http_status not in message:
        message = f"{message} (HTTP {http_status})" if message else f"HTTP {http_status}"
    if not message and stated_type == "connection_error":
        # Anthropic's SDK gives this code alone, and diagnosis goes by the words of an exception.
        message = "Connection error."
    parts = {
        "type": short(str(sent.exception.get("exception.type") or stated_type)),
        "message": cut(redacted(message)).text,
        "stacktrace": cut(redacted(str(sent.exception.get("exception.stacktrace", "")))).text,
    }
    return {name: text for name, text in parts.items() if text}


def run_fields(attributes: Attributes) -> dict[str, Any]:
    fields = {field: _name(attributes, *names) for field, names in _RUN_FIELDS.items()}
    pr_number = int(_number(attributes, "vcs.change.id") or 0)
    return {name: value for name, value in (fields | {"pr_number": pr_number}).items() if value}


def _name(attributes: Attributes, *keys: str) -> str:
    return next((short(str(attributes[key])) for key in keys if attributes.get(key)), "")


def _number(attributes: Attributes, *keys: str, most: int = _MAX_COUNT) -> float | None:
    for key in keys:
        with suppress(KeyError, ValueError):
            if 0 <= (number := float(attributes[key])) <= most:
                return number
    return None


def short(text: str) -> str:
    return _short_again(text) if len(text) <= _MAX_NAME_CHARS else _shorten(text)


def _shorten(text: str) -> str:
    return printable(redacted(text)[:_MAX_NAME_CHARS]).strip()


# Names repeat from one span to the next.
_short_again = lru_cache(maxsize=1024)(_shorten)


def redacted(text: str) -> str:
    return redact_sensitive_text(plain_text(storable(text)))
