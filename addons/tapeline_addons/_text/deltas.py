"""Finds the strings in a stream's event that may continue those of the event before.

No protocol is known here. Any string is such a *delta*, unless its name says that it describes the event.
Deltas at the same place in events of the same type, with the same indexes and ids, form a *channel*.

Most events of a long stream differ from their neighbours only in their values. Such a *series* is read by one
pattern, made from its first event, so that no step is taken in Python for each of the others.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from .._patterns import lazily
from .jsonscan import Scalar, scalars

_DESCRIBES = lazily(
    r"(?:.*_)?(?:id|type|kind|role|model|object|event|status|reason|fingerprint|tier|at|timestamp|version)|"
    r".*(?:Id|Type|Reason|Time|Version)|jsonrpc|method|obfuscation"
)
_INDEX = lazily(r".*[iI]ndex")
#: An id, or the name of one of several speakers or outputs.
_ID = lazily(r"id|.*(?:_id|Id)|stream|channel|agent|author|sender|speaker")
#: What stands round a number, between the names before and after it.
_PUNCTUATION = b" \t\r\n:,{}[]"
#: A longer event is a whole answer or a file.
_LONGEST_EVENT = 2**16
_MOST_SHAPES = 16
#: Fewer events are read as quickly one by one. More bytes would be held too long: a series is cleared whole.
_FEWEST_IN_A_SERIES, _LONGEST_SERIES = 8, 2**15
#: For a longer event, making the pattern costs more than it saves.
_LONGEST_IN_A_SERIES = 2**10
_LONGEST_PAUSE = 1023
_STRING = rb'[^"\\\r\n]*+(?:\\[^\r\n][^"\\\r\n]*+)*+'


class Delta(NamedTuple):
    """A string which may continue one in the event before. A series has one at this place in each event."""

    #: The event's type and the path in it, and what tells two texts at that place apart.
    place: object
    owner: object
    #: Where each stands in the text of its event or series.
    starts: "Sequence[int] | _Starts"
    #: As they stand there, with their escapes. None is empty.
    texts: Sequence[bytes]
    is_json: bool = True

    @classmethod
    def plain(cls, place: str, start: int, text: bytes) -> "Delta":
        return cls(place, b"", (start,), (text,), is_json=False)


class _Starts:
    """Where the strings at one place stand in their series. That is worked out only if a value is found."""

    def __init__(self, pattern: re.Pattern[bytes], series: bytes, group: int) -> None:
        self._pattern, self._series, self._group = pattern, series, group

    def __getitem__(self, number: int) -> int:
        return self._all[number]

    @cached_property
    def _all(self) -> list[int]:
        return [one.start(self._group) for one in self._pattern.finditer(self._series) if one[self._group]]


class _Field(NamedTuple):
    """Each number is the place of a part, in an event that has been split at its quotes."""

    part: int
    path: object
    owners: list[int]


class _Shape:
    """What the events that have the same names in the same places have in common."""

    def __init__(self, event: bytes, parts: list[bytes]) -> None:
        self._starts = list(accumulate((len(part) + 1 for part in parts), initial=0))
        found = list(scalars(event.decode("latin-1")))
        names = [self._part(one) for one in found if one.is_key]
        self._names: Any = itemgetter(*names) if names else len
        self._named = self._names(parts)
        values = [one for one in found if not one.is_key]
        self._type = next((self._part(one) for one in values if one.quoted and one.path == ("type",)), None)
        owning = [one for one in values if one.path and _INDEX.fullmatch(str(one.path[-1]))]
        self._has_index = bool(owning)
        # Where there is an index, an id is often sent with the first delta only.
        owning = owning or [
            one for one in values if one.path and one.quoted and _ID.fullmatch(str(one.path[-1]))
        ]
        self.fields = [
            _Field(self._part(one), one.path, [self._part(own) for own in owning if _is_above(own, one)][:8])
            for one in values
            if one.quoted and not (one.path and _DESCRIBES.fullmatch(str(one.path[-1])))
        ]
        #: The parts in which the events of a series are all the same.
        self._fixed = {*names, self._type, *(one for field in self.fields for one in field.owners)}

    def pattern(self, event: bytes, parts: list[bytes]) -> re.Pattern[bytes]:
        """Matches such an event, with a group for each field. If not, a last group takes the rest."""
        fields, pieces, start = {field.part for field in self.fields}, [], 0
        for number, part in enumerate(parts):
            piece, start = re.escape(event[start : start + len(part)]), start + len(part) + 1
            if number not in self._fixed:
                is_string = number % 2 and number < len(parts) - 1
                piece = _STRING if is_string else re.sub(rb"\d+", rb"\\d++", piece)
            pieces.append(b"(%b)" % piece if number in fields else piece)
        return re.compile(b'"'.join(pieces) + rb"|((?s:.)+)")

    def fits(self, parts: list[bytes]) -> bool:
        return bool(self._names(parts) == self._named)

    def channel(self, field: _Field, parts: list[bytes]) -> tuple[object, bytes]:
        """A delta's place and owner."""
        owner = b"/".join([parts[number] for number in field.owners])
        place = b"" if self._type is None else parts[self._type], field.path
        return place, owner.translate(None, _PUNCTUATION) if self._has_index else owner

    def _part(self, scalar: Scalar) -> int:
        return bisect_right(self._starts, scalar.start) - 1


