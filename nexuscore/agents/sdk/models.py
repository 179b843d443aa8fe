"""The models that an agent can ask: OpenAI-compatible endpoints, Anthropic, or any function."""

import contextvars
import functools
import importlib
import importlib.util
import inspect
import os
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar

from nexuscore.core.errors import (
    InvalidModelOutputError,
    ModelAuthError,
    ModelConnectionError,
    ModelTimeoutError,
)

_JSON_ONLY = "Answer with JSON only."
_ANTHROPIC_MAX_TOKENS = 8192
_CUT_STREAM = "the stream ended before the answer was complete"


@dataclass(frozen=True)
class Question:
    prompt: str
    system_prompt: str = ""
    as_json: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def instructions(self) -> str:
        return "\n\n".join(filter(None, [self.system_prompt, _JSON_ONLY if self.as_json else ""]))


class Model(ABC):
    name: str | None = None

    @abstractmethod
    def ask(self, question: Question, timeout_s: float | None) -> object:
        """Make one request, and return the text or the SDK's response."""


class _SdkModel(Model):
    """`client` is one of the SDK's, or else one is made from `client_options` and the environment.

    The SDK's own retries are switched off either way.
    """

    package: ClassVar[str]

    def __init__(self, name: str, *, client: Any = None, **client_options: Any) -> None:
        if client is None and importlib.util.find_spec(self.package) is None:
            raise ImportError(f"{name} needs its SDK: pip install {self.package}")
        self.name = name
        self._given = client
        self._client_options = client_options

    def ask(self, question: Question, timeout_s: float | None) -> object:
        # The SDK is loaded first, so that the time limit covers only the request.
        endpoint = self._endpoint
        limit = {} if timeout_s is None else {"timeout": timeout_s}
        options = {"model": self.name, **limit, **question.options}
        return _within(timeout_s, lambda: self._request(endpoint, question, options))

    @functools.cached_property
    def _endpoint(self) -> Any:
        if self._given is not None:
            return self._endpoint_of(self._given.with_options(max_retries=0))
        sdk = importlib.import_module(self.package)
        return self._endpoint_of(self._connect(sdk, self._client_options | {"max_retries": 0}))

    @abstractmethod
    def _connect(self, sdk: Any, options: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _endpoint_of(self, client: Any) -> Any: ...

    @abstractmethod
    def _request(self, endpoint: Any, question: Question, options: dict[str, Any]) -> object: ...


class OpenAIModel(_SdkModel):
    """Any Chat Completions endpoint. It reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`."""

    package = "openai"

    def _connect(self, sdk: Any, options: dict[str, Any]) -> Any:
        if not options.get("api_key") and not os.environ.get("OPENAI_API_KEY"):
            if not options.get("base_url") and not os.environ.get("OPENAI_BASE_URL"):
                raise ModelAuthError("OPENAI_API_KEY is not set")
            # Local servers want no key, but the SDK insists on one.
            options["api_key"] = "none"
        return sdk.OpenAI(**options)

    def _endpoint_of(self, client: Any) -> Any:
        return client.chat.completions

    def _request(self, endpoint: Any, question: Question, options: dict[str, Any]) -> object:
        roles = {"system": question.instructions, "user": question.prompt}
        messages = [{"role": role, "content": text} for role, text in roles.items() if text]
        if not options.get("stream"):
            return _completion(endpoint.create(messages=messages, **options))
        options = {"stream_options": {"include_usage": True}, **options}
        with endpoint.create(messages=messages, **options) as chunks:
            return _join_chunks(chunks)


class AnthropicModel(_SdkModel):
    """A model of Anthropic's. It reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`."""

    package = "anthropic"

    def _connect(self, sdk: Any, options: dict[str, Any]) -> Any:
        return sdk.Anthropic(**options)

    def _endpoint_of(self, client: Any) -> Any:
        return client.messages

    def _request(self, endpoint: Any, question: Question, options: dict[str, Any]) -> object:
        options = {
            "max_tokens": _ANTHROPIC_MAX_TOKENS,
            "messages": [{"role": "user", "content": question.prompt}],
            **({"system": question.instructions} if question.instructions else {}),
            **options,
        }
        if not options.pop("stream", False):
            return _completion(endpoint.create(**options))
        with endpoint.stream(**options) as events:
            if "message_stop" not in {event.type for event in events}:
                raise ModelConnectionError(_CUT_STREAM)
            return events.get_final_message()


class FunctionModel(Model):
    """Calls `func(prompt, **options)`, with any system prompt put before the prompt."""

    def __init__(self, func: Callable[..., object]) -> None:
        if inspect.iscoroutinefunction(func):
            raise TypeError("an agent cannot await an async function: put it under `retry` instead")
        self._func = func

    def ask(self, question: Question, timeout_s: float | None) -> object:
        prompt = "\n\n".join(filter(None, [question.system_prompt, question.prompt]))
        return _within(timeout_s, lambda: self._func(prompt, **question.options))


ModelSpec = str | Model | Callable[..., object]


def model_from(spec: ModelSpec) -> Model:
    """The model that `openai:NAME`, `anthropic:NAME`, a bare name or a function stands for."""
    if isinstance(spec, Model):
        return spec
    if callable(spec):
        return FunctionModel(spec)
    if not isinstance(spec, str) or not spec.strip():
        raise TypeError(f"a model is a name, a function or a Model, not {spec!r}")
    provider, _, name = spec.partition(":")
    for kind in (OpenAIModel, AnthropicModel):
        if name and provider == kind.package:
            return kind(name)
    return AnthropicModel(spec) if _is_anthropics(spec) else OpenAIModel(spec)


def _is_anthropics(name: str) -> bool:
    """Go by the name, unless the only provider that is set up is a gateway of the other kind."""
    if name.startswith("claude"):
        return _is_set_up("ANTHROPIC") or not os.environ.get("OPENAI_BASE_URL")
    return bool(os.environ.get("ANTHROPIC_BASE_URL")) and not _is_set_up("OPENAI")


def _is_set_up(provider: str) -> bool:
    return any(
        os.environ.get(f"{provider}_{name}") for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL")
    )


class ErrorInAnswer(Exception):
    """An error that a gateway sent with status 200, shaped like the SDKs' own."""

    def __init__(self, body: Any) -> None:
        super().__init__(body.get("message", body) if isinstance(body, dict) else body)
        self.body = body
        code = body.get("code") if isinstance(body, dict) else None
        self.status_code = code if isinstance(code, int) else None


def _completion(response: Any) -> object:
    # The SDKs hand over a body that is not JSON, such as a proxy's page, as plain text.
    if isinstance(response, str | bytes):
        raise InvalidModelOutputError(
            "the endpoint did not answer as a model", output=str(response)
        )
    if error := getattr(response, "error", None):
        raise ErrorInAnswer(error)
    return response


def _join_chunks(chunks: Iterable[Any]) -> object:
    """A streamed answer in the shape of an unstreamed one."""
    parts, refusals, finish_reason, usage, model = [], [], None, None, None
    for chunk in chunks:
        usage, model = chunk.usage or usage, chunk.model or model
        for choice in (chunk.choices or ())[:1]:
            parts.append(getattr(choice.delta, "content", None) or "")
            refusals.append(getattr(choice.delta, "refusal", None) or "")
            finish_reason = choice.finish_reason or finish_reason
    if finish_reason is None:
        raise ModelConnectionError(_CUT_STREAM)
    message = SimpleNamespace(content="".join(parts), refusal="".join(refusals))
    choice = SimpleNamespace(message=message, finish_reason=finish_reason)
    return SimpleNamespace(choices=[choice], usage=usage, model=model)


def _within(timeout_s: float | None, work: Callable[[], object]) -> object:
    """Stop waiting after `timeout_s`. An SDK's own timeout restarts with every byte it gets."""
    if timeout_s is None:
        return work()
    outcomes: queue.SimpleQueue[tuple[object, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcomes.put((work(), None))
        except BaseException as error:
            outcomes.put((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    try:
        value, error = outcomes.get(timeout=timeout_s)
    except queue.Empty:
        raise ModelTimeoutError(f"the model did not answer within {timeout_s:g} s") from None
    if error is not None:
        raise error
    return value
