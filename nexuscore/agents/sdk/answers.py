"""Reads the text of a model's response, and the JSON in that text."""

import itertools
import json
import re
from typing import Any, NoReturn

from nexuscore.core.errors import InvalidModelOutputError, ModelRequestError
from nexuscore.lazy import regex

_THINKING = regex(r"\s*<think>.*?</think>", re.DOTALL)
_FENCE_START = regex(r"(?<!`)`{3,}+(?:jsonc?)?\s*+", re.IGNORECASE)
_FENCE_END = regex(r"\s*+```")
_MAX_FENCES = 50


def text_of(response: Any) -> str:
    """The answer in a string, a Chat Completions response or one of Anthropic's."""
    if isinstance(response, str):
        return response
    if choices := getattr(response, "choices", None):
        text, ending = getattr(choices[0].message, "content", None), choices[0].finish_reason
        refusal = getattr(choices[0].message, "refusal", None)
    else:
        blocks = getattr(response, "content", None) or ()
        text = "".join(block.text for block in blocks if getattr(block, "type", None) == "text")
        ending, refusal = getattr(response, "stop_reason", None), None
    if refusal or ending in ("refusal", "content_filter"):
        raise ModelRequestError(f"the model refused to answer: {refusal or ending}")
    if not text or not isinstance(text, str):
        why = f" (it ended with {ending})" if ending else ""
        raise InvalidModelOutputError(f"the answer holds no text{why}", output=repr(response))
    return str(text)


def json_in(answer: str) -> tuple[str, Any]:
    """The JSON that an answer is, or has in its one code fence: as text, and parsed."""
    thinking = _THINKING.match(answer)
    text = answer[thinking.end() if thinking else 0 :].strip().removeprefix("\ufeff")
    try:
        return text, _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        fault = f"the answer is not valid JSON: {error}"
    fenced = _fenced_json(text)
    if len(fenced) == 1:
        return fenced[0]
    if fenced:
        fault = f"the answer holds {len(fenced)} blocks of JSON, not one"
    raise InvalidModelOutputError(fault, output=answer)


def _fenced_json(text: str) -> list[tuple[str, Any]]:
    found, position = [], 0
    for fence in itertools.islice(_FENCE_START.finditer(text), _MAX_FENCES):
        # Backticks inside a JSON string, or those that close its fence, open nothing.
        if fence.start() < position:
            continue
        try:
            value, end = _DECODER.raw_decode(text, fence.end())
        except (ValueError, RecursionError):
            continue
        if closing := _FENCE_END.match(text, end):
            found.append((text[fence.end() : end], value))
            position = closing.end()
    return found


def refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=refuse_constant)
