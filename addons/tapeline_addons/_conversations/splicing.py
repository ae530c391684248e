"""Makes one run of steps from several: all the parts of a run, or one conversation."""

import heapq
from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from tapeline_store._events import End, Event, Headers, Request, count_message_calls
from tapeline_store._run import Bodies, Run, RunInfo

from .._protocols.statements import SUBSCRIPTION, TRANSACTION
from .clues import Moment, moment


class _Bodies:
    """Reads each body from a run that has it."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._sources: dict[str, Bodies] = {name: run.bodies for run in runs for name in run.digests()}

    def read(self, digest: str) -> Iterator[bytes]:
        return self._sources[digest].read(digest)


def splice(
    chosen: Mapping[Run, Container[int]], info: RunInfo, optional: Container[tuple[Run, int]] = ()
) -> Run:
    """The chosen steps' events, merged by the time of day and numbered anew.

    Times count from `info.started`, and what came before that is at 0.
    """

    def timed(run: Run) -> Iterator[tuple[Moment, Run, Event]]:
        return ((moment(run, one), run, one) for one in run.events if one.step in chosen[run])

    events: list[Event] = []
    steps: dict[tuple[Run, int], int] = {}
    connections: dict[tuple[str, int], int] = {}
    #: By connection and old number: the new number of a transaction or subscription, which is its step's.
    ties: dict[tuple[int, str], str] = {}
    connection_of: dict[int, int] = {}

    def renumbered(headers: Headers, connection: int) -> Headers:
        return tuple(
            (name, ties.get((connection, value), value) if name in (TRANSACTION, SUBSCRIPTION) else value)
            for name, value in headers
        )

    start, is_one_program = info.started.timestamp(), len({run.info.program for run in chosen}) == 1
    for seq, (at, run, event) in enumerate(heapq.merge(*map(timed, chosen), key=lambda one: one[0]), 1):
        step, t = steps.setdefault((run, event.step), seq), round(max(at[0] - start, 0), 4)
        if isinstance(event, Request):
            number = connections.setdefault((run.info.program, event.connection), len(connections) + 1)
            number = connection_of[seq] = event.connection if is_one_program else number
            is_optional = event.optional or (run, event.seq) in optional
            event = replace(
                event, connection=number, headers=renumbered(event.headers, number), optional=is_optional
            )
        elif isinstance(event, End):
            began = (value for name, value in event.trailers if name in (TRANSACTION, SUBSCRIPTION))
            ties |= {(connection_of[step], value): str(step) for value in began if value == str(event.step)}
            event = replace(event, step=step, trailers=renumbered(event.trailers, connection_of[step]))
        else:
            event = replace(event, step=step)
        events.append(replace(event, seq=seq, t=t))
    duration = events[-1].t if events else 0
    info = replace(info, steps=len(steps), message_calls=count_message_calls(events), duration=duration)
    return Run(info, events, _Bodies(list(chosen)))


def whole(parts: Sequence[Run]) -> Run:
    """A run from its parts, which are in order. It has the first one's id."""
    if len(parts) == 1:
        return parts[0]
    infos = [part.info for part in parts]
    state = next((one.state for one in infos if one.state != "closed"), infos[0].state)
    info = replace(infos[0], state=state, version=max(one.version for one in infos))
    return splice({part: part.by_seq for part in parts}, info)


def time_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
