"""Carries a replayed program's calls to its own servers, and to the ports let through: no others."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import closing, suppress

import h11

from tapeline_addons._protocols.endpoints import is_loopback

from .._network.sockets import listen, port_of
from .listeners import OwnServers

_READ_SIZE = 65536


class Relay:
    """Forwards a replayed program's connections to its own servers and to the allowed ports."""

    def __init__(
        self, servers: OwnServers, allowed_ports: Collection[int], make: Callable[[int, int], socket.socket]
    ) -> None:
        """`make` gives a socket in the program's namespace."""
        self._servers = servers
        self._allowed_ports = allowed_ports
        self._make = make
        self._bridges: dict[tuple[str, int], tuple[int, asyncio.Task[asyncio.Server]]] = {}
        self._tunnels: set[asyncio.Task[None]] = set()

    def reaches(self, host: str, port: int) -> bool:
        return self._is_allowed(host, port) or self._servers.address(host, port) is not None

    def bridge(self, host: str, port: int) -> int:
        """A port outside the seal that leads to the program's server inside it."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            # The task is ours, since Python 3.12.1 prints a traceback when one that it made is cancelled.
            self._tunnels.add(task := asyncio.create_task(serve(reader, writer)))
            task.add_done_callback(self._tunnels.discard)

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer), suppress(OSError):
                await self.tunnel(host, port, reader, writer.write)

        if (host, port) not in self._bridges:
            listener = listen(0)
            self._bridges[host, port] = (
                port_of(listener),
                asyncio.create_task(asyncio.start_server(accept, sock=listener)),
            )
        return self._bridges[host, port][0]

    async def tunnel(
        self, host: str, port: int, incoming: asyncio.StreamReader, write: Callable[[bytes], None]
    ) -> None:
        reader, writer = await self._connect(host, port)

        async def send() -> None:
            with closing(writer):
                while data := await incoming.read(_READ_SIZE):
                    writer.write(data)

        sending = asyncio.create_task(send())
        try:
            while data := await reader.read(_READ_SIZE):
                write(data)
        finally:
            sending.cancel()
            writer.close()

    async def exchange(
        self, host: str, port: int, request: h11.Request, body: bytes
    ) -> AsyncIterator[h11.Response | h11.Data]:
        reader, writer = await self._connect(host, port)
        with closing(writer):
            connection = h11.Connection(h11.CLIENT)
            for part in (request, h11.Data(body), h11.EndOfMessage()):
                writer.write(connection.send(part) or b"")
            while not isinstance(event := connection.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
                if event is h11.NEED_DATA:
                    connection.receive_data(await reader.read(_READ_SIZE))
                elif isinstance(event, h11.Response | h11.Data):
                    yield event
                elif event is h11.PAUSED:
                    raise ConnectionError("the server switched protocols outside a tunnel")

    async def _connect(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self._is_allowed(host, port) and not self._servers.address(host, port):
            return await asyncio.open_connection(host, port)
        return await self.connect_to_program(host, port)

    async def connect_to_program(
        self, host: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if address := self._servers.address(host, port):
            inside = self._make(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM)
            try:
                inside.setblocking(False)
                await asyncio.get_running_loop().sock_connect(inside, (address, port))
            except BaseException:
                inside.close()
                raise
            return await asyncio.open_connection(sock=inside)
        raise ConnectionRefusedError(f"the program does not listen on port {port}")

    def _is_allowed(self, host: str, port: int) -> bool:
        return is_loopback(host) and port in self._allowed_ports
