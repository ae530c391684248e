"""The servers that the program runs itself. They are part of it, and not of the world."""

import ipaddress
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tapeline_addons._protocols.endpoints import bracketed, is_loopback

from . import sock_diag

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_OPEN_STATES = ("01", "02", "0A")


class _Socket(NamedTuple):
    """The two ends of one of the program's TCP sockets."""

    local: tuple[str, int]
    #: None for a listener.
    remote: tuple[str, int] | None


class OwnServers:
    """Finds the servers that the program's own processes listen on, and what they are connected to."""

    def __init__(self, pids: Callable[[], list[int]], proxy_port: int, sealed_pid: int | None = None) -> None:
        """`sealed_pid` is a process in the seal, where every socket but the proxy's is the program's."""
        self._pids = pids
        self._proxy_port = proxy_port
        self._sealed_pid = sealed_pid
        #: Every port on which one of these servers has been called.
        self.ports: set[int] = set()

    def address(self, host: str, port: int) -> str | None:
        """Where a process of the program listens for this host and port, if one does."""
        if not is_loopback(host) or port == self._proxy_port:
            return None
        wanted = ("127.0.0.1", "::1") if host == "localhost" else (_ANY_ADDRESS.get(host, host),)
        for bound in (one.local[0] for one in self._sockets() if not one.remote and one.local[1] == port):
            for address in wanted:
                if bound in (address, "::" if ":" in address else "0.0.0.0"):
                    self.ports.add(port)
                    return address
            if bound == "::":  # it takes IPv4 too, as Node's and Go's servers do
                self.ports.add(port)
                return "::1"
        return None

    def listening(self) -> list[int]:
        return sorted({one.local[1] for one in self._sockets() if not one.remote} - {self._proxy_port})

    def strangers(self, known_ports: Collection[int] = ()) -> list[str]:
        """What the program is connected to, other than the proxy and itself."""
        sockets = self._sockets()
        own = {one.local[1] for one in sockets} | {self._proxy_port, *known_ports}
        serving = {one.local[1] for one in sockets if not one.remote}
        remotes = (one.remote for one in sockets if one.remote and one.local[1] not in serving)
        return [
            f"{bracketed(host)}:{port}" for host, port in remotes if not (is_loopback(host) and port in own)
        ]

    def _sockets(self) -> list[_Socket]:
        return list(_in_namespace(self._sealed_pid)) if self._sealed_pid else sockets_of(self._pids())


def sockets_of(pids: list[int]) -> list[_Socket]:
    """The TCP sockets on which these processes listen or are connected."""
    try:
        found = sock_diag.tcp_sockets(sock_diag.inodes_of(pids))
        return [_Socket(unmapped(*local), remote and unmapped(*remote)) for local, remote in found]
    except OSError:
        return list(_by_psutil(pids))


def _by_psutil(pids: list[int]) -> Iterator[_Socket]:
    import psutil

    for pid in pids:
        with suppress(psutil.Error):
            for one in psutil.Process(pid).net_connections("tcp"):
                if one.raddr or one.status == "LISTEN":
                    yield _Socket(unmapped(*one.laddr), unmapped(*one.raddr) if one.raddr else None)


def _in_namespace(pid: int) -> Iterator[_Socket]:
    """`sockets_of` sees only the namespace that we run in."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
                _, local, remote, state = row.split()[:4]
                if state in _OPEN_STATES:
                    yield _Socket(_decode(local), None if state == "0A" else _decode(remote))


def _decode(text: str) -> tuple[str, int]:
    words, _, port = text.partition(":")
    packed = b"".join(struct.pack("I", int(words[at : at + 8], 16)) for at in range(0, len(words), 8))
    return unmapped(packed, int(port, 16))


def unmapped(host: str | bytes, port: int) -> tuple[str, int]:
    """Java speaks IPv4 through IPv6 sockets, on which 127.0.0.1 is ::ffff:127.0.0.1."""
    address = ipaddress.ip_address(host)
    return str(getattr(address, "ipv4_mapped", None) or address), port
