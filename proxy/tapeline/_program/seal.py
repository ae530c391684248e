"""The seal, seen from outside: it answers the program's name lookups and catches its direct connections.

Where the program connects to a server that we stand in for, we connect its socket to our own listener and
note where it meant to go. So any host and any port can be served, and no port is taken from the program.
"""

import asyncio
import errno
import fcntl
import ipaddress
import os
import re
import select
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from tapeline_addons._protocols import dns
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import is_loopback

from .._network.sockets import LOOPBACK
from .clock import CALLS, ShiftedClock
from .destinations import Destination
from .isolation import RESOLVER, is_sendto, system_call
from .listeners import unmapped
from .stage import Stage
from .unix_sockets import UnixSockets

_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_PIDFD_GETFD = 438
#: The size of a sockaddr_un.
_LONGEST_ADDRESS = 110
_INT = 0xFFFF_FFFF
#: Nothing is routed, so any addresses will do. Private ones would trip programs that guard against them.
_FIRST_ADDRESS = ipaddress.IPv4Address("11.0.0.1")

#: Takes our end of a Unix socket that has been caught.
type Adopt = Callable[[socket.socket, Destination], object]


class BypassRules(Protocol):
    """Decides which lookups and connections a sealed program may make around the proxy."""

    def resolves(self, name: str) -> bool: ...

    def accepts(self, names: list[str], port: int) -> str | None:
        """Which of an address's names to connect under, or None to refuse."""

    def stands_in(self, server: Server, *, is_there: bool, is_allowed: bool) -> bool:
        """Whether a Unix socket that is named like this server's is to lead to the proxy."""

    def accepts_socket(self, path: str, *, is_allowed: bool) -> bool:
        """Whether the program may reach a Unix socket that is not its own."""

    def accepts_unseen(self) -> bool:
        """Whether the program may connect when the socket's path cannot be read."""


