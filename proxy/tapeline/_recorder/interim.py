"""Two things that servers send over HTTP/1.1, and that mitmproxy's reader does not expect.

It takes an interim response such as 103 for the final one, and it raises on trailers. Both are left out.
"""

import re
from typing import Any

import h11
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http1 import Http1Client

_INTERIM = re.compile(rb"HTTP/1\.[01] 1(?!01)\d\d")


class _Client(Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while isinstance(event, events.DataReceived) and _INTERIM.match(bytes(self.buf)):
            if not self.buf.maybe_extract_lines():
                return
        yield from super().read_headers(event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        if not isinstance(self.body_reader, _WithoutTrailers):
            self.body_reader = _WithoutTrailers(self.body_reader)  # type: ignore[assignment]
        yield from super().read_body(event)


class _WithoutTrailers:
    def __init__(self, reader: Any) -> None:
        self._reader = reader

    def __call__(self, buffer: object) -> object:
        event = self._reader(buffer)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event

    def read_eof(self) -> object:
        return self._reader.read_eof()


def install() -> None:
    """mitmproxy has no hook for this: its layer looks the class up by name."""
    vars(http)["Http1Client"] = _Client
