"""Runs a program against a recorded run."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

from tapeline_addons._divergence import Report
from tapeline_addons._matching.masks import Secrets
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._settings import Calibration, Order, Settings
from tapeline_addons._verdict import Verdict
from tapeline_store._run import Run

from ._launcher.authority import Authority
from ._launcher.child import Child
from ._launcher.environment import environment
from ._launcher.listeners import OwnServers
from ._launcher.relay import Relay
from ._player.breakpoints import Breakpoints
from ._player.conductor import Conductor, Manner
from ._player.connection import Connection, Shared
from ._player.patience import Patience
from ._settling import loop
from ._settling.probes import probe
from ._settling.watch import Watch
from ._sockets import BACKLOG, listen, port_of


@dataclass(frozen=True)
class Outcome:
    report: Report
    #: How many steps were played before the first divergence.
    reach: int
    #: The user stopped the program.
    interrupted: bool


def replay(
    run: Run,
    settings: Settings,
    command: Sequence[str],
    *,
    secrets: Secrets | None = None,
    order: Order | None = None,
    speed: float | None = None,
    breaks: Sequence[int] = (),
    port: int = 0,
    quiet: bool = False,
) -> Outcome:
    """Flags come before what `calibrate` saved for the run."""
    saved = settings.runs.get(run.info.id, Calibration())
    order = (order or saved.order or "recorded") if run.info.ordered else "any"
    matcher = Matcher(run, settings, secrets)
    verdict = Verdict(matcher)
    with ExitStack() as stack:
        pause = stack.enter_context(Breakpoints(run, breaks)).pause if breaks else None
        manner = Manner(order, speed or saved.speed, saved.ties, pause)
        child = stack.enter_context(Child(command, quiet=quiet))
        listener = stack.enter_context(listen(port))
        port = port_of(listener)
        authority = stack.enter_context(Authority())
        # With no roots but ours, most clients that go around the proxy fail to reach a real server.
        variables = environment(port, authority.bundle, run.info.hash_seed)
        variables["SSL_CERT_DIR"] = str(authority.bundle.parent)
        watch = Watch(probe(lambda: child.pid))
        servers = OwnServers(watch.pids)
        patience = Patience(watch, settings.replay.patience, lambda: servers.talks_elsewhere(port))
        conductor = Conductor(matcher, verdict, manner, watch, patience)
        shared = Shared(conductor, Relay(servers), authority.context, verdict.note, set())

        async def main() -> int:
            numbers = count(1)
            server = await asyncio.get_running_loop().create_server(
                lambda: Connection(shared, next(numbers)), sock=listener, backlog=BACKLOG
            )
            conductor.start()
            exit_code = await child.run(variables)
            await loop.quiet()  # a request sent just before the exit still counts
            server.close()
            for connection in list(shared.open):
                connection.reset()
            return exit_code

        exit_code = loop.run(main())
    if conductor.failure:
        raise conductor.failure
    if watch.unsettled:
        deliveries = "1 delivery" if watch.unsettled == 1 else f"{watch.unsettled:,} deliveries"
        verdict.note(
            f"part of the program was still busy at {deliveries}, and may have heard in another order"
        )
    return Outcome(verdict.report(exit_code, order, servers.ports), verdict.reach, child.interrupted)
