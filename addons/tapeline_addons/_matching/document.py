"""A request in canonical form: all that decides its answer, and nothing of how it was spelled."""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from tapeline_store._events import header
from tapeline_store._limits import MAX_DEPTH

from .._masking.tokens import CREDENTIAL, PLACEHOLDER
from .._patterns import lazily
from .._protocols.call import Call
from .._protocols.endpoints import Target
from .._text.multipart import Part, parts

_PLACEHOLDER_BYTES = lazily(PLACEHOLDER.pattern.encode())
_VERSION = lazily(r"\d[\w.+-]*")


class Document(msgspec.Struct, array_like=True):
    """A request parsed into parts that can be compared, whatever its spelling on the wire."""

    method: str
    host: str
    port: int
    path: str
    query: dict[str, Any]
    headers: dict[str, str]
    #: `json`, `form`, `multipart` or `bytes`.
    syntax: str
    body: Any


def document(call: Call, key_headers: Collection[str]) -> Document:
    target = Target.of(call.url)
    query = _fields(_pairs(target.query))
    present = {name.lower() for name, _ in call.headers}
    headers = {name: header(call.headers, name) for name in present if name in key_headers}
    if "user-agent" in headers:  # its versions differ from one machine to the next
        headers["user-agent"] = _VERSION.sub("", headers["user-agent"])
    if (host := header(call.headers, "host").lower()) and not host.lstrip("[").startswith(target.host):
        headers["host"] = host
    if "websocket" in header(call.headers, "upgrade").lower():
        headers["upgrade"] = "websocket"
    return Document(
        call.method,
        target.host,
        target.port,
        target.path,
        query,
        headers,
        *_body(call),
    )


def canonical(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def parse_json(data: bytes) -> Any:
    """Parses JSON. Raises ValueError if the data is not JSON."""
    try:
        return _JSON.decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _number(text: str) -> float | msgspec.Raw:
    """A float where that loses nothing, so that 0.70 equals 0.7. Otherwise the digits themselves."""
    with suppress(InvalidOperation):
        if Decimal(repr(float(text))) == Decimal(text):
            return float(text)
    return msgspec.Raw(text)


_JSON = msgspec.json.Decoder(float_hook=_number)


def _body(call: Call) -> tuple[str, Any]:
    if call.opaque or not call.body:
        return "bytes", _content(call.body)
    # The label is no guide: curl calls JSON a form, and some cassettes have no headers at all.
    with suppress(ValueError):
        value = parse_json(call.body)
        if call.body.count(b"[") + call.body.count(b"{") < MAX_DEPTH or _shallow(value):
            return "json", value
    kind = header(call.headers, "content-type")
    with suppress(ValueError):
        if kind.lower().startswith("application/x-www-form-urlencoded"):
            return "form", _fields(_pairs(call.body.decode()))
        if kind.lower().startswith("multipart/"):
            return "multipart", _fields(_part(call.body, part) for part in parts(kind, call.body))
    return "bytes", _content(call.body)


def _shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node if type(node) is list else ())
            if type(child) in (dict, list)
        ]
        if not level:
            return True
    return False


def _part(body: bytes, part: Part) -> tuple[str, Any]:
    content = _content(body[part.start : part.end])
    if part.filename is None and not part.content_type:
        return part.name, content
    return part.name, {"filename": part.filename, "type": part.content_type, "content": content}


def _content(data: bytes) -> str | dict[str, Any]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        data = _PLACEHOLDER_BYTES.sub(CREDENTIAL.encode(), data)
        return {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _pairs(query: str) -> list[tuple[str, str]]:
    return parse_qsl(query, keep_blank_values=True, errors="backslashreplace")


def _fields(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Groups values by name. A name that comes more than once has a list, in the order sent."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}
