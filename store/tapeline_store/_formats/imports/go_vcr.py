"""go-vcr's cassettes."""

from collections.abc import Iterator

import msgspec

from .cassettes import Code, HeaderMap, any_has, entries, read_headers, with_type
from .exchanges import NOT_SAVED, Body, Entry, Exchange
from .source import Source


class _Message(msgspec.Struct, kw_only=True):
    """The fields that requests and responses share."""

    headers: HeaderMap = None
    body: object = None
    #: -1 if it was not known.
    content_length: int = -1


class _Request(_Message, kw_only=True):
    """A request in a cassette."""

    method: str
    url: str


class _Response(_Message, kw_only=True):
    """A response in a cassette."""

    code: Code
    #: As in "200 OK".
    status: str = ""
    trailer: HeaderMap = None


class _Interaction(msgspec.Struct):
    """One request in a cassette, and its response."""

    request: _Request
    response: _Response


def read(source: Source) -> Iterator[Entry] | None:
    items = source.document.get("interactions")
    return entries(items, _Interaction, _exchange) if any_has(items, "request", "url", str) else None


def _exchange(item: _Interaction) -> Exchange:
    request, response = item.request, item.response
    headers, body = read_headers(response.headers), _body(response)
    return Exchange(
        method=request.method,
        url=request.url,
        request_headers=read_headers(request.headers),
        request_body=_body(request),
        status=response.code,
        reason=response.status.partition(" ")[2],
        headers=with_type(headers, body) if isinstance(body, bytes) and not headers else headers,
        body=body,
        trailers=read_headers(response.trailer),
    )


def _body(message: _Message) -> Body:
    if not isinstance(message.body, str | bytes | None):
        raise TypeError("a body is not a string")
    if not message.body:
        return NOT_SAVED if message.content_length > 0 else b""
    return message.body.encode() if isinstance(message.body, str) else message.body
