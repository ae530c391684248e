"""A layout for a JSON document that is too long to hold: it is cut at commas, and searched a part at a time.

A field is known by its own name and not by its whole path, so each part needs only the last name before it.
"""

import re
from collections.abc import Iterator
from functools import partial

from .layouts import Unit, decode, plain
from .rules import Found, Rules
from .search import search

_STRING_REST = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_NO_COMMA = re.compile(rb'(?:[^",]++|"%b")*+' % _STRING_REST.pattern, re.DOTALL)
_TO_LAST_COMMA = re.compile(rb"(?:%b,)*+" % _NO_COMMA.pattern, re.DOTALL)
_NAME = re.compile(r'"([\w.-]{1,64})"\s*:')
#: A part may close this many objects and arrays that it did not open.
_DEPTH = 64
#: A longer string is a file, and is searched as text.
_LONGEST_STRING = 2**20


class LongJson:
    def __init__(self) -> None:
        self._name = ""
        self._in_string = False

    def __call__(self, data: bytes, final: bool) -> Iterator[Unit]:
        if self._in_string:
            end = _end(_STRING_REST, data)
            self._in_string = data[end : end + 1] != b'"'
            if self._in_string:
                yield from plain(data if final else data[:end], final)
                return
            yield from plain(data[: end + 1], True)
            data = data[end + 1 :]
        cut = len(data) if final else _end(_TO_LAST_COMMA, data)
        quote = _end(_NO_COMMA, data, cut)
        if len(data) - quote > _LONGEST_STRING:
            cut, self._in_string = quote + 1, True
        if cut:
            text, opening = decode(data[:cut]), '{"":' * _DEPTH + f'{{"{self._name}":0,'
            self._name = [self._name, *_NAME.findall(text[-65536:])][-1]
            yield Unit(data[:cut], text, partial(_search_after, opening, text))
        if self._in_string:
            yield from self(data[cut:], final)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int = 0) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start


def _search_after(opening: str, text: str, rules: Rules) -> list[Found]:
    found = (one for one in search(opening + text, rules) if one.start >= len(opening))
    return [one._replace(start=one.start - len(opening), end=one.end - len(opening)) for one in found]
