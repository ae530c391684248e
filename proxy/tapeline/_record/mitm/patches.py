"""Subclasses of mitmproxy's layers, for what it does not expect. Check them when it is upgraded.

Over HTTP/1.1 it takes an interim response such as 103 for the final one, and raises on trailers: both are
left out. It holds a head, a request's body and a WebSocket message whatever their length. It encrypts a
request's body in one go, during which no other client would be served. It refuses a repeated length, and
an IPv6 address with no brackets. It loses its place when an answer ends before its request has been sent.
It takes each chunk of a stream through all its layers, though many came together.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h11
from mitmproxy import http
from mitmproxy.net.http import http1
from mitmproxy.net.http.http1 import assemble_response, expected_http_body_size, read
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers import http as http_layer
from mitmproxy.proxy.layers import websocket
from mitmproxy.proxy.layers.http import _base, _events, _hooks, _http1

from tapeline_addons._protocols.heads import bracketed_target, escaped_target, framed_once
from tapeline_addons._protocols.refusal import refusal
from tapeline_store._errors import TapelineError
from tapeline_store._limits import MAX_BODY, MAX_HEAD, over

from .addon import LARGE_UPLOAD, TOO_LARGE, Burst, response_of

#: The level of a log message that is ours, and so quotes no traffic.
OURS = logging.WARNING + 1
_SLICE = 2**20
_INTERIM = re.compile(rb"HTTP/1\.[01] 1(?!01)\d\d")


def install() -> None:
    """mitmproxy has no hook for this: its layers look each class up by name."""
    vars(http_layer).update(Http1Client=_ToServer, Http1Server=_ToClient, HttpStream=_Stream)
    vars(websocket).update(WebsocketConnection=_Frames)
    vars(http1).update(read_request_head=_read_request_head, read_response_head=_read_response_head)
    # It checks the type of each field of each message that it has itself just parsed.
    setattr(http.MessageData, "__post_init__", lambda _: None)  # noqa: B010


def _read_request_head(lines: list[bytes]) -> http.Request:
    words = lines[0].split()
    if len(words) == 3 and not words[1].startswith(b"/"):
        host = next((line[5:].strip() for line in lines if line[:5].lower() == b"host:"), b"")
        words[1] = bracketed_target(words[1].decode("latin-1"), host.decode("latin-1")).encode("latin-1")
        lines = [escaped_target(b" ".join(words)), *lines[1:]]
    return read.read_request_head(framed_once(lines))


def _read_response_head(lines: list[bytes]) -> http.Response:
    return read.read_response_head(framed_once(lines))


def ends_by_closing(flow: http.HTTPFlow) -> bool:
    """Whether only the end of the connection marks the end of the flow's response."""
    return expected_http_body_size(flow.request, flow.response) == -1


class _Http1(_http1.Http1Connection):
    """mitmproxy's HTTP/1 connection, with a limit on the size of a head and with trailers dropped."""

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        yield from super()._handle_event(event)
        # A body gathers here only while the last answer, which the client has had, is still being masked.
        if len(self.buf) > MAX_HEAD + MAX_BODY * (self.state == self.wait):
            self.buf, self.state = type(self.buf)(), self.done
            if isinstance(self, _ToClient) and not self.response:
                yield commands.Log(f"a request was refused: its headers are {over(MAX_HEAD)}", OURS)
                reply = refusal(f"this request's headers are {over(MAX_HEAD)}", kind="record_failed")
                yield commands.SendData(self.conn, assemble_response(response_of(reply.last())))
            yield commands.CloseConnection(self.conn)
            if self.request and self.stream_id:
                cause = f"Cannot parse HTTP: its headers are {over(MAX_HEAD)}"
                error = self.ReceiveProtocolError
                yield _http1.ReceiveHttp(error(self.stream_id, cause, error.code))  # type: ignore[attr-defined]

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        if not isinstance(self.body_reader, _WithoutTrailers):
            self.body_reader = _WithoutTrailers(self.body_reader)  # type: ignore[assignment]
        yield from super().read_body(event)


class _ToClient(_Http1, _http1.Http1Server):
    """The patched HTTP/1 connection that faces the client."""

    def send(self, event: _events.HttpEvent) -> layer.CommandGenerator[None]:
        if isinstance(event, _events.ResponseData) and isinstance(event.data, Burst):
            # Only a chunked body comes in bursts, and its header has gone on to the client.
            framed = (b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in event.data.chunks)
            yield commands.SendData(self.conn, b"".join(framed))
        else:
            yield from super().send(event)


