"""Finds which call of run B is which of run A.

Calls are paired within a *lane*: one agent's, one tool's or one endpoint's. Equal requests are paired
first, then those that are most alike, and last those that stand in the same gap between two pairs.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tapeline_store._events import Chunk, Message
from tapeline_store._run import Run, Step

from ..._matching.document import canonical
from ..._matching.replies import without_ids
from ..._matching.roles import Role, is_token_exchange, roles_for, start_up_reads
from ..._matching.slots import Keyed, Slotter
from ..._protocols import databases
from ..._protocols.call import Call
from ..._settings import Settings
from ..._text.alignment import Words, by_likeness, in_order, words_of
from ..calls import message_answers
from ..decisions import turn_text
from ..envelopes import Explained

#: So alike, two calls are one wherever they stand.
_ALIKE, _NEAR = 0.5, 0.2


@dataclass(eq=False)
class Compared:
    """One call of one run, with what pairing needs to know of it."""

    run: Run
    call: Explained
    role: Role
    keyed: Keyed
    lane: tuple[str, str]
    #: For a call on a WebSocket or over stdio: the server's messages that answer it.
    answers: Sequence[tuple[Chunk, Any]]
    partner: "Compared | None" = None

    @property
    def step(self) -> Step:
        return self.run.by_seq[self.call.envelope.step]

    @property
    def request(self) -> Call:
        return _request(self.run, self.call)

    @cached_property
    def words(self) -> Words:
        """The last turn's count twice, since the rest is mostly what the neighbouring calls have too."""
        if not (self.call.envelope.model and (turns := self.call.new_turns)):
            return words_of(f"{self.call.request} {self.request.body.decode(errors='replace')}")
        last = words_of(turn_text(turns[-1]))
        return words_of(" ".join(map(turn_text, turns))) | {f"last {word}" for word in last}


def foreground(run: Run, calls: Sequence[Explained], settings: Settings, slotter: Slotter) -> list[Compared]:
    """Telemetry differs in every run, and is no difference. Nor is how often a client logs in, or polls."""
    roles = roles_for(run, settings)
    kept, settings_made, start_up = [], set(), start_up_reads(run, roles)
    answers = {seq: some for step in run.steps for seq, some in message_answers(run, step).items()}
    for call in calls:
        step = run.by_seq[call.envelope.step]
        upkeep, role = databases.upkeep_of(run, step), roles.of_step(run, step)
        is_idle = (
            call.is_statement
            and databases.is_poll(run, step)
            and (not step.size or databases.is_poll(run, step, idle=True))
        )
        if upkeep == "setting" and call.input not in settings_made:
            settings_made.add(call.input)
        elif upkeep or is_idle or databases.is_last_wait(step) or role is Role.BACKGROUND:
            continue
        request = _request(run, call)
        if roles.is_cached(request.method, request.url):
            continue
        if step.seq in start_up or is_token_exchange(run, step, request.body):
            role = Role.OPTIONAL
        document, keyed = slotter.take(request)
        one = call.envelope
        if one.model:
            lane = "model", one.agent_id
        elif call.reading and one.tool:
            lane = "tool", one.tool.name
        else:
            lane = "http", f"{request.method} {document.host}{without_ids(document.path)}"
        kept.append(Compared(run, call, role, keyed, lane, answers.get(one.seq, ())))
    return kept


def pair(first: Sequence[Compared], second: Sequence[Compared]) -> None:
    """Gives each call its `partner`, if it has one."""
    # Equal requests are one call whatever their agents are called.
    _pair_equals(first, second, lambda one: (one.keyed.key, one.keyed.slots))
    _pair_equals(first, second, lambda one: one.keyed.key)
    _pair_by_origin(first, second)
    for left, right in _lanes(first, second):
        _pair_equals(left, right, lambda one: one.call.envelope.context_hash)
        asked = {one.keyed.key for one in (*left, *right) if one.partner}
        # A try that failed and was made again is no edit of another call.
        left, right = (
            [one for one in side if one.partner or not (one.call.failed and one.keyed.key in asked)]
            for side in (left, right)
        )
        _pair_equals(left, right, lambda one: (one.call.envelope.model and one.words) or one)
        _pair_alike(left, right)


def _pair_equals(
    first: Sequence[Compared], second: Sequence[Compared], key: Callable[[Compared], Hashable]
) -> None:
    """A call that failed and was tried again is paired by the try that was answered."""
    left, right = (sorted(_alone(side), key=lambda one: one.call.failed) for side in (first, second))
    waiting: dict[Hashable, deque[Compared]] = {}
    for one in right if left else ():
        waiting.setdefault(key(one), deque()).append(one)
    for one in left if right else ():
        if twins := waiting.get(key(one)):
            _join(one, twins.popleft())


