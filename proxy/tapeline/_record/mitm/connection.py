"""One client connection, run by mitmproxy's layers, with our addons and our turns at reading servers."""

import asyncio
import inspect
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from mitmproxy import http
from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.options import Options
from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.proxy.server import ConnectionIO, LiveConnectionHandler

from ..._network.sockets import BACKLOG, Client, acknowledge, reset
from ..._program.destinations import Destination
from ..._program.settling.turns import Turns
from .addon import CONNECTION, EXCHANGE, INBOUND, RECORDER, WAS_RESET
from .last_bytes import LastBytes
from .patches import OURS, ends_by_closing
from .preflight import Preflight
from .routing import CaughtOnLoopback, Forwarding
from .slow_connections import SlowConnections
from .tls import Tls
from .tls_to_server import TlsToServer

_MODE = ProxyMode.parse("regular")
_MOST_JOINED = 2**18
#: Seconds for a server to refuse a large upload by its head. Once it has bytes unread, its closing resets the
#: connection, and its own system throws away an answer that is still waiting to be sent.
_TIME_TO_REFUSE = 0.05


@dataclass(frozen=True)
class Shared:
    """What all connections have in common."""

    options: Options
    tls: tuple[Tls, TlsToServer]
    turns: Turns
    warn: Callable[[str], None]
    fail: Callable[[Exception], object]


