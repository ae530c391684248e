"""Looks for connections that a recorded program makes around the proxy. A very short one can be missed."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain, repeat
from time import monotonic

import psutil

from tapeline_addons._protocols.databases import DIALOGUES, Server, usual_on

from . import sock_diag
from .listeners import OwnServers

_LONGEST_UNLOOKED = 3


class Bypass:
    """Warns of each server that the program reaches by itself, and keeps a list of them."""

    def __init__(
        self,
        pids: Callable[[], list[int]],
        servers: OwnServers,
        ports: set[int],
        sockets: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        """`ports` on loopback, and `sockets`, are those that the program may reach directly."""
        #: In words.
        self.seen: dict[str, None] = {}
        self._pids = pids
        self._servers = servers
        self._ports = ports
        self._sockets = sockets
        self._warn = warn

    async def watch(self) -> None:
        files: dict[int, int] = {}
        looked_at = monotonic()
        for pause in chain(repeat(0.02, 250), repeat(0.25)):
            await asyncio.sleep(pause)
            before, files = files, {}
            for pid in self._pids():
                with suppress(psutil.Error):
                    files[pid] = psutil.Process(pid).num_fds()
            # Listing sockets is slow, so it mostly waits until a file has been opened. But a socket may have
            # taken the place of another file, or have connected only after it was counted.
            has_opened = any(number > before.get(pid, 0) for pid, number in files.items())
            if has_opened or monotonic() - looked_at > _LONGEST_UNLOOKED:
                self._look(files)
                looked_at = monotonic()

    def _look(self, pids: Collection[int]) -> None:
        for address in self._servers.strangers(self._ports):
            self._found(address, usual_on(int(address.rpartition(":")[2])))
        with suppress(OSError):
            for path in sock_diag.unix_servers(sock_diag.inodes_of(pids)):
                if (server := Server.at_socket(path)) and not any(
                    fnmatch(path, one) for one in self._sockets
                ):
                    self._found(path, server.scheme.title())

    def _found(self, address: str, name: str) -> None:
        self.seen[f"{name or 'a server'} at {address}"] = None
        if not name:
            remedy = "If it is HTTP, Postgres or Redis, record with --transparent."
        elif name.lower() in DIALOGUES:
            remedy = "Record with --transparent, or with --forward."
        else:
            remedy = f"{name} cannot be recorded: mark its calls with @step."
        self._warn(
            f"the program connected to {f'{name} at ' * bool(name)}{address} around the proxy, so that is "
            f"not recorded, and a sealed replay will not answer it. {remedy}"
        )
