"""Looks up what the decisions about a request need: a host's addresses, and an agent's trust."""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path

import psutil
from cachetools import TTLCache

from tapeline_addons._policy.destinations import Destinations
from tapeline_addons._policy.reads import Reads
from tapeline_addons._policy.trust import Ledger
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import Settings
from tapeline_store._errors import TapelineError
from tapeline_store._history import FILES
from tapeline_store._run import now

from .._project.history import read_ledger
from .logs import cause, warn


class Reach:
    """Resolves a host's name, and says whether a client is barred from its addresses."""

    def __init__(self, own_ports: set[int], settings: Settings) -> None:
        interfaces = (one for addresses in psutil.net_if_addrs().values() for one in addresses)
        own = [one.address for one in interfaces if one.family in (socket.AF_INET, socket.AF_INET6)]
        self.destinations = Destinations(own_ports, own, settings.serve.allow)
        self._addresses: TTLCache[str, list[str]] = TTLCache(4096, 30)

    async def bars(self, client: str, host: str, port: int) -> str:
        """A name may lead elsewhere by the time that it is dialled, so the connection is checked too."""
        if not self.destinations.may_bar(client, port):
            return ""
        if (addresses := self._addresses.get(host)) is None:
            addresses = []
            with suppress(OSError, UnicodeError):  # a parent proxy may know it
                found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
                addresses = [str(one[4][0]) for one in found]
            self._addresses[host] = addresses
        return self.destinations.bars(client, host, port, addresses)


class Permits:
    """Says which agents may write, rereading the store's history and grants whenever they change."""

    def __init__(self, store: Path, settings: Settings) -> None:
        self._store = store
        self._needed = settings.trust.streak
        self.reads = Reads(settings)
        self._ledger = Ledger((), (), self._needed)
        self._read_at: object = None

    def may_write(self, agent: str) -> bool:
        return self._current().trust(agent, now()).level == "write"

    def bars(self, agent: str, call: Call) -> str:
        return "" if self.may_write(agent) or call in self.reads else self.bars_writes(agent)

    def bars_writes(self, agent: str) -> str:
        if self.may_write(agent):
            return ""
        trust = self._ledger.trust(agent, now())
        return (
            f"the agent {agent} is read-only, and this request may write. It has {trust.streak} of the "
            f"{trust.needed} clean replays that it needs. To let it write for a time: "
            f"tapeline trust {agent} --grant 1h"
        )

    def _current(self) -> Ledger:
        """While the files cannot be read, nobody may write."""
        try:
            paths = [path for name in FILES.values() if (path := self._store / name).exists()]
            stamps = [(one.st_mtime_ns, one.st_size) for one in map(Path.stat, paths)]
            if stamps != self._read_at:
                self._ledger = read_ledger(self._store, self._needed)
                self._read_at = stamps
        except (OSError, TapelineError) as error:
            warn("trust_unreadable", cause=cause(error))
            self._ledger, self._read_at = Ledger((), (), self._needed), None
        return self._ledger
