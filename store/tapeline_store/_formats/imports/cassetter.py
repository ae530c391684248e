"""cassetter's cassettes, in YAML or TOML. Each body says whether it is JSON, text or hex."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from .cassettes import Code, HeaderMap, any_has, entries, read_headers, to_json
from .exchanges import NOT_SAVED, Body, Entry, Exchange, LeftOut, times
from .source import Source

_OTHER_LISTS = {"grpc_interactions": "it is a gRPC call", "ws_interactions": "it is a WebSocket"}

type _BodyType = Literal["none", "json", "text", "binary"]


class _Body(msgspec.Struct):
    """A body in YAML, where JSON is held parsed."""

    type: _BodyType = "none"
    content: Any = msgspec.UNSET


class _Message(msgspec.Struct, kw_only=True):
    """The fields that requests and responses share."""

    headers: HeaderMap = None
    body: _Body | None = None
    #: TOML has these two in place of `body`, and holds JSON as text.
    body_type: _BodyType = "none"
    body_content: str | None = None


class _Request(_Message, kw_only=True):
    """A request in a cassette."""

    method: str
    uri: str


class _Response(_Message, kw_only=True):
    """A response in a cassette."""

    status: Code


class _Interaction(msgspec.Struct):
    """One request in a cassette, and its response."""

    request: _Request
    response: _Response


def read(source: Source) -> list[Entry] | None:
    document = source.document
    items = document.get("interactions") or []
    if not (any_has(items, "response", "status", int) or document.keys() & _OTHER_LISTS):
        return None
    found = list(entries(items, _Interaction, _exchange))
    stamps = [str(item.get("recorded_at") or "") for item in items]
    return [*_by_time(found, stamps), *_others(document)]


def _by_time(found: list[Entry], stamps: list[str]) -> list[Entry]:
    """The file is sorted by URL. Equal requests keep its order, which is the one they were sent in."""
    answered = times(stamps, "interaction")
    equal = defaultdict[object, list[int]](list)
    for place, one in enumerate(found):
        equal[(one.method, one.url, one.request_body) if isinstance(one, Exchange) else one].append(place)
    keys = (zip(sorted(answered[at] for at in places), places, strict=True) for places in equal.values())
    return [found[place] for _, place in sorted(key for group in keys for key in group)]


def _others(document: dict[Any, Any]) -> Iterator[LeftOut]:
    for name, why in _OTHER_LISTS.items():
        if isinstance(items := document.get(name), list):
            yield from (LeftOut(f"number {number} of {name}", why) for number in range(1, len(items) + 1))


def _exchange(item: _Interaction) -> Exchange:
    request, response = item.request, item.response
    return Exchange(
        method=request.method,
        url=request.uri,
        request_headers=read_headers(request.headers),
        request_body=_body(request),
        status=response.status,
        headers=read_headers(response.headers),
        body=_body(response),
    )


def _body(message: _Message) -> Body:
    body = message.body
    if body and body.type == "json" and body.content is not msgspec.UNSET:
        return to_json(body.content)
    kind, content = (body.type, body.content) if body else (message.body_type, message.body_content)
    if kind == "none":
        return b""
    if content is None or content is msgspec.UNSET:
        return NOT_SAVED
    if not isinstance(content, str):
        raise TypeError(f"a {kind} body is not a string")
    return bytes.fromhex(content) if kind == "binary" else content.encode()
