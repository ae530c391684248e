"""Makes the order in the log the order in which the program heard things.

Answers that arrive together would be forwarded in one order and read in any. So before bytes are taken
from another server connection than the last, the program is left to finish reacting.

A stream's final event and its end count as one turn. Between the two, openai's async client runs a timer of
100 ms, and an answer given in that time would race with the timer.

A call may be *held* before it has sent its request. If the program cancelled it then, the log would not show
it. So it is let go before anything that could cancel it: another call's answer, or a timer of the program's.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from tapeline_addons._capture.capture import Exchange

from .loop import quiet
from .watch import Watch

#: Bytes that have waited this many seconds go on without settling, so that a crowd does not slow the program.
_LONGEST_QUEUE = 2.0
#: The order is then in doubt anyway. So the limit is the first of these, until the second passes without it.
_LONGEST_QUEUE_IN_A_CROWD, _CROWD_LASTS = 0.05, 5.0
#: Seconds that the others wait, after a final event, for that stream to end or its client to leave.
_TIME_TO_END = 0.25
#: Seconds that an answer waits for calls that are held. More could trip the time limit of its own call.
_TIME_FOR_HOLDS = 0.02
#: Seconds that a call is held before the program's timers are looked at.
_SHORTEST_HOLD = 0.05
_PAUSE = 0.002


class Turns:
    """Lets one server connection at a time forward to the program, which settles between turns."""

    def __init__(self, watch: Watch | None = None, in_flight: Callable[[], int] = int) -> None:
        """With no program to watch, nothing waits."""
        self._watch = watch
        self._in_flight = in_flight
        self._lock = asyncio.Lock()
        self._last: object = None
        self._written = self._crowded_until = 0.0
        #: One for each call that is held. It is done when the call is let go.
        self._holds: set[asyncio.Future[None]] = set()
        #: How many turns there have been.
        self.count = 0

    async def take(self, taker: object, asked_at: int | None = None) -> None:
        """Forward without a pause when this returns. `asked_at` is the `count` at the taker's request."""
        if not self._watch:
            return
        if taker is self._last and self._lock.locked():
            await quiet()  # what it read last may not have been logged yet
            if taker is self._last and self._is_ending():
                self._give(taker)
                return
        queued = monotonic()
        async with self._lock:
            alone = asked_at == self.count and self._in_flight() <= 1
            if self._last not in (None, taker) and not alone:
                is_crowded = monotonic() < self._crowded_until
                if monotonic() - queued < (_LONGEST_QUEUE_IN_A_CROWD if is_crowded else _LONGEST_QUEUE):
                    await self._settle(self._watch)
                else:
                    self._crowded_until = monotonic() + _CROWD_LASTS
                    self._watch.unsettled += 1
            if self._holds:
                await self._let_go(self._watch)
            self._give(taker)

    async def hold(self, until: asyncio.Future[Any], seconds: float) -> None:
        """Holds a call that has sent no request yet, for at most that long."""
        self._holds.add(hold := asyncio.get_running_loop().create_future())
        wait, began = partial(asyncio.wait, [until, hold], return_when=asyncio.FIRST_COMPLETED), monotonic()
        try:
            done, _ = await wait(timeout=min(seconds, _SHORTEST_HOLD))
            if not done:
                # The other half of the timer is left for the call to send its request.
                seconds = min(seconds, self._watch.shortest_timer() / 2) if self._watch else seconds
                await wait(timeout=began + seconds - monotonic())
        finally:
            self._holds.remove(hold)
            hold.cancel()

    async def _let_go(self, watch: Watch) -> None:
        await asyncio.wait(self._holds, timeout=_TIME_FOR_HOLDS)
        for hold in self._holds:
            hold.cancel()
        await watch.settle(monotonic())

    def _give(self, taker: object) -> None:
        self._last, self._written = taker, monotonic()
        self.count += 1

    def _is_ending(self) -> bool:
        return isinstance(self._last, Exchange) and self._last.lacks_only_its_end

    async def _settle(self, watch: Watch) -> None:
        count = self.count
        await watch.settle(self._written)
        if self._is_ending() or count != self.count:
            deadline = monotonic() + _TIME_TO_END
            while self._is_ending() and monotonic() < deadline:
                await asyncio.sleep(_PAUSE)
            await watch.settle(self._written)
