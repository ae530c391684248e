"""Names the program's processes, and says which of them made a connection."""

import asyncio
import os
import re
from collections.abc import Callable

from .listeners import sockets_of

_INTERPRETER = re.compile(r"(?i)(python|pypy|node|bun|deno|ruby|(ba|da|z)?sh)[\d.]*")
_PLAIN_WORD = re.compile(r"[A-Za-z_][\w.-]{0,39}", re.ASCII)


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
        port = (transport.get_extra_info("peername") or ("", 0))[1]
        for pid in self._pids():
            if any(one.local[1] == port for one in sockets_of([pid])):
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
