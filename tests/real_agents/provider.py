"""A scripted model provider. Its log is the truth about calls, retries and tokens.

It speaks streaming Anthropic Messages, OpenAI Responses, Chat Completions and Gemini. A script is
a list of moves, one for each request that offers tools, and its last move repeats:

    "say TEXT"    a final answer           "run COMMAND"   a call of the agent's shell tool
    "429"         that HTTP error          "hang"          no answer
    "call NAME JSON"  a call of any tool   "limit"         a plan limit that resets in 2 s

It also accepts Nexus's reports and OTLP exports, and keeps them.
"""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FRESH, CACHED, OUTPUT = 1000, 200, 50
SHELL_TOOLS = {
    "Bash": "command",
    "bash": "command",
    "exec_command": "cmd",
    "run_shell_command": "command",
}
ERRORS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT", "The request has a bad parameter"),
    401: ("authentication_error", "UNAUTHENTICATED", "Invalid API key"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED", "Too many requests"),
    500: ("api_error", "INTERNAL", "Internal server error"),
    529: ("overloaded_error", "UNAVAILABLE", "Overloaded"),
}


class Provider(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, script, port=0, *, needs_tools=True):
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.needs_tools = list(script), needs_tools
        self.calls, self.reports, self.exports = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """Agents hang up when they are killed."""

    def next_move(self, request):
        if self.needs_tools and not offered_tools(request):
            return "say A title"
        move = self.script[min(len(self.calls), len(self.script) - 1)]
        move = move.replace("{n}", str(len(self.calls)))
        self.calls.append({"move": move, "request": json.dumps(request)})
        return move


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.answer(200 if self.path.startswith("/api/v1/policy") else 404, {})

    def do_POST(self):
        data = self.body()
        if self.path.startswith("/otlp/"):
            self.server.exports.append([self.path[5:], self.headers["Content-Type"], data.hex()])
            return self.answer(200, {})
        request = json.loads(data)
        if self.path.startswith("/api/v1/"):
            self.server.reports += (reports := request.get("runs", [request]))
            results = [{"status": 200, "url": None, "errors": []} for _ in reports]
            return self.answer(200, {"results": results})
        if "count" in self.path.lower():
            return self.answer(200, {"input_tokens": FRESH, "totalTokens": FRESH})
        verb, _, rest = self.server.next_move(request).partition(" ")
        if verb == "hang":
            return time.sleep(600)
        if verb.isdigit() or verb == "limit":
            return self.fail(verb)
        call = tool_call(verb, rest, request)
        dialects = {"/messages": anthropic, "/responses": responses, "/chat": chat, ":": gemini}
        dialect = next(each for part, each in dialects.items() if part in self.path)
        whole, events = dialect(request, f"{time.time_ns()}", rest, call)
        if request.get("stream") or "stream" in self.path:
            return self.stream(events)
        return self.answer(200, whole)

    def body(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            data += self.rfile.read(size + 2)[:-2]
        return gzip.decompress(data) if self.headers["Content-Encoding"] == "gzip" else data

    def fail(self, verb):
        status = 429 if verb == "limit" else int(verb)
        kind, name, message = ERRORS[status]
        error = {"type": kind, "code": status, "status": name, "message": message}
        if verb == "limit":
            error = {"type": "usage_limit_reached", "resets_at": int(time.time()) + 2}
        self.answer(status, {"type": "error", "error": error})

    def answer(self, status, document):
        self.send("application/json", json.dumps(document), status)

    def stream(self, events):
        names = (f"event: {e['type']}\n" if "type" in e else "" for e in events)
        data = (each if each == "[DONE]" else json.dumps(each) for each in events)
        lines = (f"{name}data: {text}\n\n" for name, text in zip(names, data, strict=True))
        self.send("text/event-stream", "".join(lines))

    def send(self, kind, text, status=200):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def offered_tools(request):
    """In code mode, Codex lists its tools among the input."""
    listed = (item for item in request.get("input", ()) if isinstance(item, dict))
    return request.get("tools") or [i for i in listed if i.get("type") == "additional_tools"]


def tool_call(verb, rest, request):
    """The tool's name and arguments, or None for an answer."""
    if verb == "call":
        name, _, arguments = rest.partition(" ")
        return name, json.loads(arguments)
    if verb != "run":
        return None
    offered = json.dumps(offered_tools(request))
    if '"name": "exec"' in offered:
        return "exec", f"text((await tools.exec_command({json.dumps({'cmd': rest})})).output)"
    name = next(name for name in SHELL_TOOLS if f'"name": "{name}"' in offered)
    described = {"description": "A step"} if name != "exec_command" else {}
    return name, {SHELL_TOOLS[name]: rest, **described}


def anthropic(request, key, text, call):
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request["model"], "stop_reason": None, "usage": usage}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    whole, stop = block | {"text": text}, {"stop_reason": "tool_use" if call else "end_turn"}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        whole = block | {"input": call[1]}
    return message | stop | {"content": [whole], "usage": usage | {"output_tokens": OUTPUT}}, [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]


def responses(request, key, text, call):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": content}
    if call:
        item = {"type": "function_call", "id": f"fc_{key}", "call_id": f"call_{key}"}
        namespace, _, name = call[0].rpartition(".")
        item |= {"name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(call[1], str):
            item |= {"type": "custom_tool_call", "input": call[1]}
        else:
            item["arguments"] = json.dumps(call[1])
    usage = {"input_tokens": FRESH + CACHED, "output_tokens": OUTPUT}
    usage |= {"total_tokens": sum(usage.values()), "output_tokens_details": {"reasoning_tokens": 0}}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    response = {"id": f"resp_{key}", "object": "response", "model": request["model"]}
    whole = response | {"status": "completed", "output": [item], "usage": usage, "created_at": 0}
    return whole, [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def chat(request, key, text, call):
    message = {"role": "assistant", "content": None if call else text.replace("\\n", "\n")}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        entry = {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
        message["tool_calls"] = [entry]
    usage = {"prompt_tokens": FRESH + CACHED, "completion_tokens": OUTPUT}
    usage |= {"total_tokens": sum(usage.values())}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    base = {"id": f"chatcmpl-{key}", "created": 0, "model": request["model"], "usage": usage}
    chunk = base | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    whole = base | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [chunk, "[DONE]"]


def gemini(request, key, text, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    usage = {"promptTokenCount": FRESH + CACHED, "candidatesTokenCount": OUTPUT}
    usage |= {"totalTokenCount": sum(usage.values()), "cachedContentTokenCount": CACHED}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage, "responseId": key}
    return whole, [whole]
