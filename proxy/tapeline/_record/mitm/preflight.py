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
from functools import partial

from mitmproxy import connection, tls

from tapeline_addons._protocols.call import ABANDONED, REFUSED, Call
from tapeline_addons._protocols.databases import usual_on
from tapeline_store._events import Ending

from ..._network.sockets import Client
from ..._program.destinations import Destination
from ..._program.settling.turns import Turns
from ..parent import Parents
from ..recorder import RunRecorder
from ..server_tls import ServerTls, not_accepted
from .early_dials import Address, Dialled, Dialling, EarlyDials, Streams
from .routing import REMEDY
from .tls import Tls
from .tls_to_server import TlsToServer

#: Seconds that a client's handshake waits for the server's, at most. A client that gives up in its handshake
#: leaves no request by which a replay could tell it from another, so this is less than any usual time limit.
_LONGEST_WAIT = 0.5
_TIME_TO_GREET = 0.5


class Preflights:
    """What the preflights of one run have in common. It records the handshakes that end in no request."""

    def __init__(
        self,
        tls: tuple[Tls, TlsToServer],
        servers: ServerTls,
        parents: Parents,
        recorder: RunRecorder,
        turns: Turns,
        warn: Callable[[str], None],
    ) -> None:
        self.to_client, self.to_server = tls
        self.dials = EarlyDials(self.to_server, servers, parents)
        self.turns = turns
        self._recorder = recorder
        self._warn = warn

    def refused(self, tunnel: Address, number: int, address: Address, fault: str) -> None:
        """The step lets a replay show the same certificate."""
        self._warn(not_accepted(*address, fault))
        detail = f"the program did not accept the certificate: {fault}"
        self._record(Call.handshake(REFUSED, *tunnel), number, "failed", detail)

    def abandoned(self, tunnel: Address, number: int) -> None:
        """The step lets a replay keep the client waiting too."""
        self._record(Call.handshake(ABANDONED, *tunnel), number, "left")

    def spoke_first(self, tunnel: Address, number: int, address: Address) -> None:
        """The step lets a replay hang up too."""
        self._record(Call.handshake(ABANDONED, *tunnel), number, "failed", "the server spoke first under TLS")
        self.dials.faults.pop(address, None)  # so that it is dialled early, and found out, each time
        self._warn(
            f"{address[0]} spoke first under TLS on port {address[1]}, as HTTP never does: refused. {REMEDY}"
        )

    def _record(self, call: Call, number: int, how: Ending, detail: str = "") -> None:
        self._recorder.attempt(lambda: self._recorder.capture.request(call, number).end(how, detail))


class Preflight:
    """The mitmproxy addon that dials early for one client connection."""

    def __init__(self, run: Preflights, client: Client, destination: Destination | None) -> None:
        self._run = run
        self._number, self._transport = client.number, client.writer.transport
        self._destination = destination
        self._dialling: Dialling | None = None
        #: A request is waiting for the early connection.
        self._is_wanted = False
        #: The client and its server, while its handshake is held.
        self._waiting: tuple[connection.Client, Address] | None = None
        #: The server for which the client was shown a certificate that nobody trusts.
        self._waived: Address | None = None

    async def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        run, client, tunnel = self._run, data.context.client, data.context.server.address
        if not tunnel or b"postgresql" in client.alpn_offers or usual_on(tunnel[1]):
            return
        name = client.sni or tunnel[0]
        address = (self._destination.host_for(name), tunnel[1]) if self._destination else tunnel
        self._drop()
        caught_at = self._destination.host if self._destination and self._destination.aliases else ""
        if task := run.dials.dial(address, name, client.alpn_offers, caught_at):
            self._dialling = None if address in run.dials.through_parent else task
            self._waiting = client, tunnel
            await run.turns.hold(task, _LONGEST_WAIT)
            if not self._waiting:
                return
            self._waiting = None
            self._listen_for_a_greeting(client, tunnel)
        if address in run.dials.speak_only_h2 and b"h2" in client.alpn_offers:
            run.to_client.prefer_h2(client)
        if fault := run.dials.faults.get(address):
            self._waived = address
            run.to_server.waive(client, address)
            run.to_client.show_untrusted(client, partial(run.refused, tunnel, self._number, address, fault))

    async def take(self, server: connection.Server) -> Streams | None:
        """The early connection, if it is to this server and fit to be used. It is closed otherwise."""
        if not (task := self._dialling):
            return None
        self._is_wanted = True
        if server.tls:
            await asyncio.wait([task])
        dialled = task.result() if self._dialling and server.tls and not task.cancelled() else None
        if not (dialled and self._is_fit(dialled, server)):
            self._drop()
            return None
        self._dialling = None
        self._run.to_server.adopt(server, dialled.tls)
        return dialled.reader, dialled.writer

    def client_left(self) -> None:
        """mitmproxy says so only after the handshake."""
        waiting, self._waiting = self._waiting, None
        if waiting:
            self._run.to_client.excuse(waiting[0])
            self._run.abandoned(waiting[1], self._number)
        self._drop()

    def client_disconnected(self, _: object) -> None:
        self._drop()

    def _listen_for_a_greeting(self, client: connection.Client, tunnel: Address) -> None:
        """The client of a mail server would wait for ever for one, and we for its request."""

        def listen() -> None:
            task = self._dialling
            if not task or self._is_wanted:
                return
            dialled = task.result() if task.done() and not task.cancelled() else None
            if dialled and dialled.has_spoken() and not dialled.reader.has_ended:
                self._run.spoke_first(tunnel, self._number, dialled.tls.address)
                self._run.to_client.excuse(client)
                self._transport.abort()
            else:
                self._listen_for_a_greeting(client, tunnel)

        asyncio.get_running_loop().call_later(_TIME_TO_GREET, listen)

    def _is_fit(self, dialled: Dialled, server: connection.Server) -> bool:
        is_open = not (dialled.reader.has_ended or dialled.writer.is_closing())
        is_accepted = not dialled.tls.fault or self._waived == server.address
        return is_open and is_accepted and dialled.tls.address == server.address

    def _drop(self) -> None:
        """A dialling that is under way goes on to its verdict."""

        def close(task: Dialling) -> None:
            if not task.cancelled() and (dialled := task.result()):
                dialled.writer.close()

        task, self._dialling = self._dialling, None
        if task:
            task.add_done_callback(close)
