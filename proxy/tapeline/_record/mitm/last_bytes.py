"""Keeps what a server sent before it hung up on us.

A server that refuses an upload answers, and closes with the rest unread. Our next write then fails, at which
asyncio closes the socket and drops whatever has not been read: here, the answer.
"""

import asyncio
import os
from contextlib import suppress
from typing import cast


class LastBytes(asyncio.Protocol):
    """Stands in front of a stream's protocol, and gives it all that has come and then a plain end."""

    def __init__(self, transport: asyncio.BaseTransport) -> None:
        #: The connection broke, and the server had not closed it in good order first.
        self.was_reset = False
        self._socket = transport.get_extra_info("socket")
        self._stream = cast("asyncio.Protocol", transport.get_protocol())
        self._has_ended = False
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._stream.data_received(data)

    def eof_received(self) -> bool | None:
        self._has_ended = True
        return self._stream.eof_received()

    def pause_writing(self) -> None:
        self._stream.pause_writing()

    def resume_writing(self) -> None:
        self._stream.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        """The socket stays open until this returns."""
        if exc and not self._has_ended:
            self.was_reset = not isinstance(exc, BrokenPipeError)
            with suppress(OSError):
                while data := os.read(self._socket.fileno(), 2**16):
                    self._stream.data_received(data)
        self._stream.connection_lost(None)
