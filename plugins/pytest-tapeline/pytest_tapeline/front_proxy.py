"""The one proxy that all clients in a pytest process are pointed at.

A client keeps the proxy that it was made with, but each marked test has a `tapeline` process of its own, and
an unmarked test has none. So this small proxy stays for the whole session, and asks where each connection is
to go. It never opens TLS. Its threads sleep with no timeout, so that Tapeline can see when the test is idle.
"""

import base64
import socket
import ssl
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from .addresses import Address

#: Stands for the server of a request that is for Tapeline itself, such as a local step.
TAPELINE = Address("tapeline.invalid", 80)

_READ_SIZE = 65536
#: Kept, since a test may replace `socket.socket`.
_Socket = socket.socket


class Route(NamedTuple):
    """Where a connection goes: through `proxy`, or else straight to its server."""

    proxy: SplitResult | None
    #: It would be the same in any test, so the connection need not be ended between tests.
    is_lasting: bool = False


#: Given a server and `http` or `https`. None refuses the connection.
Router = Callable[[Address, str], Route | None]


class FrontProxy:
    """Listens on loopback, and passes each connection on as `route` says."""

    def __init__(self, route: Router) -> None:
        self._route = route
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        #: The far ends of the connections that it has made.
        self.reached: set[str] = set()
        self._open: set[_Connection] = set()
        _start(self._accept)

    def hang_up(self) -> None:
        """Ends all but the lasting connections. A client's pool sees that, and makes new ones."""
        for connection in self._open.copy():
            if not connection.is_lasting:
                connection.hang_up()

    def close(self) -> None:
        shut(self._listener)
        self._listener.close()
        for connection in self._open.copy():
            connection.hang_up()

    def _accept(self) -> None:
        self._listener.settimeout(None)
        while self._listener.fileno() >= 0:
            with suppress(OSError):
                client = _Socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
                self._open.add(connection := _Connection(client, self._route, self.reached))
                _start(self._serve, connection)

    def _serve(self, connection: "_Connection") -> None:
        try:
            connection.serve()
        finally:
            self._open.discard(connection)


class _Thread(threading.Thread):
    """One of the proxy's own."""


def is_own_thread() -> bool:
    return isinstance(threading.current_thread(), _Thread)


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = _Thread(target=work, args=arguments, name="tapeline-front-proxy", daemon=True)
    thread.start()
    return thread


