"""Finds out what a connection speaks that did not come to the proxy as a proxy."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress

from .._network.sockets import LOOPBACK, Client, listen, port_of, readable
from .statements import Shared, secure

_READ_SIZE = 2**16
_TLS_HANDSHAKE = b"\x16"
#: Seconds that a client may be silent before its server is given a chance to speak first.
_SILENCE = 0.5
_TIME_TO_CROSS = 30


async def first_words(client: Client, shared: Shared) -> bytes:
    """What a client says first on a forwarded port, with TLS undone. Call it before anything is read."""
    transport = client.writer.transport
    assert isinstance(transport, asyncio.Transport)
    transport.pause_reading()  # TLS cannot begin with bytes that the reader has taken
    with transport.get_extra_info("socket").dup() as copy:
        await readable(copy.fileno())
        is_tls = copy.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
    if is_tls:
        await secure(client.writer, shared, LOOPBACK)
    else:
        transport.resume_reading()
    return await client.reader.read(_READ_SIZE)


async def client_first(client: Client, address: tuple[str, int], greeted: Callable[[bytes], None]) -> bytes:
    """The client's first bytes. If the server speaks first, as MySQL's does, the two are just joined."""
    first = asyncio.ensure_future(client.reader.read(_READ_SIZE))

    async def join() -> None:
        await asyncio.sleep(_SILENCE)
        theirs, to_server = await asyncio.open_connection(*address)
        with closing(to_server):
            if not (greeting := await theirs.read(_READ_SIZE)):
                raise ConnectionError
            first.remove_done_callback(stop)
            greeted(greeting)
            client.writer.write(greeting)
            back = asyncio.create_task(_copy(theirs, client.writer))
            try:
                to_server.write(await first)
                await _copy(client.reader, to_server)
            finally:
                back.cancel()

    joining = asyncio.create_task(join())

    def stop(_: object) -> None:
        joining.cancel()

    first.add_done_callback(stop)
    try:
        await asyncio.wait([joining])
        return await first if joining.cancelled() or joining.exception() else b""
    finally:
        first.cancel()
        joining.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(_READ_SIZE):
            writer.write(data)
            await writer.drain()


def bridge(take: Callable[[socket.socket], None]) -> tuple[str, int]:
    """An address that takes one connection. By it mitmproxy hands over what it has found under TLS."""
    listener, loop = listen(0), asyncio.get_running_loop()

    def close() -> None:
        timer.cancel()
        loop.remove_reader(listener)
        listener.close()

    def accept() -> None:
        with suppress(OSError):
            take(listener.accept()[0])
        close()

    timer = loop.call_later(_TIME_TO_CROSS, close)
    listener.setblocking(False)
    loop.add_reader(listener, accept)
    return LOOPBACK, port_of(listener)
