"""The mitmproxy addon that records: it hands each flow to the capture, and refuses what that cannot keep."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mitmproxy import http

from tapeline_addons._capture.capture import Exchange
from tapeline_addons._protocols.call import NOT_YET_SENT, PROXY_HEADERS, Call
from tapeline_addons._protocols.endpoints import absolute_url
from tapeline_addons._protocols.refusal import RefusalKind, Reply, refusal
from tapeline_store._errors import TapelineError
from tapeline_store._events import Ending, Form, Headers, from_wire
from tapeline_store._limits import MAX_BODY, over

from ..recorder import RunRecorder

#: Keys of a flow's metadata. All but the first two are set by whoever owns the sockets.
EXCHANGE = "tapeline.exchange"
RECORDER = "tapeline.recorder"
UNRECORDED = "tapeline.unrecorded"
CONNECTION = "tapeline.connection"
WAS_RESET = "tapeline.was_reset"
USER = "tapeline.user"
#: The flow is a caller's request to the program. The value is the port on which the program listens.
INBOUND = "tapeline.inbound"
#: The request's body is not held. If it is sent, that is as it comes.
TOO_LARGE = "tapeline.too_large"
#: The flow has been refused, and is recorded all the same.
BARRED = "tapeline.barred"
#: The user has been told why the flow failed.
EXPLAINED = "tapeline.explained"
#: A server is given time to refuse a request of more bytes than this, and is named if it hangs up on one.
LARGE_UPLOAD = 2**20

_NO_CLOSE_FRAME = 1006
_NOT_SENT = "this request was not sent, because it cannot be recorded: "
_NOT_KEPT = f"[Tapeline: a body {over(MAX_BODY)}, which was not kept]".encode()


class Burst(bytes):
    """Chunks that came in one read. They pass through mitmproxy's layers together, as these bytes."""

    chunks: list[bytes]


class TooLarge(TapelineError):
    """A request's body cannot be kept."""


class RecordAddon:
    """The mitmproxy addon that writes each request and response to its run."""

    def __init__(self, recorder_of: Callable[[Headers], RunRecorder]) -> None:
        self._recorder_of = recorder_of

    async def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if (flow.response is None or BARRED in flow.metadata) and not flow.metadata.get(UNRECORDED):
            recorder = flow.metadata[RECORDER] = self._recorder_of(pairs(request.headers))
            try:
                flow.metadata[EXCHANGE] = await recorder.request(
                    call_of(flow),
                    flow.metadata[CONNECTION],
                    flow.metadata.get(USER, ""),
                    inbound=INBOUND in flow.metadata,
                )
                await recorder.on_disk()
            except Exception as error:
                cause = recorder.fail(error)
                if not (recorder.forwards or flow.response):
                    refuse(flow, _NOT_SENT + cause)
            if TOO_LARGE in flow.metadata and not flow.response:
                cause = recorder.fail(TooLarge(f"a request to {request.host} has a body {over(MAX_BODY)}"))
                if not recorder.forwards_large:
                    flow.response = response_of(refusal(_NOT_SENT + cause, kind="record_failed").last())
            if INBOUND not in flow.metadata:
                drop_our_headers(flow)
        # Upgrading to HTTP/2 in the clear is optional for a server, and mitmproxy cannot follow it.
        h2c = ("upgrade", "http2-settings", "connection") if request.headers.get("upgrade") == "h2c" else ()
        for name in (*PROXY_HEADERS, *h2c):
            request.headers.pop(name, None)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        response = flow.response
        assert response
        self._keep(
            flow,
            lambda step: step.head(
                response.status_code, response.reason, pairs(response.headers), http2=response.is_http2
            ),
        )
        # A response that already has its content is our own.
        if response.raw_content is None:
            response.stream = partial(self._stream, flow)
        else:
            self._stream(flow, response.raw_content)

    async def response(self, flow: http.HTTPFlow) -> None:
        if flow.response and not flow.websocket:
            how: Ending = "reset" if flow.metadata.get(WAS_RESET) else "complete"
            await self._end(flow, how, trailers=pairs(flow.response.trailers))

    async def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        message = flow.websocket.messages.pop()
        form: Form = "text" if message.is_text else "binary"
        if not message.from_client:
            self._keep(flow, lambda step: step.chunk(message.content, form))
        elif recorder := flow.metadata.get(RECORDER):
            try:
                await recorder.message(flow.metadata[EXCHANGE], form, message.content)
                await recorder.on_disk()
            except Exception as error:
                recorder.fail(error)
                if not recorder.forwards:
                    message.drop()
                    raise

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        assert socket
        if socket.closed_by_client or socket.close_code == _NO_CLOSE_FRAME:
            self._keep(flow, lambda step: step.end("left" if socket.closed_by_client else "reset"))
        else:
            self._keep(
                flow, lambda step: step.chunk(f"{socket.close_code} {socket.close_reason}".encode(), "close")
            )
            self._keep(flow, lambda step: step.end("complete"))

    async def error(self, flow: http.HTTPFlow) -> None:
        how: Ending = "reset" if flow.response or was_sent(flow) else "failed"
        detail = cause_of(flow)
        if not flow.client_conn.connected or detail.startswith("stream reset by client"):
            detail = NOT_YET_SENT if how == "failed" else ""
            how = "left"
        await self._end(flow, how, detail)
        # Otherwise mitmproxy answers 502, and the client would take that for the server's word.
        if RECORDER in flow.metadata and flow.killable:
            flow.kill()

    def _stream(self, flow: http.HTTPFlow, data: bytes) -> bytes | list[bytes]:
        chunks = data.chunks if isinstance(data, Burst) else [data] if data else []
        with _keeping(flow) as exchange:
            if exchange:
                for chunk in chunks:
                    exchange.chunk(chunk)
        return chunks if flow.request.is_http2 else data

    async def _end(self, flow: http.HTTPFlow, how: Ending, detail: str = "", trailers: Headers = ()) -> None:
        with _keeping(flow) as exchange:
            if exchange:
                await flow.metadata[RECORDER].end(exchange, how, detail, trailers)

    def _keep(self, flow: http.HTTPFlow, write: Callable[[Exchange], None]) -> None:
        with _keeping(flow) as exchange:
            if exchange:
                write(exchange)


