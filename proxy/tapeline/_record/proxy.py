"""The proxy that records one program's run."""

import asyncio
import socket
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Self

from cachetools import TTLCache

from tapeline_addons._capture.capture import CLEAR_INTERVAL
from tapeline_addons._masking.masker import Masker
from tapeline_addons._policy.retention import Retention
from tapeline_addons._protocols.databases import Server, other_protocol, scheme_of, usual_on
from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_addons._settings import Settings
from tapeline_store._lmdb.writer import RunWriter

from .._network.sockets import LOOPBACK, Address, Client, Listener
from .._program.destinations import Destination
from .._program.settling.turns import Turns
from .._program.stage import Stage
from . import direct, statements
from .mitm.addon import RecordAddon, TooLarge
from .mitm.connection import ClientConnection
from .mitm.engine import Engine
from .mitm.inbound import Inbound
from .mitm.preflight import Preflight, Preflights
from .mitm.routing import Routing
from .mitm.steps import Running, Steps
from .parent import Parents
from .recorder import RunRecorder
from .server_tls import ServerTls
from .stdio import FIRST_LINE, Stdio


class ProgramRouting(Routing):
    """Calls to the program's own servers, and to ports that are let through, go unrecorded."""

    def __init__(self, stage: Stage, allowed_ports: Collection[int], warn: Callable[[str], None]) -> None:
        super().__init__(stage.port, Parents(stage.port), warn)
        self._stage = stage
        self._allowed_ports = allowed_ports
        #: In words: the servers that were spoken to in a protocol that is not recorded.
        self.passed_on: dict[str, None] = {}
        #: Servers that answered and were not the program's. To find that out takes milliseconds.
        self._foreign: TTLCache[tuple[str, int], bool] = TTLCache(1024, 30)

    def own_server(self, host: str, port: int) -> tuple[str, int] | None:
        if (host, port) in self._foreign:
            return None
        if address := self._stage.servers.address(host, port):
            return (LOOPBACK, self._stage.relay.bridge(host, port)) if self._stage.sealed else (address, port)
        return (host, port) if self.lets_through(host, port) else None

    def lets_through(self, host: str, port: int) -> bool:
        return is_loopback(host) and port in self._allowed_ports

    def may_dial(self, host: str, port: int) -> bool:
        """Whether a server may be called just to see if it speaks first."""
        return bool(usual_on(port)) or (port not in (80, 443) and not self.parents.of("https", host, port))

    def unrecorded(self, first: bytes, host: str, port: int) -> None:
        super().unrecorded(first, host, port)
        self.passed_on[f"{other_protocol(first, port) or 'a server'} at {host}:{port}"] = None

    def reached(self, host: str, port: int) -> None:
        # A server of the program's may have come up between the look above and the connection.
        if (host, port) not in self._foreign and not self._stage.servers.address(host, port):
            self._foreign[host, port] = True


class RecordingProxy:
    """The proxy of `tapeline record`: forwards one program's traffic and writes it as one run."""

    def __init__(
        self,
        stage: Stage,
        writer: RunWriter,
        masker: Masker,
        servers: ServerTls,
        settings: Settings,
        routing: ProgramRouting,
        destination: Callable[[asyncio.BaseTransport], Destination | None],
        warn: Callable[[str], None],
        inbound: Sequence[tuple[Listener, Address]] = (),
    ) -> None:
        def failed(error: Exception) -> None:
            sent = isinstance(error, TooLarge)
            outcome = "It is sent, and not kept" if sent else "A request that cannot be recorded is refused"
            warn(f"{recorder.failure.rstrip('.')}. {outcome}.")

        self.recorder = recorder = RunRecorder(writer, masker, Retention(settings.retention), failed)
        self._stage = stage
        self._routing = routing
        self._inbound = inbound
        self._destination = destination
        self._turns = Turns(stage.watch, lambda: len(recorder.capture.open))
        self._engine = Engine(stage.authority, servers, self._turns, warn, recorder.fail)
        self._preflights = Preflights(
            self._engine.shared.tls, servers, routing.parents, recorder, self._turns, warn
        )
        self._databases = statements.Shared(self._turns, stage.authority, servers, warn)
        self._steps = Steps(stage.port, lambda _: recorder, self._turns, Running())
        self._addon = RecordAddon(lambda _: recorder)

    def adopt(self, connected: socket.socket, destination: Destination) -> None:
        """Records a database's client that did not come to the proxy's port."""
        self._engine.adopt(connected, partial(self._converse, destination))

    async def __aenter__(self) -> Self:
        await self._engine.listen(self._stage.listener, partial(self._converse, None))
        for listener, service in self._inbound:
            await self._engine.listen(listener, partial(self._called, service))
        for listener, server in self._stage.forwarded:
            await self._engine.listen(listener, partial(self._forwarded, server))
        self._clearing = asyncio.create_task(self._clear())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._clearing.cancel()
        await self.recorder.cleared()
        await self._engine.stop(self.recorder.end_steps)

    async def _called(self, service: Address, client: Client) -> None:
        shared = self._engine.shared

        def unreachable(*_: object) -> None:
            shared.warn(f"a caller was turned away, since nothing listens at {service}")

        bridge = (
            (LOOPBACK, self._stage.relay.bridge("localhost", service.port)) if self._stage.sealed else None
        )
        await Inbound(shared, service, unreachable).serve(client, [self._addon], bridge)

    async def _forwarded(self, server: Server, client: Client) -> None:
        process = partial(self._stage.processes.at, client.writer.transport)
        await self._converse(Destination.of(server, process), client)

    async def _converse(self, destination: Destination | None, client: Client) -> None:
        destination = destination or self._destination(client.writer.transport)
        server, process = (destination.server, destination.process) if destination else (None, str)
        is_forwarded = any(server is one for one in self._stage.forwards.values())
        if is_forwarded:
            first = await direct.first_words(client, self._databases)
        elif destination and not server:
            first, server = await self._caught(destination, client)
        else:
            first = await client.reader.read(65536)
        if server:
            relay = statements.Statements(self._databases, lambda: self.recorder, server, client, process())
            await relay.serve(first, is_forwarded=is_forwarded)
        elif first.startswith(FIRST_LINE) and not destination:
            await Stdio(lambda _: (self.recorder, ""), self._turns).serve(client, first)
        elif first:

            def hand_over(found: Server) -> tuple[str, int]:
                return direct.bridge(lambda ours: self.adopt(ours, Destination.of(found, process)))

            addons = self._steps, self._routing.handing_over(hand_over), self._addon
            preflight = Preflight(self._preflights, client, destination)
            shared = self._engine.shared
            await ClientConnection(client, shared, addons, destination, first, preflight).handle_client()

    async def _caught(self, destination: Destination, client: Client) -> tuple[bytes, Server | None]:
        """The client's first bytes, and its server if they are a database's."""
        host, port, routing = destination.host, destination.port, self._routing

        def greeted(greeting: bytes) -> None:
            if not routing.lets_through(host, port):
                routing.unrecorded(greeting, host, port)

        if routing.may_dial(host, port):
            first = await direct.client_first(client, (host, port), greeted)
        else:
            first = await client.reader.read(65536)
        scheme = "" if routing.lets_through(host, port) else scheme_of(first)
        return first, Server(scheme, host, port) if scheme else None

    async def _clear(self) -> None:
        while True:
            await asyncio.sleep(CLEAR_INTERVAL)
            self.recorder.clear()
