"""Ollama's own API: chat, generation and embeddings. Its streams are lines of JSON."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from .._patterns import lazily
from . import openai_chat as chat
from .embeddings import turns_of
from .provider import Live, Provider
from .reading import Reading, Traffic, Turn, Usage, latest, parameters
from .safety import unknown_fields

_PATHS = r"/api/(?:chat|generate|embed|embeddings)"
_OPERATIONS = {
    "chat": "chat",
    "generate": "text_completion",
    "embed": "embeddings",
    "embeddings": "embeddings",
}
#: A tag can be moved to other weights. A digest cannot.
_PINNED = lazily(r"@sha256[:-][\da-f]{64}$")
#: Every answer of Ollama's has one of these. Many web apps have an `/api/chat` of their own.
_SIGNS = ("done", "embedding", "embeddings", "error")
_CONTEXT = ("model", "messages", "tools", "system", "prompt", "input", "images", "suffix", "context")
_SAFE_OPTIONS = """
    options format stream think keep_alive template raw truncate shift dimensions logprobs top_logprobs
    width height steps
"""


def read(traffic: Traffic) -> Reading | None:
    request, events = traffic.request, traffic.events
    if not re.search(f"{_PATHS}$", traffic.path) or not isinstance(request.get("model"), str):
        return None
    if events and not any(event.keys() & _SIGNS for event in events):
        return None
    operation = _OPERATIONS[traffic.path.rpartition("/")[2]]
    system, turns = chat.context_of(_context(request, operation))
    answer, tools = _answer(events), tuple(request.get("tools") or ())
    inputs, outputs = latest(events, "prompt_eval_count") or 0, latest(events, "eval_count") or 0
    return Reading(
        provider="ollama",
        operation=operation,
        model=request["model"],
        snapshot=latest(events, "model") or "",
        pinned=bool(_PINNED.search(request["model"])),
        # Sampling options go beside the other fields, where other APIs have them.
        params=parameters({**(request.get("options") or {}), **request}, (*_CONTEXT, "options")),
        system=system,
        tools=tuple(map(chat.tool_name, tools)),
        tool_definitions=tools,
        turns=turns,
        text=answer.text,
        calls=answer.calls,
        parts=answer.parts,
        stop="cut_off" if latest(events, "done_reason") == "length" else "",
        error=next(filter(None, map(chat.error_of, events)), ""),
        usage=Usage(inputs, outputs) if inputs or outputs else None,
    )


def _context(request: dict[str, Any], operation: str) -> Iterator[Turn]:
    if operation == "embeddings":
        yield from turns_of(request.get("input") or request.get("prompt"))
    elif operation == "text_completion":
        beside = {name: request.get(name) for name in ("images", "suffix", "context")}
        yield Turn("system", request.get("system") or "")
        yield chat.turn_of({"role": "user", "content": request.get("prompt"), **beside})
    for message in request.get("messages") or ():
        # Older servers give calls no ids, so a result names its tool.
        turn = chat.turn_of(parameters(message, ("tool_name",)))
        yield replace(turn, answers=turn.answers or message.get("tool_name") or "")


def _answer(events: list[Any]) -> Turn:
    """Text comes in pieces, and each tool call comes whole."""
    pieces = [
        event.get("message")
        or {"content": event.get("response"), "thinking": event.get("thinking"), "image": event.get("image")}
        for event in events
    ]
    return chat.turn_of({**(chat.joined(pieces) or {}), "role": "assistant"})


def hazards(traffic: Traffic) -> Iterator[str]:
    yield from unknown_fields(traffic.request, (*_CONTEXT, *_SAFE_OPTIONS.split()))
    yield from chat.hazards_of_chat(traffic.request)


PROVIDER = Provider(read=read, live=Live(paths=_PATHS, hazards=hazards))
