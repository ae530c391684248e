"""Undoes one level of JSON or percent escapes, and can say where each byte came from.

To lead back, the work is done again with each escape replaced by as many bytes: padding, and then what it
stands for. The padding is then counted. So no step is taken in Python for each escape. The marks used are
bytes that UTF-8 never has.
"""

import binascii
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

import msgspec

from .._patterns import lazily

_PAD, _BACKSLASH = b"\xff", b"\xfe"
#: A double quote under no escapes, under one level, under two, and so on.
QUOTES = b'"\xf8\xf9\xfa\xfb\xfc\xfd'
_WITHOUT_MARKS = bytes(min(byte, 0xF7) for byte in range(256))
_PLAIN_QUOTES = bytes.maketrans(QUOTES, b'"' * len(QUOTES))

_JSON_ESCAPE = (
    rb"(\\(?:[\\%bn'/bfrt]|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))"
)
_JSON_ESCAPES = {quote: lazily(_JSON_ESCAPE % bytes([quote])) for quote in QUOTES}
#: With a backslash in fewer bytes than this, it is quicker to replace the usual escapes one kind at a time.
_DENSE, _SAMPLE = 64, 2048
_STRING = msgspec.json.Decoder(str)
_PERCENT_ESCAPE = lazily(rb"(%[0-9a-fA-F]{2})")
#: One that begins no escape, or that of a quote or a mark.
_ODD_PERCENT = lazily(rb"%(?:22|(?![0-9a-eA-E][0-9a-fA-F]|[fF][0-7]))")
#: A terminal's colour, which stands for nothing, or a quote as HTML writes it.
_DECORATION = lazily(rb"(\x1b\[[\d;]{0,24}[mK]|&(?:quot|apos|#0?3[49]|#x2[27]);)")

#: Writes text so that undoing one level of escapes gives it back.
type Escaper = Callable[[str], str]


def escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def escape_percent(text: str) -> str:
    return quote(text, safe="", errors="replace")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(
        errors="backslashreplace" if re.search("[\ud800-\udc7f\udd00-\udfff]", text) else "surrogateescape"
    )


def without_marks(data: bytes) -> bytes:
    """Text must pass through this before its escapes are undone."""
    return data if data.isascii() else data.translate(_WITHOUT_MARKS)


def plain_quotes(text: bytes) -> bytes:
    return text.translate(_PLAIN_QUOTES)


class Layer:
    """Anything that is not a whole escape stands for itself, so text that is cut short is no error."""

    __slots__ = ("_last", "_padded", "_undo", "text")

    def __init__(self, undo: Callable[[bytes], bytes], text: bytes | None = None) -> None:
        """`undo` takes the byte to pad with, or none. The padded form is made when an offset is asked for."""
        self._undo = undo
        self._padded = b""
        self.text = undo(b"") if text is None else text
        self._last = 0, 0

    @classmethod
    def json(cls, raw: bytes, depth: int | None = None) -> "Layer":
        """With the depth of the quotes in `raw`, escaped ones become those of the next depth."""
        outer, inner = (b'"', b'"') if depth is None else (QUOTES[depth : depth + 1], QUOTES[depth + 1 :][:1])
        text = None
        if not depth:  # the inside of a well-formed string is read several times as fast
            with suppress(ValueError):
                text = _STRING.decode(b'"%b"' % raw).encode().replace(b'"', inner)
        return cls(partial(_undo_json, raw, outer, inner), text)

    @classmethod
    def percent(cls, raw: bytes, quote: bytes = b'"') -> "Layer":
        text = None
        if not _ODD_PERCENT.search(raw):  # quoted-printable is the same with = for %, and is decoded in C
            text = binascii.a2b_qp(raw.replace(b"=", b"=3D").replace(b"%", b"="))
        return cls(partial(_undo, _PERCENT_ESCAPE, raw, quote), text)

    @classmethod
    def decoration(cls, raw: bytes) -> "Layer":
        return cls(partial(_undo, _DECORATION, raw, b""))

    @classmethod
    def form(cls, raw: bytes) -> "Layer":
        return cls.percent(raw.replace(b"+", b" "))

    def source(self, offset: int) -> int:
        """The offset in the raw text. Rising offsets take linear time in all."""
        self._padded = self._padded or self._undo(_PAD)
        reached, at = self._last if self._last[0] <= offset else (0, 0)
        missing = offset - reached
        while missing:
            at, missing = at + missing, self._padded.count(_PAD, at, at + missing)
        self._last = offset, at
        return at


class _Meanings(dict[bytes, bytes]):
    """Each escape that has been met, and what takes its place."""

    def __init__(self, quote: bytes, pad: bytes) -> None:
        self._quote = quote
        self._pad = pad

    def __missing__(self, escape: bytes) -> bytes:
        if escape.startswith(b"%"):
            meant = without_marks(bytes.fromhex(escape[1:].decode()))
        elif not escape.startswith(b"\\"):
            meant = b"'" if escape.startswith(b"&") else b""
        elif len(escape) == 2 and escape[1:] not in b"bfnrt":
            meant = plain_quotes(escape[1:])
        else:
            meant = json.loads(b'"%b"' % escape).encode(errors="replace")
        meant = self._quote if meant == b'"' else meant
        padded = self._pad * (len(escape) - len(meant)) + meant
        if len(self) < 2**16:
            self[escape] = padded
        return padded


_meanings = lru_cache(_Meanings)


def _undo_json(raw: bytes, outer: bytes, inner: bytes, pad: bytes) -> bytes:
    if raw.count(b"\\", 0, _SAMPLE) * _DENSE > _SAMPLE:
        raw = raw.replace(b"\\\\", pad + _BACKSLASH).replace(b"\\" + outer, pad + inner)
    return _undo(_JSON_ESCAPES[outer[0]], raw, inner, pad).replace(_BACKSLASH, b"\\")


def _undo(escape: re.Pattern[bytes], text: bytes, quote: bytes, pad: bytes) -> bytes:
    parts = escape.split(text)
    parts[1::2] = map(_meanings(quote, pad).__getitem__, parts[1::2])
    return b"".join(parts)
