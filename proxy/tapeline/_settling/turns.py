"""Makes the order in the log the order in which the program heard things.

Answers that arrive together would be forwarded in one order and read in any. So before bytes are taken
from another server connection than the last, the program is left to finish reacting.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

from .watch import Watch

#: Bytes that have waited this many seconds go on without settling, so that a crowd does not slow the program.
_LONGEST_QUEUE = 2.0


class Turns:
    def __init__(self, watch: Watch | None = None, in_flight: Callable[[], int] = int) -> None:
        """With no program to watch, nothing waits."""
        self._watch = watch
        self._in_flight = in_flight
        self._lock = asyncio.Lock()
        self._last: object = None
        self._written = 0.0
        #: How many turns there have been.
        self.count = 0

    async def take(self, taker: object, asked_at: int | None = None) -> None:
        """Forward without a pause when this returns. `asked_at` is the `count` at the taker's request."""
        if not self._watch:
            return
        queued = monotonic()
        async with self._lock:
            alone = asked_at == self.count and self._in_flight() <= 1
            if self._last not in (None, taker) and not alone:
                if monotonic() - queued < _LONGEST_QUEUE:
                    await self._watch.settle(self._written)
                else:
                    self._watch.unsettled += 1
            self._last, self._written = taker, monotonic()
            self.count += 1
