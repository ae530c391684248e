"""Listening and hanging up, as the recorder and the player both do. Nothing here connects."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tapeline_store._errors import TapelineError

LOOPBACK = "127.0.0.1"
#: asyncio's default of 100 drops connections when an agent fans out.
BACKLOG = 4096

type Listener = socket.socket


def proxy_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def listen(port: int, make: Callable[[int, int], Listener] | None = None) -> Listener:
    """On loopback. Port 0 takes a free one. `make` gives a socket in another namespace."""
    # asyncio switches off Nagle's algorithm only on a socket that names its protocol.
    make = make or partial(socket.socket, proto=socket.IPPROTO_TCP)
    listener = make(socket.AF_INET, socket.SOCK_STREAM)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen(BACKLOG)
    except OSError as error:
        listener.close()
        cause = os.strerror(error.errno or 0).lower()
        raise TapelineError(
            f"cannot listen on port {port}: {cause}. Without --port a free one is used"
        ) from None
    return listener


def port_of(listener: Listener) -> int:
    return int(listener.getsockname()[1])


def reset(transport: asyncio.WriteTransport) -> None:
    """Hang up so that the client sees an error even where it would take a plain close for the body's end."""
    with suppress(OSError):
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    transport.abort()
