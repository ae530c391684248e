"""Finds words in a run's prompts, answers, arguments and ids.

A history is searched in the call that first sent it. An exported page searches the same index: see search.js.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self

import msgspec

from tapeline_store._run import Run

from ..._protocols.documents import parse
from ..decisions import turn_text
from ..envelopes import Explained

_MOST_READ, _BEFORE, _AFTER = 2**20, 30, 120
_ID_HEADER = re.compile(r"(?i)[-_]id$|^traceparent$|^idempotency-key$")


class Hit(NamedTuple):
    """Where a call holds the first word, and the text around it."""

    field: str
    excerpt: str


class TextIndex(msgspec.Struct, dict=True):
    """A run's texts, each once."""

    texts: list[str]
    #: By seq: the name of each of the call's fields, and the place of its text.
    calls: dict[int, list[tuple[str, int]]]

    @classmethod
    def of(cls, run: Run, calls: Iterable[Explained]) -> Self:
        places: dict[str, int] = {}
        fields = {
            call.envelope.seq: [
                (name, places.setdefault(text, len(places))) for name, text in _fields(run, call) if text
            ]
            for call in calls
        }
        return cls(list(places), fields)

    @cached_property
    def _lowered(self) -> list[str]:
        return [text.lower() for text in self.texts]

    def find(self, words: Sequence[str]) -> dict[int, Hit]:
        """The calls that hold all of the words, in any case."""
        first, *others = (self._places_of(word.lower()) for word in words)
        hits = {}
        for seq, fields in self.calls.items() if first else ():
            found = next((field for field in fields if field[1] in first), None)
            if found and all(any(place in other for _, place in fields) for other in others):
                text, at = self.texts[found[1]], first[found[1]]
                excerpt = "\u2026" * (at > _BEFORE) + text[max(at - _BEFORE, 0) : at + _AFTER]
                hits[seq] = Hit(found[0], " ".join(excerpt.split()))
        return hits

    def _places_of(self, word: str) -> dict[int, int]:
        """For each text that holds it, where. A number is not found inside a longer one."""
        before, after = r"(?<!\d)" * word.isdecimal(), r"(?!\d)" * word.isdecimal()
        search = re.compile(before + re.escape(word) + after).search
        found = ((place, search(text)) for place, text in enumerate(self._lowered) if word in text)
        return {place: match.start() for place, match in found if match}


def _fields(run: Run, call: Explained) -> Iterator[tuple[str, str]]:
    """Those that say most come first."""
    one, reading = call.envelope, call.reading
    step = run.by_seq[one.step]
    if reading and not call.is_statement:
        yield "answer", f"{call.answer} {one.error or ''}".strip()
        yield from (("arguments", f"{tool.name} {_json(tool.arguments)}") for tool in reading.calls)
        yield from (
            ("tool result" if turn.role == "tool" else "prompt", turn_text(turn)) for turn in reading.turns
        )
        yield "system prompt", reading.system
        yield "tools", _json(reading.tool_definitions)
        yield "parameters", _json(reading.params)
        calls = (*reading.calls, *(tool for turn in reading.turns for tool in turn.calls))
        answered = (turn.answers for turn in reading.turns)
        yield (
            "id",
            " ".join(
                [reading.response_id, reading.previous_id, *(tool.id for tool in calls), *answered]
            ).strip(),
        )
    else:
        yield "request", call.input if call.is_statement else _body(run, one.context_ref or "")
    if one.seq == step.seq:
        if not reading or call.is_statement or call.has_bad_status:
            yield "response", "" if step.is_duplex else _body(run, step.end.body)
        headers = (*step.request.headers, *(step.head.headers if step.head else ()))
        yield "header", "\n".join(f"{name}: {value}" for name, value in headers if _ID_HEADER.search(name))
    yield from (
        ("address", call.request),
        ("agent", one.agent_id),
        ("model", one.model.name if one.model else ""),
    )


def _body(run: Run, digest: str) -> str:
    data = b""
    for piece in run.bodies.read(digest) if digest else ():
        if len(data := data + piece) > _MOST_READ:
            break
    # JSON is written anew, so that a word is found however it was escaped.
    return (
        ""
        if b"\0" in data
        else (b"\\u" in data and _json(parse(data))) or data[:_MOST_READ].decode(errors="replace")
    )


def _json(value: object) -> str:
    with suppress(UnicodeError):
        return msgspec.json.encode(value).decode() if value else ""
    return ""
