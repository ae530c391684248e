"""Says which agent made each model call, where no header does.

From strongest to weakest: a name in the settings; a name that the traffic gives; the agent of the call that
this one carries on; and the template of its prompt.

Frameworks seldom tell a model its own name. They do put it on each message that they pass to the others, so
a call is named by the later request that quotes its answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tapeline_store._run import Prompt

from .._providers.reading import Reading, ToolCall, Turn
from .templates import Template, Templates, agent_id, role_of, without_names


@dataclass(eq=False)
class Caller:
    """What is known of who made one call."""

    template: Template
    role: str | None
    #: The ids that its prompt has alone: with its names left out, and with them.
    own_ids: tuple[str, ...]
    #: From the settings.
    chosen: str = ""
    #: From the traffic.
    given: str = ""
    #: The first call of its conversation.
    first: int = 0
    #: The names on the messages that it was given.
    heard: frozenset[str] = frozenset()
    has_prompt: bool = False
    is_empty: bool = False

    @property
    def agent(self) -> str:
        return self.chosen or self.given or self.template.prompt.agent

    @property
    def aliases(self) -> tuple[str, ...]:
        """The other ids by which settings, grants and a history may know it."""
        return tuple(sorted({self.template.prompt.agent, *self.own_ids} - {self.agent}))


class Agents:
    """Give it a run's model calls in order, and then call `finish`, which may rename earlier ones."""

    def __init__(self, names: Mapping[str, str], known: Iterable[Prompt] = ()) -> None:
        self.callers: dict[int, Caller] = {}
        self._names = names
        self._templates = Templates(known)
        self._recognise = lru_cache(64)(self._read_prompt)
        self._by_response: dict[str, int] = {}
        self._by_answer: defaultdict[int, list[int]] = defaultdict(list)

    def add(self, seq: int, reading: Reading) -> Caller:
        template, role, ids, chosen = self._recognise(reading.system, reading.tools)
        heard = frozenset(turn.speaker for turn in reading.turns if turn.speaker and turn.role == "user")
        caller = Caller(template, role, ids, chosen, reading.caller, seq, heard, bool(reading.system))
        caller.is_empty = not (reading.system or reading.tools or reading.turns)
        own_answer = self._read_turns(reading.turns)
        if before := self.callers.get(self._by_response.get(reading.previous_id, own_answer)):
            _carry_on(before, caller)
        self.callers[seq] = caller
        if reading.response_id:
            self._by_response[reading.response_id] = seq
        if reading.text or reading.calls:
            self._by_answer[_answer_key(reading.text, reading.calls)].append(seq)
        return caller

    def finish(self) -> None:
        """Gives a name to all of its conversation, and to a template that goes by no other."""
        by_conversation: dict[int, str] = {}
        by_template: defaultdict[str, set[str]] = defaultdict(set)
        for one in self.callers.values():
            if one.given:
                by_conversation.setdefault(one.first, one.given)
                by_template[one.template.prompt.agent].add(one.given)
        for one in self.callers.values():
            names = by_template[one.template.prompt.agent]
            only = min(names) if len(names) == 1 and one.has_prompt and not names & one.heard else ""
            one.given = one.given or by_conversation.get(one.first, only)

    def _read_prompt(
        self, system: str, tools: tuple[str, ...]
    ) -> tuple[Template, str | None, tuple[str, ...], str]:
        template = self._templates.recognise(bare := without_names(system), tools)
        ids = agent_id(system, tools), agent_id(bare, tools)
        words, names = " ".join(system.split()), self._names.items()
        own = (name for name, sign in names if _is_one_of(sign, ids) or " ".join(sign.split()) in words)
        shared = (name for name, sign in names if _is_one_of(sign, [template.prompt.agent]))
        return template, role_of(bare), ids, next(own, "") or next(shared, "")

    def _read_turns(self, turns: tuple[Turn, ...]) -> int:
        """Names the calls that they quote. Returns the last whose answer they hold as their own, or 0."""
        own, seen = 0, defaultdict[int, int](int)
        has_names = any(turn.speaker for turn in turns)
        for turn in reversed(turns):
            if turn.role != "assistant" and not turn.speaker:
                continue
            # Of equal answers, the last one quoted is the last one given.
            seen[key := _answer_key(turn.text, turn.calls)] += 1
            if len(given := self._by_answer.get(key, ())) >= seen[key]:
                quoted = self.callers[seq := given[-seen[key]]]
                quoted.given = quoted.given or turn.speaker
                own = own or (seq if turn.role == "assistant" else 0)
            if own and not has_names:
                break
        return own


def _carry_on(before: Caller, caller: Caller) -> None:
    """A history is also passed on in a handoff, but then the prompt or the tools are new."""
    old, new = before.template.prompt, caller.template.prompt
    if before.is_empty:  # it only opened the connection, as Codex does
        before.template, before.role, before.chosen = caller.template, caller.role, caller.chosen
    elif old.agent == new.agent:
        caller.first = before.first
    elif set(new.tools) <= set(old.tools) and new.skeleton in ("", old.skeleton):
        caller.first, caller.template, caller.role = before.first, before.template, before.role
        caller.chosen, caller.has_prompt = caller.chosen or before.chosen, before.has_prompt


def _is_one_of(sign: str, ids: Iterable[str]) -> bool:
    return any(sign in (one, one.rpartition("-")[2]) for one in ids)


def _answer_key(text: str, calls: tuple[ToolCall, ...]) -> int:
    return hash(tuple(call.id or call.name for call in calls) or text.strip())
