"""Joins the deltas of a stream, so that a value which a model emits a few characters at a time is seen whole.

Deltas that continue one another form a channel. A value found in a channel is replaced in the delta where it
begins, and removed from the ones that follow. No event is added or lost.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from .escapes import JSON, Unescaped
from .jsonscan import scalars
from .rules import Found, Rules
from .search import is_json, search, search_binary

#: The fields in which providers send the next part of a text.
_DELTA_FIELD = re.compile(
    "answer|arguments|code|completion|content|delta|generation|input|output|outputText|partial_json|reasoning|"
    "reasoning_content|refusal|response|summary|text|thinking|token|tool_plan|transcript|value"
)
_VARYING = re.compile(
    rf'"(?:{_DELTA_FIELD.pattern}|obfuscation)": ?"((?:[^"\\]++|\\.)++)"|"sequence_number": ?(\d+)'
)
_LONGEST_SKELETON = 4096
_INDEX_FIELD = re.compile(r".*[iI]ndex|item_id|candidate_id")
#: Text before the held part that detectors may need, such as the word "Bearer".
_CONTEXT = 128
_OPEN_WORD = re.compile(r"(?<!\S)\S*\Z")
_OPEN_BLOCK = re.compile(r"-----BEGIN (?!.*-----END [^\n]*-----)", re.DOTALL)


class Delta(NamedTuple):
    channel: object
    #: Where it stands in its event's text.
    start: int
    text: str
    #: How to get back to that text, if it is a JSON string there.
    view: Unescaped | None = None


def deltas_in(event: str) -> Iterator[Delta]:
    if '"jsonrpc"' in event:  # whole messages, which do not continue one another
        return
    # A stream's events mostly differ only in their deltas, so what was learned of one holds for the next.
    spans, pieces, at = [], [], 0
    for found in _VARYING.finditer(event) if len(event) <= _LONGEST_SKELETON else ():
        spans.append(span := found.span(found.lastindex or 0))
        pieces.append(event[at : span[0]])
        at = span[1]
    if not spans or (channels := _channels((*pieces, event[at:]))) is None:
        yield from _deltas_in(event)
        return
    for (start, end), channel in zip(spans, channels, strict=True):
        if channel:
            view = Unescaped(event[start:end], JSON)
            yield Delta(channel, start, view.text, view)


@lru_cache(256)
def _channels(pieces: tuple[str, ...]) -> list[object] | None:
    """For each gap between the pieces, its channel if it is a delta. None if there are other deltas too."""
    found = {delta.start: delta.channel for delta in _deltas_in("0".join(pieces))}
    starts = [end - 1 for end in accumulate(len(piece) + 1 for piece in pieces[:-1])]
    return [found.get(start) for start in starts] if found.keys() <= set(starts) else None


def _deltas_in(event: str) -> Iterator[Delta]:
    fields = [scalar for scalar in scalars(event) if not scalar.is_key and scalar.path]
    indexes: dict[object, list[str]] = {}
    for scalar in fields:
        if _INDEX_FIELD.fullmatch(str(scalar.path[-1])):
            indexes.setdefault(scalar.path[:-1], []).append(event[scalar.start : scalar.end])
    kind = next((event[scalar.start : scalar.end] for scalar in fields if scalar.path == ("type",)), "")
    for scalar in fields:
        if scalar.quoted and _DELTA_FIELD.fullmatch(str(scalar.path[-1])) and scalar.start < scalar.end:
            above = (indexes.get(scalar.path[:depth], [])[:8] for depth in range(len(scalar.path)))
            names = tuple(part for part in scalar.path if isinstance(part, str))
            channel = (kind, names, tuple(chain.from_iterable(above)))
            view = Unescaped(event[scalar.start : scalar.end], JSON)
            yield Delta(channel, scalar.start, view.text, view)


class Joined(NamedTuple):
    """What the channels show, for a list of events."""

    #: For each event, in the offsets of its text.
    found: list[list[Found]]
    #: The first and last event of each value that is spread over several.
    spreads: list[tuple[int, int]]
    #: The first event that may yet turn out to hold the start of a value.
    first_open: int


class Channels:
    def __init__(self) -> None:
        self._before: dict[object, str] = {}

    def join(self, events: Sequence[Sequence[Delta]], rules: Rules, *, binary: bool = False) -> Joined:
        channels: dict[object, list[tuple[int, Delta]]] = {}
        for number, event in enumerate(events):
            for delta in event:
                channels.setdefault(delta.channel, []).append((number, delta))
        found: list[list[Found]] = [[] for _ in events]
        spreads, first_open = [], len(events)
        for channel, parts in channels.items():
            before = self._before.get(channel, "")
            text = before + "".join(delta.text for _, delta in parts)
            starts = list(accumulate((len(delta.text) for _, delta in parts), initial=len(before)))
            for one in (search_binary if binary else search)(text, rules):
                if one.end > len(before):
                    first = max(bisect_right(starts, one.start) - 1, 0)
                    last = bisect_right(starts, one.end - 1) - 1
                    spreads.append((parts[first][0], parts[last][0]))
                    for place in range(first, last + 1):
                        number, delta = parts[place]
                        found[number].append(_part(one, delta, starts[place], first=place == first))
            if (open_from := _open_from(text, rules.reach)) < len(text):
                first_open = min(first_open, parts[max(bisect_right(starts, open_from) - 1, 0)][0])
        return Joined(found, spreads, first_open)

    def pass_by(self, deltas: Sequence[Delta]) -> None:
        """These have been cleared, and will not be joined again."""
        for delta in deltas:
            # The NUL keeps context that happens to begin with a brace from being read as JSON.
            self._before[delta.channel] = (
                "\0" + (self._before.pop(delta.channel, "") + delta.text)[-_CONTEXT:]
            )
        while len(self._before) > 1024:
            del self._before[next(iter(self._before))]


def _part(found: Found, delta: Delta, offset: int, *, first: bool) -> Found:
    start, end = max(found.start - offset, 0), min(found.end - offset, len(delta.text))
    schemes = found.schemes
    if delta.view:
        start, end, schemes = delta.view.source(start), delta.view.source(end), (*schemes, JSON)
    kind = found.kind if first else ""
    return found._replace(start=delta.start + start, end=delta.start + end, kind=kind, schemes=schemes)


def _open_from(text: str, reach: int) -> int:
    """Where a value could begin that more text would complete."""
    if is_json(text) or not text.strip("[{ \n"):  # a field's name or path is known only from the top
        return 0
    if text.count("{") > text.count("}"):  # it may be an object, in prose
        return 0
    word = _OPEN_WORD.search(text, max(len(text) - reach - 8192, 0), max(len(text) - reach, 0))
    block = _OPEN_BLOCK.search(text) if "-----BEGIN " in text else None
    return min(word.start() if word else 0, block.start() if block else len(text))
