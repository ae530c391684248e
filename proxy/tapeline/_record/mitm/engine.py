"""mitmproxy's layers behind our listeners, for one run or for many."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.master import Master

from ..._network.sockets import BACKLOG, Client, Listener
from ..._program.authority import Authority
from ..._program.settling.turns import Turns
from ..server_tls import ServerTls
from . import patches
from .connection import Shared
from .tls import Tls
from .tls_to_server import TlsToServer

#: Seconds given to connections to end by themselves.
_LAST_WORDS = 0.5
_TEN_YEARS = 10 * 365 * 86400

type Converse = Callable[[Client], Awaitable[None]]


class Engine:
    """Sets mitmproxy up, accepts client connections on our listeners, and shuts them down."""

    def __init__(
        self,
        authority: Authority,
        servers: ServerTls,
        turns: Turns,
        warn: Callable[[str], None],
        fail: Callable[[Exception], object],
    ) -> None:
        self.connections: dict[asyncio.Task[object], asyncio.WriteTransport] = {}
        self._servers: list[asyncio.Server] = []
        self._adopting: set[asyncio.Task[None]] = set()
        self._numbers = count(1)
        self._stopped = False
        patches.install()
        tls = Tls(authority, warn), TlsToServer(servers, warn)
        # The master is here for the options that the layers read. It never runs.
        master = Master(None)
        master.addons.add(Proxyserver())
        master.options.update(
            connection_strategy="lazy",
            rawtcp=False,
            validate_inbound_headers=False,  # it is for the client to judge what its server sends
            tcp_timeout=_TEN_YEARS,
        )
        self.shared = Shared(master.options, tls, turns, warn, fail)

    async def listen(self, listener: Listener, converse: Converse) -> None:
        accept = partial(self._accept, converse)
        self._servers.append(await asyncio.start_server(accept, sock=listener, backlog=BACKLOG))

    def adopt(self, connected: socket.socket, converse: Converse) -> None:
        """For a connection that came by no listener of ours."""

        async def take() -> None:
            self._accept(converse, *await asyncio.open_connection(sock=connected))

        self._adopting.add(task := asyncio.create_task(take()))
        task.add_done_callback(self._adopting.discard)

    def _accept(self, converse: Converse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def serve() -> None:
            try:
                await converse(Client(reader, writer, next(self._numbers)))
            except OSError:
                pass
            except Exception as error:
                self.shared.fail(error)
            finally:
                writer.close()

        if self._stopped:
            writer.transport.abort()
            return
        # The task is ours, since Python 3.12.1 prints a traceback when one that it made is cancelled.
        task = asyncio.create_task(serve())
        self.connections[task] = writer.transport
        task.add_done_callback(self.connections.pop)

    def stop_listening(self) -> None:
        # asyncio accepts a connection in one turn of the loop, and sets it up in the next. If its server
        # closes in between, Python 3.13 prints a traceback for it. So accepting stops a turn earlier.
        loop = asyncio.get_running_loop()
        for server in self._servers:
            for listener in server.sockets:
                loop.remove_reader(listener.fileno())
            loop.call_soon(server.close)

    async def stop(self, end_steps: Callable[[], None]) -> None:
        """`end_steps` comes before connections are broken, so that their steps read as still open."""
        self.stop_listening()
        await self._last_words()
        self._stopped = True  # a connection that is only now set up must not begin a step
        end_steps()
        for transport in self.connections.values():
            transport.abort()
        await self._last_words()

    async def _last_words(self) -> None:
        if self.connections:
            await asyncio.wait(self.connections, timeout=_LAST_WORDS)
