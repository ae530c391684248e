"""Joins the requests that callers sent into conversations."""

from collections import Counter
from collections.abc import Sequence

from .clues import Clues

_PERSON = 2
#: A value that so many open requests have at once names no one's conversation.
_CROWD = 4


class Sessions:
    """Disjoint sets of steps. Two that name different sessions or users are never joined."""

    def __init__(self, turns: Sequence[Clues]) -> None:
        """`turns` are the inbound steps, in order. Those of one session or trace are joined at once."""
        self._above: dict[Clues, Clues] = {}
        crowded = _crowded(turns)
        #: For the step that stands for a set: the narrowest names that its turns give, and their users.
        self._names: dict[Clues, tuple[set[str], set[str]]] = {}
        firsts: dict[tuple[str, bool], list[Clues]] = {}
        for turn in turns:
            given = turn.sessions - crowded
            narrowest = min(given, default=(0, ""))[0]
            names = {value for rank, value in given if rank == narrowest}
            users = {value for rank, value in given if rank == _PERSON}
            self._names[turn] = set() if narrowest == _PERSON else names, users
            for name in filter(None, [*sorted(names), turn.trace]):
                earlier = firsts.setdefault((name, name in names and narrowest == _PERSON), [])
                if not any(self.join(one, turn) for one in earlier):
                    earlier.append(turn)

    def of(self, step: Clues) -> Clues:
        """The step that stands for its set."""
        while (above := self._above.get(step, step)) is not step:
            self._above[step] = self._above.get(above, above)
            step = above
        return step

    def join(self, one: Clues, other: Clues) -> bool:
        """Whether the two are now in one set."""
        one, other = sorted((self.of(one), self.of(other)), key=lambda step: step.start)
        mine, theirs = (self._names.get(step, (set(), set())) for step in (one, other))
        if one is not other:
            if any(a and b and a.isdisjoint(b) for a, b in zip(mine, theirs, strict=True)):
                return False
            self._above[other] = one
            self._names[one] = mine[0] | theirs[0], mine[1] | theirs[1]
        return True


def _crowded(turns: Sequence[Clues]) -> set[tuple[int, str]]:
    changes = [
        (at, step, name)
        for one in turns
        for at, step in ((one.start, 1), (one.end, -1))
        for name in one.sessions
    ]
    open_with, crowded = Counter[tuple[int, str]](), set()
    for _, step, name in sorted(changes):
        open_with[name] += step
        if open_with[name] >= _CROWD:
            crowded.add(name)
    return crowded
