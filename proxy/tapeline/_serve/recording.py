"""`serve record`."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic

from tapeline_addons._policy.bases import Upstream
from tapeline_addons._policy.callers import run_key
from tapeline_addons._protocols.databases import Server

from .._network.sockets import Address, Client
from .._program.settling.turns import Turns
from .._record import direct, statements
from .._record.mitm.addon import RecordAddon
from .._record.mitm.connection import ClientConnection
from .._record.mitm.engine import Engine
from .._record.mitm.inbound import Inbound
from .._record.mitm.steps import Running, Steps
from .._record.server_tls import ServerTls
from .._record.stdio import FIRST_LINE, Stdio
from .admission import Admission, AdmissionRules, Counting
from .logs import cause, log, warn
from .runs import OpenRuns
from .site import Site

#: Seconds within which a client must log in, where that is required.
_TIME_TO_LOG_IN = 30
#: A local step whose result has not come in this many seconds is given up, so that its run can close.
_LONGEST_STEP = 3600
_LEAST_TIME_TO_SHIP = 3
_TRUST_INTERVAL = 1


class Recording:
    """The `serve record` server: accepts clients, records their runs, and drains when stopped."""

    def __init__(self, site: Site, runs: OpenRuns, *, enforces_trust: bool) -> None:
        self._site = site
        self._runs = runs
        self._settings = runs.settings.serve
        self._policy = AdmissionRules(site, runs, enforces_trust=enforces_trust)
        servers = ServerTls(runs.settings.tls)
        self._engine = Engine(
            site.authority,
            servers,
            Turns(),
            lambda message: warn("warning", message=message),
            lambda error: warn("connection_failed", cause=cause(error)),
        )
        permits = self._policy.permits
        self._databases = statements.Shared(
            self._engine.shared.turns,
            site.authority,
            servers,
            self._engine.shared.warn,
            permits.bars_writes if permits else None,
            self._policy.unreachable,
        )
        self._callers: dict[Inbound, asyncio.StreamWriter] = {}
        self._relays: dict[statements.Statements, asyncio.StreamWriter] = {}
        self._admissions: set[Admission] = set()
        self._steps = Running(_LONGEST_STEP)
        site.metrics.gauge("connections", "Open client connections.").set_function(
            lambda: len(self._admissions) + len(self._relays) + len(self._callers)
        )

    async def run(self) -> None:
        site, runs = self._site, self._runs
        for listener, upstream in site.listeners:
            await self._engine.listen(listener, partial(self._converse, upstream))
        for listener, server in site.forwarded:
            await self._engine.listen(listener, partial(self._forwarded, server))
        for listener, service in site.inbound:
            await self._engine.listen(listener, partial(self._called, service))
        runs.shipper.start()
        async with site.running(self._unready), asyncio.TaskGroup() as tasks:
            tending = [tasks.create_task(work) for work in (runs.tend(), self._check_trust())]
            await site.stopping.wait()
            deadline = monotonic() + self._settings.drain
            # The service needs the proxy for as long as it has callers to answer.
            await self._until(self._drain_callers, deadline)
            # A local step needs a new connection for its result.
            await self._until(lambda: not self._steps, deadline)
            self._engine.stop_listening()
            busy = not self._drain()
            log("draining", busy=busy)
            await self._until(self._drain, deadline)
            await self._engine.stop(runs.end_steps)
            for task in tending:
                task.cancel()
            await runs.close()
            runs.shipper.finish()
            await self._until(lambda: runs.shipper.is_done, max(deadline, monotonic() + _LEAST_TIME_TO_SHIP))

    def _drain_callers(self) -> bool:
        for caller, writer in self._callers.items():
            caller.is_draining = True
            if not caller.is_busy:
                writer.close()
        return not self._callers

    def _drain(self) -> bool:
        """Tells every connection to take no more requests. Returns whether all have closed."""
        for admission in self._admissions:
            admission.drain()
        for relay, writer in self._relays.items():
            if not relay.is_busy:
                writer.close()
        return not (self._admissions or self._relays)

    async def _check_trust(self) -> None:
        while self._policy.permits:
            await asyncio.sleep(_TRUST_INTERVAL)
            for admission in self._admissions:
                admission.check_trust()

    def _unready(self) -> str:
        """Why the server is not ready, or nothing. A failing store counts only if requests are refused."""
        refuses = self._settings.on_store_failure == "refuse"
        return "the store is failing" if refuses and self._runs.is_failing else ""

    async def _until(self, done: Callable[[], bool], deadline: float) -> None:
        while not (done() or self._site.hurry.is_set()) and monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def _called(self, service: Address, client: Client) -> None:
        if self._site.stopping.is_set():
            return
        caller = Inbound(self._engine.shared, service, self._policy.unreachable)
        self._callers[caller] = client.writer
        try:
            addons = RecordAddon(lambda _: self._runs.of_the_service()), Counting(self._policy.requests)
            await caller.serve(client, addons)
        finally:
            del self._callers[caller]

    async def _forwarded(self, server: Server, client: Client) -> None:
        address = (client.writer.get_extra_info("peername") or ["0.0.0.0"])[0]
        recorder = partial(self._runs.recorder, run_key((), server.run, address), address)
        relay = statements.Statements(self._databases, recorder, server, client, "")
        self._relays[relay] = client.writer
        try:
            first = await direct.first_words(client, self._databases)
            await relay.serve(first, is_forwarded=True)
        finally:
            del self._relays[relay]

    async def _converse(self, upstream: Upstream | None, client: Client) -> None:
        policy, shared = self._policy, self._engine.shared
        self._admissions.add(admission := Admission(policy, client.writer, upstream))

        def turn_away() -> None:
            if policy.users and not admission.admitted:
                client.writer.transport.abort()

        timer = asyncio.get_running_loop().call_later(_TIME_TO_LOG_IN, turn_away)
        try:
            first = await client.reader.read(65536)
            if first.startswith(FIRST_LINE) and not upstream:
                await Stdio(admission.admit_stdio, shared.turns).serve(client, first)
            else:
                steps = Steps(policy.port, admission.recorder, shared.turns, self._steps)
                addons = (admission, steps, RecordAddon(admission.recorder), Counting(policy.requests))
                await ClientConnection(client, shared, addons, None, first).handle_client()
        finally:
            timer.cancel()
            self._admissions.discard(admission)
            if admission.is_busy:
                asyncio.get_running_loop().call_later(self._settings.store_timeout + 1, admission.end_steps)
