"""The cassettes of Ruby's VCR, from version 2 on, in YAML or JSON."""

import base64
from collections.abc import Iterator

import msgspec

from ..._events import Headers
from .cassettes import HeaderMap, Status, entries, read_headers
from .charsets import encode, is_utf8
from .exchanges import NOT_SAVED, Body, Entry, Exchange, declared_length
from .source import Source


class _Body(msgspec.Struct):
    """A body as text, or in base64 under `preserve_exact_body_bytes`."""

    #: Ruby's name for the encoding that the text was in.
    encoding: str | None = None
    string: object = None
    base64_string: str | None = None


class _Request(msgspec.Struct):
    """A request in a cassette."""

    method: str
    uri: str
    headers: HeaderMap = None
    body: _Body | str | None = None


class _Response(msgspec.Struct):
    """A response in a cassette."""

    status: Status
    headers: HeaderMap = None
    body: _Body | str | None = None


class _Interaction(msgspec.Struct):
    """One request in a cassette, and its response."""

    request: _Request
    response: _Response


def read(source: Source) -> Iterator[Entry] | None:
    if "http_interactions" not in source.document:
        return None
    return entries(source.document["http_interactions"], _Interaction, _exchange)


def _exchange(item: _Interaction) -> Exchange:
    request, response = item.request, item.response
    headers = read_headers(response.headers)
    request_headers = read_headers(request.headers)
    return Exchange(
        method=request.method,
        url=request.uri,
        request_headers=request_headers,
        request_body=_bytes(request.body, request_headers) or b"",
        status=response.status.code,
        reason=response.status.reason,
        headers=headers,
        body=_response_body(response, headers),
    )


def _response_body(response: _Response, headers: Headers) -> Body:
    body = _bytes(response.body, headers)
    return NOT_SAVED if body is None and declared_length(headers) != 0 else body or b""


def _bytes(body: _Body | str | None, headers: Headers) -> bytes | None:
    if not isinstance(body, _Body):
        return None if body is None else body.encode()
    if body.base64_string is not None:
        return base64.b64decode("".join(body.base64_string.split()), validate=True)
    if isinstance(body.string, str):
        # As in VCR, text stays UTF-8 if it was raw bytes (ASCII-8BIT), or does not fit its encoding.
        text = encode(body.string, body.encoding or "utf-8") or body.string.encode()
        # Syck, the YAML writer of old Rubies, wrote each byte as \xNN, which YAML reads as a character.
        raw, length = encode(body.string, "latin-1") or text, declared_length(headers)
        is_likely = body.encoding == "ASCII-8BIT" and is_utf8(raw) and length != len(text)
        return raw if is_likely or length == len(raw) != len(text) else text
    if not isinstance(body.string, bytes | None):
        raise TypeError("a body is not a string")
    return body.string
