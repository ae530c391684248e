"""HTTP content codings, undone and redone a chunk at a time."""

import zlib
from collections.abc import Callable

import brotli
import zstandard

from ._events import Headers, header

#: No single chunk or request body may decode to more than this.
MAX_DECODED = 512 * 2**20

type Transform = Callable[[bytes], bytes]


class CodingError(Exception):
    """The coding is unknown, the bytes are not in it, or they decode to more than MAX_DECODED."""


def codings(headers: Headers) -> list[str]:
    """The content codings that the headers declare, in the order applied."""
    names = (name.strip().lower() for name in header(headers, "content-encoding").split(","))
    return ["gzip" if name == "x-gzip" else name for name in names if name not in ("", "identity")]


class Decoder:
    def __init__(self, names: list[str]) -> None:
        if unknown := set(names) - _DECODERS.keys():
            raise CodingError(f"unknown content coding {min(unknown)!r}")
        self._stages = [_DECODERS[name]() for name in reversed(names)]

    def feed(self, data: bytes) -> bytes:
        try:
            for stage in self._stages:
                data = _within_limit(stage.feed(data))
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise CodingError(str(error)) from None
        return data

    @property
    def finished(self) -> bool:
        return all(stage.finished for stage in self._stages)


def decode(names: list[str], data: bytes) -> bytes:
    """Decode a whole body. One that is cut short is an error."""
    if not data:
        return data
    decoder = Decoder(names)
    decoded = decoder.feed(data)
    if not decoder.finished:
        raise CodingError("the encoded body is cut short")
    return decoded


class Encoder:
    """Flushes at every chunk, so that a client can decode each one as it arrives."""

    def __init__(self, names: list[str]) -> None:
        self._stages = [_ENCODERS[name]() for name in names]

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        for flush, finish in self._stages:
            data = (flush(data) if data else b"") + (finish() if last else b"")
        return data


def can_encode(names: list[str]) -> bool:
    return _ENCODERS.keys() >= set(names)


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_DECODED:
        raise CodingError(f"it decodes to more than {MAX_DECODED // 2**20} MiB")
    return data


class _Stage:
    finished = False

    def feed(self, data: bytes) -> bytes:
        raise NotImplementedError


class _Zlib(_Stage):
    def __init__(self) -> None:
        # 32 takes a gzip or a zlib header.
        self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)

    def feed(self, data: bytes) -> bytes:
        decoded = b""
        while data:
            if self._stream.eof:  # gzip allows one member after another
                self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
            decoded = _within_limit(decoded + self._stream.decompress(data, MAX_DECODED + 1))
            data, self.finished = self._stream.unused_data, self._stream.eof
        return decoded


class _Brotli(_Stage):
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def feed(self, data: bytes) -> bytes:
        decoded: bytes = self._stream.process(data, output_buffer_limit=MAX_DECODED + 1)
        self.finished = self._stream.is_finished()
        return decoded


class _Zstd(_Stage):
    # The library's decompressobj takes no output limit. Four bytes can hold 128 KiB, so input is
    # fed in slices that cannot overshoot the limit by much.
    _SLICE = 2048

    def __init__(self) -> None:
        self._stream = zstandard.ZstdDecompressor().decompressobj()

    def feed(self, data: bytes) -> bytes:
        decoded = bytearray()
        for start in range(0, len(data), self._SLICE):
            rest = data[start : start + self._SLICE]
            while rest and len(decoded) <= MAX_DECODED:
                if self._stream.eof:
                    self._stream = zstandard.ZstdDecompressor().decompressobj()
                decoded += self._stream.decompress(rest)
                rest, self.finished = self._stream.unused_data, self._stream.eof
        return bytes(decoded)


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
