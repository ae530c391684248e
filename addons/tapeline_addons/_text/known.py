"""Looks for any number of exact values at once, in a time that hardly depends on how many there are.

An Aho-Corasick automaton cannot be added to. So new values get a small one of their own, and those of like
size are merged. Each value is then built in only a few times, and a text is searched by only a few.
"""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from .escapes import QUOTES, encode, plain_quotes
from .flat import flattened

if TYPE_CHECKING:
    from ahocorasick_rs import BytesAhoCorasick

#: Only this much of a value's end goes into an automaton, unless that many others end in the same way.
_SIGN, _MOST_ALIKE = 12, 4
#: A shorter value is found only as a whole word.
_SHORTEST_ANYWHERE = 16
#: Building a value in costs about as much as searching this many bytes once more.
_BYTES_A_VALUE = 2000
_MERGE_RATIO = 4
#: The fastest kind of automaton takes some 3 kB for each value.
_MOST_IN_A_DFA = 5000
#: Where its signs have three "rare" bytes or fewer among them, the library skips from one to the next. In
#: text that is full of those, as numbers and base64 are, that is seven times slower. These add four more.
_DECOYS = [bytes([quote]) * _SIGN for quote in QUOTES[-4:]]
#: One sign by itself is found some 20 times as fast. So in a large text, a few are looked for one by one.
_FEW, _LARGE_TEXT = 16, 2**17
_MOST_WAITING, _SMALL_TEXT = 8, 2**14


class Known(NamedTuple):
    """A value that is looked for wherever it stands."""

    kind: str
    value: str
    #: As it reads in a flat text, the part of that which an automaton looks for, and where that part ends.
    text: bytes
    sign: bytes
    sign_end: int


class _Automaton(NamedTuple):
    """An Aho-Corasick automaton, and the signs that it finds."""

    signs: list[bytes]
    machine: "BytesAhoCorasick"
    #: It is a DFA, which takes longer to build.
    is_fast: bool

    @classmethod
    def of(cls, signs: list[bytes], *, is_fast: bool) -> "_Automaton":
        from ahocorasick_rs import BytesAhoCorasick, Implementation

        kind = Implementation.DFA if is_fast else Implementation.ContiguousNFA
        decoys = _DECOYS if len(signs) > 1 else []
        return cls(signs, BytesAhoCorasick(signs + decoys, implementation=kind), is_fast)


class KnownValues:
    """Any thread may use it."""

    def __init__(self) -> None:
        #: It changes whenever a value is added.
        self.version = 0
        #: The length of the longest value that has a space in it.
        self.longest_phrase = 0
        self._values: dict[str, Known] = {}
        self._by_sign: dict[bytes, list[Known]] = {}
        self._new: list[bytes] = []
        self._automata: list[_Automaton] = []
        self._singles: dict[bytes, _Automaton] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._values)

    def kind_of(self, value: str) -> str | None:
        return known.kind if (known := self._values.get(value)) else None

    def add(self, kind: str, value: str) -> None:
        text = plain_quotes(flattened(encode(value)))
        part = max(text.split(b'"'), key=len)
        with self._lock:
            if not part or value in self._values:
                return
            sign = part if len(self._by_sign.get(part[-_SIGN:], ())) >= _MOST_ALIKE else part[-_SIGN:]
            known = self._values[value] = Known(kind, value, text, sign, text.index(part) + len(part))
            if sign not in self._by_sign:
                self._new.append(sign)
            self._by_sign[sign] = [*self._by_sign.get(sign, ()), known]
            self.longest_phrase = max(self.longest_phrase, len(text) * (len(text.split()) > 1))
            self.version += 1

    def discard(self, value: str) -> None:
        with self._lock:
            if known := self._values.pop(value, None):
                others = [one for one in self._by_sign.pop(known.sign) if one is not known]
                self._by_sign.update({known.sign: others} if others else {})

    def find(self, text: bytes, start: int, end: int) -> Iterator[tuple[int, int, Known]]:
        """In a flat text. They may overlap, and are in no order."""
        part = text[start:end]
        for sign, sign_end in self._signs_in(part):
            for known in self._by_sign.get(sign, ()):
                first = start + sign_end - known.sign_end
                last = first + len(known.text)
                is_joined = text[first - 1 : first].isalnum() or text[last : last + 1].isalnum()
                if first >= 0 and plain_quotes(text[first:last]) == known.text:
                    yield from [(first, last, known)] * (last - first >= _SHORTEST_ANYWHERE or not is_joined)

    def _signs_in(self, text: bytes) -> Iterator[tuple[bytes, int]]:
        """Each with the place where it ends."""
        with self._lock:
            # A server may set a new cookie with each answer. They are built in several at a time.
            can_wait = len(self._new) <= _MOST_WAITING and len(text) <= _SMALL_TEXT
            automata = self._automata if can_wait else self._ready(len(text))
            waiting = [sign for sign in self._new if sign in text] if can_wait else []
        for signs, machine, _ in automata:
            for number, _, end in machine.find_matches_as_indexes(text, overlapping=True):
                if number < len(signs):
                    yield signs[number], end
        for sign in waiting:
            at = -1
            while (at := text.find(sign, at + 1)) >= 0:
                yield sign, at + len(sign)

    def _ready(self, text_size: int) -> list[_Automaton]:
        """The lock is held."""
        if text_size > _LARGE_TEXT and len(self._by_sign) <= _FEW:
            self._singles = {
                sign: self._singles.get(sign) or _Automaton.of([sign], is_fast=False)
                for sign in self._by_sign
            }
            return list(self._singles.values())
        cheap, kept = text_size // _BYTES_A_VALUE, list(self._automata)
        can_merge = len(kept) > 1 and len(kept[-2].signs) <= cheap
        is_slow = kept and not kept[-1].is_fast and len(kept[-1].signs) <= min(_MOST_IN_A_DFA, cheap)
        if self._new or can_merge or is_slow:
            signs, self._new = self._new, []
            while kept and len(kept[-1].signs) <= max(_MERGE_RATIO * len(signs), cheap):
                signs = kept.pop().signs + signs
            signs = [sign for sign in dict.fromkeys(signs) if sign in self._by_sign]
            is_fast = len(signs) <= min(_MOST_IN_A_DFA, 4 * cheap)
            self._automata = [*kept, _Automaton.of(signs, is_fast=is_fast)] if signs else kept
        return self._automata
