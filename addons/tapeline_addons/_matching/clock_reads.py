"""Tells a program's readings of its clock from times that are data."""

from datetime import datetime, timedelta, timezone
from math import inf

from tapeline_store._events import Message
from tapeline_store._run import Run, RunInfo, Surroundings, now

from .._patterns import lazily
from .._protocols.call import Call
from .._report.divergence import Suspect
from .times import TIME, Window, are_clock_reads, is_a_date, is_within, moved_with_the_clock

#: A model's answer is stamped with the second in which it was made, which a program's clock may show too.
_STAMP = lazily(r'"(created|completed|create)(_at|Time)?":\s*"?[\w:.+-]+')
_TIME_SIGN = lazily(rb"\d(?::\d\d|%3A\d\d|\d{9}|[T_-]\d{6})")
_MOST_READ = 2**20


class ClockReads:
    """Knows when each side ran, and which times the recorded program was given by a server."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._recorded = _window(run)
        self._began, self._offset, self._zone = now(), timedelta(), self._recorded.zone
        #: When the live side ended, by the real clock, if it has.
        self._ended: datetime | None = None
        #: A date was allowed that is not the recorded one.
        self.date_moved = False
        self._unread = iter(run.steps)
        self._read_to = 0
        #: By time: the seq at which a server first gave it. Infinite if the program sent it first.
        self._given: dict[str, float] = {}

    def begin(self, live: Surroundings) -> None:
        self._began = now()
        self._offset, self._zone = live.clock - self._began, timezone(timedelta(seconds=live.utc_offset))

    def beside(self, other: Run) -> None:
        start, end, self._zone = _window(other)
        self._began = other.info.started.astimezone()
        self._offset, self._ended = start - self._began, self._began + (end - start)

    def are_reads(self, old: str, new: str, seq: int) -> bool:
        """`seq` is the recorded request that has `old`."""
        return are_clock_reads(old, self._recorded, new, self._live()) and not self._was_given(old, seq)

    def note(self, old: str) -> None:
        self.date_moved |= is_a_date(old)

    def is_recent(self, old: str, new: str) -> bool:
        """Whether either fell within its run. The times of files follow the real clock."""
        real = Window(self._began, self._ended or now(), self._zone)
        return is_within(old, self._recorded) or is_within(new, self._live()) or is_within(new, real)

    def _live(self) -> Window:
        return Window(self._began + self._offset, (self._ended or now()) + self._offset, self._zone)

    def _was_given(self, time: str, seq: int) -> bool:
        run = self._run
        while self._read_to < seq and (step := next(self._unread, None)):
            self._read_to = step.seq
            if step.request.inbound:  # a caller's times are data too
                self._learn(run.body(step.request.body), step.seq)
                continue
            self._learn(
                step.request.url.replace("%3A", ":").encode() + b" " + run.body(step.request.body), inf
            )
            if step.is_duplex:
                for event, data in run.exchanged(step):
                    self._learn(data, inf if isinstance(event, Message) else event.seq)
            elif step.size < _MOST_READ:
                self._learn(run.body(step.end.body), step.delivered.seq)
        return self._given.get(time, inf) < seq

    def _learn(self, data: bytes, seq: float) -> None:
        text = data[-_MOST_READ:].decode(errors="replace")
        for time in TIME.findall(_STAMP.sub("", text) if seq < inf and '"model' in text else text):
            self._given.setdefault(time, seq)


def _window(run: Run) -> Window:
    info, there = run.info, run.info.surroundings
    zone = timezone(timedelta(seconds=there.utc_offset)) if there else now().astimezone().tzinfo
    start = there.clock if there else info.started
    assert zone
    return Window(start, start + timedelta(seconds=info.duration), zone)


def is_clock_read(suspect: Suspect, info: RunInfo) -> bool:
    """Whether two times differ only because the clock has moved on. It is a reason to offer a rule."""
    is_a_time = suspect.slot.preset in ("date", "timestamp")
    return is_a_time and moved_with_the_clock(suspect.recorded, suspect.live, info.started, info.ended, now())


def mentions_time(call: Call) -> bool:
    """A quick look, which errs towards yes."""
    return bool(_TIME_SIGN.search(call.url.encode()) or _TIME_SIGN.search(call.body))
