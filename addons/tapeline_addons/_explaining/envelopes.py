"""All that is known about one call. docs/explaining.md describes the fields."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import msgspec

from tapeline_store._events import header
from tapeline_store._run import Prompt, Run

from .._conversations import text
from .._conversations.grouping import Grouping, clues_of
from .._matching.roles import Roles
from .._protocols import bus, databases, jsonrpc
from .._protocols.call import ABANDONED, REFUSED
from .._protocols.statements import CLIENT, PROCESS
from .._providers.reading import Part, Reading, ToolCall, Turn, Usage, status
from .._settings import MatchSettings
from .agents import Agents, Caller
from .calls import ReadCall, calls
from .causality import Causality, Evidence, Link
from .decisions import Decision, call_key, call_text, decide, short_hash, stable_text, turn_text
from .outcomes import Outcome, outcome_of

_LONGEST_QUESTION = 4000


class Model(msgspec.Struct, frozen=True):
    """The model that a call asked for, and the one that answered."""

    provider: str
    name: str
    snapshot: str | None
    pinned: bool


class Envelope(msgspec.Struct, frozen=True, kw_only=True):
    """The facts about one call that `show --json` and `why --json` print."""

    run_id: str
    seq: int
    delivered_seq: int
    #: The step that it is, or that it was sent on.
    step: int
    type: Literal["model_call", "tool_call", "http"]
    lamport: int
    agent_id: str
    role: str | None
    causal_parent: int | None
    parent_evidence: Evidence | None
    inbound: tuple[Link, ...]
    model: Model | None
    params: dict[str, Any]
    prompt_template: str | None = None
    context_hash: str
    context_ref: str | None
    output_ref: str | None
    decision: Decision | None
    #: For a tool call: what was called.
    tool: ToolCall | None
    usage: Usage | None
    #: What is neither text nor a tool call: in the turns that are new in this call, and in the answer.
    context_parts: tuple[Part, ...] = ()
    output_parts: tuple[Part, ...] = ()
    #: The provider's message, if the call failed.
    error: str | None = None


class Opening(NamedTuple):
    """How a conversation began: its first step, and the words of that."""

    seq: int
    text: str


class Explained(msgspec.Struct, frozen=True):
    """A call's envelope, with the text that is needed to show it and compare it."""

    envelope: Envelope
    #: Its turns are only those that the agent had not sent before.
    reading: Reading | None
    request: str
    status: int | None
    output: str
    #: For what is no model call: what it was asked, in brief.
    input: str
    #: It is in a fork that sent model calls to another model than the program asked for.
    is_redirected: bool = False
    #: For a model call that no header names: the other ids of its agent, and what that is recognised by.
    aliases: tuple[str, ...] = ()
    prompt: Prompt | None = None
    outcome: Outcome = "ok"
    #: In a service's run: the caller's conversation that it is part of, if any.
    conversation: Opening | None = None

    @property
    def failed(self) -> bool:
        return self.has_bad_status or bool(self.envelope.error)

    @property
    def is_statement(self) -> bool:
        return databases.is_statement(self.request.partition(" ")[2])

    @property
    def has_bad_status(self) -> bool:
        return not self.status or self.status >= 400

    @property
    def answer(self) -> str:
        """The output, with its parts."""
        return turn_text(Turn("", self.output, parts=self.envelope.output_parts))

    @property
    def summary(self) -> str:
        one = self.envelope
        if self.outcome == "waiting":
            return self.input if one.tool else self.question or self.request
        failed = f" [{self.status or 'no answer'}]" if self.has_bad_status else ""
        if (method := self.request.partition(" ")[0]) in (REFUSED, ABANDONED) and not self.status:
            return f"{self.request} [{'certificate refused' if method == REFUSED else 'given up'}]"
        if self.reading and self.reading.route:
            return f"tells {self.reading.route[1]}: {self.output}"
        if self.is_statement:
            return f"{self.input} -> {self.answer}{failed}" if self.answer else f"{self.input}{failed}"
        if one.tool:
            return f"{call_text(one.tool)} -> {self.answer}{failed or ' [failed]' * self.failed}"
        if one.error and not failed:
            return f"failed: {one.error}"
        return f"{one.decision or self.request}{failed}"

    @property
    def tool_errors(self) -> int:
        """The failed results that it was given, and the provider's own tools that failed in its answer."""
        own = (part for part in self.envelope.output_parts if part.is_status and part.text.endswith("failed"))
        return sum(turn.failed for turn in self.new_turns) + len(list(own))

    @property
    def question(self) -> str:
        """The last thing that a model was told."""
        told = [turn for turn in self.new_turns if turn.role != "assistant"]
        return turn_text(told[-1])[:_LONGEST_QUESTION] if told else ""

    @property
    def new_turns(self) -> tuple[Turn, ...]:
        return self.reading.turns if self.reading else ()


