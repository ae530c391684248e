"""Finds words in a run's prompts, answers, arguments and ids.

A history is searched in the call that first sent it. An exported page searches the same index: see search.js.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import msgspec

from tapeline_store._run import Run

from ..._conversations import text
from ..._matching.slots import as_text
from ..._providers.reading import Part
from ..decisions import call_text
from ..envelopes import Explained

_MOST_READ, _BEFORE, _AFTER = 2**20, 20, 120
_ID_HEADER = re.compile(r"(?i)[-_]id$|^traceparent$|^idempotency-key$")


class Hit(NamedTuple):
    """Where a call holds the first word, and the text around it."""

    field: str
    excerpt: str


class TextIndex(msgspec.Struct, dict=True):
    """A run's texts, each once, with all white space as single spaces."""

    texts: list[str]
    #: By seq: the name of each of the call's fields, and the place of its text.
    calls: dict[int, list[tuple[str, int]]]

    @classmethod
    def of(cls, run: Run, calls: Iterable[Explained]) -> Self:
        places: dict[str, int] = {}
        spaced = lru_cache(64)(lambda said: " ".join(said.split()))  # a system prompt comes with each call
        fields = {
            call.envelope.seq: [
                (name, places.setdefault(spaced(said), len(places)))
                for name, said in _fields(run, call)
                if said and not said.isspace()
            ]
            for call in calls
        }
        return cls(list(places), fields)

    @cached_property
    def _lowered(self) -> list[str]:
        return [one.lower() for one in self.texts]

    def find(self, words: Sequence[str]) -> dict[int, Hit]:
        """The calls that hold all of the words, in any case."""
        first, *others = (self._places_of(word.lower()) for word in words)
        hits = {}
        for seq, fields in self.calls.items() if first else ():
            found = next((field for field in fields if field[1] in first), None)
            if found and all(any(place in other for _, place in fields) for other in others):
                whole, at = self.texts[found[1]], first[found[1]]
                excerpt = "\u2026" * (at > _BEFORE) + whole[max(at - _BEFORE, 0) : at + _AFTER]
                hits[seq] = Hit(found[0], excerpt)
        return hits

    def _places_of(self, word: str) -> dict[int, int]:
        """For each text that holds it, where. A number is not found inside a longer one."""
        before, after = r"(?<!\d)" * word.isdecimal(), r"(?!\d)" * word.isdecimal()
        search = re.compile(before + re.escape(word) + after).search
        found = ((place, search(one)) for place, one in enumerate(self._lowered) if word in one)
        return {place: match.start() for place, match in found if match}


def _fields(run: Run, call: Explained) -> Iterator[tuple[str, str]]:
    """Those that say most come first."""
    one, reading = call.envelope, call.reading
    step, is_whole_step = run.by_seq[one.step], one.seq == one.step
    if reading and not call.is_statement:
        yield "answer", f"{reading.text} {one.error or ''}"
        yield from (("arguments", _values({tool.name: tool.arguments})) for tool in reading.calls)
        yield from ((part.kind.replace("opaque", "answer"), part.text) for part in reading.parts)
        for turn in reading.turns:
            said = (turn.text, *(part.text for part in turn.parts), *map(call_text, turn.calls))
            yield "tool result" if turn.role == "tool" else "prompt", " ".join(said)
        yield "system prompt", reading.system
        yield from (("tools", _json(reading.tool_definitions)), ("parameters", _json(reading.params)))
        calls = (*reading.calls, *(tool for turn in reading.turns for tool in turn.calls))
        answered = (turn.answers for turn in reading.turns)
        yield (
            "id",
            " ".join([reading.response_id, reading.previous_id, *(one.id for one in calls), *answered]),
        )
    # What no reader took apart, such as a provider's own tools' results, is found in the traffic itself.
    is_read = bool(reading) and not call.is_statement
    if is_whole_step and (not is_read or _has_more(one.context_parts)):
        yield "request", call.input if call.is_statement else _leaves(text.asked(run, step))
    if is_whole_step and (not is_read or _has_more(one.output_parts) or call.has_bad_status):
        yield "response", call.output if call.is_statement else _leaves(text.answered(run, step))
    if is_whole_step:
        headers = (*step.request.headers, *(step.head.headers if step.head else ()))
        yield "header", " ".join(f"{name}: {value}" for name, value in headers if _ID_HEADER.search(name))
        yield "failure", step.end.detail
    yield from (("address", call.request), ("agent", one.agent_id))
    yield "model", one.model.name if one.model else ""


def _has_more(parts: Iterable[Part]) -> bool:
    return any(part.kind in ("opaque", "document") for part in parts)


def _leaves(found: Iterable[text.Leaf]) -> str:
    return " ".join(f"{name}: {value}".removeprefix(": ") for name, value in dict.fromkeys(found))[
        :_MOST_READ
    ]


def _values(value: object) -> str:
    """With no escapes, so that a word is found as it reads."""
    if isinstance(value, dict):
        return " ".join(f"{name}: {_values(item)}" for name, item in value.items())
    return " ".join(map(_values, value)) if isinstance(value, list) else as_text(value)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode() if value else ""
