"""HTTP/2, for clients that offer nothing else. A step is answered the same whichever version recorded it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from tapeline_addons._matching.answer import has_body
from tapeline_store._events import Form, Headers, header, to_wire, without
from tapeline_store._limits import MAX_BODY, MAX_HEAD

from ..outlet import Line, Outlet
from .wire import Wire

_HTTP1_ONLY = ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "te")
_WINDOW = 2**24
#: With h2's own limit of 100, a client would hold back streams that the first answer may be waiting for.
_SETTINGS = {SettingCodes.MAX_CONCURRENT_STREAMS: 2**16, SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEAD}

#: Takes a request's method, path, headers and body, where to answer, and its `:authority`.
type Handler = Callable[[str, str, Headers, bytes, Outlet, str], Line]


class Http2:
    """The server's side of one HTTP/2 connection."""

    def __init__(self, wire: Wire, handler: Handler, too_large: Callable[[Outlet], None]) -> None:
        self.wire = wire
        # It is for the client to judge what its server sent.
        self.h2 = H2Connection(
            H2Configuration(client_side=False, header_encoding="latin-1", validate_outbound_headers=False)
        )
        self.h2.local_settings = Settings(client=False, initial_values=_SETTINGS)
        self.h2.decoder.max_header_list_size = MAX_HEAD
        self._too_large = too_large
        self._handler = handler
        self._streams: dict[int, _Stream] = {}
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(_WINDOW)

    def received(self, data: bytes) -> None:
        try:
            for event in self.h2.receive_data(data):
                self._handle(event)
        except ProtocolError:
            self.wire.send([self.h2.data_to_send()])
            self.wire.then(self.wire.close)
        self.flush()

    def closed(self) -> None:
        while self._streams:
            self._streams.popitem()[1].line.left()

    def flush(self) -> None:
        self.wire.send(self._frames())
        self.wire.flush()

    def _frames(self) -> Iterator[bytes]:
        """Made only as the socket takes them, and as far as each stream's window allows."""
        for number, stream in list(self._streams.items()):
            with suppress(ProtocolError):  # the client has reset it, which its own event will say
                while stream.advance():
                    yield self.h2.data_to_send()
            if stream.done:
                self._streams.pop(number, None)
        yield self.h2.data_to_send()

    def _handle(self, event: events.Event) -> None:
        number: int = getattr(event, "stream_id", 0)
        if isinstance(event, events.RequestReceived):
            self._streams[number] = _Stream(self, number, tuple((str(a), str(b)) for a, b in event.headers))
        elif isinstance(event, events.DataReceived):
            self.h2.acknowledge_received_data(event.flow_controlled_length, number)
        if (stream := self._streams.get(number)) is None:
            return
        if isinstance(event, events.DataReceived) and stream.body is not None:
            stream.body += event.data
            if max(len(stream.body), stream.declared) > MAX_BODY:
                stream.body = None
                self._too_large(stream)
        elif isinstance(event, events.StreamEnded) and stream.body is not None:
            headers = tuple(pair for pair in stream.request if not pair[0].startswith(":"))
            path, authority = header(stream.request, ":path"), header(stream.request, ":authority")
            stream.line = self._handler(stream.method, path, headers, bytes(stream.body), stream, authority)
        elif isinstance(event, events.StreamReset):
            self._streams.pop(number).line.left()


class _Stream:
    """One HTTP/2 stream: gathers its request, and is the outlet for the response."""

    def __init__(self, connection: Http2, number: int, request: Headers) -> None:
        self.number = number
        self.request = request
        self.method = header(request, ":method")
        self.declared = int(length) if (length := header(request, "content-length")).isdecimal() else 0
        #: None once it has been refused.
        self.body: bytearray | None = bytearray()
        self.line = Line()
        self.done = False
        self.flush = connection.flush
        self._h2 = connection.h2
        self._has_body = True
        self._head: Headers = ()
        self._unsent = memoryview(b"")
        self._queue: deque[Iterator[bytes] | Callable[[], None]] = deque()

    def head(self, status: int, reason: str, headers: Headers) -> None:
        self._has_body = has_body(self.method, status)
        self._head = ((":status", str(status)), *without(headers, *_HTTP1_ONLY))

    def data(self, chunks: Iterable[bytes]) -> None:
        if self._has_body:
            self._queue.append(iter(chunks))

    def message(self, form: Form, data: bytes) -> None:
        self.cut()

    def end(self, trailers: Headers = ()) -> None:
        self._queue.append(partial(self._finish, trailers))

    def cut(self) -> None:
        self._queue.append(partial(self._h2.reset_stream, self.number, ErrorCodes.INTERNAL_ERROR))

    def advance(self) -> bool:
        """Make the next frame, if one can go."""
        # gRPC reads a status in the head only if the head also ends the stream.
        if self._head and not header(self._head, "grpc-status"):
            self._send_headers(self._head, end=False)
        elif self._unsent:
            size = min(self._h2.local_flow_control_window(self.number), self._h2.max_outbound_frame_size)
            if size <= 0:
                return False
            self._h2.send_data(self.number, bytes(self._unsent[:size]))
            self._unsent = self._unsent[size:]
        elif not self._queue:
            return False
        elif callable(item := self._queue[0]):
            self._queue.clear()
            self.done = True
            item()
        elif (chunk := next(item, None)) is None:
            self._queue.popleft()
        else:
            if self._head:
                self._send_headers(self._head, end=False)
            self._unsent = memoryview(chunk)
        return True

    def _finish(self, trailers: Headers) -> None:
        if self._head or trailers:
            self._send_headers(self._head + trailers, end=True)
        else:
            self._h2.end_stream(self.number)

    def _send_headers(self, headers: Headers, *, end: bool) -> None:
        self._head = ()
        self._h2.send_headers(self.number, to_wire(headers), end_stream=end)