def explain(
    run: Run, names: Mapping[str, str] | None = None, known: Iterable[Prompt] = ()
) -> list[Explained]:
    """`names` gives agents names: each with its fingerprint, or with words of its system prompt.

    An agent that is like one of those `known` from another run has that one's id.
    """
    agents = Agents(names or {}, known)
    explained = _explain(run, agents.add)
    agents.finish()
    final = {seq: (one.agent, one.has_prompt and one.template.version) for seq, one in agents.callers.items()}
    # Who heard whom depends on who is who, so if the end of the run renamed a call, it is read again.
    if any(one.prompt and one.envelope.agent_id != final[one.envelope.seq][0] for one in explained):
        explained = _explain(run, lambda seq, _: agents.callers[seq])
    return [_with_version(run, one, final.get(one.envelope.seq, ("", ""))[1] or None) for one in explained]


def prompts_of(explained: Iterable[Explained]) -> list[Prompt]:
    return list(dict.fromkeys(one.prompt for one in explained if one.prompt))


def _with_version(run: Run, call: Explained, version: str | None) -> Explained:
    declared = header(run.by_seq[call.envelope.step].request.headers, "x-tapeline-prompt-version")
    envelope = msgspec.structs.replace(call.envelope, prompt_template=declared or version)
    return msgspec.structs.replace(call, envelope=envelope)


def _explain(run: Run, caller_of: Callable[[int, Reading], Caller]) -> list[Explained]:
    explained, openings = [], _openings(run)
    # Each conversation of a service has its own, so no chain leads through another caller's.
    shared = {opening: Causality() for opening in (None, *openings.values())}
    causalities = {
        seq: Causality() if run.is_service and seq not in openings else shared[openings.get(seq)]
        for seq in run.by_seq
    }
    redirected = run.info.is_redirected
    made: dict[str, ToolCall] = {}
    senders = {seq: heard.senders for seq, heard in bus.deliveries(run).items()}
    for call in _after_their_senders(calls(run), senders):
        step, reading = call.step, call.reading
        model = reading if reading and reading.type == "model_call" else None
        headers = step.request.headers
        caller = caller_of(call.seq, model) if model and model.operation != "embeddings" else None
        role = header(headers, "x-tapeline-role") or (caller and caller.role) or None
        named = step.request.user or header(headers, "x-tapeline-agent")
        causality = causalities[step.seq]
        if step.request.inbound:  # it is the request that the service hears, as it comes
            said = " ".join(leaf.text for leaf in text.asked(run, step))
            heard = msgspec.structs.replace(call, delivered_seq=call.seq, request=None, output=said)
            causes = causality.add(heard, "caller")
        else:
            sent = [seq for seq in senders.get(call.seq, ()) if causalities[seq] is causality]
            causes = causality.add(call, named or (caller.agent if caller else _agent(call)), sent)
        tool = reading.calls[0] if reading and reading.type == "tool_call" else causes.tool
        turns = tuple(_with_calls_named(reading, made)) if reading else ()
        new = reading and msgspec.structs.replace(reading, turns=turns[causes.known_turns :])
        given = reading.turns[causes.known_turns :] if reading else ()
        envelope = Envelope(
            run_id=run.info.id,
            seq=call.seq,
            delivered_seq=call.delivered_seq,
            step=step.seq,
            type="model_call" if model else "tool_call" if tool else "http",
            lamport=causes.lamport,
            agent_id=causes.agent,
            role=role,
            causal_parent=causes.parent.seq if causes.parent else None,
            parent_evidence=causes.parent.evidence if causes.parent else None,
            inbound=causes.inbound,
            model=Model(model.provider, model.model, model.snapshot or None, model.pinned) if model else None,
            params=model.params if model else {},
            context_hash=_context_hash(call, turns, tool),
            context_ref=call.context_ref or None,
            output_ref=step.end.body or None,
            decision=decide(model) if model else None,
            tool=tool,
            usage=reading.usage if reading else None,
            context_parts=tuple(part for turn in given for part in turn.parts),
            output_parts=reading.parts if reading else (),
            error=(reading.error or None) if reading else None,
        )
        code = None if not step.head else 200 if call.seq != step.seq else step.head.status
        asked = "" if model else call_text(tool) if tool else f"{step.request.url} {_body_text(call)}"
        asked = call.statement.text if call.statement else asked
        request = f"{step.request.method} {step.request.url}"
        caller = None if named else caller
        explained.append(
            Explained(
                envelope,
                new,
                request,
                code,
                call.output,
                asked,
                redirected,
                aliases=caller.aliases if caller else (),
                prompt=caller.template.prompt if caller else None,
                outcome=outcome_of(run, call),
                conversation=openings.get(step.seq),
            )
        )
    return sorted(explained, key=lambda one: one.envelope.seq) if senders else explained


