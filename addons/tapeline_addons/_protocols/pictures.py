"""Finds the pictures that a JSON document holds as base64."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._patterns import lazily

#: How each format's bytes begin, in base64. A label may lie, and none of these can hold a script.
_FORMATS = {"iVBORw0KGg": "png", "/9j/": "jpeg", "_9j_": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
_START = lazily(rf"(?:data:[^,]{{0,100}};base64,)?({'|'.join(_FORMATS)})")
_URL_SAFE = str.maketrans("-_", "+/")


class Picture(NamedTuple):
    """One picture, as its document spells it."""

    format: str
    base64: str

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.base64.encode(errors="replace")).hexdigest()[:16]

    @property
    def data_url(self) -> str:
        return f"data:image/{self.format};base64,{self.base64.translate(_URL_SAFE)}"


def pictures(value: Any) -> Iterator[Picture]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from pictures(item)
    elif isinstance(value, str) and (found := _START.match(value)):
        yield Picture(_FORMATS[found[1]], value[found.start(1) :])
