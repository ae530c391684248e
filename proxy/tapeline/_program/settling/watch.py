"""Waits until the program has settled.

Two looks that find every thread asleep, and none to have run in between, prove that there was an instant
at which all of them slept. If the proxy was quiet in between too, nothing is on its way to wake them.
Two kinds of thread would make that wait endless, and are left out once they have shown themselves:

- A *busy* thread never sleeps. It is known by the CPU time that it uses, so a loaded machine does not
  make a thread look busy.
- A *ticking* thread sleeps on one short timer after another.

Any other short timer may be a sleep between hearing and telling, or a time limit on a call. It must fire
before a delivery if and only if it did so in the recording. When it is first seen, its end is therefore
placed on the recording's clock. One that ends before the delivery is waited for. One that ends after it is
left to run as long as it ran then, to keep timers in step with each other, but never so long that it fires.
"""

import asyncio
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import NamedTuple, Protocol

from .loop import quiet
from .probes import Probe, ThreadId
from .timers import INPUT

#: Between looks. It is also the time that written bytes are given to wake their reader.
_PAUSE = 0.0005
#: Seconds of CPU that a reaction may take before its thread counts as busy.
_LONGEST_REACTION = 1.0
#: A longer timer is a time limit and not a sleep, unless the recording waited that long too.
_LONGEST_SLEEP = 4.0
#: Beside a busy Python thread the others wake every 5 ms to ask for the interpreter lock.
_STILLNESS_BESIDE_BUSY = 0.012
#: A busy thread that has slept this long is an ordinary one again.
_BUSY_FORGIVEN = 0.1
#: The bound on a wait shrinks to this share while the program stays restless.
_LEAST_SHARE = 0.002
#: Seconds that a client which cannot be watched is given to react, however short the recorded gap.
_LEAST_UNWATCHED = 0.05
#: A timer that must not fire is left this many seconds, and the time that so many waits for idleness take.
_MARGIN, _MARGIN_IN_WAITS = 0.03, 8
#: Two ends this close together cannot be told apart.
_RESOLUTION = 0.003
#: Seconds past its end that a timer's thread is given to wake.
_TIME_TO_WAKE = 0.5
#: With one call in flight: the longest timer that is waited for, and how long the program is watched for one.
_LONGEST_LONE_TIMER, _TIME_TO_SET_A_TIMER = 30.0, 0.25


class Timing(NamedTuple):
    """On the recording's clock: where the replay stands, and when the next delivery was made."""

    reached: float
    due: float


class _Timer(NamedTuple):
    """A short timeout that one of the program's threads is sleeping on."""

    length: float
    end: float
    #: The same moment on the recording's clock.
    recorded_end: float


@dataclass
class _History:
    """What has been seen of one thread over successive looks."""

    mark: object
    cpu: float
    #: When it was last seen to have run.
    moved: float
    busy: bool = False
    #: It ran in answer to a delivery, and has not yet been seen asleep with no short timer.
    reacting: bool = True
    #: The mark at which its timer was read, and that timer if it is short.
    timed: tuple[object, _Timer | None] = (None, None)
    ticks: int = 0
    ticking_since: float = 0


@dataclass(frozen=True)
class Signs:
    """Why a program that is late may yet come."""

    computing: bool
    stopped: bool
    may_wake: bool


class Observer(Protocol):
    """What a replay needs to know of its client."""

    async def settle(self, written: float, gap: float = 0, timing: Timing | None = None) -> None: ...

    async def let_timers_fire(self, timing: Timing) -> None: ...

    def signs(self, within: float, since: float) -> Signs: ...


class Unwatched:
    """The observer for a client that is not our child: it waits the recorded time, up to a limit."""

    def __init__(self, longest: float) -> None:
        self._longest = longest

    async def settle(self, written: float, gap: float = 0, timing: Timing | None = None) -> None:
        await asyncio.sleep(written + min(max(gap, _LEAST_UNWATCHED), self._longest) - monotonic())

    def signs(self, within: float, since: float) -> Signs:
        return Signs(computing=False, stopped=False, may_wake=True)

    async def let_timers_fire(self, timing: Timing) -> None:
        pass


