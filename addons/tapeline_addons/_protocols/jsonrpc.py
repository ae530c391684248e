"""JSON-RPC 2.0, which MCP, A2A and ACP speak: how its messages are known, paired and written."""

from typing import Any, TypeGuard

from .._patterns import lazily

#: All that a message may hold.
FIELDS = frozenset({"jsonrpc", "id", "method", "params", "result", "error"})
#: How an answer's text begins, for where it is too long to parse or is not all there.
ANSWER_START = lazily(rb'\{(?:\s*"(?:jsonrpc|id)":\s*(?:"[^"]*"|\d+),)*\s*"(?:result|error)":')


def is_mentioned(data: bytes) -> bool:
    """A quick test with no parsing. It is true of every message, and of text that quotes one."""
    return b'"jsonrpc"' in data


def is_message(document: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(document, dict) and "jsonrpc" in document


def is_request(document: Any) -> TypeGuard[dict[str, Any]]:
    """Either side may send one. One with no id is a notification, and gets no answer."""
    return is_message(document) and "method" in document


def batch(body: Any) -> list[Any]:
    """A body is one message, or a list of them."""
    return body if isinstance(body, list) else [body]


def answer(id: Any, **fields: Any) -> dict[str, Any]:
    """The answer to the request with that id. `fields` holds its `result` or its `error`."""
    return {"jsonrpc": "2.0", "id": id, **fields}