class _ToServer(_Http1, _http1.Http1Client):
    """The patched HTTP/1 connection that faces the server. It skips interim responses such as 103."""

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while isinstance(event, events.DataReceived) and _INTERIM.match(bytes(self.buf)):
            if not self.buf.maybe_extract_lines():
                return
        yield from _http1.Http1Client.read_headers(self, event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        chunks: list[bytes] = []
        for command in super().read_body(event):
            if isinstance(command, _base.ReceiveHttp) and isinstance(command.event, _events.ResponseData):
                chunks.append(command.event.data)
            else:
                yield from self._pass_on(chunks)
                yield command
        yield from self._pass_on(chunks)

    def _pass_on(self, chunks: list[bytes]) -> layer.CommandGenerator[None]:
        if chunks and self.stream_id:
            data = chunks[0]
            if len(chunks) > 1:
                data = Burst(b"".join(chunks))
                data.chunks = chunks.copy()
            chunks.clear()
            yield _base.ReceiveHttp(_events.ResponseData(self.stream_id, data))

    def mark_done(self, *, request: bool = False, response: bool = False) -> layer.CommandGenerator[None]:
        yield from super().mark_done(request=request, response=response)
        if self.response_done and not self.request_done:
            self.state = self._answered_early

    def _answered_early(self, event: events.Event) -> layer.CommandGenerator[None]:
        """The answer is whole, so the server's hanging up is no error."""
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.conn)


class _WithoutTrailers:
    """Wraps an h11 body reader, and drops the trailers from the end of the message."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader

    def __call__(self, buffer: object) -> object:
        event = self._reader(buffer)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event

    def read_eof(self) -> object:
        return self._reader.read_eof()


@dataclass
class BetweenSlicesHook(commands.StartHook):
    """A hook that no addon handles, raised so that the event loop can serve other clients."""

    flow: http.HTTPFlow


@dataclass
class BeforeUploadHook(commands.StartHook):
    """The head of a request has been sent, and its large body has not."""

    flow: http.HTTPFlow


class _Stream(http_layer.HttpStream):
    """mitmproxy's HTTP stream, which here limits the request body held and sends it on in slices."""

    def state_consume_request_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        steps, reply = super().state_consume_request_body(event), None
        with suppress(StopIteration):
            while True:
                command = steps.send(reply)
                if isinstance(command, http_layer.SendHttp) and isinstance(
                    command.event, _events.RequestData
                ):
                    reply = None
                    yield from self._in_slices(command.event.data)
                else:
                    reply = yield command

    def _in_slices(self, body: bytes) -> layer.CommandGenerator[None]:
        if len(body) > LARGE_UPLOAD:
            yield BeforeUploadHook(self.flow)
        for start in range(0, len(body), _SLICE):
            if start:
                yield BetweenSlicesHook(self.flow)
            part = _events.RequestData(self.stream_id, body[start : start + _SLICE])
            yield http_layer.SendHttp(part, self.context.server)

    def check_body_size(self, request: bool) -> layer.CommandGenerator[bool]:
        """A body that is too large to hold is decided on without it, and is then streamed or thrown away."""
        flow, held = self.flow, self.request_body_buf
        if not (request and held) or max(len(held), _declared(flow.request)) <= MAX_BODY:
            return False
        flow.metadata[TOO_LARGE] = True
        yield _hooks.HttpRequestHook(flow)
        if (yield from self.check_killed(True)):
            return True
        if flow.response:
            self.client_state = self.state_errored
            yield _hooks.HttpResponseHeadersHook(flow)
            yield from self.send_response()
            flow.live = False
        else:
            yield from self.start_request_stream()
            for data in _drained(held._chunks):
                yield from self.client_state(_events.RequestData(self.stream_id, data))
        held.clear()
        return True


def _declared(request: http.Request) -> int:
    with suppress(ValueError):
        return expected_http_body_size(request) or 0
    return 0


def _drained(chunks: list[bytes]) -> Iterator[bytes]:
    """Yields the chunks and removes each from the list, so that the body is not held twice."""
    chunks.reverse()
    while chunks:
        yield chunks.pop()


class _Frames(websocket.WebsocketConnection):
    """mitmproxy's WebSocket connection, with a limit on the size of a message."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.frame_buf = [b""]  # wsproto calls receive_data before mitmproxy has set it
        super().__init__(*arguments, **options)

    def receive_data(self, data: bytes | None) -> None:
        if sum(map(len, self.frame_buf)) > MAX_BODY:
            raise TapelineError(f"a WebSocket message is {over(MAX_BODY)}")
        if type(self.frame_buf[-1]) is bytes:  # which would be copied each time that it grows
            self.frame_buf[-1] = bytearray(self.frame_buf[-1])  # type: ignore[call-overload]
        super().receive_data(data)