class ClientConnection(LiveConnectionHandler):
    """mitmproxy's handler for one client connection, changed to run our addons and take turns."""

    def __init__(
        self,
        client: Client,
        shared: Shared,
        addons: Sequence[object],
        destination: Destination | None,
        first: bytes,
        preflight: Preflight | None = None,
    ) -> None:
        """`destination` is where a caught connection was going. `first` is what has been read already."""
        super().__init__(client.reader, client.writer, shared.options, _MODE)
        if destination:
            self.layer.context.server.address = destination.host, destination.port
        else:
            self.layer = layers.modes.HttpProxy(self.layer.context)
        self.layer = cast("layer.Layer", _Joining(self.layer))
        # mitmproxy allows each client five, so a sixth HTTP/2 stream to an HTTP/1 server would wait.
        self.max_conns = defaultdict(lambda: asyncio.Semaphore(BACKLOG))
        self.transport = client.writer.transport
        self._first = first
        self._shared = shared
        self._number = client.number
        self._preflight = preflight
        caught = CaughtOnLoopback(destination) if destination and destination.aliases else None
        self._addons = (*shared.tls, preflight, caught, *addons, Forwarding(), SlowConnections(shared.warn))
        #: The latest, which over HTTP/1.1 is the only one.
        self._flow: http.HTTPFlow | None = None
        self._asked_at = 0

    async def handle_hook(self, hook: commands.StartHook) -> None:
        """mitmproxy's own dispatch logs an addon's exception and forwards the request all the same."""
        (data,) = hook.args()
        if hook.name == "request":
            if CONNECTION in data.metadata:  # again, at the end of a body that was too large to hold
                return
            self._flow, self._asked_at = data, self._shared.turns.count
            data.metadata[CONNECTION] = self._number
        elif hook.name == "before_upload":
            await asyncio.sleep(_TIME_TO_REFUSE)
        elif hook.name == "server_connect_error" and self.client.connected:
            await self._take_turn()
        elif hook.name == "response" and self.client.alpn != b"h2":
            if data.metadata.get(WAS_RESET) and not ends_by_closing(data):  # it was whole by then
                del data.metadata[WAS_RESET]
            if data.response.status_code >= 300:
                self._stop_uploading(more_is_coming=data.request.timestamp_end is None)
        try:
            for addon in self._addons:
                if (method := getattr(addon, hook.name, None)) and inspect.isawaitable(
                    result := method(data)
                ):
                    await result
        except Exception as error:
            if isinstance(data, http.HTTPFlow) and data.killable:
                data.kill()
            self._break_off(error)
        if hook.name == "response" and data.metadata.get(WAS_RESET):
            reset(self.transport)

    async def open_connection(self, command: commands.OpenConnection) -> None:
        server = command.connection
        try:
            streams = self._preflight and await self._preflight.take(server)
        except asyncio.CancelledError:
            await self.server_event(events.OpenConnectionCompleted(command, "connection cancelled"))
            raise
        if not streams:
            await super().open_connection(command)
            return
        server.state = ConnectionState.OPEN
        self.transports[server] = ConnectionIO(asyncio.current_task(), *streams)
        await self.server_event(events.OpenConnectionCompleted(command, None))
        # mitmproxy sees that a handshake is done only when bytes come, and the server may have sent its last.
        await self.server_event(events.DataReceived(server, b""))
        await self.handle_connection(server)

    async def handle_connection(self, connection: Connection) -> None:
        io = self.transports[connection]
        read: Callable[..., object] = self._read_client
        if connection is not self.client:
            read = partial(self._read, LastBytes(cast("asyncio.StreamWriter", io.writer).transport))
        # mitmproxy only ever calls `read`, which now goes through ours.
        io.reader = cast("asyncio.StreamReader", SimpleNamespace(read=partial(read, cast("Any", io.reader))))
        await super().handle_connection(connection)

    async def drain_writers(self) -> None:
        """Runs after each read. mitmproxy's would not read a server's answer while its upload is held up."""
        client = self.transports.get(self.client)
        reads_client = client is not None and client.handler is asyncio.current_task()
        for io in list(self.transports.values()) if reads_client else [client]:
            try:
                if io and io.writer:
                    await io.writer.drain()
            except OSError:
                if client and io is client and client.handler:  # a server's last bytes are still to be read
                    client.handler.cancel()

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        """mitmproxy's messages quote traffic, so none is shown. Its crashes leave the client waiting."""
        if level == OURS:
            self._shared.warn(message)
        elif level >= logging.ERROR:
            error = exc_info[1] if isinstance(exc_info, tuple) else sys.exception()
            self._break_off(error if isinstance(error, Exception) else RuntimeError(message))

    async def _read_client(self, reader: asyncio.StreamReader, size: int) -> bytes:
        first, self._first = self._first, b""
        data = first
        try:
            data = data or await reader.read(size)
        finally:
            if self._preflight and not data:
                self._preflight.client_left()
        acknowledge(self.transport)
        return data

    async def _read(self, last: LastBytes, reader: asyncio.StreamReader, size: int) -> bytes:
        if self._flow and (recorder := self._flow.metadata.get(RECORDER)):
            await recorder.keep_up(self._flow.metadata.get(EXCHANGE))
        data = await reader.read(size)
        # mitmproxy takes a reset for a close, which ends a body that has no length as if it were whole.
        if not data and last.was_reset and self._flow and self._flow.live and self.client.alpn != b"h2":
            self._flow.metadata[WAS_RESET] = True
        # A full buffer is the middle of a download, where nobody is racing.
        if len(data) < size and self._flow and self._flow.server_conn.connected:
            await self._take_turn()
        return data

    async def _take_turn(self) -> None:
        if self._flow and INBOUND in self._flow.metadata:  # what the program says needs no turn
            return
        if self.client.alpn == b"h2":  # which of its streams these bytes are for is not yet known
            await self._shared.turns.take(object(), self._shared.turns.count)
        elif self._flow and self._flow.live and EXCHANGE in self._flow.metadata:
            await self._shared.turns.take(self._flow.metadata[EXCHANGE], self._asked_at)

    def _stop_uploading(self, *, more_is_coming: bool) -> None:
        """A server that has refused a request may never read the rest, and the next would wait behind it."""
        for connection, io in list(self.transports.items()):
            transport = io.writer.transport if isinstance(io.writer, asyncio.StreamWriter) else None
            if connection is self.client or not transport:
                continue
            if more_is_coming or transport.get_write_buffer_size():
                transport.abort()
                self.close_connection(connection)

    def _break_off(self, error: Exception) -> None:
        if self._flow and self._flow.live and (recorder := self._flow.metadata.get(RECORDER)):
            recorder.fail(error)
        self._shared.fail(error)
        self.transport.abort()
        for io in self.transports.values():  # nothing more may go to a server either
            if isinstance(io.writer, asyncio.StreamWriter):
                io.writer.transport.abort()


class _Joining:
    """Stands in for the top layer. The events of a stream that came in one read go on in one write."""

    def __init__(self, top: layer.Layer) -> None:
        self._top = top

    def handle_event(self, event: events.Event) -> Iterator[commands.Command]:
        to, parts, size = None, list[bytes](), 0
        for command in self._top.handle_event(event):
            joins = (
                isinstance(command, commands.SendData) and command.connection is to and size < _MOST_JOINED
            )
            if to and not joins:
                yield commands.SendData(to, b"".join(parts))
                to, parts, size = None, [], 0
            if isinstance(command, commands.SendData):
                to, size = command.connection, size + len(command.data)
                parts.append(command.data)
            else:
                yield command
        if to:
            yield commands.SendData(to, b"".join(parts))
