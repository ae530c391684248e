"""Sorts the changes between two requests by what they are changes of, and says each only once."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ..._matching import changes
from ..._matching.document import Document, canonical
from ..._protocols import jsonrpc
from ..._protocols.call import Call
from ..._providers import identify, read
from ..._providers.reading import Reading, Traffic, Turn
from ..._text.alignment import align_items
from ..._text.hunks import changed_words
from ..._text.selectors import Path
from ..calls import call_at, message_answers
from ..decisions import turn_text
from .answers import Answers
from .difference import Difference, DifferenceKind, Hunk, hunks_of, of_hunks
from .equivalence import Equivalence
from .pairing import Compared

type _Sorted = tuple[DifferenceKind, changes.Difference, str]

#: Past this many, a call's changes are not asked what they belong to.
_MOST_SORTED = 500
_changed_words = lru_cache(64)(changed_words)


class Requests:
    """Compares pairs of requests. `found` has what differs, each after the seq of its call in A."""

    def __init__(self, same: Equivalence, answers: Answers) -> None:
        self.found: list[tuple[int, Difference]] = []
        self._same, self._answers = same, answers
        #: For each change: where in `found` it was shown.
        self._shown: dict[Hashable, int] = {}
        self._kinds: dict[Hashable, tuple[DifferenceKind, str] | None] = {}

    def compare(self, a: Compared, b: Compared) -> None:
        one = a.call.envelope
        news: dict[DifferenceKind, dict[Hashable, list[Hunk]]] = {}
        repeated = set()
        for kind, change, path in self._changes(a, b):
            if (name := _name(one.agent_id, kind, change)) in self._shown:
                repeated.add(self._shown[name])
            else:
                news.setdefault(kind, {}).setdefault(name, []).extend(hunks_of(change, path))
        for at in repeated:
            place, first = self.found[at]
            self.found[at] = place, replace(first, repeats=first.repeats + 1)
        for kind, named in news.items():
            self._shown |= dict.fromkeys(named, len(self.found))
            hunks = (hunk for some in named.values() for hunk in some)
            found = of_hunks(kind, one.agent_id, one.seq, b.call.envelope.seq, hunks)
            if a.call.is_statement and a.call.input != b.call.input:
                found = replace(found, a=a.call.input, b=b.call.input)
            self.found.append((one.seq, found))

    def _changes(self, a: Compared, b: Compared) -> Iterator[_Sorted]:
        seq, old, new = a.call.envelope.seq, a.request, b.request
        is_model = a.call.envelope.model and b.call.envelope.model
        if is_model and old.url != new.url and _api(a) is not _api(b):
            before, after = (one.url.split("/", 3)[-1] for one in (old, new))
            yield "params", changes.Difference("url", ("path",), f"/{before}", f"/{after}"), ""
            old, new = _as_chat(a), _as_chat(b)
        recorded, live, found = self._same.requests(seq, old, new)
        if seq == a.step.seq:
            found += self._same.unacceptable(a.step, b.step)
            found += self._other_messages(a, b)
        for number, change in enumerate(found):
            if not is_model or number > _MOST_SORTED:
                yield "context", change, ""
                continue
            # A conversation repeats each change, and what it belongs to takes long to find out.
            if (name := (_name(a.call.envelope.agent_id, "context", change), change.path)) not in self._kinds:
                self._kinds[name] = self._kind(a, b, change, recorded, live)
            if kind := self._kinds[name]:
                yield kind[0], change, kind[1]

    def _other_messages(self, a: Compared, b: Compared) -> Iterator[changes.Difference]:
        """What the client said on a WebSocket or over stdio that was no call."""
        sides = []
        for one in (a, b):
            calls, url = message_answers(one.run, one.step), one.step.request.url
            sent = [
                (message.seq, Call.message(url, one.run.body(message.body)))
                for message in one.step.messages
                if message.seq not in calls and message.body
            ]
            if all(jsonrpc.is_mentioned(call.body) for _, call in sent):  # these may come in any order
                sent.sort(key=lambda pair: canonical(self._body(pair[1])))
            sides.append(sent)
        olds, news = ([self._body(call) for _, call in side] for side in sides)
        for old, new in align_items(olds, news):
            if old is None or new is None:
                before, after = UNSET if old is None else olds[old], UNSET if new is None else news[new]
                yield changes.Difference("body", ("messages", old or new or 0), before, after)
            else:
                found = self._same.requests(*sides[0][old], sides[1][new][1])[2]
                yield from (
                    one._replace(path=("messages", old, *one.path)) if one.part == "body" else one
                    for one in found
                )

    def _body(self, message: Call) -> Any:
        return self._same.slotter.take(message)[0].body

    def _kind(
        self, a: Compared, b: Compared, change: changes.Difference, recorded: Document, live: Document
    ) -> tuple[DifferenceKind, str] | None:
        """With a plainer name for its place, if any. None if it only repeats an answer that differed."""
        old, new = a.call.envelope, b.call.envelope
        assert old.model and new.model
        field = change.path[0] if change.path else ""
        if change.part == "slot" or not field:
            return "context", ""
        if field in ("model", "path") and old.model.name != new.model.name:
            return "model", ""
        if change.part != "body" or field in old.params or field in new.params:
            return "params", ""
        sides = [(recorded, change.path, change.recorded), (live, change.live_path, change.live)]
        # An item that came or went is on one side only. Otherwise both have the item that it is in.
        present = [(side, path) for side, path, value in sides if value is not UNSET or len(path) > 2]
        items = [_read_alone(side, path[:2]) for side, path in present]
        if not items or not all(items):
            return "context", ""
        turns = [turn for item in items if item for turn in item.turns]
        if not (turns or len(change.path) > 1 or _is_of_prompt(change, items)):
            return "params", ""
        if not turns or "tools" in change.path[:3]:
            tools = [name for item in items if item for name in item.tools]
            is_one_tool = len(set(tools)) == 1 and len(change.path) > 2
            return "prompt", f"{changes.place_of(change)} ({tools[0]})" if is_one_tool else ""
        if all(map(self._answers.has_differed, turns)):
            return None
        narrow = _read_alone(*present[0])
        roles = {turn.role for turn in (narrow and narrow.turns) or turns}
        return "tool_answer" if roles == {"tool"} else "context", ""


def _name(agent: str, kind: DifferenceKind, change: changes.Difference) -> Hashable:
    """The same wherever a conversation repeats a change, or a prompt with other values has the same edit."""
    old, new = change.recorded, change.live
    if kind == "prompt" and isinstance(old, str) and isinstance(new, str):
        return agent, kind, change.path, _changed_words(old, new)
    place = [part for part in change.path if kind == "prompt" or isinstance(part, str)]
    return agent, kind, hash(canonical([place, *(None if one is UNSET else [one] for one in (old, new))]))


def _is_of_prompt(change: changes.Difference, items: Sequence[Reading | None]) -> bool:
    """For a whole field. Readers also take ids, such as a previous response's, out of the parameters."""
    systems = [item.system for item in items if item]
    return any(
        isinstance(value, list | dict) or (isinstance(value, str) and any(value in one for one in systems))
        for value in (change.recorded, change.live)
    )


