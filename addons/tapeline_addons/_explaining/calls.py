"""A run's calls. Each step is one, and so is each request made on a WebSocket or over stdio."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from tapeline_store._events import Chunk, Message
from tapeline_store._run import Run, Step

from .._protocols import databases
from .._protocols.documents import documents, parse
from .._protocols.endpoints import Target
from .._protocols.statements import Meaning
from .._providers import PROVIDERS, read
from .._providers.provider import Messages
from .._providers.reading import Reading, ToolCall, Traffic

#: A larger body is a file, and not a call.
_MOST_READ = 64 * 2**20


class ReadCall(msgspec.Struct, frozen=True, kw_only=True):
    """One request and its answer, with what a provider's reader made of them."""

    seq: int
    delivered_seq: int
    step: Step
    #: The SHA-256 of the request's body or message.
    context_ref: str
    request: Any
    reading: Reading | None
    #: What it was told, as text that a later request might quote.
    output: str
    #: For a database or a bus.
    statement: Meaning | None = None
    #: It only logs in, or the like, and so is the cause of nothing.
    is_upkeep: bool = False


def calls(run: Run) -> Iterator[ReadCall]:
    """In order of `seq`. They are read one at a time, since each may hold a whole conversation."""
    inner: dict[int, tuple[Step, list[tuple[Chunk, Any]]]] = {}
    for step in run.steps:
        inner.update((seq, (step, answers)) for seq, answers in message_answers(run, step).items())
    for event in run.events:
        if event.seq in run.by_seq:
            yield _of_step(run, run.by_seq[event.seq])
        elif event.seq in inner:
            yield _of_message(run, event.seq, *inner[event.seq])


def call_at(run: Run, step_seq: int, seq: int) -> ReadCall:
    step = run.by_seq[step_seq]
    return (
        _of_step(run, step)
        if seq == step_seq
        else _of_message(run, seq, step, message_answers(run, step)[seq])
    )


def _of_statement(run: Run, step: Step) -> ReadCall:
    said, scheme = databases.meaning_of(run, step), step.request.url.partition(":")[0]
    is_upkeep = bool(databases.upkeep_of(run, step))
    reading = Reading(
        type="tool_call",
        provider=scheme,
        operation="execute_tool",
        calls=(ToolCall(scheme, said.text),),
        text=said.answer,
        error="" if is_upkeep else said.error,
    )
    return ReadCall(
        seq=step.seq,
        delivered_seq=step.delivered.seq,
        step=step,
        context_ref=step.request.body,
        request=said.text,
        reading=reading,
        output=said.answer,
        statement=said,
        is_upkeep=is_upkeep,
    )


def _of_step(run: Run, step: Step) -> ReadCall:
    if databases.is_statement(step.request.url):
        return _of_statement(run, step)
    body = run.body(step.end.body) if not step.is_duplex and step.size < _MOST_READ else b""
    return _read(run, step, step.seq, step.request.body, step.delivered.seq, body)


def _of_message(run: Run, seq: int, step: Step, answers: list[tuple[Chunk, Any]]) -> ReadCall:
    message, body = run.events[seq - 1], msgspec.json.encode([document for _, document in answers])
    assert isinstance(message, Message)
    return _read(run, step, seq, message.body, answers[-1][0].seq if answers else step.end.seq, body)


def _read(run: Run, step: Step, seq: int, context_ref: str, delivered_seq: int, body: bytes) -> ReadCall:
    target, request = Target.of(step.request.url), parse(run.body(context_ref))
    reading = (
        read(Traffic(target.host, target.path, request, documents(body)))
        if isinstance(request, dict) and not step.request.inbound  # a service may speak a provider's API
        else None
    )
    output = reading.text if reading else "" if b"\0" in body else body[:65536].decode(errors="replace")
    return ReadCall(
        seq=seq,
        delivered_seq=delivered_seq,
        step=step,
        context_ref=context_ref,
        request=request,
        reading=reading,
        output=output,
    )


def message_answers(run: Run, step: Step) -> dict[int, list[tuple[Chunk, Any]]]:
    """For each of the client's messages that is a call, the server's messages that answer it."""
    return _message_answers(run, step.seq) if step.is_duplex and not step.request.inbound else {}


@lru_cache(2)  # the calls on one connection are read one after another
def _message_answers(run: Run, seq: int) -> dict[int, list[tuple[Chunk, Any]]]:
    step = run.by_seq[seq]
    answers: dict[int, list[tuple[Chunk, Any]]] = {}
    #: By protocol and lane: the calls that wait for the rest of their answers, oldest first.
    lanes: dict[tuple[Messages, str | None], deque[int]] = {}
    protocols = [one.messages for one in PROVIDERS if one.messages]
    for event, data in run.exchanged(step):
        if not isinstance(document := parse(data), dict):
            continue
        for protocol in protocols:
            if isinstance(event, Message) and (lane := protocol.asks(document)) is not None:
                answers[event.seq] = []
                lanes.setdefault((protocol, lane), deque()).append(event.seq)
                break
            if isinstance(event, Chunk) and (waiting := lanes.get((protocol, protocol.answers(document)))):
                answers[waiting[0]].append((event, document))
                if protocol.is_last(document):
                    waiting.popleft()
                break
    return answers
