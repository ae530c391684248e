"""Finds where each value stands in JSON text. It takes text that is cut short, or many documents."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tapeline_store._limits import MAX_DEPTH

from .._patterns import lazily
from .selectors import Path

_TOKEN = lazily(r'"((?:[^"\\]++|\\.?)*+)(?:"(\s*:)?|\Z)|[\[\]{},]|[^\s"\[\]{},:]++', re.DOTALL)


class Scalar(NamedTuple):
    """A string, a number or a constant. A string's span leaves out its quotes."""

    path: Path
    start: int
    end: int
    quoted: bool
    is_key: bool
    #: Where the outermost object around it begins.
    document: int


def scalars(text: str, start: int = 0, end: int | None = None) -> Iterator[Scalar]:
    path: list[str | int] = []
    objects, document = 0, start
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        mark = text[token.start()]
        if mark == '"':
            is_key = token[2] is not None and bool(path) and isinstance(path[-1], str)
            if is_key:
                path[-1] = token[1]
            yield Scalar(_frozen(path), *token.span(1), True, is_key, document)
        elif mark in "{[":
            path.append("" if mark == "{" else 0)
            document = document if objects else token.start()
            objects += mark == "{"
        elif mark in "}]":
            objects -= bool(path) and isinstance(path.pop(), str)
        elif mark != ",":
            yield Scalar(_frozen(path), *token.span(), False, False, document)
        elif path and isinstance(path[-1], int):
            path[-1] += 1


def _frozen(path: list[str | int]) -> Path:
    """Past the limit it loses its middle. A field's name is at its end."""
    return tuple(path) if len(path) <= MAX_DEPTH else (*path[:8], *path[-8:])