class _Connection:
    """One client's connection. One thread carries its requests, and another the answers."""

    def __init__(self, client: socket.socket, route: Router, reached: set[str]) -> None:
        self._client = client
        self._route = route
        self._reached = reached
        self._far: socket.socket | None = None
        self._answers: threading.Thread | None = None
        self._is_cut = False
        self.is_lasting = False

    def hang_up(self) -> None:
        self._is_cut = True
        shut(self._client)
        shut(self._far)

    def serve(self) -> None:
        with self._client, self._client.makefile("rb") as incoming:
            try:
                self._client.settimeout(None)
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._carry_requests(incoming)
            except (OSError, ValueError):
                self._is_cut = True
            if self._far and self._answers and not self._is_cut:
                shut(self._far, socket.SHUT_WR)
                self._answers.join()
            self._leave_server()

    def _carry_requests(self, incoming: BinaryIO) -> None:
        """A pool may send plain requests for several servers on one connection, so each is routed."""
        server, proxy = None, None
        while head := _read_head(incoming):
            method, target, version = head[0].split()
            is_tunnel, is_for_tapeline = method == b"CONNECT", target.startswith(b"/")
            url = urlsplit(f"https://{target.decode()}" if is_tunnel else target.decode())
            if (wanted := TAPELINE if is_for_tapeline else Address.of(url)) != server or is_tunnel:
                if not (route := self._route(wanted, "https" if is_tunnel else "http")):
                    return self._refuse(403, f"Tapeline refused a call to {wanted}, which is on no tape")
                server, proxy, self.is_lasting = wanted, route.proxy, route.is_lasting
                try:
                    self._connect(server, proxy)
                except OSError as error:
                    # A plain request would take a 502 for the server's own answer.
                    return self._refuse(502, f"cannot reach {server}: {error}") if is_tunnel else None
            assert self._far
            if proxy:
                self._far.sendall(b"".join([head[0], *_login(proxy), *head[1:]]))
            elif is_tunnel:
                self._client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = f"{url.path or '/'}?{url.query}".removesuffix("?").encode()
                kept = (line for line in head[1:] if not line.lower().startswith(b"proxy-"))
                self._far.sendall(b"".join([b"%b %b %b\r\n" % (method, path, version), *kept]))
            self._answers = self._answers or _start(self._carry_answers, self._far)
            if is_tunnel or is_for_tapeline or _header(head, b"upgrade"):
                return _copy(incoming, self._far, on_read=self._acknowledge)
            self._acknowledge()
            _copy_body(head, incoming, self._far)
        return None

    def _acknowledge(self) -> None:
        """Through a proxy, urllib3 holds a body back until its head is acknowledged, which Linux puts off."""
        if sys.platform == "linux":
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _connect(self, server: Address, proxy: SplitResult | None) -> None:
        self._leave_server()
        if proxy and proxy.scheme not in ("http", "https"):
            raise OSError(f"the pytest plugin cannot go through a {proxy.scheme} proxy")
        far = socket.create_connection(Address.of(proxy) if proxy else server, timeout=None)
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reached.add("{}:{}".format(*far.getpeername()))
        if proxy and proxy.scheme == "https":
            far = ssl.create_default_context().wrap_socket(far, server_hostname=proxy.hostname)
        self._far = far
        if self._is_cut:  # its route is that of a test that has ended meanwhile
            raise ConnectionAbortedError

    def _carry_answers(self, far: socket.socket) -> None:
        how = socket.SHUT_RDWR
        try:
            while data := far.recv(_READ_SIZE):
                self._client.sendall(data)
        except OSError:
            # A reset must stay one: a client may take a plain close for the end of a body. The other thread
            # is woken, and sends the reset as it closes the socket.
            how = socket.SHUT_RD
            with suppress(OSError):
                self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if far is self._far:
            shut(self._client, how)

    def _leave_server(self) -> None:
        far, answers, self._far, self._answers = self._far, self._answers, None, None
        shut(far)
        if answers:
            answers.join()
        if far:
            far.close()

    def _refuse(self, status: int, why: str) -> None:
        text = why.encode("ascii", "replace")
        head = b"HTTP/1.1 %d %b\r\nConnection: close\r\nX-Should-Retry: false\r\n" % (status, text)
        self._leave_server()
        self._client.sendall(head + b"Content-Length: %d\r\n\r\n%b" % (len(text), text))
        shut(self._client, socket.SHUT_WR)
        while self._client.recv(_READ_SIZE):  # closing on an unread body would reset the connection
            pass


def _read_head(incoming: BinaryIO) -> list[bytes]:
    """A request's lines up to and with the empty one, or none if the client has gone."""
    lines = []
    while line := incoming.readline(_READ_SIZE):
        lines.append(line)
        if not line.strip():
            return lines
    return []


def _header(head: list[bytes], name: bytes) -> bytes:
    fields = (line.lower().partition(b":") for line in head[1:])
    return next((value.strip() for found, _, value in fields if found == name), b"")


def _copy_body(head: list[bytes], incoming: BinaryIO, far: socket.socket) -> None:
    if b"chunked" not in _header(head, b"transfer-encoding"):
        return _copy(incoming, far, int(_header(head, b"content-length") or 0))
    while True:
        far.sendall(line := incoming.readline(_READ_SIZE))
        if not (size := int(line.partition(b";")[0], 16)):
            return far.sendall(b"".join(_read_head(incoming)))  # the trailers
        _copy(incoming, far, size + len(b"\r\n"))


def _copy(
    incoming: BinaryIO, far: socket.socket, size: int = 2**63, on_read: Callable[[], object] = int
) -> None:
    while size > 0 and (data := incoming.read1(min(size, _READ_SIZE))):  # type: ignore[attr-defined]
        on_read()
        far.sendall(data)
        size -= len(data)


def _login(proxy: SplitResult) -> list[bytes]:
    login = base64.b64encode(unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}"))
    return [b"Proxy-Authorization: Basic %b\r\n" % login] if proxy.username else []


def shut(one: socket.socket | None, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        if one:
            _Socket.shutdown(one, how)  # a TLS socket's own method would also drop its TLS state
