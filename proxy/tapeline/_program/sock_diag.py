"""Lists sockets through Linux's sock_diag, as `ss` does. Where a kernel lacks it, OSError is raised.

/proc/net/tcp, which psutil reads, takes tens of milliseconds, and the proxy forwards nothing meanwhile.
"""

import os
import socket
import struct
import sys
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress

#: From linux/netlink.h and linux/sock_diag.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _HEADER = 4, 20, 0x301, 16
#: From net/tcp_states.h.
_ESTABLISHED, _TIME_WAIT, _LISTEN, _CLOSING = 1, 6, 10, 11
#: As a set of bits. TIME_WAIT has the most sockets by far, and no process holds one of them.
_HELD_STATES = sum(1 << state for state in range(_ESTABLISHED, _CLOSING + 1) if state != _TIME_WAIT)
#: From linux/inet_diag.h: the state, both ports, both addresses and the inode.
_TCP_SOCKET = struct.Struct("xBxxHH16s16s28xI")
#: From linux/unix_diag.h.
_NAME_AND_PEER, _NAME, _PEER = 1 | 4, 0, 2

type End = tuple[bytes, int]


def inodes_of(pids: Iterable[int]) -> set[int]:
    """Of the sockets that these processes have open."""
    inodes = set()
    for pid in pids:
        with suppress(OSError):  # it has exited, or is not ours to look at
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                        inodes.add(int(target[8:-1]))
    return inodes


def tcp_sockets(inodes: Container[int]) -> Iterator[tuple[End, End | None]]:
    """The local and the remote end of each of these. A listener has no remote end."""
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        for message in _dump(struct.pack("BBxxI48x", family, socket.IPPROTO_TCP, _HELD_STATES)):
            state, port, remote_port, host, remote_host, inode = _TCP_SOCKET.unpack_from(message)
            if inode in inodes:
                remote = None if state == _LISTEN else (remote_host[:size], socket.ntohs(remote_port))
                yield (host[:size], socket.ntohs(port)), remote


def unix_servers(inodes: Collection[int]) -> Iterator[str]:
    """The names of the Unix sockets that these are connected to, other than one another."""
    for message in _dump(struct.pack("BBxxIII8x", socket.AF_UNIX, 0, 1 << _ESTABLISHED, 0, _NAME_AND_PEER)):
        fields, at = {}, 16
        while at < len(message):
            length, name = struct.unpack_from("HH", message, at)
            fields[name], at = message[at + 4 : at + length], at + (length + 3) // 4 * 4
        (inode,) = struct.unpack_from("I", message, 4)
        peer = int.from_bytes(fields.get(_PEER, b""), sys.byteorder)
        if _NAME in fields and peer in inodes and inode not in inodes:
            yield os.fsdecode(fields[_NAME].rstrip(b"\0"))


def _dump(request: bytes) -> Iterator[bytes]:
    """One message for each socket."""
    if sys.platform != "linux":
        raise OSError("sock_diag is Linux's")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(struct.pack("IHH8x", _HEADER + len(request), _BY_FAMILY, _DUMP) + request)
        while data := kernel.recv(65536):
            at = 0
            while at < len(data):
                size, kind = struct.unpack_from("IH", data, at)
                message, at = data[at + _HEADER : at + size], at + size
                if kind == _BY_FAMILY:
                    yield message
                # The last message, whether NLMSG_DONE or NLMSG_ERROR, begins with 0 or a negative errno.
                elif error := -int.from_bytes(message[:4], sys.byteorder, signed=True):
                    raise OSError(error, os.strerror(error))
                else:
                    return
