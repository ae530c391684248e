"""Dials a server and shakes hands with it, before there is a request for it. `preflight.py` says why."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import h11
from cachetools import LRUCache
from OpenSSL import SSL

from tapeline_addons._protocols.endpoints import bracketed

from ..parent import Parent, Parents
from ..server_tls import ServerTls, Terms
from .tls import protocol_among
from .tls_to_server import TlsToServer, ToServer

#: Seconds. It goes on after its client has stopped waiting, so that the next connection has the verdict.
_LONGEST_DIAL = 10

type Address = tuple[str, int]
type Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
type Dialling = asyncio.Task[Dialled | None]


class _Reader(asyncio.StreamReader):
    """It knows that its server has hung up, even while bytes are still unread."""

    has_ended = False

    def feed_eof(self) -> None:
        self.has_ended = True
        super().feed_eof()

    def take_unread(self) -> bytes:
        """`read` would wait if there were none."""
        buffer = vars(self)["_buffer"]
        unread, buffer[:] = bytes(buffer), b""
        return unread


class Dialled(NamedTuple):
    """A connection to a server, whose handshake is done."""

    reader: _Reader
    writer: asyncio.StreamWriter
    tls: ToServer

    def has_spoken(self) -> bool:
        """Whether the server has sent more than TLS's own messages. An HTTP/2 server's do not count."""
        if unread := self.reader.take_unread():
            self.tls.bio_write(unread)
        with suppress(SSL.Error):
            return self.tls.get_alpn_proto_negotiated() != b"h2" and bool(self.tls.recv(1, socket.MSG_PEEK))
        return False


class EarlyDials:
    """Dials one run's servers, and keeps what their handshakes have shown."""

    def __init__(self, to_server: TlsToServer, servers: ServerTls, parents: Parents) -> None:
        #: By server: what is wrong with its certificate, or nothing.
        self.faults: LRUCache[Address, str] = LRUCache(4096)
        self.speak_only_h2: set[Address] = set()
        self.through_parent: dict[Address, Dialling] = {}
        self._servers = servers
        self._parents = parents
        self._to_server = to_server
        self._dialling: set[Dialling] = set()

    def dial(self, address: Address, name: str, offers: Sequence[bytes], caught_at: str) -> Dialling | None:
        """`caught_at` is the loopback address that the program dialled, if that is known.

        None if the server is known to be trusted, or the settings say how it is to be spoken to.
        """
        if self.faults.get(address) == "" or self._servers.terms(*address) != Terms(True, None):
            return None
        if not (task := self.through_parent.get(address)):
            parent = None if caught_at else self._parents.of("https", *address)
            way = parent or (caught_at or address[0], address[1])
            task = asyncio.create_task(self._dial(address, name, offers, way))
            self._dialling.add(task)
            task.add_done_callback(self._dialling.discard)
            if parent:
                self.through_parent[address] = task
                task.add_done_callback(lambda _: self.through_parent.pop(address))
        return task

    async def _dial(
        self, address: Address, name: str, offers: Sequence[bytes], way: Parent | Address
    ) -> Dialled | None:
        """A failure is left for the request's own attempt to meet, record and explain."""
        with suppress(OSError, ValueError, SSL.Error, h11.ProtocolError):
            async with asyncio.timeout(_LONGEST_DIAL):
                try:
                    return await self._open(address, name, protocol_among(offers), way)
                except SSL.Error as error:
                    if b"h2" not in offers or "no application protocol" not in str(error):
                        raise
                self.speak_only_h2.add(address)
                return await self._open(address, name, b"h2", way)
        return None

    async def _open(
        self, address: Address, name: str, protocol: bytes, way: Parent | Address
    ) -> Dialled | None:
        ours = self._to_server.begin(address, name, protocol)
        ours.only_note_faults()
        reader, writer = await self._connect(way)
        parent = way if isinstance(way, Parent) else None
        with ExitStack() as closing:
            closing.callback(writer.close)
            if parent:
                await _tunnel((reader, writer), address, parent)
            await _shake_hands((reader, writer), ours)
            self.faults[address] = ours.fault
            if parent:  # mitmproxy cannot take over a tunnel that it did not ask for
                return None
            closing.pop_all()
        return Dialled(reader, writer, ours)

    async def _connect(self, way: Parent | Address) -> tuple[_Reader, asyncio.StreamWriter]:
        host, port = (way.host, way.port) if isinstance(way, Parent) else way
        is_secure = isinstance(way, Parent) and way.scheme == "https"
        context = self._servers.context(self._servers.terms(host, port)) if is_secure else None
        loop, reader = asyncio.get_running_loop(), _Reader()
        protocol = partial(asyncio.StreamReaderProtocol, reader)
        transport, made = await loop.create_connection(protocol, host, port, ssl=context)
        return reader, asyncio.StreamWriter(transport, made, reader, loop)


async def _tunnel(streams: Streams, address: Address, parent: Parent) -> None:
    reader, writer = streams
    target = f"{bracketed(address[0].encode('idna').decode())}:{address[1]}"
    login = [("Proxy-Authorization", parent.authorization)] if parent.authorization else []
    parser = h11.Connection(h11.CLIENT)
    request = h11.Request(method="CONNECT", target=target, headers=[("Host", target), *login])
    writer.write(parser.send(request))
    while (answer := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(65536))
    if not (isinstance(answer, h11.Response) and answer.status_code // 100 == 2):
        raise ConnectionRefusedError


async def _shake_hands(streams: Streams, ours: ToServer) -> None:
    reader, writer = streams
    while True:
        is_done = False
        with suppress(SSL.WantReadError):
            ours.do_handshake()
            is_done = True
        with suppress(SSL.WantReadError):
            writer.write(ours.bio_read(2**20))
        if is_done:
            return
        if not (data := await reader.read(65536)):
            raise ConnectionResetError
        ours.bio_write(data)
