"""One run that is being recorded: its capture, its writer, and what is done when either fails."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic

from tapeline_addons._call import Call
from tapeline_addons._capture import Capture, Exchange
from tapeline_addons._masking.masker import Masker
from tapeline_addons._retention import Retention, Tiering
from tapeline_store._errors import StoreError, TapelineError
from tapeline_store._lmdb.writer import RunWriter

#: A run's servers are not read while this many of its bytes wait for the store.
_MOST_BACKLOG = 16 * 2**20


class Track:
    forwards = False
    forwards_large = True

    def __init__(
        self, writer: RunWriter, masker: Masker, retention: Retention, failed: Callable[[Exception], None]
    ) -> None:
        """`failed` is told of the first thing that could not be recorded."""
        self.writer = writer
        self.failure = ""
        self._failed = failed
        started = monotonic()
        log = Tiering(writer, retention, writer.info.tier, writer.retier)
        self.capture = Capture(log, masker, lambda: monotonic() - started)

    def request(self, call: Call, connection: int, user: str = "") -> Exchange:
        self.writer.check()
        return self.capture.request(call, connection, user)

    async def on_disk(self) -> None:
        await asyncio.wrap_future(self.writer.flush())

    async def keep_up(self) -> None:
        """Returns once the store is near enough to be given more."""
        try:
            if self.writer.backlog > _MOST_BACKLOG:
                await self.on_disk()
        except StoreError as error:
            self.fail(error)

    def fail(self, error: Exception) -> str:
        cause = str(error) if isinstance(error, TapelineError) else f"{type(error).__name__}: {error}"
        if not self.failure:
            self.failure = cause
            self._failed(error)
        return cause

    def clear(self) -> None:
        """Call it every CLEAR_INTERVAL."""
        self.attempt(self.capture.clear)

    def end_steps(self) -> None:
        for exchange in list(self.capture.open.values()):
            self.attempt(partial(exchange.end, "open"))

    def attempt(self, write: Callable[[], object]) -> None:
        try:
            write()
        except Exception as error:
            self.fail(error)
