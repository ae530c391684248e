"""Writes the live client's values back into a recorded response, where it repeats the recorded ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from tapeline_store._events import Headers, header

from .._patterns import lazily
from .._text.edits import Edit, splice
from .._text.escapes import escape_json
from .._text.jsonscan import scalars
from .._text.rewriter import rewrite
from .._text.rules import Rules
from .._text.search import search
from .._text.selectors import Path

#: A shorter value would be found where it is not meant.
_SHORTEST_ECHO = 8
_SSE_EVENT = lazily(r"^data:.*(?:\ndata:.*)*", re.MULTILINE)
#: Where a server's message repeats an id of the client's, and which of the client's it is.
_RPC_FIELDS: dict[Path, str] = {
    ("id",): "id",
    ("params", "requestId"): "id",
    ("params", "progressToken"): "progressToken",
    ("params", "_meta", "io.modelcontextprotocol/subscriptionId"): "id",
}


class LiveValues(Rules):
    """What the program knows in place of each recorded value. It grows as the two mappings do."""

    def __init__(self, bound: dict[str, str], originals: dict[str, str], allowed: dict[str, str]) -> None:
        """`bound` and `allowed` map recorded values to live ones. `originals` says what a mask stands for."""
        super().__init__()
        self._bound = bound
        self._originals = originals
        self._allowed = allowed
        self._read = [0, 0, 0]

    def refresh(self) -> None:
        for number, values in enumerate((self._bound, self._originals, self._allowed)):
            for old in islice(reversed(values), len(values) - self._read[number]):
                is_distinct = len(old) >= _SHORTEST_ECHO or values is self._allowed
                if is_distinct and self.replacement("", old) != old:
                    self.known[0].add("echo", old)
            self._read[number] = len(values)

    def replacement(self, kind: str, value: str) -> str:
        live = self._bound.get(value) or self._allowed.get(value, value)
        return self._originals.get(live, live)

    def needs_escapes(self, value: str) -> bool:
        return escape_json(live := self.replacement("", value)) != live


class Echo:
    """Rewrites a recorded response so that it repeats the live client's ids, not the recorded ones."""

    def __init__(self, values: LiveValues, rpc: Mapping[tuple[str, bytes], bytes]) -> None:
        """`rpc` maps recorded ids to live ones. It is keyed by field name too, and holds JSON."""
        values.refresh()
        self._values = values if values.known[0] else None
        self._rpc = {field: new for field, new in rpc.items() if field[1] != new}

    def __bool__(self) -> bool:
        return bool(self._values or self._rpc)

    def headers(self, headers: Headers) -> Headers:
        if not (values := self._values):
            return headers
        raws = [value.encode("latin-1") for _, value in headers]
        if not search(b"\n".join(raws), values):
            return headers
        echoed = (b"".join(rewrite([raw], values, "text/plain")).decode("latin-1") for raw in raws)
        return tuple(zip((name for name, _ in headers), echoed, strict=True))

    def body(self, headers: Headers, chunks: Sequence[bytes]) -> list[bytes]:
        if self._rpc:
            chunks = splice(chunks, list(self._rpc_edits(b"".join(chunks).decode("latin-1"))))
        return (
            rewrite(chunks, self._values, header(headers, "content-type")) if self._values else list(chunks)
        )

    def _rpc_edits(self, text: str) -> Iterator[Edit[bytes]]:
        is_json = text.lstrip().startswith(("{", "["))
        for start, end in (
            [(0, len(text))] if is_json else [event.span() for event in _SSE_EVENT.finditer(text)]
        ):
            fields = [
                (scalar.path[1:] if scalar.path and isinstance(scalar.path[0], int) else scalar.path, scalar)
                for scalar in scalars(text, start, end)
                if not scalar.is_key and len(scalar.path) <= 4
            ]
            # A message with a method is the server's own request, under an id that the server chose.
            requests = {scalar.document for path, scalar in fields if path == ("method",)}
            for path, scalar in fields:
                if path in _RPC_FIELDS and not (path == ("id",) and scalar.document in requests):
                    first, last = scalar.start - scalar.quoted, scalar.end + scalar.quoted
                    if new := self._rpc.get((_RPC_FIELDS[path], text[first:last].encode("latin-1"))):
                        yield Edit(first, last, new)
