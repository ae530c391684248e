"""Picks the next answer when the program need not follow its recording.

The schedule waits for what was recorded. This never waits: of the answers that have been asked for, it gives
the one that stands first in a list. So any list can be tried, and the program itself enforces causality,
because it cannot be given what it has not asked for.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tapeline_store._events import Chunk, End, Head, Message
from tapeline_store._run import Run, Step

from .._protocols import bus, jsonrpc
from .._protocols.documents import parse
from .._protocols.statements import PUSH
from .._providers import mcp
from .._providers.endings import ending
from .._settings import Order
from .plan import Send, as_heard, calling, is_open_ended, whole


class Unit(NamedTuple):
    """Events of one step that are given together: most often its whole answer."""

    step: int
    events: tuple[Head | Chunk | End, ...]
    #: The call that it answers, by which it can be moved. 0 for news on an open stream.
    name: int = 0
    #: The client's message that must come first.
    needs: int = 0
    #: It may overtake the step's earlier units, as JSON-RPC answers do.
    free: bool = False
    #: For a message from a bus: the steps that must have been asked for, since they sent it.
    senders: tuple[int, ...] = ()
    #: The message that its sender sent to the same listener before, which it cannot overtake.
    follows: int = 0
    #: For a poll: any that is waiting with the same value here can be given this message.
    poll: object = None
    #: In place of events: what a service's caller does.
    send: Send | None = None

    @property
    def t(self) -> float:
        return self.send.t if self.send else self.events[-1].t


class Choice(NamedTuple):
    """The answer that was given, and all those that could have been."""

    chosen: int
    among: tuple[int, ...]


def units(
    run: Run, steps: Sequence[Step], order: Order = "recorded", ties: Iterable[Sequence[int]] = ()
) -> list[Unit]:
    """The steps' answers, in the order in which the client had them."""
    places = {event.seq: place for place, event in enumerate(as_heard(run, steps, ties))}
    placed: list[tuple[int, Unit]] = []
    for step in steps:
        events = whole(run, step).events
        if step.request.inbound:
            sends = (one for one in calling(step) if isinstance(one, Send))
            placed += ((one.event.seq, Unit(step.seq, (), needs=one.event.seq, send=one)) for one in sends)
        elif step.is_duplex:
            placed += ((unit.events[0].seq, unit) for unit in _conversation(run, step, events))
        elif is_open_ended(step, ending(run, step)):
            placed += ((event.seq, Unit(step.seq, (event,))) for event in events)
        elif order == "chunk":
            early = [event for event in events if event.seq < step.delivered.seq]
            placed += ((event.seq, Unit(step.seq, (event,))) for event in early)
            placed.append((step.delivered.seq, Unit(step.seq, events[len(early) :], step.seq)))
        else:
            # A client that left at its last data had its answer then, any other at the end.
            last = step.delivered if step.end.how in ("left", "open") else step.end
            placed.append((step.seq if order == "any" else last.seq, Unit(step.seq, events, step.seq)))
    return list(_on_buses(run, [unit for _, unit in sorted(placed, key=lambda pair: places[pair[0]])]))


def _on_buses(run: Run, listed: Sequence[Unit]) -> Iterator[Unit]:
    """A listener can wait for a message that is not yet sent, so here the program enforces no causality."""
    deliveries, steps = bus.deliveries(run), {unit.step for unit in listed}
    latest: dict[object, int] = {}
    for unit in listed:
        if not (unit.name and (heard := deliveries.get(unit.step))):
            yield unit
            continue
        senders = tuple(one for one in heard.senders or (heard.after,) if one in steps)
        source = run.by_seq[senders[-1]].request.connection if heard.senders and senders else None
        follows, latest[heard.listener, source] = latest.get((heard.listener, source), 0), unit.step
        is_poll = run.by_seq[unit.step].request.method != PUSH
        yield unit._replace(senders=senders, follows=follows, poll=heard.listener if is_poll else None)


def names(listed: Iterable[Unit]) -> list[int]:
    return [unit.name for unit in listed if unit.name]


