"""Divides a service's reply into the parts that its caller could act on one by one."""

import re

import msgspec

from tapeline_store._events import Headers, header

from .._patterns import lazily
from . import sse
from .documents import parse

_LINES = lazily(r"application/(x-)?(ndjson|jsonl|jsonlines|json-seq)")


class Parts:
    """Is fed a body's chunks. A stream's parts are its events or lines, and any other body is one part."""

    def __init__(self, headers: Headers) -> None:
        self._is_events = sse.is_declared(headers)
        is_lines = _LINES.match(header(headers, "content-type").lower())
        self._end = sse.EVENT_END if self._is_events else re.compile(rb"\n") if is_lines else None
        self._held: list[bytes] = []

    @property
    def is_stream(self) -> bool:
        return self._end is not None

    def feed(self, data: bytes) -> list[bytes]:
        self._held.append(data)
        if not self._end or not (b"\n" in data or b"\r" in data):
            return []
        *whole, rest = self._end.split(b"".join(self._held))
        self._held = [rest]
        return list(filter(None, map(_event if self._is_events else bytes.strip, whole)))

    def rest(self) -> list[bytes]:
        """Call it at the end of a whole body."""
        rest = b"".join(self._held)
        return [rest] if rest.strip() or not self._end else []


def _event(raw: bytes) -> bytes:
    """As JSON, so that rules can name a field in it. A comment only keeps a connection alive: it is empty."""
    fields: dict[str, str] = {}
    for line in raw.splitlines():
        name, _, value = line.decode(errors="backslashreplace").partition(":")
        if name:
            value = value.removeprefix(" ")
            fields[name] = f"{fields[name]}\n{value}" if name in fields else value
    data = fields.get("data", "").encode()
    parsed = {"data": msgspec.Raw(data)} if isinstance(parse(data), dict | list) else {}
    return msgspec.json.encode(fields | parsed) if fields else b""
