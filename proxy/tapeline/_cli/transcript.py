"""One model or tool call, as the conversation that it was."""

import json
from collections.abc import Iterable, Iterator
from textwrap import indent

import click
from msgspec.structs import replace

from tapeline_addons._explaining.calls import call_at
from tapeline_addons._explaining.decisions import turn_text
from tapeline_addons._explaining.envelopes import Explained
from tapeline_addons._providers.reading import Turn
from tapeline_store._run import Run

from .._terminal import inert

#: A longer parameter gets a line of its own.
_LONGEST_INLINE = 40


def print_conversation(run: Run, call: Explained) -> None:
    click.echo(inert("\n".join(_lines(run, call))))


def _lines(run: Run, call: Explained) -> Iterator[str]:
    one = call.envelope
    yield f"step {one.seq}, {one.agent_id}: {call.request}"
    long = {name: value for name, value in one.params.items() if len(str(value)) > _LONGEST_INLINE}
    if model := one.model:
        answered = f", answered by {model.snapshot}" if model.snapshot not in (None, model.name) else ""
        tokens = f"; {one.usage}" if one.usage else ""
        params = "".join(f"; {name} {value}" for name, value in one.params.items() if name not in long)
        yield f"{model.name} ({'pinned' if model.pinned else 'not pinned'}{answered}){params}{tokens}"
    if one.inbound:
        yield "heard: " + ", then ".join(f"step {link.seq} from {link.sender}" for link in one.inbound)
    if call.is_statement:
        yield from _section("statement", [call.input])
        yield from _section("failed" if call.failed else "answer", [call.output or "[none]"])
        return
    whole = call_at(run, one.step, one.seq).reading
    assert whole
    known = len(whole.turns) - len(call.new_turns)
    if long:
        yield from _section("parameters", (f"{name} {_json(value)}" for name, value in long.items()))
    if whole.tool_definitions:
        yield from _section("tools", map(_json, whole.tool_definitions))
    if whole.system:
        yield from _turn("system", Turn("system", whole.system))
    for place, turn in enumerate(whole.turns):
        notes = ", ".join(filter(None, [turn.speaker, "new" * (0 < known <= place)]))
        yield from _turn(f"{turn.role} ({notes})" if notes else turn.role, replace(turn, speaker=""))
    if one.tool:
        yield from _turn("call", Turn("", calls=(one.tool,)))
    title = {"refusal": "answer (refused)", "cut_off": "answer (cut off)"}.get(whole.stop, "answer")
    answer = Turn("", whole.text, () if one.tool else whole.calls, parts=whole.parts)
    if turn_text(answer) or not call.failed:
        yield from _turn(title, answer)
    if call.failed:
        status = f"status {call.status}: --raw has the response" if call.has_bad_status else ""
        yield from _section("failed", filter(None, [whole.error, status]))


def _turn(title: str, turn: Turn) -> Iterator[str]:
    return _section(title, [turn_text(turn, "\n")])


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield f"\n{title}:"
    yield indent("\n".join(lines), "  ")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
