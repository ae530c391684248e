"""What a rewrite looks for, and what it puts there. Masking and write-back each fill this in."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .escapes import Scheme
from .selectors import Path

type Span = tuple[int, int]


class Detector(NamedTuple):
    kind: str
    #: It runs only on text that holds one of these. The empty string is in every text.
    signs: tuple[str, ...]
    find: Callable[[str], Iterable[Span]]
    #: It is so specific that it may run on bytes which are not text.
    in_binary: bool = False


class Found(NamedTuple):
    start: int
    end: int
    #: Empty for the later parts of a value that is spread over deltas. They are removed.
    kind: str
    value: str
    #: The escapes that stand between the value and the text, innermost first.
    schemes: tuple[Scheme, ...] = ()
    #: It is a JSON number, under this many of those escapes.
    number_at: int | None = None


class Rules:
    #: JSON paths whose values are found whole, as the kind `path`.
    paths: Sequence[str] = ()
    #: A value with spaces in it is at most this long. So much of a stream is held back until more comes.
    reach = 0

    def detectors(self) -> Sequence[Detector]:
        raise NotImplementedError

    def clean(self) -> set[int]:
        """The hashes of texts in which today's detectors have found nothing. A search adds to it."""
        return set()

    def replacement(self, kind: str, value: str) -> str:
        raise NotImplementedError

    def may_name(self, name: str) -> bool:
        """Whether `field` could have anything to say of a field with this name."""
        return False

    def field(self, path: Path, value: str, around: str) -> str | None:
        """The kind of a JSON or form field that its name gives away. `around` is the text that holds it."""
        return None

    def settle(self, text: str, found: list[Found]) -> list[Found]:
        """A last word on what was found in one text, with its escapes undone."""
        return found

    def notice(self, found: Iterable[Found]) -> bool:
        """Returns whether there is now more to look for."""
        return False

    def uninspected(self, data: bytes) -> bytes:
        """What to keep of a part that is not text."""
        return data


def matches(pattern: str) -> Callable[[str], Iterable[Span]]:
    """Where one of our own patterns matches: its last group if it has one, else all of it."""

    def find(text: str) -> Iterable[Span]:
        return (found.span(found.lastindex or 0) for found in re.finditer(pattern, text, re.ASCII))

    return find


def literal(kind: str, value: str, *, in_binary: bool = False) -> Detector:
    """A short value is found only as a whole word."""

    def find(text: str) -> Iterable[Span]:
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            joined = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if len(value) >= 16 or not joined:
                yield start, end
            start = text.find(value, end)

    # Its letters and digits stand for themselves under any escapes.
    return Detector(kind, (max(re.split(r"[^A-Za-z0-9]+", value[:200]), key=len),), find, in_binary)
