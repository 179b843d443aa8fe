"""A scriptable stand-in for a model provider, on loopback, that counts and times real requests.

    with Provider(throttle(retry_after=1), answer("hello")) as provider:
        openai.OpenAI(base_url=provider.openai_url, api_key="test", max_retries=0)
        anthropic.Anthropic(base_url=provider.url, api_key="test", max_retries=0)
        ...
    assert len(provider.requests) == 2 and provider.gaps_s[0] >= 1

Steps are played in order and the last repeats. A step is a `Reply`, or a function from the
`Request` to a step. The ready-made ones speak Anthropic's dialect on `/messages`, else OpenAI's.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise


@dataclass
class Request:
    path: str
    headers: dict  # Names are in lower case.
    body: dict
    at: float  # time.monotonic()

    @property
    def is_anthropic(self):
        return "/messages" in self.path


@dataclass
class Reply:
    status: int | None = 200  # None closes the connection without a word.
    body: object = ""  # Text, bytes, or anything else as JSON.
    headers: dict = field(default_factory=dict)
    delay_s: float = 0
    cut: bool = False  # Promise more bytes than are sent.


class Provider:
    def __init__(self, *steps):
        self.requests = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.url}/v1"
        self.script(*steps)

    def script(self, *steps):
        """Start again with these steps, forgetting the requests so far."""
        with self._lock:
            self._steps = steps or (answer(),)
            self.requests = []

    @property
    def gaps_s(self):
        """The seconds between each request and the next."""
        return [later.at - earlier.at for earlier, later in pairwise(self.requests)]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _reply_to(self, request):
        with self._lock:
            step = self._steps[min(len(self.requests), len(self._steps) - 1)]
            self.requests.append(request)
        while callable(step):
            step = step(request)
        self._closing.wait(step.delay_s)
        return step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(raw or "{}"), time.monotonic())
        reply = self.server.provider._reply_to(request)
        if reply.status is not None:
            with suppress(ConnectionError):  # A client that timed out has gone.
                self._send(reply)

    do_GET = do_POST

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        data = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        defaults = {"content-type": "application/json", "content-length": len(data) + reply.cut}
        for name, value in (defaults | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


def answer(text="ok", *, input_tokens=10, output_tokens=5, delay_s=0):
    """A successful, unstreamed answer from the model that was asked."""

    def step(request):
        if request.is_anthropic:
            body = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": text}],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
            }
        else:
            message = {"role": "assistant", "content": text}
            body = {
                "object": "chat.completion",
                "created": 1,
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {
                    "prompt_tokens": input_tokens,
                    "completion_tokens": output_tokens,
                    "total_tokens": input_tokens + output_tokens,
                },
            }
        model = request.body.get("model", "test-model")
        return Reply(200, {"id": "answer-1", "model": model, **body}, delay_s=delay_s)

    return step


def error(status, message="Something went wrong", *, type="api_error", code=None, headers=None):
    """An error in the provider's envelope."""

    def step(request):
        inner = {"type": type, "message": message}
        if request.is_anthropic:
            return Reply(status, {"type": "error", "error": inner}, headers or {})
        return Reply(status, {"error": {**inner, "param": None, "code": code}}, headers or {})

    return step


def throttle(retry_after=None):
    headers = {} if retry_after is None else {"retry-after": retry_after}
    message = "Rate limit reached for requests per minute."
    return error(429, message, type="rate_limit_error", code="rate_limit_exceeded", headers=headers)


def exhausted_quota():
    """An empty account, which both providers can report as a 429."""
    spent = {
        "type": "rate_limit_error",
        "message": "This request cannot be served.",
        "details": {"error_code": "enforced_spend_limit_reached"},
    }
    anthropic = Reply(429, {"type": "error", "error": spent})
    message = "You exceeded your current quota, please check your plan and billing details."
    openai = error(429, message, type="insufficient_quota", code="insufficient_quota")
    return lambda request: anthropic if request.is_anthropic else openai


def bad_key():
    return error(401, "The key is not valid.", type="authentication_error", code="invalid_api_key")


def overloaded():
    return lambda request: error(
        529 if request.is_anthropic else 503, "Overloaded", type="overloaded_error"
    )


def hang(seconds=30):
    """Say nothing until the client gives up or the provider closes."""
    return Reply(None, delay_s=seconds)


def drop():
    return Reply(None)


def stream(*events, cut=False):
    """A 200 stream of server-sent events, each named after its `type` if it has one."""
    text = "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return Reply(200, text, {"content-type": "text/event-stream"}, cut=cut)
