"""A client's socket, with or without TLS, as plain bytes in and out."""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import cast

from ..._network.sockets import reset

_TLS_HANDSHAKE = b"\x16"
#: Gathered into one write, which costs a tenth of one for each event.
_WRITE_SIZE = 256 * 1024
_LINGER = 5


class Wire(asyncio.Protocol):
    """A client's socket as plain bytes, with TLS undone if the client uses it.

    Subclasses take `received` and `closed`, and are told of `failed` and `distrusted`.
    """

    def __init__(self) -> None:
        #: The client may still be sending. Closing at once would give it a reset in place of the answer.
        self.lingers = False
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._offer: Callable[[], ssl.SSLContext | None] | None = None
        self._shaking_hands = False
        #: As when the client has sent an alert, and not merely hung up.
        self._has_tls_failed = False
        self._paused = False
        self._flushing = False
        #: Bytes to send, and what to do once they have gone. A large body is read as the client takes it.
        self._queue: deque[Iterator[bytes] | Callable[[], None]] = deque()

    def received(self, data: bytes) -> None:
        raise NotImplementedError

    def closed(self) -> None:
        raise NotImplementedError

    def failed(self, error: Exception) -> None:
        raise NotImplementedError

    def distrusted(self) -> None:
        raise NotImplementedError

    def offer_tls(self, context: Callable[[], ssl.SSLContext | None]) -> None:
        """The client's next byte decides. Node and WebSocket clients tunnel plain HTTP too.

        If `context` gives none, the handshake's bytes are `received` as they are.
        """
        self._offer = context

    def send(self, parts: Iterable[bytes]) -> None:
        self._queue.append(iter(parts))

    def then(self, action: Callable[[], None]) -> None:
        self._queue.append(action)

    def flush(self) -> None:
        if self._flushing:
            return
        self._flushing = True
        try:
            while self._queue and not self._paused and not self.transport.is_closing():
                if gathered := self._gather():
                    self._write(gathered)
                elif self._queue and callable(action := self._queue.popleft()):
                    action()
        except Exception as error:
            self._break_off(error)
        finally:
            self._flushing = False

    def close(self) -> None:
        if self.lingers:
            self.lingers = False
            asyncio.get_running_loop().call_later(_LINGER, self.close)
            if not self._tls:
                self.transport.write_eof()
            return
        if self._tls and not self._shaking_hands:
            with suppress(ssl.SSLError):
                self._tls.unwrap()
            self.transport.write(self._outgoing.read())
        self.transport.close()

    def reset(self) -> None:
        reset(self.transport)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._queue.clear()
        if self._shaking_hands:
            self.distrusted()
        self.closed()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self.flush()

    def data_received(self, data: bytes) -> None:
        try:
            offer, self._offer = self._offer, None
            if offer and data.startswith(_TLS_HANDSHAKE) and (context := offer()):
                self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
                self._shaking_hands = True
            if self._tls:
                self._decrypt(self._tls, data)
            else:
                self.received(data)
        except Exception as error:
            self._break_off(error)

    def _decrypt(self, tls: ssl.SSLObject, data: bytes) -> None:
        self._incoming.write(data)
        parts, part = [], None
        try:
            if self._shaking_hands:
                tls.do_handshake()
                self._shaking_hands = False
            # A TLS record holds no more than this.
            while (self._incoming.pending or tls.pending()) and (part := tls.read(2**14)):
                parts.append(part)
            over = part == b""
        except ssl.SSLError as error:
            over = self._has_tls_failed = not isinstance(error, ssl.SSLWantReadError)
        if self._outgoing.pending:
            self.transport.write(self._outgoing.read())
        if parts:
            self.received(b"".join(parts))
        if over:
            self.close()

    def _gather(self) -> list[bytes]:
        gathered: list[bytes] = []
        size = 0
        while size < _WRITE_SIZE and self._queue and not callable(parts := self._queue[0]):
            for part in parts:
                gathered.append(part)
                if (size := size + len(part)) >= _WRITE_SIZE:
                    break
            else:
                self._queue.popleft()
        return gathered if size else []

    def _write(self, parts: list[bytes]) -> None:
        if self._tls:
            self._tls.write(b"".join(parts))
            parts = [self._outgoing.read()]
        self.transport.write(b"".join(parts))

    def _break_off(self, error: Exception) -> None:
        self.failed(error)
        self.reset()
