"""MCP's tool calls, over HTTP or stdio."""

import json
from typing import Any

from .._patterns import lazily
from .provider import Messages, Provider
from .reading import Part, PartKind, Reading, ToolCall, Traffic, parameters, part, placed, text_of

TOOL_CALL = "tools/call"
#: The methods that change nothing.
READS = lazily(
    r"initialize|ping|server/discover|notifications/.*|.*/list|resources/(read|(un)?subscribe)|prompts/get|"
    r"subscriptions/listen|completion/complete|logging/setLevel|tasks/(get|result)"
)
_BLOCKS: dict[str, PartKind] = {
    "image": "image",
    "audio": "audio",
    "resource": "document",
    "resource_link": "document",
}


def read(traffic: Traffic) -> Reading | None:
    request = traffic.request
    if "jsonrpc" not in request or request.get("method") != TOOL_CALL:
        return None
    answer: dict[str, Any] = next(
        (event for event in traffic.events if "result" in event or "error" in event), {}
    )
    result = answer.get("result") or answer.get("error") or {}
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    parts = list(placed(blocks, text_of, _parts_of))
    # Such as structured content, an error's code, or a request for more input.
    rest = parameters(result, ("content", "message", "isError", "_meta"))
    if rest.get("resultType") == "complete":
        del rest["resultType"]
    text = text_of(content) or result.get("message") or ""
    if rest and text:
        parts += [part("opaque", value, type=name) for name, value in sorted(rest.items())]
    elif rest:
        text = json.dumps(rest)
    has_failed = answer.get("error") or result.get("isError")
    return Reading(
        type="tool_call",
        provider="mcp",
        operation="execute_tool",
        params=parameters(request["params"], ("name", "arguments")),
        text=text,
        calls=(ToolCall(request["params"]["name"], request["params"].get("arguments") or {}),),
        parts=tuple(parts),
        error=(text or "the tool failed") if has_failed else "",
    )


def _parts_of(block: Any) -> list[Part]:
    if not isinstance(block, dict) or block.get("type", "text") == "text":
        return []
    described = block.get("resource") or block
    label = described.get("uri") or described.get("mimeType") or ""
    return [part(_BLOCKS.get(block["type"], "opaque"), block, label)]


def _asks(message: dict[str, Any]) -> str | None:
    return _lane(message) if message.get("method") == TOOL_CALL else None


def _answers(message: dict[str, Any]) -> str | None:
    """A message with a method is the server's own request, whose id may be the same as a client's."""
    return _lane(message) if "id" in message and "method" not in message else None


def _lane(message: dict[str, Any]) -> str:
    return f"id {message.get('id')!r}"


PROVIDER = Provider(
    read=read,
    messages=Messages(asks=_asks, answers=_answers, is_last=lambda _: True),
    # Any JSON-RPC answer. It is only likely to be the last, since A2A sends many to one request.
    likely_final_event=rb'(?m:^data: ?\{(?:\s*"(?:jsonrpc|id)": ?(?:"[^"]*"|\d+),)*\s*"(?:result|error)":)',
)
