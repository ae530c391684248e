"""The servers that the program runs itself. They are part of it, and not of the world."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tapeline_addons._endpoints import is_loopback

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class OwnServers:
    def __init__(self, pids: Callable[[], list[int]]) -> None:
        self._pids = pids
        #: Every port on which one has been called.
        self.ports: set[int] = set()

    def address(self, host: str, port: int) -> str | None:
        """Where a process of the program listens for this host and port, if one does."""
        if not is_loopback(host):
            return None
        wanted = ("127.0.0.1", "::1") if host == "localhost" else (_ANY_ADDRESS.get(host, host),)
        for connection in self._connections():
            if connection.status == "LISTEN" and connection.laddr.port == port:
                bound = connection.laddr.ip
                for address in wanted:
                    if bound in (address, "::" if ":" in address else "0.0.0.0"):
                        self.ports.add(port)
                        return address
                if bound == "::":  # it takes IPv4 too, as Node's and Go's servers do
                    self.ports.add(port)
                    return "::1"
        return None

    def talks_elsewhere(self, proxy_port: int) -> bool:
        """Whether the program holds a connection that could wake it, other than to the proxy."""
        return any(
            connection.raddr and connection.raddr.port != proxy_port for connection in self._connections()
        )

    def _connections(self) -> Iterator[Any]:
        import psutil

        for pid in self._pids():
            with suppress(psutil.Error):
                yield from psutil.Process(pid).net_connections("tcp")
