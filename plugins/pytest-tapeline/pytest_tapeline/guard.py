"""Stops Python code that goes around the proxy, and tells of it even if the error is then swallowed.

Three things give such a client away: a connection to another machine, bytes sent on one that it made
earlier, and a server's name that it could not look up, as on a machine with no network. Loopback also has
databases and the test's own servers, so there only HTTP counts.
"""

import _socket
import errno
import re
import socket
import ssl
from collections.abc import Callable
from typing import Any

from .addresses import Address
from .front_proxy import is_own_thread, shut

#: A request line, or the first message of a TLS client that offers HTTP.
_HTTP = re.compile(rb"[A-Z]{3,7} (/|\*|https?://|\S+:\d+ HTTP/)|\x16\x03...\x01.*\x08http/1\.1", re.DOTALL)
_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PEEK = 4096
#: Kept, since a test may replace `socket.socket`.
_Socket = socket.socket


class Guard:
    """Patches the socket module, for all threads."""

    def __init__(self, is_on: Callable[[], bool], allows: Callable[[Address, bool], bool]) -> None:
        """`allows` is given the server, by its name if that is known, and whether HTTP is being spoken."""
        self._is_on: Callable[[], bool] = lambda: not is_own_thread() and is_on()
        self._allows = allows
        #: By number, the name that was last looked up for it.
        self._names: dict[str, str] = {}
        #: By place: our function, and the one that it stands in front of.
        self._patched: dict[tuple[object, str], tuple[object, object]] = {}
        #: The servers that were allowed, by number.
        self.reached: set[str] = set()

    def install(self) -> None:
        """Call it for each test. Other plugins patch these too, and may have taken ours away with theirs."""
        for owner, names, wrap in (
            # Below `socket.getaddrinfo`, which pytest-socket puts back only if it finds its own there.
            (_socket, ["getaddrinfo"], self._looking_up),
            (_Socket, ["connect", "connect_ex"], self._connecting),
            (_Socket, ["send", "sendall", "sendmsg"], self._sending),
            (ssl.SSLSocket, ["send", "write"], self._sending),
        ):
            for name in names:
                if (found := getattr(owner, name)) is not self._patched.get((owner, name), [None])[0]:
                    setattr(owner, name, ours := wrap(found))
                    self._patched[owner, name] = ours, found

    def uninstall(self) -> None:
        for (owner, name), (ours, found) in self._patched.items():
            if getattr(owner, name) is ours:
                setattr(owner, name, found)

    def _connecting(self, connect: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(own: socket.socket, address: Any) -> Any:
            # Connecting a datagram socket sends nothing. It is how programs find their own address.
            if own.family in _INTERNET and own.type == socket.SOCK_STREAM and self._is_on():
                self._check(_text(address[0]), address[1], is_http=False)
            return connect(own, address)

        return guarded

    def _sending(self, send: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(own: socket.socket, data: Any, *rest: Any, **options: Any) -> Any:
            if own.family in _INTERNET and self._is_on() and (peer := _peer(own)):
                start = bytes(data[:_PEEK]) if isinstance(data, bytes | bytearray | memoryview) else b""
                try:
                    self._check(*peer, is_http=bool(_HTTP.match(start)))
                except PermissionError:
                    shut(own)  # httpx ignores an error in sending, and would wait for an answer
                    raise
            return send(own, data, *rest, **options)

        return guarded

    def _looking_up(self, look_up: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(host: Any, port: Any, *rest: Any, **options: Any) -> Any:
            try:
                found = look_up(host, port, *rest, **options)
            except socket.gaierror:
                # With no port, it was not about to connect.
                if str(port).isdecimal() and int(port) and self._is_on():
                    self._check(_text(host), int(port), is_http=False)
                raise
            self._names.update({entry[4][0]: _text(host) for entry in found})
            return found

        return guarded

    def _check(self, host: str, port: int, *, is_http: bool) -> None:
        server = Address(host, port)
        server = server if server.is_local else Address(self._names.get(host, host), port)
        if not self._allows(server, is_http):
            raise PermissionError(errno.EACCES, f"Tapeline stopped a call to {server} around its proxy")
        self.reached.add(f"{host}:{port}")


def _peer(own: socket.socket) -> tuple[str, int] | None:
    try:
        host, port = own.getpeername()[:2]
    except OSError:
        return None
    return host, port


def _text(host: object) -> str:
    return (host.decode() if isinstance(host, bytes) else str(host or "")).lower()