def swapped(order: Sequence[int], swaps: Iterable[Sequence[int]]) -> list[int]:
    result = list(order)
    for one, other in swaps:
        here, there = result.index(one), result.index(other)
        result[here], result[there] = other, one
    return result


class Chooser:
    """Says which unit goes next, and remembers each choice that it had."""

    def __init__(self, recorded: Sequence[Unit], order: Sequence[int]) -> None:
        """`order` has each name once. Units with no name keep their places."""
        moved = {name for name, before in zip(order, names(recorded), strict=True) if name != before}
        recorded = list(_in_one_piece(recorded, moved))
        by_name = {unit.name: unit for unit in recorded}
        following = iter(order)
        self._left = [by_name[next(following)] if unit.name else unit for unit in recorded]
        self._asked: set[int] = set()
        self._begun: set[int] = set()
        self._said = {0}
        self._has_messages = any(unit.poll or unit.follows for unit in recorded)
        self.choices: list[Choice] = []

    @property
    def first(self) -> Unit | None:
        """What would go next if it had been asked for."""
        return self._left[0] if self._left else None

    def asked(self, step: int) -> None:
        self._asked.add(step)

    def said(self, message: int) -> None:
        self._said.add(message)

    def gone(self, step: int) -> None:
        self._left = [unit for unit in self._left if unit.step != step]

    def next(self) -> Unit | None:
        return next(self._ready(), None)

    def stand_in(self, unit: Unit) -> int:
        """For a message that has not been asked for: the equal poll that is to get it, which it releases."""
        if unit.step in self._asked:
            return 0
        waiting = next(one.step for one in self._left if one.poll == unit.poll and one.step in self._asked)
        self._asked ^= {waiting, unit.step}
        return waiting

    def delivered(self, unit: Unit) -> None:
        if unit.name:
            self.choices.append(Choice(unit.name, tuple(names(self._ready()))))
        self._begun.add(unit.step)
        self._left.remove(unit)

    def _ready(self) -> Iterator[Unit]:
        passed: set[int] = set()
        left = {unit.step: unit.poll for unit in self._left} if self._has_messages else {}
        polling = {poll for step, poll in left.items() if poll and step in self._asked}
        for unit in self._left:
            in_turn = unit.step in self._begun if unit.free else unit.step not in passed
            is_wanted = unit.step in self._asked or unit.poll in polling
            is_sent = self._asked.issuperset(unit.senders) and unit.follows not in left
            if is_wanted and is_sent and unit.needs in self._said and in_turn:
                yield unit
            if not unit.free:
                passed.add(unit.step)


def _in_one_piece(listed: Iterable[Unit], steps: Collection[int]) -> Iterator[Unit]:
    """An answer that is given chunk by chunk can only be moved whole."""
    early: dict[int, list[Head | Chunk | End]] = {step: [] for step in steps}
    for unit in listed:
        if unit.step not in early:
            yield unit
        elif unit.name:
            yield unit._replace(events=(*early[unit.step], *unit.events))
        else:
            early[unit.step] += unit.events


def _conversation(run: Run, step: Step, events: Sequence[Head | Chunk | End]) -> Iterator[Unit]:
    contents = {event.seq: parse(data) for event, data in run.exchanged(step)}
    timeline: list[Head | Chunk | End | Message] = [*events, *step.messages]
    asked: dict[str, tuple[int, bool]] = {}
    last = 0
    for event in sorted(timeline, key=lambda event: event.seq):
        document = contents.get(event.seq)
        rpc = document if jsonrpc.is_message(document) else {}
        if isinstance(event, Message):
            last = event.seq
            if "method" in rpc and "id" in rpc:
                asked[repr(rpc["id"])] = last, rpc["method"] == mcp.TOOL_CALL
        elif rpc and "method" not in rpc and repr(rpc.get("id")) in asked:
            message, is_call = asked.pop(repr(rpc["id"]))
            yield Unit(step.seq, (event,), message * is_call, message, free=True)
        else:
            yield Unit(step.seq, (event,), needs=last, free=bool(rpc))
