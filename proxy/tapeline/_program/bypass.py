"""Looks for connections that a recorded program makes around the proxy. A very short one can be missed."""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain, repeat
from pathlib import Path
from time import monotonic

import psutil

from tapeline_addons._protocols.databases import DIALOGUES, Server, usual_on

from .listeners import OwnServers

#: From linux/sock_diag.h and linux/unix_diag.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP = 4, 20, 0x301
_ESTABLISHED, _NAME_AND_PEER, _NAME, _PEER = 1 << 1, 1 | 4, 0, 2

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
            for path in _unix_servers(pids) if sys.platform == "linux" else ():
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


def _unix_servers(pids: Collection[int]) -> Iterator[str]:
    """The names of the Unix sockets that these processes are connected to, and do not serve themselves."""
    own = set()
    for link in chain.from_iterable(Path(f"/proc/{pid}/fd").glob("*") for pid in pids):
        with suppress(OSError):
            own.add(os.readlink(link))
    for inode, fields in _unix_sockets():
        peer = int.from_bytes(fields.get(_PEER, b""), sys.byteorder)
        if _NAME in fields and f"socket:[{peer}]" in own and f"socket:[{inode}]" not in own:
            yield os.fsdecode(fields[_NAME].rstrip(b"\0"))


def _unix_sockets() -> Iterator[tuple[int, dict[int, bytes]]]:
    """Each connected one's inode and attributes. Neither /proc nor psutil says which is whose peer."""
    request = struct.pack("BBxxIII8x", socket.AF_UNIX, 0, _ESTABLISHED, 0, _NAME_AND_PEER)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(request), _BY_FAMILY, _DUMP) + request)
        while data := kernel.recv(65536):
            while data:
                size, kind = struct.unpack_from("IH", data)
                if kind != _BY_FAMILY:
                    return
                message, data, fields, at = data[16:size], data[size:], {}, 16
                while at < len(message):
                    length, name = struct.unpack_from("HH", message, at)
                    fields[name], at = message[at + 4 : at + length], at + (length + 3) // 4 * 4
                yield struct.unpack_from("I", message, 4)[0], fields
