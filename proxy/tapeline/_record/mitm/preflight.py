"""Lets the program judge a server's certificate, which it never sees.

A proxy cannot tell whether its client verifies certificates. So the server is dialled before the client's own
handshake is answered. If the server's certificate is not to be trusted, neither is the one that the client is
shown. A client that verifies then refuses, as it would have with no proxy, and nothing is sent. One that
goes on has shown that it takes any certificate, and only its connection goes on to the server.

The connection that was dialled early carries the client's requests, so a server sees none that is spare,
except through a parent proxy.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import h11
from cachetools import LRUCache
from mitmproxy import connection, tls
from OpenSSL import SSL

from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.databases import usual_on
from tapeline_addons._protocols.endpoints import bracketed

from ..._program.destinations import Destination
from ..parent import Parent, Parents
from ..recorder import RunRecorder
from ..server_tls import ServerTls, Terms, not_accepted
from .tls import Tls, protocol_among
from .tls_to_server import TlsToServer, ToServer

#: Seconds that a client's handshake waits for the server's. A client that gave up in its handshake would
#: leave no request to record, so this must be less than any usual time limit.
_LONGEST_WAIT = 0.5
#: The dialling goes on for this many, so that the client's next connection has the verdict.
_LONGEST_DIAL = 10

type Address = tuple[str, int]
type Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
type _Dialling = asyncio.Task[_Dialled | None]


class _Reader(asyncio.StreamReader):
    """It knows that its server has hung up, even while bytes are still unread."""

    has_ended = False

    def feed_eof(self) -> None:
        self.has_ended = True
        super().feed_eof()


class _Dialled(NamedTuple):
    """A connection to a server, whose handshake is done."""

    reader: _Reader
    writer: asyncio.StreamWriter
    tls: ToServer


class Preflights:
    """What one run has learned of its servers from their handshakes."""

    def __init__(
        self,
        tls: tuple[Tls, TlsToServer],
        servers: ServerTls,
        parents: Parents,
        recorder: RunRecorder,
        warn: Callable[[str], None],
    ) -> None:
        self.to_client, self.to_server = tls
        #: By server: what is wrong with its certificate, or nothing.
        self.faults: LRUCache[Address, str] = LRUCache(4096)
        self.speak_only_h2: set[Address] = set()
        self.through_parent: dict[Address, _Dialling] = {}
        self._servers = servers
        self._parents = parents
        self._recorder = recorder
        self._warn = warn
        self._dialling: set[_Dialling] = set()

    def dial(self, address: Address, name: str, offers: Sequence[bytes]) -> _Dialling | None:
        """None if the server is known to be trusted, or the settings say how it is to be spoken to."""
        if self.faults.get(address) == "" or self._servers.terms(*address) != Terms(True, None):
            return None
        if not (task := self.through_parent.get(address)):
            parent = self._parents.of("https", *address)
            task = asyncio.create_task(self._dial(address, name, offers, parent))
            self._dialling.add(task)
            task.add_done_callback(self._dialling.discard)
            if parent:
                self.through_parent[address] = task
                task.add_done_callback(lambda _: self.through_parent.pop(address))
        return task

    def refused(self, tunnel: Address, number: int, address: Address, fault: str) -> None:
        """The step lets a replay show the same certificate."""
        self._warn(not_accepted(*address, fault))
        call, detail = Call.handshake(*tunnel), f"the program did not accept the certificate: {fault}"
        self._recorder.attempt(lambda: self._recorder.capture.request(call, number).end("failed", detail))

    async def _dial(
        self, address: Address, name: str, offers: Sequence[bytes], parent: Parent | None
    ) -> _Dialled | None:
        """A failure is left for the request's own attempt to meet, record and explain."""
        with suppress(OSError, ValueError, SSL.Error, h11.ProtocolError):
            async with asyncio.timeout(_LONGEST_DIAL):
                try:
                    return await self._open(address, name, protocol_among(offers), parent)
                except SSL.Error as error:
                    if b"h2" not in offers or "no application protocol" not in str(error):
                        raise
                self.speak_only_h2.add(address)
                return await self._open(address, name, b"h2", parent)
        return None

    async def _open(
        self, address: Address, name: str, protocol: bytes, parent: Parent | None
    ) -> _Dialled | None:
        ours = self.to_server.begin(address, name, protocol)
        ours.only_note_faults()
        reader, writer = await self._connect(address, parent)
        with ExitStack() as closing:
            closing.callback(writer.close)
            if parent:
                await _tunnel((reader, writer), address, parent)
            await _shake_hands((reader, writer), ours)
            self.faults[address] = ours.fault
            if parent:  # mitmproxy cannot take over a tunnel that it did not ask for
                return None
            closing.pop_all()
        return _Dialled(reader, writer, ours)

    async def _connect(self, address: Address, parent: Parent | None) -> tuple[_Reader, asyncio.StreamWriter]:
        host, port = (parent.host, parent.port) if parent else address
        is_secure = parent and parent.scheme == "https"
        context = self._servers.context(self._servers.terms(host, port)) if is_secure else None
        loop, reader = asyncio.get_running_loop(), _Reader()
        protocol = partial(asyncio.StreamReaderProtocol, reader)
        transport, made = await loop.create_connection(protocol, host, port, ssl=context)
        return reader, asyncio.StreamWriter(transport, made, reader, loop)


