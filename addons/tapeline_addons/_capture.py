"""Turns exchanges, as they pass, into the decoded and masked events of one run."""

import re
from collections.abc import Callable

from tapeline_store._codings import CodingError, Decoder, codings
from tapeline_store._events import Chunk, End, Ending, Head, Headers, Request, header
from tapeline_store._log import Log

from ._call import Call
from ._masking.masker import Masker

#: Headers whose value a client checks against the body's bytes as they were sent.
CHECKSUM_HEADER = re.compile(
    r"(?i)content-md5|(content-|repr-)?digest|x-goog-hash|x-amz-(crc32|checksum-(?!type).*)"
)
#: An encoded body that carries a digest of itself keeps its wire bytes up to this size.
_MOST_WIRE_BYTES = 64 * 2**20


class Capture:
    def __init__(self, log: Log, masker: Masker, clock: Callable[[], float]) -> None:
        self.log = log
        self.masker = masker
        self.open: dict[int, Exchange] = {}
        self._clock = clock
        self._seq = 0

    def request(self, call: Call, connection: int) -> "Exchange":
        call = self.masker.call(call)
        seq, t = self.stamp()
        self.log.append(
            Request(
                seq=seq,
                t=t,
                method=call.method,
                url=call.url,
                headers=call.headers,
                opaque=call.opaque,
                connection=connection,
            ),
            call.body,
        )
        self.open[seq] = Exchange(self, seq)
        return self.open[seq]

    def stamp(self) -> tuple[int, float]:
        """The next event's place and time. Nothing that can fail may come between this and the log."""
        self._seq += 1
        return self._seq, round(self._clock(), 4)

    def close(self) -> None:
        for exchange in list(self.open.values()):
            exchange.end("open")


class Exchange:
    """The response side of one step."""

    def __init__(self, capture: Capture, step: int) -> None:
        self.step = step
        self._capture = capture
        self._decoder: Decoder | None = None
        self._opaque = False
        self._undecodable = ""
        self._wire: list[bytes] | None = None
        self._wire_size = 0

    @property
    def ended(self) -> bool:
        return self.step not in self._capture.open

    def head(self, status: int, reason: str, headers: Headers) -> None:
        if names := codings(headers):
            try:
                self._decoder = Decoder(names)
                self._wire = [] if _carries_digest(headers) else None
            except CodingError:
                self._opaque = True
        headers = self._capture.masker.headers(headers)
        seq, t = self._capture.stamp()
        self._capture.log.append(
            Head(seq=seq, t=t, step=self.step, status=status, reason=reason, headers=headers)
        )

    def chunk(self, data: bytes) -> None:
        decoded = self._decode(data)
        seq, t = self._capture.stamp()
        chunk = Chunk(seq=seq, t=t, step=self.step)
        self._capture.log.append(chunk)
        self._capture.log.attach(chunk, decoded)

    def end(self, how: Ending, detail: str = "") -> None:
        if self._capture.open.pop(self.step, None) is None:
            return
        if self._undecodable:
            how, detail = "reset", self._undecodable
        detail = self._capture.masker.text(detail)
        wire = self._wire or []
        seq, t = self._capture.stamp()
        end = End(
            seq=seq,
            t=t,
            step=self.step,
            how=how,
            detail=detail,
            opaque=self._opaque,
            wire_sizes=tuple(map(len, wire)),
        )
        self._capture.log.append(end, b"".join(wire))

    def _decode(self, data: bytes) -> bytes:
        if self._decoder is None:
            return b"" if self._undecodable else data
        self._wire_size += len(data)
        if self._wire is not None and self._wire_size <= _MOST_WIRE_BYTES:
            self._wire.append(data)
        else:
            self._wire = None
        try:
            return self._decoder.feed(data)
        except CodingError as error:
            self._decoder = self._wire = None
            # Wrong from its first chunk, the body is kept as it is. Wrong later, the client failed there too.
            self._opaque = self._wire_size == len(data)
            self._undecodable = "" if self._opaque else f"the rest of the body could not be decoded: {error}"
            return data if self._opaque else b""


def _carries_digest(headers: Headers) -> bool:
    etag = header(headers, "etag")
    return (bool(etag) and not etag.startswith("W/")) or any(
        CHECKSUM_HEADER.fullmatch(name) for name, _ in headers
    )