def _openings(run: Run) -> dict[int, Opening]:
    """By step, for the steps of a service that are in a conversation."""
    found: dict[int, Opening] = {}
    clues = clues_of(run, Roles(MatchSettings()).is_background) if run.is_service else []
    for one in Grouping(clues).conversations:
        found |= dict.fromkeys(
            (step.step.seq for step in one.steps), Opening(one.steps[0].step.seq, one.opening)
        )
    return found


def _after_their_senders(
    listed: Iterable[ReadCall], senders: Mapping[int, Sequence[int]]
) -> Iterator[ReadCall]:
    waiting: dict[int, list[ReadCall]] = {}
    for call in listed:
        if (last := max(senders.get(call.seq, ()), default=0)) > call.seq:
            waiting.setdefault(last, []).append(call)
        else:
            yield from (call, *waiting.pop(call.seq, ()))


def _agent(call: ReadCall) -> str | None:
    """For what is no model call."""
    headers = call.step.request.headers
    if call.statement:
        return unquote(header(headers, CLIENT)) or header(headers, PROCESS) or None
    return call.reading.route[0] if call.reading and call.reading.route else None


def _body_text(call: ReadCall) -> str:
    return call.context_ref[:12] if call.request is None else stable_text(call.request)[:4096]


def _with_calls_named(reading: Reading, made: dict[str, ToolCall]) -> Iterator[Turn]:
    """Its turns. Where results come together, each says which call it answers, since ids cannot be compared.

    `made` collects the run's calls by id: a provider that keeps the history is not sent them again.
    """
    for role, run in groupby(reading.turns, lambda turn: turn.role):
        turns = list(run)
        for turn in turns:
            made.update((one.id or one.name, one) for one in turn.calls)
            if role == "tool" and len(turns) > 1 and (asked := made.get(turn.answers)):
                # Where an API has no ids, a result names only its tool.
                label = status(f"answers {call_key(asked) if asked.id else asked.name}")
                yield msgspec.structs.replace(turn, parts=(*turn.parts, label))
            else:
                yield turn
    made.update((one.id or one.name, one) for one in reading.calls)


def _marks(turn: Turn) -> list[str]:
    parts = [part.hash if part.at is None else f"{part.hash} at {part.at}" for part in turn.parts]
    return parts + ["failed"] * turn.failed + [turn.speaker] * bool(turn.speaker)


def _context_hash(call: ReadCall, turns: tuple[Turn, ...], tool: ToolCall | None) -> str:
    """Of what the model or tool was given, less the ids that are new in every run."""
    reading = call.reading
    if reading and reading.type == "model_call":
        said = [
            (turn.role, turn.text, [(one.name, one.arguments) for one in turn.calls], *_marks(turn))
            for turn in turns
        ]
        return short_hash([reading.system, reading.tools, said])
    if tool:
        return short_hash([tool.name, tool.arguments])
    request = call.request if call.request is not None else call.context_ref
    if jsonrpc.is_message(request):
        request = {**request, "id": None}
    return short_hash([call.step.request.method, call.step.request.url, request])
