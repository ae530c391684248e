"""Writes one HTTP/1.1 response. h11 would reorder and recase headers, which a replay must keep."""

import re
from collections.abc import Callable, Iterable

from tapeline_addons._matching.answer import has_body
from tapeline_store._events import Form, Headers, header

from .wire import Wire

# A tape is untrusted, and these would let a header begin another.
_LINE_BREAKS = re.compile(r"[\r\n\0]")


class Response:
    """The outlet that writes one HTTP/1.1 response, with its headers as they were recorded."""

    def __init__(self, wire: Wire, method: str, keep_alive: bool, next_request: Callable[[], None]) -> None:
        self.is_over = False
        self._wire = wire
        self._method = method
        self._keep_alive = keep_alive
        self._next_request = next_request
        self._has_body = self._chunked = self._until_close = False

    def head(self, status: int, reason: str, headers: Headers) -> None:
        self._has_body = has_body(self._method, status)
        self._chunked = self._has_body and "chunked" in header(headers, "transfer-encoding").lower()
        self._until_close = self._has_body and not self._chunked and not header(headers, "content-length")
        if self._until_close or status < 200 or "close" in header(headers, "connection").lower():
            self._keep_alive = False
        self._send_lines(f"HTTP/1.1 {status} {reason}", headers)

    def _send_lines(self, first: str, headers: Headers) -> None:
        lines = [first, *(f"{name}: {value}" for name, value in headers), "", ""]
        text = "\r\n".join(_LINE_BREAKS.sub(" ", line) for line in lines)
        self._wire.send([text.encode("latin-1", errors="replace")])

    def data(self, chunks: Iterable[bytes]) -> None:
        if self._chunked:
            self._wire.send(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk)
        elif self._has_body:
            self._wire.send(chunks)

    def message(self, form: Form, data: bytes) -> None:
        self.cut()

    def end(self, trailers: Headers = ()) -> None:
        self.is_over = True
        if self._chunked:
            self._send_lines("0", trailers)
        self._wire.then(self._next_request if self._keep_alive else self._wire.close)

    def cut(self) -> None:
        self.is_over = True
        self._wire.then(self._wire.reset if self._until_close else self._wire.close)

    def flush(self) -> None:
        self._wire.flush()
