"""Writes the live client's values back into a recorded response, where it repeats the recorded ones."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tapeline_store._events import Headers, header

from .._text.edits import Edit, splice
from .._text.jsonscan import scalars
from .._text.rewriter import rewrite
from .._text.rules import Detector, Rules, literal
from .._text.selectors import Path

#: A shorter value would be found where it is not meant.
_SHORTEST_ECHO = 8
_SSE_EVENT = re.compile(r"^data:.*(?:\ndata:.*)*", re.MULTILINE)
#: Where a server's message repeats an id of the client's, and which of the client's it is.
_RPC_FIELDS: dict[Path, str] = {
    ("id",): "id",
    ("params", "requestId"): "id",
    ("params", "progressToken"): "progressToken",
    ("params", "_meta", "io.modelcontextprotocol/subscriptionId"): "id",
}


class Echo(Rules):
    def __init__(self, values: Mapping[str, str], rpc: Mapping[tuple[str, bytes], bytes]) -> None:
        """Both map recorded to live. `rpc` is keyed by field name too, and holds JSON."""
        self._values = {old: new for old, new in values.items() if old != new and len(old) >= _SHORTEST_ECHO}
        self._detectors = [literal("echo", value) for value in self._values]
        self._rpc = {field: new for field, new in rpc.items() if field[1] != new}

    def __bool__(self) -> bool:
        return bool(self._values or self._rpc)

    def detectors(self) -> Sequence[Detector]:
        return self._detectors

    def replacement(self, kind: str, value: str) -> str:
        return self._values.get(value, value)

    def headers(self, headers: Headers) -> Headers:
        def echoed(value: str) -> str:
            return b"".join(rewrite([value.encode("latin-1")], self, "text/plain")).decode("latin-1")

        return tuple((name, echoed(value)) for name, value in headers) if self._values else headers

    def body(self, headers: Headers, chunks: Sequence[bytes]) -> list[bytes]:
        if self._rpc:
            chunks = splice(chunks, list(self._rpc_edits(b"".join(chunks).decode("latin-1"))))
        return rewrite(chunks, self, header(headers, "content-type")) if self._values else list(chunks)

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