def _pair_by_origin(first: Sequence[Compared], second: Sequence[Compared]) -> None:
    """Of conversations that say the same, each goes on with the partner of the call whose ids it holds."""
    waiting: dict[Hashable, deque[Compared]] = {}
    for one, origin in _with_origins(first):
        waiting.setdefault((one.call.envelope.context_hash, origin), deque()).append(one)
    for one, origin in _with_origins(second):
        if twins := waiting.get((one.call.envelope.context_hash, origin.partner)):
            _join(twins.popleft(), one)


def _with_origins(calls: Sequence[Compared]) -> Iterator[tuple[Compared, Compared]]:
    given_by: dict[str, Compared] = {}
    for one in calls:
        if one.call.envelope.model and (reading := one.call.reading):
            ids = (*(turn.answers for turn in reading.turns), reading.previous_id)
            origin = next((given_by[id] for id in ids if id and id in given_by), None)
            if origin and not (one.partner or one.call.failed):
                yield one, origin
            given_by |= dict.fromkeys((reading.response_id, *(call.id for call in reading.calls)), one)


def _pair_alike(first: Sequence[Compared], second: Sequence[Compared]) -> None:
    left, right = _alone(first), _alone(second)
    scores = by_likeness([one.words for one in left], [one.words for one in right]) if left and right else []
    gaps = _gaps(first, is_first=True) | _gaps(second, is_first=False)
    # Of two that are about as alike, the one that stands in the same place is taken.
    for score, a, b in sorted(
        scores, key=lambda one: -one[0] - _NEAR * (gaps[left[one[1]]] is gaps[right[one[2]]])
    ):
        if score >= _ALIKE and not (left[a].partner or right[b].partner):
            _join(left[a], right[b])
    gaps = _gaps(first, is_first=True) | _gaps(second, is_first=False)
    by_gap: dict[Compared | None, list[tuple[int, int]]] = {}
    for _, a, b in scores:
        if not (left[a].partner or right[b].partner) and gaps[left[a]] is gaps[right[b]]:
            by_gap.setdefault(gaps[left[a]], []).append((a, b))
    for candidates in by_gap.values():
        for a, b in in_order(candidates):
            _join(left[a], right[b])
    # Calls that are made together come in any order, so the gaps of the last two may differ by chance.
    left, right = _alone(first), _alone(second)
    if len(left) == len(right) == 1 and all(map(_has_company, (left[0], right[0]), (first, second))):
        _join(left[0], right[0])


def _has_company(one: Compared, lane: Sequence[Compared]) -> bool:
    own = one.call.envelope
    others = (other.call.envelope for other in lane if other is not one)
    return any(other.seq < own.delivered_seq and own.seq < other.delivered_seq for other in others)


def _gaps(lane: Sequence[Compared], *, is_first: bool) -> dict[Compared, Compared | None]:
    """For each call: the last pair before it, named by its call in A."""
    gaps, last = {}, None
    for one in lane:
        gaps[one] = last = (one if is_first else one.partner) if one.partner else last
    return gaps


def _lanes(
    first: Sequence[Compared], second: Sequence[Compared]
) -> Iterator[tuple[list[Compared], list[Compared]]]:
    left: dict[tuple[str, str], list[Compared]] = {}
    right: dict[tuple[str, str], list[Compared]] = {}
    for lanes, calls in ((left, first), (right, second)):
        for one in calls:
            lanes.setdefault(one.lane, []).append(one)
    for lane in [lane for lane in left if lane in right]:
        yield left[lane], right[lane]
    # A prompt that was written anew makes another agent, which is paired with the likeliest one that is left.
    olds, news = (
        [calls for lane, calls in side.items() if lane[0] == "model" and _alone(calls)]
        for side in (left, right)
    )
    for _, a, b in by_likeness(list(map(_agent_words, olds)), list(map(_agent_words, news))) if news else ():
        is_new = olds[a][0].lane not in right or news[b][0].lane not in left
        if is_new and _alone(olds[a]) and _alone(news[b]):
            yield olds[a], news[b]


def _agent_words(lane: Sequence[Compared]) -> Words:
    first = _alone(lane)[0]
    reading = first.call.reading
    assert reading
    return first.words | words_of(f"{reading.system} {canonical(reading.tools).decode()}")


def _alone(calls: Sequence[Compared]) -> list[Compared]:
    return [one for one in calls if not one.partner]


def _join(a: Compared, b: Compared) -> None:
    a.partner, b.partner = b, a


def _request(run: Run, call: Explained) -> Call:
    request, event = run.by_seq[call.envelope.step].request, run.events[call.envelope.seq - 1]
    is_message = isinstance(event, Message)
    return (
        Call.message(request.url, run.body(call.envelope.context_ref or ""))
        if is_message
        else Call.recorded(run, request)
    )
