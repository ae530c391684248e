"""Says for which caller's request, or *turn*, a service made each of its own calls.

Calls are placed a *chain* at a time: see chains.py. A chain's candidates are the turns that were open when it
began. It goes to:

1. the turn with its trace id;
2. else the candidate with the best evidence. Best is an id or a name that only its conversation has. Next
   come quoted values that can only have been meant for one caller, and last what many say or are told.
   What has been placed is evidence in its turn, so this is repeated;
3. else the only candidate, unless the service also makes such calls when no turn is open;
4. else, if other chains are just like it, to any candidate that lacks one: no one can tell them apart.

A wrong guess would put one person's data in another's extract. So what is left stays unplaced.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from .chains import chains
from .clues import Clues
from .evidence import Evidence
from .sessions import Sessions

#: A service may work on after its reply. This many turns that have ended are considered, for so many seconds.
_MOST_ENDED, AFTERMATH = 32, 60
_MOST_ROUNDS = 6
_NEARLY_ALL = 0.9


class _Score(NamedTuple):
    """The evidence for one turn, strongest first."""

    ids: int
    particular: int
    #: The weight of common values that the turn's own request or reply has. Those of its other steps would
    #: favour the turn whose steps happened to be placed first, and so count only among equals.
    common: float
    has_any: bool

    @property
    def is_plain(self) -> bool:
        return bool(self.ids or self.particular)


class _Chain:
    """Outbound steps that were made for one turn, whichever it was."""

    def __init__(self, steps: list[Clues]) -> None:
        self.steps, self.first = steps, steps[0]
        self.outline = hash(tuple(one.outline for one in steps))
        self.exact = tuple(one.exact for one in steps)
        self.open: list[Clues] = []
        self.ended: list[Clues] = []
        #: By step: the values that the two have in common, each with its weight and the step that it left by.
        self.quoted: dict[Clues, list[tuple[str, float, Clues]]] = {}


class Placement:
    """Is made from all the foreground steps of some runs, in order of their start."""

    def __init__(
        self, steps: Sequence[Clues], evidence: Evidence, sessions: Sessions, runs: Container[str]
    ) -> None:
        """`runs` are the ids of those that have been read."""
        self._runs = runs
        self.turn_of: dict[Clues, Clues] = {}
        #: Steps that were placed by rule 4.
        self.guessed: set[Clues] = set()
        #: By turn: steps that may be its own, and that asked and were told just what other callers' did.
        self.shared: dict[Clues, list[Clues]] = {}
        #: Unplaced steps of a kind that the service makes by itself, as on a timer.
        self.unprompted: set[Clues] = set()
        self._evidence, self._sessions = evidence, sessions
        self._turns = [one for one in steps if one.is_inbound]
        self._members = {turn: [turn] for turn in self._turns}
        self._outlines: dict[Clues, set[int]] = {turn: set() for turn in self._turns}
        self._by_trace: dict[str, list[Clues]] = {}
        #: By id: the turns that hold it.
        self._holders: dict[str, set[Clues]] = {}
        for turn in self._turns:
            self._hold(turn, turn)
            self._by_trace.setdefault(turn.trace, []).append(turn)
        self._chains = [_Chain(one) for one in chains([one for one in steps if not one.is_inbound], evidence)]
        self._find_candidates()
        self._copies = Counter(chain.exact for chain in self._chains)
        self._kinds = Counter(chain.first.kind for chain in self._chains)
        self._alike = Counter(chain.outline for chain in self._chains)
        self._chain_of = {step: chain for chain in self._chains for step in chain.steps}
        evidence.learn_routes((step, chain.open) for step, chain in self._chain_of.items())
        self._is_particular = cache(self._could_be_one_callers)
        self._is_one_callers = cache(self._could_make_all_copies)
        left = [chain for chain in self._chains if not self._place_by_trace(chain)]
        for may_guess in (False, True):
            for _ in range(_MOST_ROUNDS):
                before, left = len(left), [chain for chain in left if not self._place(chain, may_guess)]
                if len(left) == before:
                    break
        for chain in left:
            self._leave(chain)

    def _find_candidates(self) -> None:
        coming, begun = self._turns[::-1], list[Clues]()
        ended: list[Clues] = []
        for chain in self._chains:
            first = chain.first
            while coming and coming[-1].start < first.start:
                begun.append(coming.pop())
            ended = (ended + [turn for turn in begun if turn.end < first.start])[-_MOST_ENDED:]
            begun = [turn for turn in begun if turn.end >= first.start]
            own = [turn for turn in begun if turn.program == first.program]
            # A service mostly waits for what it has asked before it replies.
            chain.open = [turn for turn in own if turn.end >= first.delivered] or own
            lately = (
                one
                for one in ended
                if one.program == first.program and first.start[0] - one.end[0] < AFTERMATH
            )
            chain.ended = [*lately, *(turn for turn in own if turn not in chain.open)]

    def _place_by_trace(self, chain: _Chain) -> bool:
        trace = next((one.trace for one in chain.steps if one.trace), None)
        turns = self._by_trace.get(trace, []) if trace else []
        if at := bisect_left(turns, chain.first.start, key=lambda turn: turn.start):
            self._put(chain, next((one for one in turns[:at] if one in chain.open), turns[at - 1]))
        return bool(at)

    def _place(self, chain: _Chain, may_guess: bool) -> bool:
        best, score = self._best(chain)
        if len({self._sessions.of(turn) for turn in best}) == 1 and score.is_plain:
            best = [max(best, key=lambda turn: (turn in chain.open, turn.start))]
        elif not (score.is_plain or (may_guess and self._has_no_other_cause(chain))):
            return False
        elif not best and len(chain.open) == 1:
            best = chain.open
        elif len(best) > 1 and may_guess and self._copies[chain.exact] == 1 < self._alike[chain.outline]:
            self.guessed.update(chain.steps)
            # The turn that ends first has the fewest other chains to choose from.
            best = [min(best, key=lambda turn: (turn.end < chain.steps[-1].delivered, turn.end))]
        elif not (score.common or len(chain.open) == 1):
            return False
        if len(best) == 1:
            self._put(chain, best[0])
        return len(best) == 1

    def _has_no_other_cause(self, chain: _Chain) -> bool:
        """It is no timer's and no earlier turn's, nor can its turn be in a part that has not been read."""
        before = chain.first.run.info.continues
        is_all_seen = not before or before in self._runs or chain.first.step.request.t > AFTERMATH
        is_anothers = self._owners(chain) and not chain.first.recalls
        return is_all_seen and not is_anothers and chain.first.kind not in self._kinds_made_alone

    def _best(self, chain: _Chain) -> tuple[list[Clues], _Score]:
        """The turns with the most evidence, if any has some."""
        owners = self._owners(chain)
        scores = {turn: score for turn in chain.open if any(score := self._score(chain, turn, owners))}
        if not any(one.ids for one in scores.values()):
            # A history that goes on holds the ids and words of the turn before, and is yet the next one's.
            goes_on = scores and chain.first.recalls and chain.first.kind not in self._kinds_made_alone
            is_settled = goes_on or (not owners and any(one.particular for one in scores.values()))
            ended = ((turn, self._score(chain, turn, owners)) for turn in (() if is_settled else chain.ended))
            scores |= {turn: one for turn, one in ended if one.is_plain}
        if not any(one.is_plain for one in scores.values()):
            scores = {
                turn: one for turn, one in scores.items() if chain.outline not in self._outlines[turn]
            } or scores
        most = max(scores.values(), default=_Score(0, 0, 0, False))
        return [turn for turn, one in scores.items() if one == most], most

    def _score(self, chain: _Chain, turn: Clues, owners: Counter[Clues]) -> _Score:
        evidence, particular, common, has_any = self._evidence, set(), {}, False
        for member in self._members[turn]:
            if member not in chain.quoted:
                pairs = [pair for one in chain.steps for pair in ((member, one), (one, member))]
                chain.quoted[member] = [(*one, pair[1]) for pair in pairs for one in evidence.quoted(*pair)]
            for value, weight, sink in chain.quoted[member]:
                has_any = True
                if self._is_particular(value) and not evidence.is_boilerplate(value, sink):
                    particular.add(value)
                elif member is turn:
                    common[value] = weight
        return _Score(
            owners[self._sessions.of(turn)], len(particular), round(sum(sorted(common.values())), 9), has_any
        )

    def _could_be_one_callers(self, value: str) -> bool:
        """Whether one conversation had a turn open each time that the value entered."""
        sources = self._evidence.sources.get(value, [])
        if len(sources) < 2:
            return True
        if len(sources) > max(self._evidence.kinds[sources[0].kind] / 2, 2):
            return False
        turns = (
            [one] if one.is_inbound else self._chain_of[one].open if one in self._chain_of else []
            for one in sources
        )
        return self._share_a_conversation(turns)

    def _share_a_conversation(self, groups: Iterable[list[Clues]]) -> bool:
        return bool(set.intersection(*(set(map(self._sessions.of, turns)) for turns in groups)))

    def _owners(self, chain: _Chain) -> Counter[Clues]:
        """By conversation: how many of the chain's ids are known to be in that one and in no other."""
        ids = {one for step in chain.steps for one in self._evidence.ids(step)}
        holders = ({self._sessions.of(turn) for turn in self._holders.get(one, ())} for one in ids)
        return Counter(one.pop() for one in holders if len(one) == 1)

    def _put(self, chain: _Chain, turn: Clues) -> None:
        self._outlines[turn].add(chain.outline)
        for step in chain.steps:
            self.turn_of[step] = turn
            self._members[turn].append(step)
            self._hold(step, turn)

    def _hold(self, step: Clues, turn: Clues) -> None:
        for one in self._evidence.ids(step):
            self._holders.setdefault(one, set()).add(turn)

    def _leave(self, chain: _Chain) -> None:
        if chain.first.kind in self._kinds_made_alone:
            self.unprompted.update(chain.steps)
        # Its very bytes are nobody's own if several callers asked for them, or if nearly all are given them.
        copies, best = self._copies[chain.exact], self._best(chain)[0]
        every = self._kinds[chain.first.kind]
        needed = every if chain.first in self.unprompted else _NEARLY_ALL * min(every, len(self._turns))
        is_usual = copies >= max(needed, 2) and not self._is_one_callers(chain.exact)
        askers = [turn for turn in best if self._explains(turn, chain)] if copies > 1 < len(best) else []
        for turn in chain.open if is_usual else askers:
            self.shared.setdefault(turn, []).extend(chain.steps)

    def _explains(self, turn: Clues, chain: _Chain) -> bool:
        """Whether the turn gave all that sets this request apart, and so would be told the same."""
        first = chain.first
        given = [value for member in self._members[turn] for value, _ in self._evidence.quoted(member, first)]
        apart = [value for value in first.left if not self._evidence.is_boilerplate(value, first)]
        return bool(given) and all(any(f" {one} " in f" {value} " for one in given) for value in apart)

    def _could_make_all_copies(self, exact: object) -> bool:
        """Whether one conversation could have made all the chains that are exactly this."""
        return self._share_a_conversation(one.open for one in self._chains if one.exact == exact)

    @cached_property
    def _kinds_made_alone(self) -> set[object]:
        """Those that the service also makes when no turn is open: after a reply, or on a timer."""
        first_turns = {turn.program: turn.start for turn in reversed(self._turns)}
        alone = (chain.first for chain in self._chains if not chain.open)
        return {one.kind for one in alone if one.start > first_turns.get(one.program, one.start)}
