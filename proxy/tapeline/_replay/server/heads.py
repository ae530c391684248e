"""Spares the parser the head that a client sends again and again, each time with another length."""

import re
from typing import NamedTuple

import h11

from tapeline_store._events import Headers, from_wire
from tapeline_store._limits import MAX_BODY

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: ([1-9][0-9]{0,9})\r\n")
#: With any of these, more must be done than to read so many bytes.
_SPECIAL = {b"transfer-encoding", b"expect", b"upgrade"}
_MOST_KEPT, _LONGEST = 256, 2**13


class Head(NamedTuple):
    """The head of a request whose body has a stated length."""

    #: As it was first parsed. Its own length is not this request's.
    request: h11.Request
    headers: Headers
    size: int
    body_size: int


class KnownHeads:
    """Heads that h11 has parsed and accepted, by their bytes on each side of the length."""

    def __init__(self) -> None:
        self._parsed: dict[tuple[bytes, bytes], tuple[h11.Request, Headers, int]] = {}

    def at_start_of(self, data: bytes) -> Head | None:
        """None leaves it to the connection's own parser, which says what is wrong with a bad one."""
        size = data.find(b"\r\n\r\n", 0, _LONGEST) + 4
        if size < 4 or not (found := _LENGTH.search(data, 0, size)) or int(found[1]) > MAX_BODY:
            return None
        sides = data[: found.start(1)], data[found.end(1) : size]
        if not (known := self._parsed.get(sides) or self._parse(sides, data[:size])):
            return None
        request, headers, place = known
        length = headers[place][0], found[1].decode()
        return Head(request, (*headers[:place], length, *headers[place + 1 :]), size, int(found[1]))

    def _parse(self, sides: tuple[bytes, bytes], head: bytes) -> tuple[h11.Request, Headers, int] | None:
        parser = h11.Connection(h11.SERVER)
        parser.receive_data(head)
        try:
            request = parser.next_event()
        except h11.RemoteProtocolError:
            return None
        # h11 also ends a head at bare line feeds, and drops a length that is repeated.
        if not isinstance(request, h11.Request) or parser.trailing_data[0]:
            return None
        if not request.target.startswith(b"/") or request.method == b"CONNECT":
            return None
        names = [name for name, _ in request.headers]
        is_folded = b"\n " in head or b"\n\t" in head
        if is_folded or head.lower().count(b"\ncontent-length") != 1 or _SPECIAL.intersection(names):
            return None
        if len(self._parsed) >= _MOST_KEPT:
            self._parsed.clear()
        self._parsed[sides] = request, from_wire(request.headers.raw_items()), names.index(b"content-length")
        return self._parsed[sides]
