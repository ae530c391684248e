"""Carries a replayed program's calls to its own servers. It can reach no other address."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import closing

import h11

from .listeners import OwnServers

_READ_SIZE = 65536


class Relay:
    def __init__(self, servers: OwnServers) -> None:
        self._servers = servers

    def reaches(self, host: str, port: int) -> bool:
        return self._servers.address(host, port) is not None

    async def tunnel(
        self, host: str, port: int, incoming: asyncio.StreamReader, write: Callable[[bytes], None]
    ) -> None:
        reader, writer = await self._connect(host, port)

        async def send() -> None:
            try:
                while data := await incoming.read(_READ_SIZE):
                    writer.write(data)
            finally:
                writer.close()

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
        if (address := self._servers.address(host, port)) is None:
            raise ConnectionRefusedError(f"the program does not listen on port {port}")
        return await asyncio.open_connection(address, port)
