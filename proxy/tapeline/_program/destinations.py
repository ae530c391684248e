"""Where a connection that has come to the proxy was meant to go, and which process made it."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from tapeline_addons._protocols.databases import Server
from tapeline_store._errors import TapelineError

#: By loopback port: the database or bus that it stands for.
type Forwards = Mapping[int, Server]

_INTERPRETER = re.compile(r"(?i)(python|pypy|node|bun|deno|ruby|(ba|da|z)?sh)[\d.]*")
_PLAIN_WORD = re.compile(r"[A-Za-z_][\w.-]{0,39}", re.ASCII)


class Destination(NamedTuple):
    """What the program asked for, of a connection that the seal caught or that came to a forwarded port."""

    host: str
    port: int
    #: Gives the name of the process, or nothing. It takes a few milliseconds.
    process: Callable[[], str] = str
    #: Set if the address alone says that this is a database or a bus.
    server: Server | None = None
    #: For a loopback address: the names that lead to it.
    aliases: tuple[str, ...] = ()

    def host_for(self, claimed: str) -> str:
        """The name in a Host header or in TLS, if it leads here. Any other might lead to another server."""
        return claimed.lower() if claimed.lower() in self.aliases else self.host

    @classmethod
    def of(cls, server: Server, process: Callable[[], str] = str) -> "Destination":
        return cls(server.host, server.port, process, server)


def recorded_forwards(urls: Mapping[int, str]) -> dict[int, Server]:
    try:
        return {port: Server.parse(url) for port, url in urls.items()}
    except ValueError as error:
        raise TapelineError(f"a forwarded port of this run is damaged: {error}") from None


class Processes:
    """Gives each of the program's processes a name that holds in replay, such as `team.py worker#2`."""

    def __init__(self, pids: Callable[[], list[int]]) -> None:
        self._pids = pids
        #: Those that have been seen with each command, in the order in which they were started.
        self._with_command: dict[str, list[int]] = {}

    def name(self, pid: int) -> str:
        if not (command := _command(pid)):
            return ""
        same = self._with_command.setdefault(command, [])
        if pid not in same:
            same += sorted(one for one in {pid, *self._pids()} - set(same) if _command(one) == command)
        rank = same.index(pid) + 1 if pid in same else 1
        return command if rank == 1 else f"{command}#{rank}"

    def at(self, transport: asyncio.BaseTransport) -> str:
        """The name of whichever has the other end of this connection. It cannot look inside a seal."""
        import psutil

        port = (transport.get_extra_info("peername") or ("", 0))[1]
        for pid in self._pids():
            with suppress(psutil.Error):
                if any(one.laddr[1] == port for one in psutil.Process(pid).net_connections("tcp")):
                    return self.name(pid)
        return ""


def _command(pid: int) -> str:
    """The script or program, and its first argument. Options are left out: they may hold a password."""
    import psutil

    try:
        words = psutil.Process(pid).cmdline()
    except psutil.Error:
        return ""
    if len(words) > 1 and _INTERPRETER.fullmatch(os.path.basename(words[0])):
        words = [word for word in words[1:] if word not in ("-m", "-u")]
    name = os.path.basename(words[0]) if words else ""
    if not _PLAIN_WORD.fullmatch(name):
        return "program" * bool(words)
    return " ".join([name, *filter(_PLAIN_WORD.fullmatch, words[1:2])])
