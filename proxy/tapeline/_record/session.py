"""Runs a program behind the recorder."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from os import environ
from pathlib import Path

from msgspec.structs import replace

from tapeline_addons._capture.new_run import Keys, new_run
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_addons._settings import Settings
from tapeline_store._errors import StoreError, TapelineError
from tapeline_store._lmdb.store import Store
from tapeline_store._run import RunInfo, now

from .._network.sockets import Address, listen_at
from .._program import surroundings
from .._program.bypass import Bypass
from .._program.destinations import Forwards
from .._program.environment import environment, for_postgres, inherited_roots, own_hash_seed, postgres_roots
from .._program.output import mask_output, output_file
from .._program.seal import Seal
from .._program.settling import loop
from .._program.stage import Stage
from .._program.unix_sockets import UnixSockets
from .._program.world.recording import Workspace
from .._terminal import Warnings, say
from .proxy import ProgramRouting, RecordingProxy
from .server_tls import ServerTls

_MOST_UNRECORDED = 20


@dataclass(frozen=True)
class Recorded:
    """What came of recording a program."""

    info: RunInfo
    exit_code: int
    #: Why the run is incomplete, if it is.
    failure: str
    warnings: tuple[str, ...]
    #: Tapeline passed on a signal to stop, whatever the program then did.
    interrupted: bool


class _Anywhere:
    """A transparent recording catches every connection."""

    def __init__(self, warn: Warnings) -> None:
        self._warn = warn

    def resolves(self, name: str) -> bool:
        return True

    def accepts(self, names: list[str], port: int) -> str:
        return names[0] if is_loopback(names[0]) else names[-1]

    def stands_in(self, server: Server, *, is_there: bool, is_allowed: bool) -> bool:
        return is_there and not is_allowed

    def accepts_socket(self, path: str, *, is_allowed: bool) -> bool:
        if not is_allowed:
            self._warn(
                f"the program connected to the Unix socket {path}. What it does there is not recorded."
            )
        return True

    def accepts_unseen(self) -> bool:
        return True


def record(
    store: Store,
    settings: Settings,
    command: Sequence[str],
    keys: Keys,
    *,
    name: str = "",
    tier: str = "routine",
    transparent: bool = False,
    port: int = 0,
    for_parent: bool = False,
    workspace: Path | None = None,
    tape: Path | None = None,
    forwards: Forwards | None = None,
    inbound: Sequence[tuple[Address, Address]] = (),
    stands_for: Sequence[str] = (),
) -> Recorded:
    """`tape` is where the run is going to be written, which is no part of a `workspace`.

    `inbound` has the addresses to listen on, each with the program's own that it stands for.
    `stands_for` is the command that the run names, where `command` is only a placeholder.
    """
    tls = ServerTls(settings.tls)
    masker, info = new_run(settings.mask, keys, environ, stands_for or command)
    output_file()
    hash_seed, warn = own_hash_seed(environ), Warnings()
    info = replace(
        info, name=name, tier=tier, hash_seed=secrets.randbelow(2**32) if hash_seed is None else hash_seed
    )
    tree = Workspace(workspace, masker, filter(None, [store.folder, tape])) if workspace else None
    if tree and tree.is_unfinished:
        say("git is in the middle of a merge or a rebase. That state is not kept, so a replay may diverge.")
    with ExitStack() as stack:
        allowed = settings.seal.allow_ports
        stage = Stage(
            stack,
            command,
            port=port,
            seal=transparent,
            allowed_ports=allowed,
            for_parent=for_parent,
            other_roots=inherited_roots(),
            forwards=forwards,
        )
        doors = [(stack.enter_context(listen_at(at.resolved())), service) for at, service in inbound]
        child, watch, servers = stage.child, stage.watch, stage.servers
        if transparent and child.notices is None:
            raise TapelineError("--transparent needs seccomp notifications, which are not to be had here")
        variables = environment(stage.port, stage.authority.bundle, info.hash_seed)
        if transparent or forwards:
            variables.update(for_postgres(stage.authority.bundle, verifies=bool(postgres_roots())))
        routing = ProgramRouting(stage, allowed, warn)
        sockets = UnixSockets(child.pid, watch.pids, settings.seal.allow_sockets)
        direct = Seal(stage, sockets, _Anywhere(warn))
        here = replace(surroundings.here(), workspace=tree.root if tree else "")
        urls = {port: server.url for port, server in stage.forwards.items()}
        writer = store.start(replace(info, surroundings=here, forwards=urls))
        bypass = Bypass(watch.pids, servers, {*allowed, *urls}, settings.seal.allow_sockets, warn)

        async def main() -> tuple[int, str, datetime]:
            async with RecordingProxy(
                stage, writer, masker, tls, settings, routing, direct.destination, warn, doors
            ) as proxy:
                if transparent:
                    direct.start(stack, proxy.recorder.fail, proxy.adopt)
                else:
                    watching = asyncio.create_task(bypass.watch())
                started = now()
                # Left running inside the namespace, a process would have no network.
                exit_code = await child.run(variables, ends_all=transparent)
                if not transparent:
                    watching.cancel()
            return exit_code, proxy.recorder.failure, started

        try:
            exit_code, failure, started = loop.run(main())
        except BaseException:
            writer.close(exit_code=None, whole=False)
            raise
        mask_output(masker)
        # A signal is how a service is meant to end.
        exit_code, interrupted = (
            (0, False) if inbound and child.interrupted else (exit_code, child.interrupted)
        )
        try:
            if tree and not failure:
                attachments, unread = tree.attachments()
                writer.add_attachments(attachments)
                if unread:
                    warn(f"what the program changed was not kept, and a replay will not compare it: {unread}")
            writer.close(
                exit_code=exit_code,
                own_ports=tuple(sorted(servers.ports)),
                unsettled=watch.unsettled,
                unrecorded=(*bypass.seen, *routing.passed_on)[:_MOST_UNRECORDED],
                surroundings=replace(here, clock=started),
                whole=not failure,
            )
        except StoreError as error:
            failure = failure or str(error)
    return Recorded(writer.info, exit_code, failure, tuple(warn.said), interrupted)
