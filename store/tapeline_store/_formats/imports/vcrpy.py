"""vcrpy's cassettes, in YAML or JSON, and the variant that holds JSON bodies as `parsed_body`."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import msgspec

from ..._codings import codings
from ..._errors import FormatError
from ..._events import Headers, header
from .cassettes import Code, HeaderMap, Status, entries, read_headers, to_json, with_type
from .charsets import is_utf8
from .exchanges import NOT_SAVED, Body, Entry, Exchange, Lacking
from .source import Source
from .yaml_data import Tagged

#: What projects write over each header, as langchain's do.
_REDACTED = "**REDACTED**"


class _Message(msgspec.Struct, kw_only=True):
    """The fields that requests and responses share."""

    headers: HeaderMap = None
    body: Any = None
    parsed_body: Any = msgspec.UNSET


class _Request(_Message, kw_only=True):
    """A request in a cassette."""

    method: str
    uri: str


class _Response(_Message, kw_only=True):
    """A response in a cassette."""

    status: Status | None = None
    #: The older httpx stub wrote these two, in place of `status` and `body`.
    status_code: Code | None = None
    content: Any = None


class Interaction(msgspec.Struct):
    """One request in a cassette, and its response."""

    request: _Request
    response: _Response


def read(source: Source) -> Iterator[Entry] | None:
    if "interactions" not in source.document:
        return None
    items = source.document["interactions"]
    if isinstance(items, list) and any(isinstance(item, dict) and "direction" in item for item in items):
        raise FormatError("it holds WebSocket messages with no URL, which cannot be imported")
    return entries(items, Interaction, exchange)


def exchange(item: Interaction) -> Exchange:
    request, response = item.request, item.response
    status = response.status or Status(response.status_code or 0)
    if not status.code:
        raise ValueError("it has no status code")
    if response.content is not None:
        response.body = response.content
    request_headers, stated = _unredacted(read_headers(request.headers)), read_headers(response.headers)
    headers = _unredacted(stated)
    body = _body(response, headers)
    if response.body in (None, {}, {"string": None}) and response.parsed_body is msgspec.UNSET:
        body = b"" if header(headers, "content-length") == "0" else NOT_SAVED
    if isinstance(body, bytes):
        if header(stated, "content-encoding") == _REDACTED and body.startswith(b"\x1f\x8b"):
            headers = (*headers, ("content-encoding", "gzip"))
        elif header(stated, "content-encoding") == _REDACTED and not is_utf8(body):
            body = Lacking("is in a content coding whose name was redacted")
    if isinstance(body, bytes) and (not stated or header(stated, "content-type") == _REDACTED):
        headers = with_type(headers, body)
    return Exchange(
        method=request.method,
        url=request.uri,
        request_headers=request_headers,
        request_body=_body(request, request_headers),
        status=status.code,
        reason=status.reason,
        headers=headers,
        body=body,
        # Some stubs keep the header over a body that they decoded. gzip's own first bytes tell.
        is_verbatim=isinstance(body, bytes) and codings(headers) not in ([], ["gzip"]) and not is_utf8(body),
    )


def _unredacted(headers: Headers) -> Headers:
    return tuple(pair for pair in headers if pair[1] != _REDACTED)


def _body(message: _Message, headers: Headers) -> Body:
    if message.parsed_body is not msgspec.UNSET:
        return to_json(message.parsed_body)
    body = message.body
    if isinstance(body, dict) and body.keys() == {"string"}:
        body = body["string"]
        if isinstance(body, float):  # its digits are lost: 1.10 was read as 1.1
            raise TypeError("a body is a bare number. Put it in quotes")
    if isinstance(body, dict) and "form-urlencoded" in header(headers, "content-type"):
        return urlencode(body, doseq=True).encode()
    # The aiohttp stub keeps what the program passed as `json=`.
    return _bytes(body) if isinstance(body, str | bytes | Tagged | None) else to_json(body)


def _bytes(body: object) -> Body:
    """Text was UTF-8 on the wire, whatever its charset. An upload is a file or an iterator."""
    match body:
        case None:
            return b""
        case bytes():
            return body
        case str():
            return body.encode(errors="surrogateescape")
        case Tagged(
            "python/object/new:_io.BytesIO" | "python/object/new:_io.StringIO", {"state": [data, *_]}
        ):
            return _bytes(data)
        case Tagged("python/object/apply:builtins.iter", arguments=[list() as chunks]):
            parts = list(map(_bytes, chunks))
            lacking = (part for part in parts if isinstance(part, Lacking))
            return next(lacking, None) or b"".join(part for part in parts if isinstance(part, bytes))
        case Tagged("python/object/apply:builtins.bytearray", arguments=[bytes() as data]):
            return data
        case Tagged("python/object/apply:builtins.bytearray", arguments=[str() as text, "latin-1"]):
            return text.encode("latin-1")
    return Lacking("was saved as a Python object, and not as bytes")
