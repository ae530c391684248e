"""Replaces values in a body as it streams past, and keeps its chunk boundaries.

Bytes are held until nothing that follows could make them part of a value. Only the store waits for that:
the live client has had them already.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from . import layouts
from .deltas import Channels
from .edits import Edit, apply, move
from .layouts import Layout, Unit
from .longjson import LongJson
from .rules import Found, Rules
from .search import merge, written

#: Once this much has followed an event, a value that began there is not going to be continued.
_MOST_HELD = 2**20
#: A unit that grows past this is not searched as a whole, and counts as not inspected.
MAX_UNIT = 128 * 2**20
#: A JSON response that grows past this is searched a part at a time.
LONG_JSON = 8 * 2**20
#: Only this much of a body that is not text is searched.
_MOST_BINARY = 8 * 2**20


class Rewriter:
    def __init__(self, rules: Rules, content_type: str, *, opaque: bool = False) -> None:
        self.changed = False
        #: Some of it was not text, so values in it may have been missed.
        self.uninspected = False
        self._rules = rules
        self._content_type = content_type
        self._layout: Layout | None = layouts.binary if opaque else None
        self._channels = Channels()
        self._unread = bytearray()
        self._units: list[tuple[Unit, list[Found]]] = []
        #: Where each chunk ends, from the start of the first unit that is held.
        self._ends: list[int] = []
        self._size = 0
        self._looked_at = 0
        self._binary_size = 0
        self._begun = b""

    @property
    def is_due(self) -> bool:
        """Whether enough has come to be worth a `clear` without waiting for the clock."""
        return self._size - self._looked_at > max(4 * _MOST_HELD, self._looked_at)

    def feed(self, data: bytes) -> None:
        self._unread += data
        self._size += len(data)
        self._ends.append(self._size)

    def feed_message(self, data: bytes, *, is_binary: bool) -> None:
        """In place of `feed`, where each chunk is a whole message."""
        unit = layouts.message(data, is_binary=is_binary)
        self.uninspected |= unit.binary
        self._units.append((unit, unit.search(self._rules)))
        self._size += len(data)
        self._ends.append(self._size)

    def clear(self, *, final: bool = False) -> list[bytes]:
        """The next chunks, as many as are ready. One may come out empty."""
        # What is still one unit is read again only as it doubles.
        waiting = len(self._unread) > _MOST_HELD and self._size < 2 * self._looked_at
        if not final and (self._size == self._looked_at or waiting):
            return []
        self._read(final)
        found, ready = self._find(final)
        units, self._units = self._units[:ready], self._units[ready:]
        edits: list[Edit[bytes]] = []
        offset = 0
        for (unit, _), in_unit in zip(units, found, strict=False):
            edits += (
                Edit(offset + start, offset + end, new) for start, end, new in self._edits(unit, in_unit)
            )
            offset += len(unit.raw)
            self._channels.pass_by(unit.deltas)
        self.changed |= bool(edits)
        chunks = self._cut(apply(b"".join(unit.raw for unit, _ in units), edits), offset, edits)
        self._looked_at = self._size
        return chunks

    def _read(self, final: bool) -> None:
        data = bytes(self._unread)
        self._layout = self._layout or layouts.choose(self._content_type, data, final)
        units = list(self._layout(data, final)) if self._layout else []
        # A path is known only from the top of its document.
        if (
            not units
            and len(data) > LONG_JSON
            and self._layout is layouts.json_documents
            and not self._rules.paths
        ):
            self._layout = LongJson()
            units = list(self._layout(data, final))
        if not units and len(data) > MAX_UNIT:
            self._layout, self.uninspected = layouts.plain, True
            units = list(self._layout(data, final))
        for unit in units:
            if unit.binary:
                self.uninspected = True
                unit.deltas = unit.deltas if self._binary_size < _MOST_BINARY else ()
                self._binary_size += len(unit.raw)
            self._units.append((unit, unit.search(self._rules)))
        del self._unread[: sum(len(unit.raw) for unit in units)]

    def _find(self, final: bool) -> tuple[list[list[Found]], int]:
        """What each unit holds, and how many units are ready."""
        binary = self._layout is layouts.binary
        deltas = [unit.deltas for unit, _ in self._units]
        joined = self._channels.join(deltas, self._rules, binary=binary)
        ready = len(self._units) if final else self._ready(joined.first_open, joined.spreads)
        found = [
            merge(chain(spread, own)) for spread, (_, own) in zip(joined.found, self._units, strict=True)
        ]
        # A value that was known by its field may stand elsewhere too, where nothing gives it away.
        if self._rules.notice(chain.from_iterable(found[:ready])):
            self._units = [(unit, unit.search(self._rules)) for unit, _ in self._units]
            return self._find(final)
        return found, ready

    def _ready(self, first_open: int, spreads: Iterable[tuple[int, int]]) -> int:
        ready = first_open
        held = sum(len(unit.raw) for unit, _ in self._units[ready + 1 :])
        while held > _MOST_HELD:
            ready += 1
            held -= len(self._units[ready][0].raw)
        for first, last in sorted(spreads, reverse=True):
            ready = first if first < ready <= last else ready
        return ready

    def _edits(self, unit: Unit, found: Sequence[Found]) -> Iterable[Edit[bytes]]:
        edits = [Edit(one.start, one.end, written(one, self._rules)) for one in found]
        if unit.binary and (kept := self._rules.uninspected(unit.raw)) is not unit.raw:
            yield Edit(0, len(unit.raw), kept)
        elif unit.rebuild and edits:
            if (new := unit.rebuild(apply(unit.text, edits))) != unit.raw:
                yield Edit(0, len(unit.raw), new)
        else:
            at = size = 0
            for start, end, text in edits:
                first = size + len(layouts.encode(unit.text[at:start]))
                at, size = end, first + len(layouts.encode(unit.text[start:end]))
                yield Edit(first, size, layouts.encode(text))

    def _cut(self, cleared: bytes, raw_size: int, edits: Sequence[Edit[bytes]]) -> list[bytes]:
        chunks, start = [], 0
        for end in move((end for end in self._ends if end <= raw_size), edits):
            chunks.append(self._begun + cleared[start:end])
            self._begun, start = b"", end
        self._begun += cleared[start:]
        self._ends = [end - raw_size for end in self._ends[len(chunks) :]]
        self._size -= raw_size
        return chunks


def rewrite(chunks: Iterable[bytes], rules: Rules, content_type: str) -> list[bytes]:
    rewriter = Rewriter(rules, content_type)
    for data in chunks:
        rewriter.feed(data)
    return rewriter.clear(final=True)
