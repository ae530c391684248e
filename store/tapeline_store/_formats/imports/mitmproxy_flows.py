"""The flow files of `mitmdump -w`: one tnetstring for each flow.

A tnetstring is a length, a colon, that many bytes, and one character that gives their type.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any
from urllib.parse import quote

import msgspec

from ..._errors import FormatError
from ..._events import header
from ..._limits import MAX_DEPTH
from .exchanges import NOT_SAVED, Entry, Exchange, Lacking, LeftOut, headers_from, numbered
from .source import Source, convert

_LENGTH = re.compile(rb"([0-9]{1,12}):")
#: A flow is a mapping, so its first key follows its length.
_START = re.compile(rb"[0-9]{1,12}:[0-9]{1,2}:\w+[;,]")
_SCALARS: dict[bytes, Callable[[bytes], object]] = {
    b",": bytes,
    b";": bytes.decode,
    b"#": int,
    b"^": float,
    b"!": b"true".__eq__,
    b"~": lambda _: None,
}
_STREAMED = Lacking("was streamed or broke off, and mitmproxy did not keep it")


class _Message(msgspec.Struct, kw_only=True):
    """The fields that requests and responses share."""

    headers: list[tuple[bytes, bytes]]
    #: None if it was not kept.
    content: bytes | None
    trailers: list[tuple[bytes, bytes]] | None = None
    timestamp_start: float | None = None


class _Request(_Message, kw_only=True):
    """A flow's request."""

    method: bytes
    scheme: bytes | None
    #: Bytes in older files.
    host: Any
    port: int
    path: bytes | None
    authority: bytes = b""


class _Response(_Message, kw_only=True):
    """A flow's response."""

    status_code: Annotated[int, msgspec.Meta(ge=100, le=999)]
    reason: bytes | None = None


class _Flow(msgspec.Struct):
    """One HTTP request, and its response or error."""

    request: _Request
    response: _Response | None = None
    error: Any = None


def read(source: Source) -> list[Entry] | None:
    if not _START.match(source.data):
        return None
    flows: list[tuple[_Flow, str]] = []
    left_out: list[LeftOut] = []
    for what, fields in _flows(source.data):
        if fields is None:
            left_out.append(LeftOut(what, "the file ends in the middle of it"))
        elif not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
            raise FormatError(
                f"{what} is from before mitmproxy 3, or is no flow: rewrite it with `mitmdump -nr OLD -w NEW`"
            )
        elif fields.get("type") == "http":
            flows.append((convert(fields, _Flow, what), what))
        else:
            left_out.append(LeftOut(what, f"its type is {str(fields.get('type'))[:20]!a}, and not HTTP"))
    # Flows are written as they end.
    flows.sort(key=lambda one: one[0].request.timestamp_start or 0)
    return [*(numbered(_exchange(flow), what) for flow, what in flows), *left_out]


def _flows(data: bytes) -> Iterator[tuple[str, object]]:
    """Each flow's name and fields. The last has None if mitmproxy was stopped while writing it."""
    at = number = 0
    while at < len(data):
        what = f"flow {(number := number + 1)}"
        length = _LENGTH.match(data, at)
        if length.end() + int(length[1]) >= len(data) if length else data[at:].isdigit():
            yield what, None
            return
        try:
            fields, at = _parse(data, at, len(data), 0)
        except (ValueError, TypeError) as error:
            raise FormatError(f"{what} is damaged: {error}") from None
        yield what, fields


def _parse(data: bytes, at: int, limit: int, depth: int) -> tuple[object, int]:
    """The value that begins at `at`, and where it ends."""
    length = _LENGTH.match(data, at)
    if not length or (end := length.end() + int(length[1])) >= limit:
        raise ValueError(f"the length at byte {at} is wrong")
    at, kind = length.end(), data[end : end + 1]
    if kind in _SCALARS:
        return _SCALARS[kind](data[at:end]), end + 1
    if kind not in b"]}":
        raise ValueError(f"byte {end} names no type")
    if depth >= MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    items = []
    while at < end:
        item, at = _parse(data, at, end, depth + 1)
        items.append(item)
    return items if kind == b"]" else dict(zip(items[::2], items[1::2], strict=True)), end + 1


def _exchange(flow: _Flow) -> Exchange:
    request, response = flow.request, flow.response
    sent = Exchange(
        method=request.method.decode("latin-1"),
        url=_url(request),
        request_headers=headers_from(request.headers),
        request_body=_STREAMED if request.content is None else request.content,
        body=b"" if flow.error else NOT_SAVED,
        is_verbatim=True,
    )
    if response is None:
        return sent
    return msgspec.structs.replace(
        sent,
        status=response.status_code,
        reason=(response.reason or b"").decode("latin-1"),
        headers=headers_from(response.headers),
        body=_STREAMED if response.content is None else response.content,
        trailers=headers_from(response.trailers or []),
        how="reset" if flow.error else "complete",
    )


def _url(request: _Request) -> str:
    scheme = (request.scheme or b"").decode("latin-1")
    host = request.host.decode("latin-1") if isinstance(request.host, bytes) else str(request.host)
    port = "" if (scheme, request.port) in (("http", 80), ("https", 443)) else f":{request.port}"
    server = f"[{host}]{port}" if ":" in host else host + port
    if _is_address(host):  # a transparent proxy sees only the address that the client connected to
        server = (
            request.authority.decode("latin-1") or header(headers_from(request.headers), "host") or server
        )
    path = quote(request.path or b"", safe=bytes(range(33, 127)))
    return f"{scheme}://{server}{path.removeprefix('*')}"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