class Seal:
    """Answers a sealed program's DNS lookups, and redirects or refuses its direct connections."""

    def __init__(self, stage: Stage, sockets: UnixSockets, policy: BypassRules) -> None:
        #: Set where the filter also announces the calls of a shifted clock. A process has only one listener.
        self.clock: ShiftedClock | None = None
        self._sockets = sockets
        self._stage = stage
        self._policy = policy
        self._names = _hosts_file()
        self._addresses: dict[str, str] = {}
        #: Where each caught connection meant to go, by its own port.
        self._caught: dict[int, Destination] = {}
        self._adopt: Adopt = lambda ours, _: ours.close()

    def destination(self, transport: asyncio.BaseTransport) -> Destination | None:
        """Where a caught connection meant to go. None for a client that came to the proxy by itself."""
        return self._caught.pop((transport.get_extra_info("peername") or ("", 0))[1], None)

    def start(self, stack: ExitStack, fail: Callable[[Exception], object], adopt: Adopt) -> None:
        self._adopt = adopt

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except Exception as error:
                fail(error)

        loop = asyncio.get_running_loop()
        resolver = stack.enter_context(self._stage.child.socket(socket.AF_INET, socket.SOCK_DGRAM))
        resolver.bind((RESOLVER, 53))
        resolver.setblocking(False)
        loop.add_reader(resolver, guarded, lambda: self._look_up(resolver))
        if (notices := self._stage.child.notices) is not None:
            loop.add_reader(notices, guarded, lambda: self._take(notices))

    def _look_up(self, resolver: socket.socket) -> None:
        with suppress(OSError):
            query, sender = resolver.recvfrom(4096)
            if answer := dns.answer(query, self._address):
                resolver.sendto(answer, sender)

    def _address(self, name: str) -> str | None:
        if name == socket.gethostname().lower() or name.endswith(".localhost"):
            if name not in (known := self._names.setdefault(LOOPBACK, [])):
                known.append(name)
            return LOOPBACK
        if name not in self._addresses and self._policy.resolves(name):
            self._addresses[name] = str(_FIRST_ADDRESS + len(self._addresses))
            self._names[self._addresses[name]] = [name]
        return self._addresses.get(name)

    def _take(self, notices: int) -> None:
        poll = select.poll()
        poll.register(notices)
        events = dict(poll.poll(0)).get(notices, 0)
        if events & select.POLLHUP:  # the last process has gone
            asyncio.get_running_loop().remove_reader(notices)
        if not events & select.POLLIN:
            return
        with suppress(FileNotFoundError, InterruptedError):  # the caller was killed, or had a signal
            fcntl.ioctl(notices, _RECEIVE, notice := bytearray(80))
            call, thread, number, *arguments = struct.unpack_from("QI4xi12x6Q", notice)
            pointer, size = arguments[4:] if is_sendto(number) else arguments[1:3]
            error = None
            try:
                # Whatever goes wrong here, the kernel then makes the call as it is, and finds no route.
                with suppress(OSError, struct.error, ValueError, OverflowError):
                    if self.clock and number in CALLS:
                        self.clock.answer(thread, number, arguments)
                    else:
                        descriptor = arguments[0] & _INT
                        error = self._answer(thread, descriptor, pointer, size & _INT, is_sendto(number))
            finally:
                fcntl.ioctl(
                    notices, _SEND, struct.pack("QqiI", call, 0, -(error or 0), _CONTINUE * (error is None))
                )

    def _answer(self, thread: int, descriptor: int, pointer: int, size: int, only_sends: bool) -> int | None:
        """The call's error number or 0, or None to let the kernel make it."""
        try:
            address = _read(thread, pointer, min(size, _LONGEST_ADDRESS))
        except PermissionError:
            with suppress(OSError), _borrow(thread, descriptor) as theirs:
                if theirs.family != socket.AF_UNIX:
                    return None
            return None if self._policy.accepts_unseen() else errno.EACCES
        family = struct.unpack_from("H", address)[0]
        if family == socket.AF_UNIX:
            path = self._sockets.stranger(thread, address[2:])
            named = os.fsdecode(address[2:].partition(b"\0")[0])
            if not only_sends and (server := Server.at_socket(named)):
                is_allowed = self._sockets.is_allowed(path or named)
                is_own = not path and self._sockets.exists(thread, named)
                if not is_own and self._policy.stands_in(server, is_there=bool(path), is_allowed=is_allowed):
                    with suppress(OSError):
                        return self._stand_in(thread, descriptor, server)
                    return errno.ECONNREFUSED  # or the kernel would connect it to the real server
            passes = not path or self._policy.accepts_socket(path, is_allowed=self._sockets.is_allowed(path))
            return None if passes else errno.EACCES
        if family == socket.AF_VSOCK:  # a namespace does not confine it
            return errno.ENETUNREACH
        return None if only_sends else self._connect(thread, descriptor, family, address)

    def _connect(self, thread: int, descriptor: int, family: int, address: bytes) -> int | None:
        if family not in (socket.AF_INET, socket.AF_INET6):
            return None
        packed = address[4:8] if family == socket.AF_INET else address[8:24]
        host, port = unmapped(packed, int.from_bytes(address[2:4]))
        if (host, port) == (LOOPBACK, self._stage.port):
            return None
        with _borrow(thread, descriptor) as theirs:
            if theirs.type != socket.SOCK_STREAM or self._stage.servers.address(host, port):
                return None
            names = [host, *self._names.get(host, []), *(["localhost"] if is_loopback(host) else [])]
            process = partial(self._stage.processes.name, _process_of(thread))
            if is_loopback(host) and port in self._stage.forwards:
                destination = Destination.of(self._stage.forwards[port], process)
            elif name := self._policy.accepts(list(dict.fromkeys(names)), port):
                destination = Destination(
                    name, port, process, aliases=tuple(names) if is_loopback(host) else ()
                )
            else:
                return errno.ECONNREFUSED
            error = theirs.connect_ex(
                (LOOPBACK if family == socket.AF_INET else f"::ffff:{LOOPBACK}", self._stage.port)
            )
            if error in (0, errno.EINPROGRESS):
                self._caught[theirs.getsockname()[1]] = destination
            return error

    def _stand_in(self, thread: int, descriptor: int, server: Server) -> int:
        """Connects the program's Unix socket to one of ours, whose name is only in the namespace."""
        with (
            self._stage.child.socket(socket.AF_UNIX, socket.SOCK_STREAM) as door,
            _borrow(thread, descriptor) as theirs,
        ):
            door.bind("")
            door.listen()
            if not (error := theirs.connect_ex(door.getsockname())):
                process = partial(self._stage.processes.name, _process_of(thread))
                self._adopt(door.accept()[0], Destination.of(server, process))
            return error


def _read(thread: int, pointer: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, pointer)


def _process_of(thread: int) -> int:
    return int(re.findall(rb"\nTgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_bytes())[0])


def _borrow(thread: int, descriptor: int) -> socket.socket:
    """The program's own socket."""
    process = os.pidfd_open(_process_of(thread))
    try:
        return socket.socket(fileno=system_call(_PIDFD_GETFD, process, descriptor, 0))
    finally:
        os.close(process)


def _hosts_file() -> dict[str, list[str]]:
    """The names that the program can resolve without asking us, by address."""
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for line in Path("/etc/hosts").read_text(errors="replace").lower().splitlines():
            address, *aliases = line.partition("#")[0].split() or [""]
            names.setdefault(address, []).extend(aliases)
    return names