def _read_alone(request: Document, path: Path) -> Reading | None:
    """Has a provider's reader say what is at the path, by giving it a request with no other items."""

    def narrowed(value: Any, rest: Path) -> Any:
        if not rest or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return [narrowed(item, rest[1:]) for item in value[int(rest[0]) :][:1]]
        return {name: narrowed(item, rest[1:]) if name == rest[0] else item for name, item in value.items()}

    # A context may be one string.
    emptied: dict[str | int, Any] = {
        name: [] if isinstance(value, list) or name == "input" else value
        for name, value in request.body.items()
    }
    kept = {path[0]: narrowed(request.body[path[0]], path[1:])} if path[0] in request.body else {}
    return read(Traffic(request.host, request.path, emptied | kept, []))


def _api(one: Compared) -> object:
    request = call_at(one.run, one.step.seq, one.call.envelope.seq).request
    url = one.step.request.url
    found = identify(Traffic("", url.partition("?")[0], request, []))
    return found and found[0]


def _as_chat(one: Compared) -> Call:
    """Requests to two APIs have no field in common, so both are put in the words of one."""
    whole = call_at(one.run, one.step.seq, one.call.envelope.seq).reading
    assert whole

    def message(turn: Turn) -> dict[str, Any]:
        calls = [
            {"function": {"name": c.name, "arguments": canonical(c.arguments).decode()}} for c in turn.calls
        ]
        return {"role": turn.role, "content": turn_text(replace(turn, calls=())), "tool_calls": calls}

    body = {
        **whole.params,
        "model": whole.model,
        "messages": [{"role": "system", "content": whole.system}, *map(message, whole.turns)],
        "tools": [{"function": {"name": name}} for name in whole.tools],
    }
    origin = "/".join(one.step.request.url.split("/")[:3])
    return Call("POST", f"{origin}/chat/completions", (), canonical(body))
