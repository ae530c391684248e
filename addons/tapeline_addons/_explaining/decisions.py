"""What a model decided, and a key that is the same when only ids or wording differ."""

import hashlib
import json
import re
from typing import Any, Literal

import msgspec

from .._protocols.documents import parse
from .._providers.reading import Part, Reading, ToolCall, Turn

_HANDOFF = re.compile(r"(?:transfer|handoff|hand_off|delegate)_to_(\w+)")
_PROVIDER_ID = re.compile(r"\b(?:call|toolu|tooluse|msg|resp|fc|pyd_ai)_[\w-]{8,}")
#: A reply that opens like this is a verdict, whatever it goes on to say.
_VERDICT = re.compile(
    r"\W*(?:([A-Z][A-Z_]{2,})(?=\W*$|[*_]*[:.,!\n]| [-\u2013\u2014])"
    r"|(?i:(yes|no|true|false|approved?|reject(?:ed)?))\s*(?:$|[:.,!\n*]))"
)
#: A word under such a label, as in "Verdict: REJECT", or all of a line of a ReAct loop.
_LABELLED = re.compile(
    r"(?im)^[-*_#> ]*(?:(?:final )?(?:verdict|decision|label|category|classification|route|score)"
    r"[*_]*:[*_ ]*([\w-]+)"
    r"|action(?: input)?[*_]*: *(\S.*))"
)
_FENCED = re.compile(r"(?s)```(?:json)?\s*([\[{].*?)```")
#: Fields of an answer in JSON that a program carries out, however many words they have.
_TO_BE_RUN = re.compile(r"(?i)sql|query|command|cmd|code|script|action|expression|path|url|patch|arg")
#: Scripts that have no spaces between their words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
#: Text of more words than this is prose.
_MOST_WORDS = 3
_MOST_SEARCHED = 2**16
_STOPS = {"refusal": "refused", "cut_off": "cut off"}


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """What a model chose to do in one call. Two decisions are the same if their keys are."""

    kind: Literal["tool_calls", "handoff", "message"]
    key: str
    tool_calls: tuple[ToolCall, ...]
    handoff: str | None
    text: str
    #: `refusal` or `cut_off`, if the answer did not end as it should.
    stop: str | None = None
    #: What it answered with, where that was neither text nor a tool call. Otherwise only its statuses.
    parts: tuple[Part, ...] = ()

    def __str__(self) -> str:
        # The stop and the statuses come first, so that they show where the line is cut.
        stop = [f"{_STOPS[self.stop]}:"] if self.stop else []
        return " ".join([*stop, *(str(part) for part in self.parts if part.is_status), self._action()])

    @property
    def in_full(self) -> str:
        """With what it said beside its tool calls."""
        said = json.dumps(self.text, ensure_ascii=False)
        return f"{said} {self}" if self.text and self.tool_calls else str(self)

    def _action(self) -> str:
        if self.handoff:
            return f"hand off to {self.handoff}"
        made = ", ".join(
            [*map(call_text, self.tool_calls), *(str(part) for part in self.parts if not part.is_status)]
        )
        return made or json.dumps(self.text, ensure_ascii=False)


def decide(reading: Reading) -> Decision | None:
    """None if the call failed, even after part of an answer, or if nothing came back."""
    is_plain = bool(reading.calls or reading.text)
    parts = tuple(part for part in reading.parts if (part.is_status if is_plain else part.kind != "thinking"))
    if reading.error or not (is_plain or parts or reading.stop):
        return None
    handoff = next((found[1] for call in reading.calls if (found := _HANDOFF.fullmatch(call.name))), None)
    # Calls made together have no order.
    action = sorted(map(call_key, reading.calls))
    # One picture is as good as another, like prose. What is unread may be an action, so all of it counts.
    made = [part.hash if part.kind == "opaque" else part.kind for part in parts]
    key: object = action or ({"parts": made} if made and not is_plain else {"message": _gist(reading.text)})
    if made and is_plain:
        key = [key, sorted(made)]
    if reading.stop:
        key = {reading.stop: action if reading.stop == "refusal" else key}
    return Decision(
        kind="handoff" if handoff else "tool_calls" if action else "message",
        key=short_hash(key),
        tool_calls=reading.calls,
        handoff=handoff,
        text=reading.text,
        stop=reading.stop or None,
        parts=parts,
    )


def call_key(call: ToolCall) -> str:
    """The same for two calls that differ only in ids."""
    return _PROVIDER_ID.sub("", stable_text([call.name, _with_whole_numbers(call.arguments)]))


def call_text(call: ToolCall) -> str:
    fields = call.arguments.items() if isinstance(call.arguments, dict) else [("", call.arguments)]
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}".removeprefix("=") for name, value in fields)
    return f"{call.name}({', '.join(pairs)})"


def turn_text(turn: Turn, between: str = " ") -> str:
    """All that a turn holds but its ids."""
    said, start = [f"{turn.speaker}:" if turn.speaker else "", "[failed]" * turn.failed], 0
    for part in turn.parts:
        if part.at is not None:
            said += [turn.text[start : part.at], str(part)]
            start = part.at
    said += [turn.text[start:], *(str(part) for part in turn.parts if part.at is None)]
    said += map(call_text, turn.calls)
    return between.join(filter(None, said))


def stable_text(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value), sort_keys=True)


def short_hash(value: Any) -> str:
    return hashlib.sha256(stable_text(value).encode()).hexdigest()[:16]


def _gist(text: str) -> Any:
    """What a program could branch on: JSON less its prose, a verdict, an action, or a very short reply."""
    documents = (
        parse(one.encode(errors="replace")) for one in (text, *_FENCED.findall(text[:_MOST_SEARCHED]))
    )
    if found := [_without_prose(one) for one in documents if isinstance(one, dict | list)]:
        return found
    if verdict := _VERDICT.match(text):
        return (verdict[1] or verdict[2]).lower()
    if labelled := _LABELLED.findall(text):
        return [_plain(word or line) for word, line in labelled]
    return None if _is_prose(text) else _plain(text)


def _plain(text: str) -> str:
    return " ".join(text.lower().split()).strip(" .!,*_`\"'\u3002")


def _is_prose(text: str) -> bool:
    return len(text.split()) + len(_UNSPACED.findall(text)) // 2 > _MOST_WORDS


def _without_prose(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {field: _without_prose(item, field) for field, item in value.items()}
    if isinstance(value, list):
        return [_without_prose(item, name) for item in value]
    return None if isinstance(value, str) and _is_prose(value) and not _TO_BE_RUN.search(name) else value


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
