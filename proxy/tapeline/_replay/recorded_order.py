"""The ordering of a replay: each answer leaves when the schedule allows it and the program has settled."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TYPE_CHECKING

from tapeline_addons._order import stalls
from tapeline_addons._order.calibrated import Plan
from tapeline_addons._order.plan import SILENCE, Cue, Delivery, Send, is_open_ended, timed_out, whole
from tapeline_addons._order.schedule import Schedule
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._protocols.local import HOST
from tapeline_addons._providers.endings import ending

from .._program.settling.watch import Timing
from .patience import INTERVAL
from .playing import Playing
from .session import Session

if TYPE_CHECKING:
    from .driver import Driver

#: Seconds past its recorded time that a hang-up is waited for, while other answers are held behind it.
_HANG_UP_GRACE = 1.0
#: Seconds by which a delivery that is paced by a time limit goes early.
_HEAD_START = 0.05
#: The most seconds that a program is taken to need between starting a time limit and sending its request.
_MOST_SETUP = 0.25
#: Seconds that a pool is given to open one more connection. Its own time limit must not run out first.
_TIME_TO_CONNECT = 2.0


class RecordedOrder:
    """Joins the schedule to time and to the program. It waits for whatever the program did when recorded."""

    expects_divergence = False

    def __init__(
        self,
        session: Session,
        plan: Plan,
        pause: Callable[[Delivery], Awaitable[None]] | None = None,
        driver: "Driver | None" = None,
    ) -> None:
        """`pause` is awaited before each delivery. A service has a `driver`."""
        self._driver = driver
        if driver:
            driver.heard = self.said
        self._session = session
        self._run, self._verdict, self._playing = session.run, session.verdict, session.playing
        self._speed = plan.speed
        self._pause = pause
        in_order = [step for step in plan.scheduled if not step.request.inbound]
        # Whoever asks for one of these may be racing with the reaction to the one before.
        self._local = {
            step.seq for step in in_order if not step.is_duplex and Target.of(step.request.url).host == HOST
        }
        self._ordered = {step.seq for step in in_order}
        self._schedule = Schedule(plan.items())
        #: Clients that have had all that was recorded, though that was not an end.
        self._dangling: set[Playing] = set()
        #: The last delivery that the program could act on: when it was made, and when it was recorded.
        self._last_point: tuple[float, float] | None = None
        #: The latest recorded time of all that has been passed, and when the last request came.
        self._reached = self._asked = 0.0
        #: Calls that timed out while a later one was in flight. That one's own timer must not get ahead.
        self._pacers = {
            step.seq
            for step in in_order
            if timed_out(self._run, step)
            and any(step.seq < one.seq < step.end.seq < one.end.seq for one in in_order)
        }
        self._awaited: Cue | None = None
        self._awaited_since = 0.0

    def asked(self, playing: Playing) -> None:
        match = playing.match
        if playing.seq in self._ordered:
            self._playing[playing.seq] = playing
            self._schedule.asked(playing.seq)
            self._asked = playing.arrived
            self._session.written = self._session.written or playing.arrived
            self._last_point = self._last_point or (playing.arrived, match.step.request.t)
            self._session.changed.set()
            if not self._schedule.holds(playing.seq):
                self._dangle(playing)
        else:
            self._session.spawn(self._play_alone(playing))
        if match.step.is_duplex and (self._verdict.diverged or self._session.failure):
            self.let_go()

    def said(self, message: int) -> None:
        self._schedule.said(message)
        self._session.changed.set()

    def stop(self) -> None:
        for playing in (*self._playing.values(), *self._dangling):
            playing.cut()

    async def run(self) -> None:
        while True:
            self._session.changed.clear()
            item = self._schedule.next()
            if isinstance(item, Delivery):
                await self._deliver(item)
            elif isinstance(item, Send):
                await self._send(item)
            else:
                if self._driver and not item:
                    self._driver.finish()
                await self._wait(item)

    async def _send(self, send: Send) -> None:
        """The time that a caller took to think is not waited again, unless a speed is set."""
        assert self._driver
        await self._driver.ready_for(send)
        if self._speed and self._last_point and not self._driver.is_finishing:
            made, recorded = self._last_point
            await asyncio.sleep(made + (send.t - recorded) / self._speed - monotonic())
        if not self._driver.is_finishing:
            await self._session.observer.settle(self._session.written)
        self._schedule.sent(send)
        await self._driver.send(send)
        self._reached, self._last_point = max(self._reached, send.t), (monotonic(), send.t)

    async def _deliver(self, delivery: Delivery) -> None:
        schedule = self._schedule
        self._pair_twins(self._playing[delivery.step])
        playing = self._playing[delivery.step]
        if self._pause:
            await self._pause(delivery)
        # With a speed, all but the last event go out as their times come, and need no settling.
        rest = await self._pace(playing, delivery)
        self._reached = max(self._reached, schedule.time_reached)
        if self._pacers and delivery.point:
            await self._keep_step_with_time_limits(delivery)
        if schedule.next() is delivery and (schedule.must_settle(delivery) or delivery.step in self._local):
            await self._session.observer.settle(
                self._session.written, self._recorded_gap(delivery), self._timing(delivery)
            )
        elif delivery.t - self._reached >= SILENCE and not (self._speed or self._verdict.diverged):
            await self._session.observer.let_timers_fire(self._timing(delivery))
        if schedule.next() is not delivery and playing.over:
            return
        schedule.delivered(delivery)
        self._session.send(playing, rest.events)
        if delivery.point:
            self._last_point = self._session.written, delivery.t
        if playing.over:
            self.finish(playing)
        elif not schedule.holds(playing.seq):
            self._dangle(playing)

    def _recorded_gap(self, delivery: Delivery) -> float:
        """How long after the last write this delivery is due, at the recording's pace."""
        made, recorded = self._last_point or (0, 0)
        gap = (delivery.t - recorded) / (self._speed or 1)
        return made + gap - self._session.written if gap > 0 else 0

    def _timing(self, delivery: Delivery) -> Timing:
        speed = self._speed or 1
        reached = self._reached / speed
        # A time limit has been running since before its request came, which a slow machine makes longer.
        if self._last_point and self._asked > self._session.written:
            made, recorded = self._last_point
            slowest = recorded / speed + monotonic() - made
            reached = max(reached, min(slowest, reached + _MOST_SETUP))
        return Timing(reached, delivery.t / speed)

    async def _keep_step_with_time_limits(self, delivery: Delivery) -> None:
        """The replay has to wait for these to time out in any case, so this costs no time."""
        for playing in [self._playing[seq] for seq in self._pacers if seq in self._playing]:
            due = playing.arrived + (delivery.t - playing.match.step.request.t) / (self._speed or 1)
            while (left := due - _HEAD_START - monotonic()) > 0 and not (
                playing.over or self._verdict.diverged
            ):
                await asyncio.sleep(min(left, _HEAD_START))

    async def _play_alone(self, playing: Playing) -> None:
        delivery = whole(self._run, playing.match.step)
        if self._pause:
            await self._pause(delivery)
        self._session.send(playing, (await self._pace(playing, delivery)).events)
        if not playing.over:
            self._dangle(playing)

    async def _pace(self, playing: Playing, delivery: Delivery) -> Delivery:
        """Sends a delivery's early events at the chosen speed. Returns what is left to send."""
        if not (speed := self._speed):
            return delivery
        anchors = [(playing.arrived, playing.match.step.request.t)]
        if playing.seq in self._ordered and self._last_point and self._last_point[0] > playing.arrived:
            anchors.append(self._last_point)
        for event in delivery.events:
            due = max(made + (event.t - recorded) / speed for made, recorded in anchors)
            while (left := due - monotonic()) > 0 and not (playing.over or self._verdict.diverged):
                await asyncio.sleep(min(left, INTERVAL))
            if event is not delivery.events[-1]:
                playing.send([event])
        return Delivery(delivery.step, delivery.events[-1:], delivery.point)

    async def _wait(self, cue: Cue | None) -> None:
        """Waits until something happens, or it is plain that nothing will."""
        held = self._schedule.held
        # A program that has nothing to wait for will exit. A service will not.
        cue = cue if held or (self._driver and not self._driver.is_finishing) else None
        if cue:
            until = cue.t
        elif not self._dangling:
            await self._session.changed.wait()
            return
        elif self._verdict.diverged or self._session.failure:
            self.let_go()
            return
        else:
            until = max(playing.match.step.end.t for playing in self._dangling)
        gap = max(until - self._schedule.time_reached, 0)
        if cue and cue.action == "leave" and (leaving := self._playing.get(cue.step)):
            step = leaving.match.step
            if not is_open_ended(step, ""):  # its time limit runs from its request, and has not been hurried
                gap = max(gap, leaving.arrived + cue.t - step.request.t - monotonic())
        self._session.patience.begin(gap)
        self._awaited, self._awaited_since = cue, monotonic()
        while not await self._session.changes_within(INTERVAL):
            if cue and cue.action == "leave":
                if monotonic() - self._awaited_since > gap + _HANG_UP_GRACE:
                    self._verdict.note(f"the program stayed on step {cue.step}, which it left when recorded")
                    self._verdict.allow("hang_up")
                    self._schedule.skip()
                    if leaving := self._playing.get(cue.step):
                        leaving.has_stayed = True
                    break
                continue
            is_over = self._session.patience.is_over(may_be_quick=bool(cue))
            if held and cue and self._waits_for_its_pool(cue, 0 if is_over else 2 * gap + _TIME_TO_CONNECT):
                self._verdict.note(
                    f"the program had no connection free for step {cue.step}, unlike when recorded. "
                    "From there on, its answers did not keep their order."
                )
                self._verdict.allow("smaller_pool")
                self._schedule.abandon()
                break
            if is_over:
                if cue:
                    self._session.diverge(
                        stalls.never_came(self._run, self._run.by_seq[cue.step], held, cue.seq)
                    )
                else:
                    self._session.diverge(
                        stalls.never_left(self._run, min(self._dangling, key=lambda one: one.seq).match.step)
                    )
        self._awaited = None

    def _waits_for_its_pool(self, cue: Cue, seconds: float) -> bool:
        is_late = cue.action == "request" and monotonic() - self._awaited_since > seconds
        if not is_late or self._session.patience.is_occupied:
            return False
        waiting = {playing.match.connection for playing in self._playing.values()}
        return self._session.matcher.pools.lacks_a_connection(self._run.by_seq[cue.step], waiting)

    def left(self, playing: Playing) -> None:
        if playing.over:
            return
        if playing.seq in self._ordered:
            self._pair_twins(playing)
        self._dangling.discard(playing)
        playing.over = True
        self._session.matcher.withdraw(playing.match)
        step, cue, held = playing.match.step, self._awaited, self._schedule.held
        waited, limit = monotonic() - playing.arrived, step.end.t - step.request.t
        is_late = waited > limit + _HANG_UP_GRACE and not (self._pause or playing.has_stayed)
        if is_late and timed_out(self._run, step):
            self._verdict.note(
                f"the program gave up on step {step.seq} later than when recorded, so perhaps by another "
                "time limit. One that spans several calls needs --speed 1."
            )
            self._verdict.allow("hang_up")
        elif step.seq in held and not playing.has_answer and not is_open_ended(step, ending(self._run, step)):
            if cue and cue.action == "request" and monotonic() - self._awaited_since > INTERVAL:
                # The program's own time limit ran out while its answer was held for that request.
                self._session.diverge(stalls.never_came(self._run, self._run.by_seq[cue.step], held, cue.seq))
            else:
                self._verdict.note(
                    f"the program hung up on step {step.seq} before its answer, unlike when recorded"
                )
                self._verdict.allow("hang_up")
        elif step.seq in held and step.end.how == "complete" and len(held) > 1 and not step.is_duplex:
            self._verdict.note(
                f"the program left step {step.seq} before its end, so it may have heard in another order"
            )
            self._verdict.allow("hang_up")
        self.finish(playing)

    def _pair_twins(self, playing: Playing) -> None:
        moved = self._session.pair_twins(playing)
        self._dangling.difference_update(moved)
        self._dangling.update(other for other in moved if not self._schedule.holds(other.seq))

    def finish(self, playing: Playing) -> None:
        if self._playing.pop(playing.seq, None):
            self._schedule.gone(playing.seq)
        self._session.changed.set()

    def _dangle(self, playing: Playing) -> None:
        self._dangling.add(playing)
        self._session.changed.set()

    def let_go(self) -> None:
        """The replay has failed, so nothing stays held."""
        self._schedule.abandon()
        if self._driver:
            self._driver.finish()
        for playing in [one for one in self._playing.values() if one.match.step.is_duplex]:
            playing.refuse("the replay has diverged")
            self.finish(playing)
        for playing in self._dangling:
            playing.cut()
            self.finish(playing)
        self._dangling.clear()
        self._session.changed.set()
