"""Compares the answers to two paired calls, and learns from them what each run was served."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tapeline_store._events import Chunk, header
from tapeline_store._run import Run, Step

from ..._matching import changes
from ..._matching.document import canonical, document
from ..._matching.replies import reply_url
from ..._protocols import jsonrpc
from ..._protocols.call import Call
from ..._protocols.documents import documents, strings_in
from ..._protocols.replies import Parts
from ..._providers.endings import ending
from ..._providers.reading import Reading, ToolCall, Turn
from ..._text.hunks import cut, hunks
from ..calls import message_answers
from ..decisions import call_key, decide, turn_text
from ..envelopes import Explained
from .difference import MOST_HUNKS, Difference, DifferenceKind, Hunk, hunks_of, of_hunks
from .equivalence import URL_SAFE, Equivalence
from .pairing import Compared

#: The fields of a model's answer that a client sends back as they came.
_SENT_BACK = re.compile(r"(?i)id$|signature|encrypted|^data$|^ur[il]$")
_ID = re.compile(r"(?=\S*\d)\S{6,}")
#: A shorter answer would be found in later requests where it is not meant.
_SHORTEST_QUOTE = 12
_MOST_READ = 2**24


class Answers:
    """Compares pairs of answers. `found` has what differs, each after the seq at which A had it."""

    def __init__(self, same: Equivalence) -> None:
        self.found: list[tuple[int, Difference]] = []
        self._same = same
        #: Of the model's answers that differ, or that one run lacks: their texts and their calls.
        self._texts: set[str] = set()
        self._calls: set[str] = set()
        #: The pieces of answers that were streamed in other sizes. Gemini's SDK keeps a turn for each.
        self._pieces: set[str] = set()
        self._drifts: set[tuple[str, ...]] = set()

    def has_differed(self, turn: Turn) -> bool:
        """Whether a turn of a history is an answer whose difference is shown where it was given."""
        text = turn.text.strip()
        is_a_piece = turn.text in self._pieces and not turn.calls
        return turn.role == "assistant" and (
            is_a_piece
            or (
                bool(self._texts)
                and (text in self._texts or any(text in whole for whole in self._texts))
                and self._calls.issuperset(map(call_key, turn.calls))
            )
        )

    def note(self, call: Explained) -> None:
        if call.envelope.model and call.reading:
            self._note(call.reading)

    def compare(self, a: Compared, b: Compared) -> None:
        old, new = a.call, b.call
        if old.envelope.model and new.envelope.model and old.reading and new.reading:
            self._compare_snapshots(old, new)
            self._learn_ids(a, b)
            found = self._compare_readings(old, new, old.reading, new.reading)
        else:
            hunks = [hunk for change in self._changes(a, b) for hunk in _hunks(change)]
            sides = old.envelope.agent_id, old.envelope.seq, new.envelope.seq
            found = of_hunks("tool_answer", *sides, hunks) if hunks else None
        self.found += [(old.envelope.delivered_seq, found)] if found else []
        self._same.note_answer(a.step)

    def _compare_snapshots(self, a: Explained, b: Explained) -> None:
        old, new = a.envelope.model, b.envelope.model
        assert old and new
        if old.name == new.name and old.snapshot and new.snapshot and old.snapshot != new.snapshot:
            kind: DifferenceKind = "model" if a.is_redirected or b.is_redirected else "drift"
            if (name := (a.envelope.agent_id, old.snapshot, new.snapshot)) not in self._drifts:
                self._drifts.add(name)
                self.found.append((a.envelope.seq, _between(kind, a, b, old.snapshot, new.snapshot)))

    def _compare_readings(
        self, a: Explained, b: Explained, old: Reading, given: Reading
    ) -> Difference | None:
        new = self._respelled(a.envelope.seq, old, given)
        # Calls made together have no order, but a history repeats them in the one that they came in.
        if _said(old, thinking=True) != _said(new, thinking=True) or _keys(old) != _keys(given):
            self._note(old, given, new)
            if min(len(old.text), len(given.text)) >= _SHORTEST_QUOTE and old.text != new.text:
                self._same.served.learn(old.text, given.text)
        before, after = decide(old), decide(new)
        if (a.failed or b.failed) and (a.status, a.failed) != (b.status, b.failed):
            return _between("failure", a, b, a.summary, b.summary)
        if (before and before.key, a.status) != (after and after.key, b.status):
            old_words, new_words, shown = (
                one.in_full if one else "" for one in (before, after, decide(given))
            )
            found = _between("decision", a, b, old_words or a.summary, shown or b.summary)
            return _with_hunks(found, old_words, new_words)
        for kind, thinking in _WORDINGS:
            texts = _said(old, thinking=thinking), _said(new, thinking=thinking)
            if texts[0] != texts[1]:
                return _with_hunks(_between(kind, a, b, texts[0], _said(given, thinking=thinking)), *texts)
        is_reordered = _keys(old) != _keys(given) and sorted(_keys(old)) == sorted(_keys(given))
        return _between("call_order", a, b, a.summary, b.summary) if is_reordered else None

    def _respelled(self, seq: int, old: Reading, new: Reading) -> Reading:
        def outline(one: Reading) -> dict[str, Any]:
            calls = sorted(one.calls, key=call_key)
            return {"text": one.text, "calls": [{"type": c.name, "arguments": c.arguments} for c in calls]}

        said = self._same.answers(seq, outline(old), outline(new))
        calls = tuple(ToolCall(one["type"], one["arguments"]) for one in said["calls"])
        return replace(new, text=said["text"], calls=calls)

    def _note(self, *readings: Reading) -> None:
        for one in readings:
            self._texts.add(one.text.strip())
            self._calls.update(map(call_key, one.calls))

    def _learn_ids(self, a: Compared, b: Compared) -> None:
        fields: list[dict[str, dict[str, None]]] = [{}, {}]
        pieces: list[list[str]] = [[], []]
        for found, texts, one in zip(fields, pieces, (a, b), strict=True):
            for name, value in strings_in(_documents(one)):
                texts += [value] * (name == "text")
                if _SENT_BACK.search(name) and _ID.fullmatch(value):
                    found.setdefault(name, {})[value] = None
        if pieces[0] != pieces[1] and max(map(len, pieces)) > 1:
            self._pieces.update(*pieces)
        for name, olds in fields[0].items():
            for old, new in zip(olds, fields[1].get(name, ()), strict=False):
                self._same.served.learn(old, new)
                if (recoded := new.translate(URL_SAFE)) != new:
                    self._same.served.learn(old.translate(URL_SAFE), recoded)
        assert a.call.reading and b.call.reading
        self._same.served.learn(a.call.reading.response_id, b.call.reading.response_id)
        calls = (sorted(reading.calls, key=call_key) for reading in (a.call.reading, b.call.reading))
        for before, after in zip(*calls, strict=False):
            self._same.served.learn(before.id, after.id)

    def _changes(self, a: Compared, b: Compared) -> list[changes.Difference]:
        seq = a.call.envelope.seq
        if a.call.is_statement:
            texts = (one.answer if one.status else "[no answer]" for one in (a.call, b.call))
            return self._same.answer_differences(seq, *({"": text} for text in texts))
        old, new = (_outline(one) for one in (a, b))
        if a.step.request.inbound:  # the reply is the program's own, so the rules for requests hold for it
            replies = (
                Call(one.step.request.method, reply_url(one.step), (), canonical(part))
                for one, side in ((a, old), (b, new))
                for part in _parts(side)
            )
            old["body"], new["body"] = self._without_slots(seq, list(replies), len(_parts(old)))
        found = self._same.answer_differences(seq, old, new)
        for one in found:
            if all(isinstance(side, str) and _ID.fullmatch(side) for side in (one.recorded, one.live)):
                self._same.served.learn(one.recorded, one.live)
        return found

    def _without_slots(self, seq: int, parts: list[Call], split: int) -> tuple[Any, Any]:
        olds, news = (
            [self._same.slotter.take(one)[0].body for one in side] for side in (parts[:split], parts[split:])
        )
        for old, new in zip(parts[:split], parts[split:], strict=False):
            self._same.requests(seq, old, new)  # this binds what the service invented
        return (olds[0], news[0]) if len(olds) == len(news) == 1 else (olds, news)


_WORDINGS: tuple[tuple[DifferenceKind, bool], ...] = (("reworded", False), ("thinking", True))


def _between(kind: DifferenceKind, a: Explained, b: Explained, before: str, after: str) -> Difference:
    question = b.question if kind in ("decision", "reworded") else ""
    return Difference(
        kind, a.envelope.agent_id, a.envelope.seq, b.envelope.seq, before, after, question=question
    )


def _with_hunks(found: Difference, old: str, new: str) -> Difference:
    """Only for long texts that have something in common. Others are best read whole."""
    every = hunks(old, new) if (cut(old), cut(new)) != (old, new) else []
    kept = tuple(Hunk("", *pair) for pair in every[:MOST_HUNKS])
    return replace(found, hunks=kept, more=len(every) - len(kept))


def _said(reading: Reading, *, thinking: bool) -> str:
    """Thoughts count by their words, since their signature is new each time."""
    thoughts = "".join(part.text for part in reading.parts if thinking and part.kind == "thinking")
    parts = tuple(part for part in reading.parts if part.kind != "thinking")
    return f"[thinking: {thoughts}] " * bool(thoughts) + turn_text(Turn("", reading.text, parts=parts))


def _keys(reading: Reading) -> list[str]:
    return list(map(call_key, reading.calls))


def _hunks(change: changes.Difference) -> Iterator[Hunk]:
    field, *rest = change.path
    if field == "body":
        return hunks_of(change._replace(path=tuple(rest)))
    return (replace(hunk, path=str(field)) for hunk in hunks_of(change))


def _outline(one: Compared) -> dict[str, Any]:
    """An answer as JSON, whatever its chunks were."""
    run, step = one.run, one.step
    if one.call.envelope.seq != step.seq:
        return {"body": _alone(list(map(_without_rpc_id, _documents(one))))}
    if step.is_duplex:
        answers = {chunk.seq for some in message_answers(run, step).values() for chunk, _ in some}
        told = (
            data
            for event, data in run.exchanged(step)
            if isinstance(event, Chunk) and event.seq not in answers
        )
        return {"status": 101, "body": list(map(_value, told))}
    head = step.head
    place = {"location": header(head.headers, "location")} if head else {}
    return {"status": head and head.status, "ending": ending(run, step), **place, "body": _body(run, step)}


def _body(run: Run, step: Step) -> Any:
    if not step.head or step.size > _MOST_READ:
        return {"bytes": step.size, "sha256": step.end.body} if step.size else ""
    parts = Parts(step.head.headers)
    values = list(map(_value, parts.feed(run.body(step.end.body)) + parts.rest()))
    return values if parts.is_stream else values[0]


def _value(data: bytes) -> Any:
    if b"\0" in data:
        return {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    value = document(Call("POST", "http://answer/", (), data), ()).body
    if isinstance(value, dict) and jsonrpc.is_message(
        value.get("data")
    ):  # in an event, whose id is the server's
        return _without_rpc_id(value["data"])
    return _without_rpc_id(value)


def _without_rpc_id(value: Any) -> Any:
    if not jsonrpc.is_message(value):
        return value
    params = value.get("params")
    if isinstance(params, dict) and "progressToken" in params:
        value = {**value, "params": {**params, "progressToken": None}}
    return {name: item for name, item in value.items() if name != "id"}


def _alone(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _parts(outline: dict[str, Any]) -> list[Any]:
    return outline["body"] if isinstance(outline["body"], list) else [outline["body"]]


def _documents(one: Compared) -> list[Any]:
    if one.call.envelope.seq != one.step.seq:
        return [found for _, found in one.answers]
    return documents(one.run.body(one.step.end.body)) if one.step.size < _MOST_READ else []
