"""Takes the JSON documents out of a body, however it is framed."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._patterns import lazily
from . import aws_frames, sse

_EVENT_TYPE = lazily(rb":event-type\x07\x00(.)", re.DOTALL)


def parse(data: bytes) -> Any:
    """None for what is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    return None


def documents(body: bytes) -> list[Any]:
    """Those that are objects. One that is cut short is left out."""
    if aws_frames.begins(body):
        found = list(_framed(body))
    elif (whole := parse(body)) is not None:
        found = whole if isinstance(whole, list) else [whole]
    else:
        found = list(map(parse, sse.payloads(body) or body.splitlines()))
    return [document for document in found if isinstance(document, dict)]


def strings_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a document, in order, after the name of its field."""
    if isinstance(value, str):
        yield name, value
    for field, item in value.items() if isinstance(value, dict) else ():
        yield from strings_in(item, field)
    for item in value if isinstance(value, list) else ():
        yield from strings_in(item, name)


def _framed(body: bytes) -> Iterator[Any]:
    """An event is put under its type, as boto3 gives it. Invoke's are unwrapped to the model's own."""
    start = 0
    with suppress(ValueError, TypeError):
        while frame := aws_frames.read(body, start):
            start += frame.size
            payload, kind = parse(frame.payload), _EVENT_TYPE.search(frame.headers)
            if isinstance(payload, dict) and "bytes" in payload:
                yield parse(base64.b64decode(payload["bytes"]))
            elif kind:
                yield {frame.headers[kind.end() : kind.end() + kind[1][0]].decode(): payload}
