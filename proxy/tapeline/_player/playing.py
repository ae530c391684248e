"""A live request that has its step, from the match to the last byte."""

from collections.abc import Callable, Sequence
from itertools import groupby, islice
from time import monotonic

from tapeline_addons._answer import Answer
from tapeline_addons._matching.matcher import Match
from tapeline_store._events import Chunk, End, Head

from .response import Outlet


class Playing:
    def __init__(self, match: Match, outlet: Outlet, prepare: Callable[[Match], Answer]) -> None:
        self.match = match
        self.arrived = monotonic()
        #: The client has had its end, or has hung up.
        self.over = False
        #: It has had the last of the step's data.
        self.has_answer = False
        self.answer: Answer | None = None
        self._outlet = outlet
        self._prepare = prepare

    @property
    def seq(self) -> int:
        return self.match.step.seq

    def send(self, events: Sequence[Head | Chunk | End]) -> None:
        if self.over:
            return
        answer = self.answer = self.answer or self._prepare(self.match)
        self.has_answer |= bool(events) and events[-1].seq >= self.match.step.delivered.seq
        for kind, group in groupby(events, type):
            if kind is Head:
                self._outlet.head(answer.status, answer.reason, answer.headers)
            elif kind is Chunk:
                self._outlet.data(islice(answer.chunks, len(list(group))))
            elif answer.ending == "complete":
                self.over = True
                self._outlet.end()
            else:
                self.cut()
        self._outlet.flush()

    def cut(self) -> None:
        if not self.over:
            self.over = True
            self._outlet.cut()
            self._outlet.flush()
