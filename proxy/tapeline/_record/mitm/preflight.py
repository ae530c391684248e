"""Lets the program judge a server's certificate, which it never sees.

A proxy cannot tell whether its client verifies certificates. So the server is dialled before the client's own
handshake is answered. If the server's certificate is not to be trusted, neither is the one that the client is
shown. A client that verifies then refuses, as it would have with no proxy, and nothing is sent. One that
goes on has shown that it takes any certificate, and only its connection goes on to the server.

The connection that was dialled early carries the client's requests, so a server sees none that is spare,
except through a parent proxy.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import h11
from cachetools import LRUCache
from mitmproxy import connection, tls
from OpenSSL import SSL

from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.databases import usual_on
from tapeline_addons._protocols.endpoints import bracketed, is_loopback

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
#: Seconds that the connection is kept for a client that says nothing. Its server may soon close it.
_LONGEST_IDLE = 1.0

type Address = tuple[str, int]
type Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Dialled(NamedTuple):
    """A connection to a server, whose handshake is done."""

    streams: Streams
    tls: ToServer


class Preflights:
    """What one run has learned of its servers' certificates."""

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
        self._servers = servers
        self._parents = parents
        self._recorder = recorder
        self._warn = warn
        self._dialling: set[asyncio.Task[_Dialled | None]] = set()
        self._through_parent: dict[Address, asyncio.Task[_Dialled | None]] = {}

    def dial(self, address: Address, name: str, protocol: bytes) -> "asyncio.Task[_Dialled | None] | None":
        """None if the server is known to be trusted, or the settings say how it is to be spoken to."""
        if self.faults.get(address) == "" or self._servers.terms(*address) != Terms(True, None):
            return None
        parent = self._parents.of("https", *address)
        if not (task := self._through_parent.get(address)):
            task = asyncio.create_task(self._dial(address, name, protocol, parent))
            self._dialling.add(task)
            task.add_done_callback(self._dialling.discard)
            if parent:
                self._through_parent[address] = task
                task.add_done_callback(lambda _: self._through_parent.pop(address))
        return task

    def refused(self, tunnel: Address, number: int, address: Address, fault: str) -> None:
        """The step lets a replay show the same certificate."""
        self._warn(not_accepted(*address, fault))
        call, detail = Call.handshake(*tunnel), f"the program did not accept the certificate: {fault}"
        self._recorder.attempt(lambda: self._recorder.capture.request(call, number).end("failed", detail))

    async def _dial(
        self, address: Address, name: str, protocol: bytes, parent: Parent | None
    ) -> _Dialled | None:
        """A failure is left for the request's own attempt to meet, record and explain."""
        kept = writer = None
        try:
            with suppress(OSError, ValueError, SSL.Error, h11.ProtocolError):
                ours = self.to_server.begin(address, name, protocol)
                ours.only_note_faults()
                async with asyncio.timeout(_LONGEST_DIAL):
                    reader, writer = await self._connect(address, parent)
                    if parent:
                        await _tunnel((reader, writer), address, parent)
                    await _shake_hands((reader, writer), ours)
                self.faults[address] = ours.fault
                # mitmproxy cannot take over a tunnel that it did not ask for.
                kept = None if parent else _Dialled((reader, writer), ours)
        finally:
            if writer and not kept:
                writer.close()
        return kept

    async def _connect(self, address: Address, parent: Parent | None) -> Streams:
        if not parent:
            return await asyncio.open_connection(*address)
        terms = self._servers.terms(parent.host, parent.port)
        context = self._servers.context(terms) if parent.scheme == "https" else None
        return await asyncio.open_connection(parent.host, parent.port, ssl=context)


class Preflight:
    """The mitmproxy addon that dials early for one client connection."""

    def __init__(self, all_: Preflights, number: int, *, is_caught: bool) -> None:
        self._all = all_
        self._number = number
        self._is_caught = is_caught
        self._dialled: _Dialled | None = None
        self._is_wanted = True
        #: The server for which the client was shown a certificate that nobody trusts.
        self._waived: Address | None = None

    async def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        client, tunnel = data.context.client, data.context.server.address
        protocol = protocol_among(client.alpn_offers)
        if not tunnel or protocol == b"postgresql" or usual_on(tunnel[1]):
            return
        name = client.sni or tunnel[0]
        address = (name, tunnel[1]) if self._is_caught and is_loopback(tunnel[0]) else tunnel
        if not (task := self._all.dial(address, name, protocol)):
            return
        task.add_done_callback(self._keep)
        await asyncio.wait([task], timeout=_LONGEST_WAIT)
        if fault := self._all.faults.get(address):
            self._waived = address
            self._all.to_server.waive(client, address)
            refused = partial(self._all.refused, tunnel, self._number, address, fault)
            self._all.to_client.show_untrusted(client, refused)

    def take(self, server: connection.Server) -> Streams | None:
        """The early connection, if it is to this server and fit to be used."""
        dialled = self._dialled
        if not dialled or (dialled.tls.address, server.tls) != (server.address, True):
            return None
        if dialled.tls.fault and self._waived != server.address:
            self._drop()
            return None
        self._dialled = None
        self._all.to_server.adopt(server, dialled.tls)
        return dialled.streams

    def server_connect(self, _: object) -> None:
        """Another connection is being opened. A server that takes one at a time must not wait on this."""
        self._is_wanted = False
        self._drop()

    client_disconnected = server_connect

    def _keep(self, task: "asyncio.Task[_Dialled | None]") -> None:
        self._drop()
        self._dialled = None if task.cancelled() else task.result()
        asyncio.get_running_loop().call_later(_LONGEST_IDLE * self._is_wanted, self._drop)

    def _drop(self) -> None:
        dialled, self._dialled = self._dialled, None
        if dialled:
            dialled.streams[1].close()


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