@contextmanager
def _keeping(flow: http.HTTPFlow) -> Iterator[Exchange | None]:
    """The request has had its effect by now, so its answer goes on to the client even if keeping it fails."""
    exchange = flow.metadata.get(EXCHANGE)
    try:
        yield exchange if exchange and not exchange.ended else None
    except Exception as error:
        flow.metadata.pop(EXCHANGE, None)
        flow.metadata[RECORDER].fail(error)


def refuse(flow: http.HTTPFlow, message: str, kind: RefusalKind = "record_failed") -> None:
    reply = refusal(message, flow.request.raw_content or b"", kind)
    flow.response = response_of(reply.last() if TOO_LARGE in flow.metadata else reply)
    flow.metadata.pop(EXCHANGE, None)


def response_of(reply: Reply) -> http.Response:
    return http.Response.make(reply.status, reply.body, dict(reply.headers))


def drop_our_headers(flow: http.HTTPFlow) -> None:
    for name in [name for name in flow.request.headers if name.lower().startswith("x-tapeline-")]:
        del flow.request.headers[name]


def call_of(flow: http.HTTPFlow) -> Call:
    request = flow.request
    body = _NOT_KEPT if TOO_LARGE in flow.metadata else request.raw_content or b""
    return Call.from_wire(request.method, url_of(flow), pairs(request.headers), body)


def cause_of(flow: http.HTTPFlow) -> str:
    """mitmproxy's words for a failure, up to where they begin to quote the traffic."""
    return re.split(r"""(:? (bytearray\()?b['"])""", flow.error.msg)[0] if flow.error else ""


def was_sent(flow: http.HTTPFlow) -> bool:
    """Whether the flow got as far as a connection of its own to the server."""
    server = flow.server_conn
    return bool(server.timestamp_tls_setup if server.tls else server.timestamp_start or server.connected)


def url_of(flow: http.HTTPFlow) -> str:
    request = flow.request
    if port := flow.metadata.get(INBOUND):  # wherever the service ran, a replay runs it here
        return absolute_url("http", "localhost", port, request.data.path)
    host = request.host if request.host.isascii() else request.host.encode("idna").decode()
    return absolute_url(request.scheme, host, request.port, request.data.path)


def pairs(headers: http.Headers | None) -> Headers:
    return from_wire(headers.fields if headers else ())