class DeltaFinder:
    """For one stream. Its events mostly differ only in their deltas, so each shape is read once."""

    def __init__(self, *, reads_series: bool) -> None:
        self._reads_series = reads_series
        #: How many events are read singly after a vain look for a series, and how many of them are left.
        self._pause = self._rest = 0
        self._shapes: dict[int, list[_Shape]] = {}

    @property
    def has_begun(self) -> bool:
        """Whether it has read an event, which a later one could continue."""
        return bool(self._shapes)

    def __call__(self, event: bytes) -> list[Delta]:
        if len(event) > _LONGEST_EVENT:
            return []
        shape, parts = self._read(event)
        deltas, reached, start = [], 0, 0
        for field in shape.fields:
            if size := len(parts[field.part]):
                start += sum(map(len, parts[reached : field.part])) + field.part - reached
                reached = field.part
                deltas.append(Delta(*shape.channel(field, parts), (start,), (event[start : start + size],)))
        return deltas

    def series(self, event: bytes, data: bytes, start: int) -> tuple[bytes, list[Delta]]:
        """The series that this event begins, at `start` in `data`, or else the event. With its deltas."""
        self._rest -= 1
        room = min(len(data) - start, _LONGEST_SERIES) if len(event) <= _LONGEST_IN_A_SERIES else 0
        if self._reads_series and self._rest < 0 and room >= _FEWEST_IN_A_SERIES * len(event):
            if found := self._series(event, data[start : start + room]):
                self._pause = 0
                return found
            self._rest = self._pause = min(2 * self._pause + 1, _LONGEST_PAUSE)
        return event, self(event)

    def _series(self, event: bytes, data: bytes) -> tuple[bytes, list[Delta]] | None:
        shape, parts = self._read(event)
        if len({field.part for field in shape.fields}) < max(len(shape.fields), 1):
            return None
        rows = (pattern := shape.pattern(event, parts)).findall(data)
        if len(rows) < _FEWEST_IN_A_SERIES:
            return None
        series, deltas = data[: len(data) - len(rows[-1][-1])], []
        for group, (field, column) in enumerate(zip(shape.fields, zip(*rows, strict=True), strict=False), 1):
            if texts := list(filter(None, column)):
                deltas.append(Delta(*shape.channel(field, parts), _Starts(pattern, series, group), texts))
        return series, deltas

    def _read(self, event: bytes) -> tuple[_Shape, list[bytes]]:
        hidden = event.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in event else event
        parts = hidden.split(b'"')
        shapes = self._shapes.setdefault(len(parts), [])
        for shape in shapes:
            if shape.fits(parts):
                break
        else:
            shapes[:] = (shape := _Shape(event, parts)), *shapes[:_MOST_SHAPES]
        return shape, parts


def _is_above(owner: Scalar, value: Scalar) -> bool:
    return owner is not value and value.path[: len(owner.path) - 1] == owner.path[:-1]