class Watch:
    """Watches the program's threads, and waits until it has finished reacting to a delivery."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._threads: dict[ThreadId, _History] = {}
        self._share = 1.0
        self._signs_cpu: dict[ThreadId, float] = {}
        #: How many waits ended without the whole program being idle.
        self.unsettled = 0
        #: How many deliveries were recorded so near a timer's end that either may have been first.
        self.close_calls = 0
        #: Those seen and still running. An event loop shows the same one anew each time that it has run.
        self._timers: list[_Timer] = []
        #: Seconds that the program has lately taken to become idle.
        self._slowness = 0.0

    @property
    def sees_timers(self) -> bool:
        return self._probe.sees_timers

    def pids(self) -> list[int]:
        return list({pid for pid, _ in self._probe.look()})

    def shortest_timer(self) -> float:
        """In seconds, of all that the program's threads are seen to be sleeping on."""
        timers = map(self._probe.timer, self._probe.look())
        return min((timer for timer in timers if timer is not None and timer > 0), default=inf)

    async def settle(self, written: float, gap: float = 0, timing: Timing | None = None) -> None:
        """`written` is when the program was last given something. In the recording it then had `gap`."""
        await asyncio.sleep(max(written + _PAUSE - monotonic(), 0))
        reaction = min(max(_LONGEST_REACTION, 1.5 * gap), _LONGEST_SLEEP)
        began = monotonic()
        await self._until_idle(reaction, reacting=True)
        idle = monotonic()
        self._slowness += (min(idle - began, _LONGEST_REACTION) - self._slowness) / 4
        if timing is None and gap <= 0:
            return
        self._timers = [timer for timer in self._timers if timing and timer.end > idle]
        reached, due = timing or (0, written + gap - idle)
        longest, is_close = max(gap, due - reached, _LONGEST_SLEEP), False
        while timers := self._running(longest, reached + monotonic() - idle):
            is_close |= any(abs(one.recorded_end - due) < _RESOLUTION < one.length / 10 for one in timers)
            if (left := self._leave_until(timers, due, written + gap) - monotonic()) <= 0:
                break
            await asyncio.sleep(min(left, 0.005))
            await self._until_idle(reaction, reacting=False)
        self.close_calls += is_close and timing is not None

    async def let_timers_fire(self, timing: Timing) -> None:
        """In place of `settle`, where nothing races with the delivery but the program's own timers."""
        if not self.sees_timers:
            return
        longest, began = min(timing.due - timing.reached, _LONGEST_LONE_TIMER), monotonic()
        reacting = True
        while True:
            limit = monotonic() + min(longest, _TIME_TO_SET_A_TIMER)
            while self._look(reacting) and monotonic() < limit:
                await asyncio.sleep(_PAUSE)
            now = monotonic()
            began = now if reacting else began
            self._timers = [timer for timer in self._timers if timer.end > now]
            timers = self._running(max(longest, _LONGEST_SLEEP), timing.reached + now - began, most_ticks=3)
            if not any(one.recorded_end <= timing.due and now < one.end + _TIME_TO_WAKE for one in timers):
                return
            reacting = False
            await asyncio.sleep(0.005)

    def _leave_until(self, timers: list[_Timer], due: float, paced: float) -> float:
        """Until when the program is left alone. At `paced` it has had as long as it had in the recording."""
        if fired := [timer.end for timer in timers if timer.recorded_end <= due]:
            return max(fired) + _TIME_TO_WAKE
        margin = _MARGIN + _MARGIN_IN_WAITS * self._slowness
        return min(paced, *(timer.end - min(margin, timer.length / 2) for timer in timers))

    def signs(self, within: float, since: float) -> Signs:
        """Signs of life in the `since` seconds after the last call, or expected in the next `within`."""
        threads = self._probe.look()
        used = sum(thread.cpu - self._signs_cpu.get(name, 0) for name, thread in threads.items())
        self._signs_cpu = {name: thread.cpu for name, thread in threads.items()}
        timers = [self._probe.timer(name) for name in threads]
        may_wake = (
            used > 0
            or any(thread.running for thread in threads.values())
            or any(timer is not None and timer <= within for timer in timers)
            or not self._probe.sees_timers
        )
        return Signs(used > since / 10, any(thread.stopped for thread in threads.values()), may_wake)

    async def _until_idle(self, reaction: float, *, reacting: bool) -> None:
        await quiet()
        self._look(reacting)
        started = still_since = monotonic()
        first_cpu = {name: thread.cpu for name, thread in self._threads.items()}
        while True:
            await quiet()
            now = monotonic()
            moving = self._look(reacting)
            busy = any(thread.busy for thread in self._threads.values())
            if moving:
                still_since = monotonic()
            elif now - still_since >= max(self._probe.stillness, _STILLNESS_BESIDE_BUSY * busy):
                self._share = 1.0
                self.unsettled += busy
                return
            for name in moving:
                self._threads[name].busy = self._threads[name].cpu - first_cpu.get(name, 0) > reaction
            # Short-lived processes, one after another, keep a program restless with no one thread busy.
            if now - started > 5 * reaction * self._share:
                self._share = max(self._share / 4, _LEAST_SHARE)
                self.unsettled += 1
                return
            await asyncio.sleep(_PAUSE)

    def _look(self, reacting: bool) -> list[ThreadId]:
        """The threads, busy ones aside, that are running or have run since the last look."""
        now, moving, threads = monotonic(), [], self._probe.look()
        # One that has exited may have woken another after we had looked at that one.
        departed = self._threads.keys() - threads.keys()
        self._threads = {name: self._threads.get(name) or _History(None, 0, now) for name in threads}
        for name, thread in threads.items():
            history = self._threads[name]
            if thread.running or thread.mark != history.mark:
                history.mark, history.cpu, history.moved = thread.mark, thread.cpu, now
                history.reacting |= reacting
                moving += [] if history.busy else [name]
            elif now - history.moved > _BUSY_FORGIVEN:
                history.busy = False
        return moving or (list(threads)[:1] if departed else [])

    def _running(self, longest: float, recorded_now: float, most_ticks: float = inf) -> list[_Timer]:
        """The short timers of the threads that have reacted, ticking ones aside."""
        timers, now = [], monotonic()
        for name, thread in self._threads.items():
            if thread.busy or not thread.reacting:
                continue
            if thread.timed[0] != thread.mark:
                before, left = thread.timed[1], self._probe.timer(name)
                is_short = left is not None and left != INPUT and left <= longest
                thread.timed = thread.mark, self._placed(left or 0, now, recorded_now) if is_short else None
                thread.ticking_since = thread.ticking_since if thread.ticks else now
                # A time limit that was cancelled before its end is no tick.
                thread.ticks += before is None or before.end <= now + _RESOLUTION
            if (timer := thread.timed[1]) is None:
                thread.reacting, thread.ticks = False, 0
            elif thread.ticks > most_ticks:
                continue
            elif thread.ticks < 4 or now - thread.ticking_since < (1 if thread.ticks >= 10 else 3):
                timers.append(timer)
        return timers

    def _placed(self, left: float, now: float, recorded_now: float) -> _Timer:
        for known in self._timers:
            if known.end > now and abs(shift := now + left - known.end) < _RESOLUTION + self._slowness:
                return _Timer(known.length, now + left, known.recorded_end + shift)
        self._timers.append(timer := _Timer(left, now + left, recorded_now + left))
        return timer