class Preflight:
    """The mitmproxy addon that dials early for one client connection."""

    def __init__(self, run: Preflights, number: int, destination: Destination | None) -> None:
        self._run = run
        self._number = number
        self._destination = destination
        self._dialling: _Dialling | None = None
        #: The server for which the client was shown a certificate that nobody trusts.
        self._waived: Address | None = None

    async def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        run, client, tunnel = self._run, data.context.client, data.context.server.address
        if not tunnel or b"postgresql" in client.alpn_offers or usual_on(tunnel[1]):
            return
        name = client.sni or tunnel[0]
        address = (self._destination.host_for(name), tunnel[1]) if self._destination else tunnel
        self._drop()
        if task := run.dial(address, name, client.alpn_offers):
            self._dialling = None if address in run.through_parent else task
            await asyncio.wait([task], timeout=_LONGEST_WAIT)
        if address in run.speak_only_h2 and b"h2" in client.alpn_offers:
            run.to_client.prefer_h2(client)
        if fault := run.faults.get(address):
            self._waived = address
            run.to_server.waive(client, address)
            run.to_client.show_untrusted(client, partial(run.refused, tunnel, self._number, address, fault))

    async def take(self, server: connection.Server) -> Streams | None:
        """The early connection, if it is to this server and fit to be used. It is closed otherwise."""
        if not (task := self._dialling):
            return None
        if server.tls:
            await asyncio.wait([task])
        dialled = task.result() if self._dialling and server.tls and not task.cancelled() else None
        if not (dialled and self._is_fit(dialled, server)):
            self._drop()
            return None
        self._dialling = None
        self._run.to_server.adopt(server, dialled.tls)
        return dialled.reader, dialled.writer

    def client_disconnected(self, _: object) -> None:
        self._drop()

    def _is_fit(self, dialled: _Dialled, server: connection.Server) -> bool:
        is_open = not (dialled.reader.has_ended or dialled.writer.is_closing())
        is_accepted = not dialled.tls.fault or self._waived == server.address
        return is_open and is_accepted and dialled.tls.address == server.address

    def _drop(self) -> None:
        """A dialling that is under way goes on to its verdict."""

        def close(task: _Dialling) -> None:
            if not task.cancelled() and (dialled := task.result()):
                dialled.writer.close()

        task, self._dialling = self._dialling, None
        if task:
            task.add_done_callback(close)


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
