"""One call as people read it: a model's turns and their parts, a statement's rows, or a caller's turn."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, islice
from typing import Any

import msgspec
from msgspec.structs import asdict

from tapeline_store._run import Run

from ..._protocols import databases
from ..._protocols.documents import documents, strings_in
from ..._protocols.pictures import pictures
from ..._protocols.statements import shown
from ..._providers.reading import Part, ToolCall, Turn
from ..calls import call_at, message_answers
from ..envelopes import Explained
from .replays import as_text

_MOST_ROWS, _LONGEST_CELL, _LONGEST_BODY = 200, 2000, 2**18
_TEXT_FIELDS = ("text", "content", "delta")
#: Of base64, for one step. The newest pictures are kept.
_MOST_SHOWN = 2**24


def conversation(run: Run, call: Explained) -> dict[str, Any] | None:
    one = call.envelope
    if run.by_seq[one.step].request.inbound:
        return _with_a_caller(run, call)
    if not (call.reading or one.tool):
        return None
    read = call_at(run, one.step, one.seq)
    blocks = _Blocks([read.request, _answer_documents(run, call)])
    if one.tool:
        asked = Turn("statement", call.input) if call.is_statement else Turn("call", calls=(one.tool,))
        answer = Turn("tool", call.output, parts=one.output_parts, failed=call.outcome == "failed")
        table = _table(run, call) if call.is_statement else None
        return {"turns": [blocks.turn(asked)], "known": 0, "answer": blocks.turn(answer), "table": table}
    whole = read.reading
    assert whole
    return {
        "system": whole.system,
        "opening": whole.system and blocks.turn(Turn("system", whole.system)),
        "tools": whole.tools,
        "toolDefinitions": as_text(whole.tool_definitions) if whole.tool_definitions else None,
        "params": as_text(whole.params) if whole.params else None,
        "stop": whole.stop,
        "responseId": whole.response_id,
        "answer": blocks.answer(Turn("assistant", whole.text, whole.calls, parts=whole.parts)),
        "turns": list(map(blocks.turn, reversed(whole.turns)))[::-1],
        "known": len(whole.turns) - len(call.new_turns),
    }


def _with_a_caller(run: Run, call: Explained) -> dict[str, Any] | None:
    step = run.by_seq[call.envelope.step]
    if step.is_duplex or step.size > _LONGEST_BODY:
        return None
    bodies = run.body(step.request.body), run.body(step.end.body)
    if any(b"\0" in body or len(body) > _LONGEST_BODY for body in bodies):
        return None
    asked, reply = (_indented(body).decode(errors="backslashreplace") for body in bodies)
    turn = _Blocks([None]).turn
    request = Turn("request", f"{call.request}\n{asked}".strip())
    return {"turns": [turn(request)], "known": 0, "answer": turn(Turn("reply", reply))}


def _indented(body: bytes) -> bytes:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.format(body)
    return body


class _Blocks:
    """A reader joins a message's texts, and only names its pictures. This finds both again in the traffic."""

    def __init__(self, traffic: list[Any]) -> None:
        self._pictures = {one.hash: one for one in pictures(traffic)}
        # A model's own text may be split in mid-sentence, to hold a citation. So only the request is read.
        self._ends = {"".join(texts): list(accumulate(map(len, texts))) for texts in _text_lists(traffic[0])}
        self._answer = traffic[1:]
        self._room = _MOST_SHOWN

    def turn(self, turn: Turn) -> dict[str, Any]:
        """With `blocks`: its texts, parts and tool calls in their order."""
        ends = self._ends.get(turn.text, ()) if turn.role != "assistant" else ()
        return self._in_blocks(turn, [(_usual_place(turn, one), one) for one in _items(turn)], ends)

    def answer(self, turn: Turn) -> dict[str, Any]:
        """Each part and call goes where the response first names it."""
        placed: list[tuple[int, Part | ToolCall]] = []
        at, waiting = 0, _items(turn)
        for name, value in strings_in(self._answer):
            if name in _TEXT_FIELDS and turn.text.startswith(value, at):
                at += len(value)
            elif found := next((one for one in waiting if _is_named(one, name, value)), None):
                placed.append((at, waiting.pop(waiting.index(found))))
        return self._in_blocks(turn, placed + [(_usual_place(turn, one), one) for one in waiting], ())

    def _in_blocks(
        self, turn: Turn, placed: list[tuple[int, Part | ToolCall]], ends: Iterable[int]
    ) -> dict[str, Any]:
        blocks: list[dict[str, Any]] = []
        start = 0
        for end in sorted({*(place for place, _ in placed), *ends, len(turn.text)}):
            blocks += [{"text": turn.text[start:end]}] * (end > start)
            blocks += (self._block(one) for place, one in placed if place == end)
            start = end
        calls = [block for block in blocks if block.get("kind") == "call"]
        return {**asdict(turn), "calls": calls, "blocks": blocks}

    def _block(self, one: Part | ToolCall) -> dict[str, Any]:
        if isinstance(one, ToolCall):
            return {"kind": "call", "name": one.name, "id": one.id, "arguments": as_text(one.arguments)}
        return {**asdict(one), "source": self._source(one.picture)}

    def _source(self, hash: str) -> str | None:
        picture = self._pictures.get(hash)
        if not picture or len(picture.base64) > self._room:
            return None
        self._room -= len(picture.base64)
        return picture.data_url


def _items(turn: Turn) -> list[Part | ToolCall]:
    return [*turn.parts, *turn.calls]


def _usual_place(turn: Turn, item: Part | ToolCall) -> int:
    """Thoughts come before the text, and the rest after it unless a reader said where."""
    if isinstance(item, ToolCall) or item.at is None:
        return 0 if isinstance(item, Part) and item.kind == "thinking" else len(turn.text)
    return item.at


def _is_named(item: Part | ToolCall, field: str, value: str) -> bool:
    if isinstance(item, ToolCall):
        return value == item.id if item.id else (field, value) == ("name", item.name)
    return (field, value) == ("type", item.type)


def _text_lists(value: Any) -> Iterator[list[str]]:
    if isinstance(value, list):
        texts = [one["text"] for one in value if isinstance(one, dict) and isinstance(one.get("text"), str)]
        yield from [texts] * (len(texts) > 1)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _text_lists(item)


def _answer_documents(run: Run, call: Explained) -> list[Any]:
    one, step = call.envelope, run.by_seq[call.envelope.step]
    if not (one.output_parts or (one.decision and one.decision.tool_calls and one.decision.text)):
        return []
    if step.is_duplex:
        return [document for _, document in message_answers(run, step)[one.seq]]
    return documents(run.body(step.end.body))


def _table(run: Run, call: Explained) -> dict[str, Any] | None:
    every = (row for row in databases.rows_of(run, run.by_seq[call.envelope.step]) if isinstance(row, dict))
    if not (rows := list(islice(every, _MOST_ROWS))):
        return None
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [
        [None if row.get(name) is None else shown(row[name])[:_LONGEST_CELL] for name in columns]
        for row in rows
    ]
    return {"columns": columns, "rows": cells, "count": len(rows) + sum(1 for _ in every)}
