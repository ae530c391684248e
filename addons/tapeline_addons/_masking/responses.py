"""Masks a response on its way into a log. A chunk takes its place at once, and its bytes when cleared."""

from collections import Counter, deque

from tapeline_store._events import Chunk, Headers
from tapeline_store._log import Log

from .masker import Masker
from .rules import DROPPED, UNINSPECTED


class MaskedBody:
    def __init__(self, masker: Masker, log: Log, headers: Headers, *, opaque: bool) -> None:
        self._masker = masker
        self._log = log
        self._rewriter = masker.rewriter(headers, opaque=opaque)
        self._waiting: deque[Chunk] = deque()
        self._counts: Counter[str] = Counter()

    @property
    def changed(self) -> bool:
        return self._rewriter.changed

    def add(self, chunk: Chunk, data: bytes) -> None:
        self._waiting.append(chunk)
        if chunk.form:
            self._rewriter.feed_message(data, is_binary=chunk.form == "binary")
        else:
            self._rewriter.feed(data)
        if self._rewriter.is_due:
            self.clear()

    def clear(self, *, final: bool = False) -> None:
        with self._masker.counting(self._counts):
            for data in self._rewriter.clear(final=final):
                self._log.attach(self._waiting.popleft(), b"" if self._counts[DROPPED] else data)

    def finish(self) -> dict[str, int]:
        """Returns what was masked, by kind."""
        self.clear(final=True)
        if self._rewriter.uninspected:
            self._counts[UNINSPECTED] = 1
        return dict(self._counts)
