"""Runs a program against a recorded run."""

import asyncio
import itertools
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from msgspec.structs import replace

from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._order.calibrated import Plan
from tapeline_addons._protocols.databases import Server, servers_in
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Order, Settings
from tapeline_addons._units import count
from tapeline_addons._verdict.bypass import Escapes
from tapeline_addons._workspace.shapes import Changes
from tapeline_store._errors import TapelineError
from tapeline_store._run import Surroundings

from .._network.sockets import BACKLOG
from .._program.child import NoWorld
from .._program.destinations import Destination, Forwards, recorded_forwards
from .._program.environment import environment, for_postgres
from .._program.output import mask_output, output_file
from .._program.seal import Seal
from .._program.settling import loop
from .._program.stage import Stage
from .._program.unix_sockets import UnixSockets
from .._terminal import Warnings
from .breakpoints import Breakpoints
from .conductor import Conductor
from .patience import Patience
from .recorded_order import RecordedOrder
from .refusals import Refusals
from .restoration import FileOptions, Restoration
from .server.connection import Connection, Shared
from .session import Session


@dataclass(frozen=True)
class ReplayOptions:
    """How a program is run for a replay."""

    #: Whether to insist on a seal or do without. None leaves it to the settings.
    seal: bool | None = None
    port: int = 0
    #: The program is our parent, pytest, which is not ours to start or to end.
    for_parent: bool = False
    #: Neither the program nor Tapeline prints anything.
    quiet: bool = False
    #: `end`: the first one ends the program. `expect`: they are neither announced nor acted on, as in a fork.
    refusals: Literal["announce", "end", "expect"] = "announce"
    files: FileOptions = field(default_factory=FileOptions)
    #: Beside those that the run was recorded with.
    forwards: Forwards = field(default_factory=dict)
    #: Seconds for which a service is left running after its last reply.
    lingers: float = 0


@dataclass(frozen=True)
class Outcome:
    """What came of replaying a program."""

    report: Report
    #: How many steps were played before the first divergence.
    reach: int
    #: The user stopped the program.
    interrupted: bool
    own_ports: tuple[int, ...]
    #: As the program saw them.
    surroundings: Surroundings
    #: What it did to its workspace, unmasked.
    changes: Changes | None


def replay(
    matcher: Matcher,
    settings: Settings,
    command: Sequence[str],
    options: ReplayOptions,
    *,
    order: Order | None = None,
    speed: float | None = None,
    breaks: Sequence[int] = (),
) -> Outcome:
    """Replays in the recorded order, and refuses whatever is not on the tape."""
    plan = Plan.of(matcher, settings, order, speed)
    with ExitStack() as stack:
        pause = stack.enter_context(Breakpoints(matcher.run, breaks)).pause if breaks else None
        program = ReplayedProgram(stack, matcher, settings, command, options)
        return program.run(
            Conductor(program.session, RecordedOrder(program.session, plan, pause, program.driver)), plan
        )


