"""Builders for OTLP spans in JSON. Times are seconds after `START_S`."""

TRACE = "5b8efff798038103d269b633813fc60c"
START_S = 1768208400


def span(number, parent=None, start=0, end=100, *, name="work", error=None, **attributes):
    """Double underscores in an attribute's name stand for dots."""
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(round((START_S + start) * 1000) * 10**6),
        "endTimeUnixNano": round((START_S + end) * 1000) * 10**6,
        "status": {"code": 2, "message": error} if error else {},
        "attributes": [
            {"key": key.replace("__", "."), "value": _wrapped(value)}
            for key, value in attributes.items()
            if value is not None
        ],
    }


def chat(number, parent, start, end, *, model="gpt-4.1", tokens=None, **more):
    usage = {"gen_ai__usage__input_tokens": tokens, "gen_ai__request__model": model}
    return span(number, parent, start, end, gen_ai__operation__name="chat", **usage, **more)


def tool(number, parent, start, end, name="search", **more):
    kind = {"openinference__span__kind": "TOOL", "tool__name": name}
    return span(number, parent, start, end, **kind, **more)


def agent(number, parent=None, start=0, end=100, *, tokens=None, **more):
    kind = {"gen_ai__operation__name": "invoke_agent", "gen_ai__usage__input_tokens": tokens}
    return span(number, parent, start, end, name="invoke_agent triage", **kind, **more)


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def export(api, *spans):
    """Send spans, and return the answer's `partialSuccess`."""
    answer = api.post(request(*spans), "/v1/traces")
    assert answer.status_code == 200, answer.content
    return answer.json().get("partialSuccess")


def traced(api, *spans):
    """Send spans that must be accepted, and return their run."""
    assert export(api, *spans) is None
    return api.run(spans[0]["traceId"])


def _wrapped(value):
    return {{str: "stringValue", int: "intValue", float: "doubleValue"}[type(value)]: value}
