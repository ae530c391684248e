"""Listening and hanging up, shared by recording and replay. Nothing here connects."""

import asyncio
import base64
import os
import re
import resource
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes

from tapeline_addons._protocols.endpoints import bracketed
from tapeline_store._errors import TapelineError

LOOPBACK = "127.0.0.1"
#: asyncio's default of 100 drops connections when an agent fans out.
BACKLOG = 4096

type Listener = socket.socket


class Client(NamedTuple):
    """A connection that has been accepted, and its place among those."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    number: int


def proxy_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def basic(url: SplitResult) -> str:
    """The Proxy-Authorization value for a proxy's URL, or nothing."""
    login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return f"Basic {base64.b64encode(login).decode()}" if url.username else ""


def listen(port: int, make: Callable[[int, int], Listener] | None = None, *, flag: str = "") -> Listener:
    """Listens on loopback. Port 0 takes a free port. `make` gives a socket in another namespace."""
    # asyncio switches off Nagle's algorithm only on a socket that names its protocol.
    make = make or partial(socket.socket, proto=socket.IPPROTO_TCP)
    try:
        return _bind(make(socket.AF_INET, socket.SOCK_STREAM), Address(LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        remedy = f"Give {flag} a port that is free" if flag else "Without --port a free one is used"
        raise TapelineError(f"cannot listen on port {port}: {cause}. {remedy}") from None


class Address(NamedTuple):
    """A host and port to listen on."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]:|([\w.-]*):)?(\d{1,5})", text.strip(), re.ASCII)
        if not found or int(found[3]) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:7410 or [::1]:7410")
        return cls(found[1] or found[2] or LOOPBACK, int(found[3]))

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"

    def resolved(self) -> "Address":
        """This address with its host name looked up, preferring IPv4."""
        try:
            found = socket.getaddrinfo(*self, type=socket.SOCK_STREAM)
        except (socket.gaierror, UnicodeError):
            raise TapelineError(f"cannot listen on {self}: no such host") from None
        return Address(str(min(found, key=lambda one: one[0] != socket.AF_INET)[4][0]), self.port)


def listen_at(address: Address) -> Listener:
    """For a server that stays up. Its connections notice a peer that has vanished, within minutes."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 20)):
            if hasattr(socket, name):
                listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return _bind(listener, address)
    except OSError as error:
        raise TapelineError(f"cannot listen on {address}: {os.strerror(error.errno or 0).lower()}") from None


def _bind(listener: Listener, address: Address) -> Listener:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def address_of(listener: Listener) -> Address:
    return Address(*listener.getsockname()[:2])


def port_of(listener: Listener) -> int:
    return int(listener.getsockname()[1])


def reset(transport: asyncio.WriteTransport) -> None:
    """Hang up so that the client sees an error even where it would take a plain close for the body's end."""
    with suppress(OSError):
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    transport.abort()


def acknowledge(transport: asyncio.BaseTransport) -> None:
    """Acknowledges at once what has come, which Linux would put off for 40 ms.

    Through a proxy, urllib3 holds a request's body back until its head has been acknowledged.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


async def readable(descriptor: int) -> None:
    """Returns once there is something to read, and reads nothing."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def allow_many_files() -> None:
    """Raises the limit on open files: it is usually 1,024, and a connection takes up to two."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536) if hard < 0 else hard, hard))
