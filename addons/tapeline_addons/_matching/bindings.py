"""Which live value stands for which recorded one, for the slots whose scope is the run.

The pairing is one to one, and lasts. A value that the client got from a response is not its own to
invent: it must come back as it was served, or deleting the wrong id would match.
"""

import re
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from tapeline_store._run import Run, Step

from .._masking.tokens import TOKEN
from .._patterns import lazily
from .slots import Slot

_WORD = lazily(r"[A-Za-z0-9]+")


class Conflict(NamedTuple):
    """Why a live value cannot stand for the recorded value at the same path."""

    path: str
    recorded: str
    live: str
    reason: str


class Bindings:
    """The one-to-one pairing of recorded slot values with live ones, kept for a whole replay."""

    def __init__(self) -> None:
        #: By recorded value.
        self.live: dict[str, str] = {}
        self._recorded: dict[str, str] = {}
        self._unread: deque[Callable[[], str]] = deque()
        self._served: list[str] = []
        #: For each word, the responses that have it.
        self._having: dict[str, list[int]] = {}

    def serve(self, text: Callable[[], str]) -> None:
        """Note a response. It is read only if a question about it comes up."""
        self._unread.append(text)

    def conflict(self, recorded: Sequence[Slot], live: Sequence[Slot]) -> Conflict | None:
        forward: dict[str, str] = {}
        backward: dict[str, str] = {}
        for (path, old), (_, new) in zip(recorded, live, strict=True):
            masked = TOKEN.fullmatch(old)
            if masked and old == new:
                continue
            if forward.setdefault(old, self.live.get(old, new)) != new:
                return Conflict(path, old, new, f"earlier, {forward[old]} stood for the recorded value")
            if backward.setdefault(new, self._recorded.get(new, old)) != old:
                return Conflict(path, old, new, f"earlier, this value stood for {backward[new]}")
            # A program may know by itself a value that a response showed it only as a token.
            served = (new,) if masked else (old, new)
            if old != new and old not in self.live and any(map(self.was_served, served)):
                return Conflict(path, old, new, "a value that came in a response must go back unchanged")
        return None

    def bind(self, recorded: Sequence[Slot], live: Sequence[Slot]) -> None:
        for old, new in zip(recorded, live, strict=True):
            if old != new or not TOKEN.fullmatch(old.value):
                self.live[old.value], self._recorded[new.value] = new.value, old.value

    @property
    def responses(self) -> int:
        return len(self._served) + len(self._unread)

    def was_served(self, value: str, among: float = inf) -> bool:
        """Whether the value was in a response served so far, or in the first `among` of them."""
        while self._unread:
            self._served.append(self._unread.popleft()())
            for word in set(_WORD.findall(self._served[-1])):
                self._having.setdefault(word, []).append(len(self._served) - 1)
        # Its rarest word rules out nearly every response.
        having = (self._having.get(word, []) for word in _WORD.findall(value))
        numbers = min(having, key=len, default=range(len(self._served)))
        texts = (self._served[number] for number in numbers if number < among)
        whole = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        return any(value in text and re.search(whole, text) for text in texts)


def response_text(run: Run, step: Step) -> str:
    """All that a step served, to be searched for values."""
    headers = "\n".join(value for _, value in step.head.headers) if step.head else ""
    body = run.body(step.end.body).decode(errors="replace")
    return f"{headers}\n{body}".replace("\\n", "\n").replace("\\/", "/")
