"""All that is set up around a program, in both modes, before it starts."""

import json
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from tapeline_addons._protocols.databases import Server
from tapeline_store._errors import TapelineError

from .._network.sockets import Listener, listen, port_of
from .child import Child, NoWorld, Unsealable
from .destinations import Forwards
from .environment import private_folder
from .listeners import OwnServers
from .processes import Processes
from .relay import Relay
from .settling.probes import probe
from .settling.watch import Watch
from .supervisor import PLAN

if TYPE_CHECKING:
    from .world.inside import Plan


class Stage:
    """What a program runs in: its process, the proxy's port, a certificate authority and any seal."""

    def __init__(
        self,
        stack: ExitStack,
        command: Sequence[str],
        *,
        port: int,
        seal: bool | None,
        allowed_ports: Collection[int],
        other_roots: bytes = b"",
        quiet: bool = False,
        for_parent: bool = False,
        clock: datetime | None = None,
        world: "Plan | None" = None,
        forwards: Forwards | None = None,
        replayed: Collection[Server] = (),
    ) -> None:
        """`seal=None` seals where that is possible, and `True` raises Unsealable where it is not.

        `for_parent` takes the process that started us for the program, and the command for a placeholder.
        `replayed` are servers that the program must not reach. Raises TapelineError if it could.
        A `clock` and a `world` need the seal. Raises NoWorld if a workspace cannot have its world.
        """
        needs_world = bool(world and world["tree"])
        self.child = child = stack.enter_context(Child(command, quiet=quiet, is_here=not needs_world))
        self.listener = stack.enter_context(listen(port))
        self.port = port_of(self.listener)
        seed = os.environb.pop(b"TAPELINE_AUTHORITY_SEED", b"") if for_parent else b""
        #: Why there is no seal, if one was wanted.
        self.unsealable = ""
        self.sealed = seal is not False
        folder = private_folder(stack)
        if needs_world and not self.sealed:
            raise NoWorld("this replay is not sealed")
        if world:
            (folder / PLAN).write_text(json.dumps(world))
        prepare = partial(child.prepare, self.port, folder if self.sealed else None, shifts_clock=bool(clock))
        prepare()
        from .authority import Authority, Root

        self.authority = Authority(folder, Root.make(seed, also_at=clock), other_roots, clock)
        try:
            try:
                child.wait_until_ready()
            except NoWorld:
                if needs_world:
                    raise
                prepare()  # the supervisor has used the plan up
                child.wait_until_ready()
        except Unsealable as error:
            if needs_world:
                raise NoWorld(f"the program cannot be sealed here ({error}). {error.remedy[:-1]}") from None
            if seal:
                raise Unsealable(
                    f"the program cannot be sealed here ({error}). {error.remedy} Or replay with --no-seal."
                ) from None
            self.sealed, self.unsealable = False, str(error)
            child.prepare(self.port, None)
            child.wait_until_ready()
        if self.sealed:
            self.listener.close()
            self.listener = stack.enter_context(listen(self.port, child.socket))
        self.watch = Watch(probe(os.getppid if for_parent else lambda: child.pid))
        self.servers = OwnServers(self.watch.pids, self.port, child.pid if self.sealed else None)
        self.relay = Relay(self.servers, allowed_ports, child.socket)
        self.processes = Processes(self.watch.pids)
        self.forwards = forwards or {}
        #: For the ports that stand for a server, unless the seal catches what goes to them.
        self.forwarded: list[tuple[Listener, Server]] = []
        if not self.sealed or child.notices is None:
            self._listen_as_servers(stack, replayed)

    def _listen_as_servers(self, stack: ExitStack, replayed: Collection[Server]) -> None:
        make = self.child.socket if self.sealed else None
        for port, server in self.forwards.items():
            self.forwarded.append((stack.enter_context(listen(port, make, flag="--forward")), server))
        named = {server.url for server in self.forwards.values()}
        for server in (one for one in replayed if one.url not in named):
            with suppress(TapelineError):
                if server.host == "localhost":
                    self.forwarded.append((stack.enter_context(listen(server.port, make)), server))
                    continue
            if os.path.exists(server.socket) if server.socket else not self.sealed:
                raise TapelineError(
                    f"nothing was run: with no seal, the program could reach the real server at {server}. "
                    f"Stop it if it is local, or give --forward PORT={server.url} and point the program there"
                )
