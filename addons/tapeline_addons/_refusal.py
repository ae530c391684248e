"""The answers that Tapeline gives in its own voice."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from tapeline_store._events import Headers, header


class Reply(NamedTuple):
    status: int
    reason: str
    headers: Headers
    body: bytes


class _Addressed(msgspec.Struct):
    id: str | int | None = None


def refusal(message: str, request_body: bytes = b"", *, recording: bool = False) -> Reply:
    """The one shape that the OpenAI, Anthropic, Google, AWS and MCP clients all show and none retries."""
    request = _Addressed()
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        request = msgspec.json.decode(request_body, type=_Addressed)
    kind, aws_kind = ("record_failed", "RecordFailed") if recording else ("replay_miss", "ReplayMiss")
    message = f"Tapeline: {message}"
    error = {"type": kind, "code": -32001, "message": message}
    body = msgspec.json.encode(
        {"jsonrpc": "2.0", "id": request.id, "type": "error", "message": message, "error": error}
    )
    headers = (("x-should-retry", "false"), ("x-amzn-errortype", aws_kind))
    return Reply(400, "Bad Request", (*_typed("application/json", body), *headers), body)


def acknowledgement(request_headers: Headers) -> Reply:
    """What a telemetry exporter takes for success. In protobuf that is an empty message."""
    protobuf = "protobuf" in header(request_headers, "content-type")
    kind, body = ("application/x-protobuf", b"") if protobuf else ("application/json", b"{}")
    return Reply(200, "OK", _typed(kind, body), body)


def _typed(kind: str, body: bytes) -> Headers:
    return ("content-type", kind), ("content-length", str(len(body)))
