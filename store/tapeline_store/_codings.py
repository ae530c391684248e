"""HTTP content codings, undone and redone a chunk at a time."""

import zlib
from collections.abc import Callable, Iterator
from itertools import chain

import brotli
import zstandard

from ._events import Headers, header
from ._limits import MAX_BODY, over

_PIECE = 2**20
#: A stream may decode to more than MAX_BODY, unless it is also this many times its encoded size.
_MOST_SWELLING = 100

type Transform = Callable[[bytes], bytes]


class CodingError(Exception):
    """The coding is unknown, the bytes are not in it, or they decode to more than the limit."""


class OverLimit(CodingError):
    """The bytes decode to more than the limit."""


def codings(headers: Headers) -> list[str]:
    """The content codings that the headers declare, in the order applied."""
    names = (name.strip().lower() for name in header(headers, "content-encoding").split(","))
    return ["gzip" if name == "x-gzip" else name for name in names if name not in ("", "identity")]


class Decoder:
    """Undoes a body's content codings a chunk at a time, and refuses a decompression bomb."""

    def __init__(self, names: list[str]) -> None:
        if unknown := set(names) - _DECODERS.keys():
            raise CodingError(f"unknown content coding {min(unknown)!r}")
        # The scouts decode each chunk first and keep nothing, so that a bomb takes no memory.
        self._scouts, self._stages = ([_DECODERS[name]() for name in reversed(names)] for _ in range(2))
        self._taken = self._given = 0

    def feed(self, data: bytes) -> bytes:
        self._taken += len(data)
        most = min(self._given + MAX_BODY, max(MAX_BODY, _MOST_SWELLING * self._taken))
        try:
            for piece in _through(self._scouts, data):
                self._given += len(piece)
                if self._given > most:
                    raise OverLimit(f"decoded, it is {over(MAX_BODY)}")
            return b"".join(_through(self._stages, data))
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise CodingError(str(error)) from None

    @property
    def finished(self) -> bool:
        return all(stage.finished for stage in self._stages)


def decode(names: list[str], data: bytes) -> bytes:
    """Decode a whole body. One that is cut short is an error."""
    if not (data and names):
        return data
    decoder = Decoder(names)
    decoded = decoder.feed(data)
    if not decoder.finished:
        raise CodingError("the encoded body is cut short")
    return decoded


class Encoder:
    """Applies content codings, flushing at every chunk so that a client can decode each as it arrives."""

    def __init__(self, names: list[str]) -> None:
        self._stages = [_ENCODERS[name]() for name in names]

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        for flush, finish in self._stages:
            data = (flush(data) if data else b"") + (finish() if last else b"")
        return data


def can_encode(names: list[str]) -> bool:
    return _ENCODERS.keys() >= set(names)


class _Stage:
    """The streaming decompressor for one content coding."""

    finished = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yields the decompressed data in pieces that are small enough to hold."""
        raise NotImplementedError


def _through(stages: list[_Stage], data: bytes) -> Iterator[bytes]:
    pieces: Iterator[bytes] = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    for stage in stages:
        pieces = filter(None, chain.from_iterable(map(stage.feed, pieces)))
    return pieces


class _Zlib(_Stage):
    """Decompresses gzip and zlib streams."""

    def __init__(self) -> None:
        # 32 takes a gzip or a zlib header.
        self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)

    def feed(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or (len(piece) == _PIECE and not self.finished):
            if self._stream.eof:  # gzip allows one member after another
                self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
            yield (piece := self._stream.decompress(data, _PIECE))
            self.finished = self._stream.eof
            data = self._stream.unused_data if self.finished else self._stream.unconsumed_tail


class _Brotli(_Stage):
    """Decompresses Brotli."""

    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            yield (piece := self._stream.process(data, output_buffer_limit=_PIECE))
            data, self.finished = b"", self._stream.is_finished()
            if self.finished or (not piece and self._stream.can_accept_more_data()):
                return


class _Zstd(_Stage):
    """Decompresses Zstandard."""

    # The library's decompressobj takes no output limit. Four bytes can hold 128 KiB, so input is
    # fed in slices.
    _SLICE = 1024

    def __init__(self) -> None:
        self._stream = zstandard.ZstdDecompressor().decompressobj()

    def feed(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), self._SLICE):
            rest = data[start : start + self._SLICE]
            while rest:
                if self._stream.eof:
                    self._stream = zstandard.ZstdDecompressor().decompressobj()
                yield self._stream.decompress(rest)
                rest, self.finished = self._stream.unused_data, self._stream.eof


type _Flushing = tuple[Transform, Callable[[], bytes]]


def _zlib_encoder(wbits: int) -> _Flushing:
    stream = zlib.compressobj(1, wbits=wbits)
    return lambda data: stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH), stream.flush


def _brotli_encoder() -> _Flushing:
    stream = brotli.Compressor(quality=1)
    return lambda data: stream.process(data) + stream.flush(), stream.finish


def _zstd_encoder() -> _Flushing:
    stream = zstandard.ZstdCompressor(1).compressobj()
    return lambda data: stream.compress(data) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), stream.flush


_DECODERS: dict[str, Callable[[], _Stage]] = {"gzip": _Zlib, "deflate": _Zlib, "br": _Brotli, "zstd": _Zstd}
_ENCODERS: dict[str, Callable[[], _Flushing]] = {
    "gzip": lambda: _zlib_encoder(16 + zlib.MAX_WBITS),
    "deflate": lambda: _zlib_encoder(zlib.MAX_WBITS),
    "br": _brotli_encoder,
    "zstd": _zstd_encoder,
}
