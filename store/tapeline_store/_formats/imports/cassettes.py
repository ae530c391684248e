"""What the cassettes of VCR and its ports have in common."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from ..._codings import CodingError, codings, decode
from ..._errors import FormatError
from ..._events import Headers
from .exchanges import Entry, Exchange, headers_from, numbered, unless_emptied
from .source import convert
from .yaml_data import Tagged

Code = Annotated[int, msgspec.Meta(ge=100, le=999)]
#: Under each name, one value or a list of them.
HeaderMap = dict[Any, Any] | None


class Status(msgspec.Struct):
    """A response's status, as VCR and vcrpy write it."""

    code: Code
    message: object = None

    @property
    def reason(self) -> str:
        return self.message.decode("latin-1") if isinstance(self.message, bytes) else str(self.message or "")


def any_has(items: object, side: str, field: str, kind: type) -> bool:
    """Whether any interaction's request or response has such a field, which tells the dialects apart."""
    messages = (item.get(side) for item in items if isinstance(item, dict)) if isinstance(items, list) else ()
    return any(isinstance(one, dict) and isinstance(one.get(field), kind) for one in messages)


def entries[T](items: object, shape: type[T], exchange: Callable[[T], Exchange]) -> Iterator[Entry]:
    """Reads each interaction as `shape`. `exchange` raises ValueError or TypeError for a bad one."""
    for number, item in enumerate(convert(items or [], list[Any], "its list of interactions"), 1):
        what = f"interaction {number}"
        try:
            found = exchange(convert(item, shape, what))
        except (TypeError, ValueError, RecursionError) as error:
            raise FormatError(f"{what} cannot be read: {error}") from None
        # Only an empty body is held against its length. People scrub cassettes, and leave the old lengths.
        found = msgspec.structs.replace(
            found,
            request_body=unless_emptied(found.request_body, found.request_headers),
            body=unless_emptied(found.body, found.headers),
        )
        yield numbered(found, what)


def read_headers(headers: HeaderMap) -> Headers:
    return headers_from(
        (_text(name), _text(value))
        for name, values in (headers or {}).items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    )


def _text(value: object) -> str | bytes:
    match value:
        case str() | bytes():
            return value
        case bool() | int() | float():
            return json.dumps(value)
        case Tagged(arguments=[str() as text]):  # a subclass of str, such as aiohttp's header names
            return text
    raise ValueError(f"a header holds a {value.tag if isinstance(value, Tagged) else type(value).__name__}")


def with_type(headers: Headers, body: bytes) -> Headers:
    """For a response whose Content-Type was stripped: clients choose their parser by it."""
    with suppress(CodingError):
        body = decode(codings(headers), body)
    if body.startswith((b"data:", b"event:")):
        return (*headers, ("content-type", "text/event-stream"))
    if len(body) >= 16 and zlib.crc32(body[:8]).to_bytes(4) == body[8:12]:
        return (*headers, ("content-type", "application/vnd.amazon.eventstream"))
    return (*headers, ("content-type", "application/json")) if body.startswith(b"{") else headers


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
