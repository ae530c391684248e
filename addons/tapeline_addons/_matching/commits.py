"""Pairs the hashes of the commits that a run made with those of the commits that its replay makes."""

from collections.abc import Iterable, Iterator

from .._patterns import lazily

HASH = lazily(r"(?<![\w-])(?P<value>[0-9a-f]{7,64})(?![\w-])")
#: What `git commit` prints. It is the only trace of a commit that was later amended.
_ANNOUNCED = lazily(r"\[(?:detached HEAD|\S+)(?: \(root-commit\))? ([0-9a-f]{7,64})\]")
_SHORTEST = 7


class Commits:
    """The pairing is one to one, by the first seven digits."""

    def __init__(self, made: Iterable[str], known: Iterable[str]) -> None:
        """`made` are the recorded run's commits, and `known` some that were there before it."""
        self._made = {one[:_SHORTEST] for one in made}
        self._known = {one[:_SHORTEST] for one in known}
        self._live: dict[str, str] = {}

    def learn(self, recorded_output: str) -> None:
        self._made.update(one[:_SHORTEST] for one in _ANNOUNCED.findall(recorded_output))

    def allows(self, old: str, new: str) -> bool:
        old, new = old[:_SHORTEST], new[:_SHORTEST]
        if old in self._live:
            return self._live[old] == new
        return old in self._made and new not in {*self._known, *self._live.values()}

    def bind(self, old: str, new: str) -> Iterator[tuple[str, str]]:
        """Yields each spelling of the recorded hash with the live one's."""
        self._live[old[:_SHORTEST]] = new[:_SHORTEST]
        yield from ((old[:size], new[:size]) for size in range(_SHORTEST, len(old) + 1))