class _Service:
    """The program as the driver sees it."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def ports(self) -> list[int]:
        return self._stage.servers.listening()

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return await self._stage.relay.connect_to_program("localhost", port)

    def stop(self) -> None:
        self._stage.child.end()


class ReplayedProgram:
    """A program that is sealed and ready to start, with the session that will answer it."""

    def __init__(
        self,
        stack: ExitStack,
        matcher: Matcher,
        settings: Settings,
        command: Sequence[str],
        options: ReplayOptions,
    ) -> None:
        self._stack = stack
        self._warn = (lambda _: None) if options.quiet else Warnings()
        self._expects_divergence = options.refusals == "expect"
        allowed = settings.seal.allow_ports
        restoration = self._restoration = Restoration(
            matcher.run, settings, command, options.files, for_parent=options.for_parent
        )
        try:
            stage = self._stage = Stage(
                stack,
                command,
                port=options.port,
                seal=settings.seal.required if options.seal is None else options.seal,
                allowed_ports=allowed,
                for_parent=options.for_parent,
                quiet=options.quiet,
                clock=restoration.start,
                world=restoration.world,
                forwards={**recorded_forwards(matcher.run.info.forwards), **options.forwards},
                replayed=servers_in(one.step for one in matcher.steps.values()),
            )
        except NoWorld as error:
            raise restoration.refusal(error) from None
        if restoration.has_workspace:
            if stage.child.notices is None:
                raise restoration.refusal(NoWorld("without seccomp notices, Unix sockets cannot be blocked"))
            settings = replace(settings, seal=replace(settings.seal, unix_sockets="block"))
        self._settings = settings
        refusals = self._refusals = Refusals(
            matcher,
            self._warn,
            None if options.for_parent else stage.child.end,
            fail_fast=options.refusals == "end",
            patience=settings.replay.patience,
        )
        patience = Patience(
            stage.watch, settings.replay.patience, lambda: bool(allowed or stage.servers.strangers())
        )
        self.session = Session(
            matcher, stage.watch, patience, (lambda *_: None) if self._expects_divergence else refusals
        )
        self.session.judges_shutdown = settings.inbound.shutdown == "judge"
        self.driver = None
        if matcher.replies.steps:
            from .driver import Driver

            self.driver = Driver(self.session, _Service(stage), options.lingers)
        if not options.for_parent:
            self._check_seal()

    def run(self, conductor: Conductor, plan: Plan) -> Outcome:
        """Starts the program, and answers it until it exits."""
        session, stage, seal = self.session, self._stage, self._settings.seal
        output_file()
        seen = self._restoration.begin(stage.child)
        session.matcher.allowances.begin(seen)
        exit_code = loop.run(self._serve(conductor))
        changes, notes, damage = self._restoration.end(stage.child)
        mask_output(session.matcher.masker)
        if session.failure:
            raise session.failure
        for doubt in (*notes, *self._doubts()):
            session.verdict.note(doubt)
        is_compared = not (self._expects_divergence or stage.child.interrupted)
        if damage:
            session.verdict.lost_workspace(damage, is_compared=is_compared)
        elif changes and is_compared:
            session.verdict.compare_workspace(changes)
        ports = stage.servers.ports
        report = session.verdict.report(
            exit_code,
            plan.order,
            ports,
            sealed=stage.sealed,
            allowed_ports=seal.allow_ports,
            is_changed=self._expects_divergence,
        )
        return Outcome(
            report,
            session.verdict.reach,
            stage.child.interrupted,
            tuple(sorted(ports)),
            seen,
            changes,
        )

    def _check_seal(self) -> None:
        stage = self._stage
        if self._settings.seal.unix_sockets == "block" and stage.child.notices is None:
            raise TapelineError(
                'seal.unix_sockets = "block" needs a seal with seccomp notifications, and there is none'
            )
        if not stage.sealed:
            why = (
                f"no seal is possible here ({stage.unsealable})"
                if stage.unsealable
                else "this replay is not sealed"
            )
            self._warn(f"{why}, so a client that ignores HTTPS_PROXY could reach the network")
        elif stage.child.notices is None:
            self.session.verdict.blind(
                "connections that go around the proxy were blocked, but could not be served or reported"
            )

    async def _serve(self, conductor: Conductor) -> int:
        session, stage, settings = self.session, self._stage, self._settings
        sockets = UnixSockets(stage.child.pid, stage.watch.pids, settings.seal.allow_sockets)
        escapes = Escapes(session.matcher, session.verdict, settings, self._warn)
        direct = Seal(stage, sockets, escapes)
        direct.clock = self._restoration.clock

        def note(text: str) -> None:
            if not self._refusals.ended:  # we may have ended the program in the middle of a handshake
                session.verdict.distrusted(text)

        shared = Shared(stage.port, conductor, stage.relay, stage.authority, direct.destination, note, set())
        numbers, running = itertools.count(1), asyncio.get_running_loop()

        def connection(destination: Destination | None) -> Connection:
            return Connection(shared, next(numbers), destination)

        def forwarded(server: Server) -> Connection:
            made: Connection = connection(Destination.of(server, lambda: stage.processes.at(made.transport)))
            return made

        def adopt(ours: socket.socket, destination: Destination) -> None:
            async def take() -> None:
                await running.connect_accepted_socket(partial(connection, destination), ours)

            session.spawn(take())

        doors = [(stage.listener, partial(connection, None))]
        doors += [(listener, partial(forwarded, server)) for listener, server in stage.forwarded]
        servers = [await running.create_server(make, sock=one, backlog=BACKLOG) for one, make in doors]
        if stage.sealed:
            direct.start(self._stack, conductor.fail, adopt)
        conductor.start()
        # With no roots but ours, most clients that go around the proxy fail to reach a real server.
        variables = environment(stage.port, stage.authority.bundle, session.run.info.hash_seed)
        variables["SSL_CERT_DIR"] = str(stage.authority.bundle.parent)
        if session.matcher.places.callers:
            variables.update(for_postgres(stage.authority.bundle, verifies=not settings.seal.allow_ports))
        variables.update(self._restoration.variables())
        exit_code = await stage.child.run(variables, ends_all=True)
        await loop.quiet()  # a request sent just before the exit still counts
        if session.is_over:  # we stopped it
            exit_code = 0
        elif self.driver and not (stage.child.interrupted or self._refusals.ended):
            self.driver.exited(exit_code)
        for server in servers:
            server.close()
        for one in list(shared.open):
            one.reset()
        return exit_code

    def _doubts(self) -> Iterator[str]:
        watch = self._stage.watch
        if self._refusals.ended:
            yield f"the program was ended, because {self._refusals.ended}"
        if watch.unsettled:
            deliveries = count(watch.unsettled, "delivery", "deliveries")
            yield f"part of the program was still busy at {deliveries}, and may have heard in another order"
        if watch.close_calls:
            deliveries = count(watch.close_calls, "delivery", "deliveries")
            yield (
                f"a timer of the program's ended too near {deliveries} to say which came first when recorded"
            )
        if self.session.verdict.has_races and not watch.sees_timers:
            yield (
                "the program's timers cannot be seen here, so a sleep may have changed the order that it "
                "heard"
            )
