"""The ordering of `fork` and `explore`, whose program need not follow its recording."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from tapeline_addons._matching import misses
from tapeline_addons._order.calibrated import Plan
from tapeline_addons._order.chooser import Chooser, Unit
from tapeline_addons._order.plan import Cue, whole
from tapeline_addons._protocols import databases
from tapeline_addons._report.divergence import Divergence

from .patience import INTERVAL
from .playing import Playing
from .session import Session

if TYPE_CHECKING:
    from .driver import Driver

#: Seconds of computing or sleep that a program is given to ask for the answer that should go first.
_TIME_TO_ASK = 3.0


class ChosenOrder:
    """Once the program has settled, gives the first answer of a list that it has asked for."""

    expects_divergence = True

    def __init__(
        self, session: Session, plan: Plan, order: Sequence[int], driver: "Driver | None" = None
    ) -> None:
        """`order` is `plan.answers`, in any order. A service has a `driver`."""
        self.chooser = Chooser(plan.units, order)
        self._driver = driver
        #: A caller goes on once the service has given every reply that it had by then. Both are by seq.
        self._unsent = deque(unit.needs for unit in plan.units if unit.send)
        self._unheard = (
            {one.seq for one in plan.items() if isinstance(one, Cue) and one.action == "reply"}
            if driver
            else set()
        )
        self._sends_left = len(self._unsent)
        if driver:
            driver.heard = self._heard
            for step in session.matcher.replies.steps:
                self.chooser.asked(step.seq)
        #: Having asked for nothing new, the program waited for an answer that the recording does not hold.
        self.stuck = False
        #: How many answers are on their way from somewhere other than the tape.
        self.awaited_elsewhere = 0
        #: The first write to a database that came after one which had followed it on the same connection.
        self.overtaken: Divergence | None = None
        self._last_writes: dict[tuple[int, int], int] = {}
        self._session = session
        self._speed = plan.speed
        self._unasked = {unit.step for unit in plan.units if not unit.send}
        #: Clients outside the order that have had all that was recorded, though that was not an end.
        self._dangling: set[Playing] = set()
        self._turn = asyncio.Lock()
        #: The recorded time of the last delivery.
        self._reached = 0.0
        self._last_stream: object = None
        session.written = monotonic()
        self._heard(0)

    def asked(self, playing: Playing) -> None:
        session, match = self._session, playing.match
        if playing.seq in self._unasked and databases.depends_on_order(match.call):
            connection = match.connection, match.step.request.connection
            if (last := self._last_writes.get(connection, 0)) > playing.seq:
                self.overtaken = self.overtaken or misses.overtaken(match.call, match.step, last)
            self._last_writes[connection] = playing.seq
        if playing.seq in self._unasked:
            self._unasked.remove(playing.seq)
            session.playing[playing.seq] = playing
            self.chooser.asked(playing.seq)
            session.changed.set()
        else:
            self._last_stream = None
            session.send(playing, whole(session.run, playing.match.step).events)
            if not playing.over:
                self._dangling.add(playing)
                session.changed.set()

    def said(self, message: int) -> None:
        self.chooser.said(message)
        self._session.changed.set()

    def _heard(self, reply: int) -> None:
        self._unheard.discard(reply)
        first = min(self._unheard, default=inf)
        while self._unsent and self._unsent[0] < first:
            self.chooser.said(self._unsent.popleft())
        self._session.changed.set()

    def left(self, playing: Playing) -> None:
        playing.over = True
        self._session.matcher.withdraw(playing.match)
        self.finish(playing)

    def finish(self, playing: Playing) -> None:
        self._dangling.discard(playing)
        if self._session.playing.get(playing.seq) is playing:
            del self._session.playing[playing.seq]
            self.chooser.gone(playing.seq)
        self._session.changed.set()

    def let_go(self) -> None:
        """A divergence is expected here, so only a failure of ours ends what is in flight."""
        if self._session.failure:
            self.stop()
            if self._driver:
                self._driver.finish()

    def stop(self) -> None:
        for playing in [*self._session.playing.values(), *self._dangling]:
            playing.cut()
            self.finish(playing)

    async def run(self) -> None:
        session = self._session
        while True:
            session.changed.clear()
            first, ready = self.chooser.first, self.chooser.next()
            if first is None or ready is None:
                await self._wait_for_request()
            elif ready.send and self._driver and not self._driver.can_take(ready.send):
                # It may need its start-up calls answered before it listens.
                await self._driver.ready_for(ready.send, unless=session.changed)
            elif (early := self._time_left(ready)) > 0:
                await session.changes_within(early)
            else:
                gap = _TIME_TO_ASK if first is not ready else 0 if ready.send else first.t - self._reached
                async with self._turn:
                    await session.observer.settle(session.written, gap)
                    if (unit := self.chooser.next()) and unit.send and self._driver:
                        if not self._driver.can_take(unit.send):
                            continue
                        self.chooser.delivered(unit)
                        self._reached, self._last_stream = unit.t, None
                        self._sends_left -= 1
                        await self._driver.send(unit.send)
                    elif unit and self._time_left(unit) <= 0:
                        self._play(unit)

    async def in_turn(self, write: Callable[[], None], stream: object = None) -> None:
        """Writes what is not from the tape, so that the new run's order is the one that the program heard.

        Writes in a row to one `stream` cannot overtake each other, so they need no settling.
        """
        session = self._session
        async with self._turn:
            if stream is None or stream is not self._last_stream:
                await session.observer.settle(session.written)
            write()
            self._last_stream, session.written = stream, monotonic()

    def _time_left(self, unit: Unit) -> float:
        """With a speed, an answer comes no sooner after its request than it did."""
        if not self._speed or unit.step not in self._session.playing:
            return 0
        playing = self._session.playing[unit.step]
        took = unit.events[-1].t - playing.match.step.request.t
        return playing.arrived + took / self._speed - monotonic()

    def _play(self, unit: Unit) -> None:
        session = self._session
        if released := self.chooser.stand_in(unit):
            session.playing[unit.step] = poll = session.playing.pop(released)
            session.matcher.trade(poll.match, unit.step)
            self._unasked ^= {released, unit.step}
        session.pair_twins(session.playing[unit.step])
        playing = session.playing[unit.step]
        self.chooser.delivered(unit)
        self._reached, self._last_stream = unit.events[-1].t, None
        session.send(playing, unit.events)
        if playing.over:
            self.finish(playing)

    def _go_on_without_reply(self, driver: "Driver") -> None:
        session = self._session
        if not (self._unheard and driver.capture):
            session.verdict.note("the service never gave a reply that it had when recorded")
            self.stuck |= not session.verdict.diverged
            driver.finish()
            return
        # A fork's service may well say less on a WebSocket than it did.
        step = session.run.events[min(self._unheard) - 1].step
        ahead = next((seq for seq in self._unsent if seq > min(self._unheard)), inf)
        for seq in [seq for seq in self._unheard if seq < ahead and session.run.events[seq - 1].step == step]:
            self._heard(seq)

    async def _wait_for_request(self) -> None:
        session = self._session
        steps = [playing.match.step for playing in session.playing.values()]
        waits = [step.end.t - step.request.t for step in steps]
        waits += (playing.match.step.end.t - self._reached for playing in self._dangling)
        session.patience.begin(max([0, *waits]))
        driver = self._driver if self._driver and not self._driver.is_finishing else None
        if driver and not (self._sends_left or driver.is_waiting or self.awaited_elsewhere):
            await session.observer.settle(session.written, _TIME_TO_ASK if self.chooser.first else 0)
            if not session.changed.is_set():
                driver.finish()
        while not await session.changes_within(INTERVAL):
            if self.awaited_elsewhere:
                return
            if driver and not driver.is_finishing and session.patience.is_over(may_be_quick=True):
                self._go_on_without_reply(driver)
            elif waits and session.patience.is_over(may_be_quick=session.verdict.diverged):
                self.stuck |= not session.verdict.diverged
                session.verdict.note("the program waited for an answer that the recording does not hold")
                self.stop()
