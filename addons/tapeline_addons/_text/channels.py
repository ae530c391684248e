"""Joins the deltas of a stream, so that a value which a model emits a few characters at a time is seen whole.

A value found in a channel is replaced in the delta where it begins, and removed from the ones that follow. No
event is added or lost. Of what has been cleared, a channel keeps only its last words, so the work is linear.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from .._patterns import lazily
from .deltas import Delta
from .rules import Found, Rules
from .search import search, search_binary

#: Text before the held part that detectors may need, such as a field's name.
_CONTEXT = 512
#: A value with spaces in it ends within this many bytes of its sign, unless it has been found by then.
_SIGN_REACH = 256
#: A value that comes in one word, or in one PEM block, is at most this long.
LONGEST_VALUE = 2**14
#: A channel that has been silent for this many events is not going to be continued in the middle of a value.
_MOST_SILENT = 256
_MOST_REMEMBERED = 1024
_SPACES = (b" ", b"\n", b"\\n")
_BEGINS_AS_JSON = lazily(rb"(?:\s|\\n)*[{\[]")

#: The events' numbers, and their deltas.
type _Parts = list[tuple[int, Delta]]


class Joined(NamedTuple):
    """What the channels show, for a list of events."""

    #: By the event's number, in the offsets of its text.
    found: dict[int, list[Found]]
    #: The first and last event of each value that is spread over several.
    spreads: list[tuple[int, int]]
    #: The first event that may yet turn out to hold the start of a value.
    first_open: int


class Channels:
    """Searches each channel of one stream as one text, and keeps its last words as context."""

    def __init__(self) -> None:
        self._before: dict[object, bytes] = {}

    def join(self, events: Sequence[Sequence[Delta]], rules: Rules, *, final: bool, binary: bool) -> Joined:
        found: dict[int, list[Found]] = {}
        spreads, first_open, recent = [], len(events), _first_recent(events)
        for channel, parts in _channels(events).items():
            before, texts = self._before.get(channel, b""), _texts(parts)
            is_json, text = parts[0][1].is_json, before + b"".join(texts)
            if is_json and len(text) >= 3 * len(texts[0]) and _repeats(before, texts):
                continue
            is_over = final or parts[-1][0] < recent
            open_from = len(text) if is_over else _open_from(text, len(before), rules)
            starts = list(accumulate(map(len, texts), initial=len(before)))
            if binary:
                values = search_binary(text, rules)
            elif is_json and len(texts) == 1 and not before:  # its event is searched by itself
                values = []
            else:
                values = search(text, rules, in_string=is_json, whole_until=open_from)
            is_needed = values or not is_over
            pieces = [(*part, at) for part in parts for at in range(len(part[1].texts))] if is_needed else []
            for one in values:
                if one.end > len(before):
                    first, last = (
                        max(bisect_right(starts, one.start) - 1, 0),
                        bisect_right(starts, one.end - 1) - 1,
                    )
                    spreads.append((pieces[first][0], pieces[last][0]))
                    open_from = (
                        min(open_from, one.start) if one.end == len(text) and not is_over else open_from
                    )
                    for place, (number, delta, at) in enumerate(pieces[first : last + 1], first):
                        found.setdefault(number, []).append(
                            _part(one, delta, at, starts[place], first=place == first)
                        )
            if open_from < len(text):
                first_open = min(first_open, pieces[max(bisect_right(starts, open_from) - 1, 0)][0])
        return Joined(found, spreads, first_open)

    def pass_by(self, events: Sequence[Sequence[Delta]]) -> None:
        """These have been cleared, and will not be joined again."""
        for channel, parts in _channels(events, always_by_place=True).items():
            latest = (text[-_CONTEXT:] for text in _texts(parts[-_CONTEXT:])[-_CONTEXT:])
            self._before[channel] = b"".join([self._before.pop(channel, b""), *latest])[-_CONTEXT:]
        while len(self._before) > _MOST_REMEMBERED:
            del self._before[next(iter(self._before))]


def _channels(events: Sequence[Sequence[Delta]], *, always_by_place: bool = False) -> dict[object, _Parts]:
    channels: dict[object, _Parts] = {}
    by_place: dict[object, _Parts] = {}
    for number, deltas in enumerate(events):
        for delta in deltas:
            channels.setdefault(delta[:2], []).append(part := (number, delta))
            if delta.owner:
                by_place.setdefault(delta.place, []).append(part)
    # An index or an id that never comes twice only counts the events.
    for place, parts in by_place.items():
        if always_by_place or 1 < len(_texts(parts)) == len({delta.owner for _, delta in parts}):
            channels[place,] = parts
    return channels


def _texts(parts: _Parts) -> list[bytes]:
    return list(chain.from_iterable(delta.texts for _, delta in parts))


def _first_recent(events: Sequence[Sequence[Delta]]) -> int:
    """A channel with no delta from this one on has gone silent. A series counts as all of its events."""
    number, count = len(events), 0
    while number and count < _MOST_SILENT:
        number -= 1
        count += max((len(delta.texts) for delta in events[number]), default=1)
    return number


def _repeats(before: bytes, texts: list[bytes]) -> bool:
    """Whether every event has had the same string here, which is then no delta."""
    same = texts[0]
    return texts.count(same) == len(texts) and (same * (len(before) // len(same) + 1)).endswith(before)


def _part(found: Found, delta: Delta, at: int, offset: int, *, first: bool) -> Found:
    start, end = max(found.start - offset, 0), min(found.end - offset, len(delta.texts[at]))
    return found._replace(
        start=delta.starts[at] + start, end=delta.starts[at] + end, kind=found.kind if first else ""
    )


def _open_from(text: bytes, cleared: int, rules: Rules) -> int:
    """Where a value could begin that more text would complete. The first `cleared` bytes are only context."""
    # A path is known only from the top of its document.
    if rules.paths and ((not cleared and _BEGINS_AS_JSON.match(text)) or text.count(b"{") > text.count(b"}")):
        return 0
    reach = min(max(rules.reach, *(known.longest_phrase for known in rules.known)), LONGEST_VALUE)
    end = max(len(text) - reach, 0)
    earliest = max(end - LONGEST_VALUE, 0)
    spaces = ((text.rfind(space, earliest, end), len(space)) for space in _SPACES)
    starts = [max((at + size for at, size in spaces if at >= 0), default=earliest)]
    if (sign := rules.scanner.first_sign(text, max(len(text) - _SIGN_REACH, 0), len(text))) is not None:
        starts.append(sign)
    if (block := text.rfind(b"-----BEGIN ", earliest)) >= 0 and text.find(b"-----END ", block) < 0:
        starts.append(block)
    return min(starts)
