"""Undoes JSON and percent escapes, and can say where each character came from."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote


class Scheme(NamedTuple):
    escape: re.Pattern[str]
    decode: Callable[[str], str]
    encode: Callable[[str], str]


JSON = Scheme(
    re.compile(r'\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'),
    lambda escape: json.loads(f'"{escape}"'),
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
)
_ONE_CHARACTER = r"(?i)%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}"
PERCENT = Scheme(re.compile(_ONE_CHARACTER), unquote, lambda text: quote(text, safe="", errors="replace"))
FORM = Scheme(
    re.compile(rf"{_ONE_CHARACTER}|\+"),
    lambda escape: " " if escape == "+" else unquote(escape),
    PERCENT.encode,
)


class Unescaped:
    """Anything that is not a whole escape stands for itself, so text that is cut short is no error."""

    def __init__(self, raw: str, scheme: Scheme) -> None:
        self._raw = raw
        self._scheme = scheme
        self.text = _decode(raw, scheme)

    def source(self, offset: int) -> int:
        """The offset in the raw text."""
        places, shifts = self._shifts
        return offset + shifts[bisect_right(places, offset)]

    def is_inside_escape(self, raw_offset: int) -> bool:
        nearby = self._scheme.escape.finditer(self._raw, max(raw_offset - 11, 0), raw_offset + 11)
        return any(found.start() < raw_offset < found.end() for found in nearby)

    @cached_property
    def _shifts(self) -> tuple[list[int], list[int]]:
        places, shifts = [], [0]
        for found in self._scheme.escape.finditer(self._raw):
            shifts.append(shifts[-1] + len(found[0]) - len(self._scheme.decode(found[0])))
            places.append(found.end() - shifts[-1])
        return places, shifts


def _decode(raw: str, scheme: Scheme) -> str:
    if scheme is JSON:
        try:
            return str(json.loads(f'"{raw}"', strict=False)) if "\\" in raw else raw
        except ValueError:
            pass
    return scheme.escape.sub(lambda found: scheme.decode(found[0]), raw)
