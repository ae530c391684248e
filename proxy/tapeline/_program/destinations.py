"""Where a connection that has come to the proxy was meant to go, and which process made it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from tapeline_addons._protocols.databases import Server
from tapeline_store._errors import TapelineError

#: By loopback port: the database or bus that it stands for.
type Forwards = Mapping[int, Server]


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
