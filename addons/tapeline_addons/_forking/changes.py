"""The changes that a fork makes to its run, and those that it refuses."""

import json
from collections.abc import Mapping, Sequence

from tapeline_store._errors import TapelineError
from tapeline_store._events import header
from tapeline_store._run import Run

from .._call import Call
from .._endpoints import Endpoints, Target
from .._explaining.envelopes import Envelope
from .._providers import read
from .._providers.reading import Traffic
from .._providers.streams import parse
from .._refusal import Reply
from .._settings import Stub


def check_swap(one: int, other: int, order: Sequence[int], envelopes: Mapping[int, Envelope]) -> None:
    for seq in (one, other):
        if seq not in order:
            raise TapelineError(
                f"step {seq} is not a call with an answer to move: `tapeline show` lists the steps"
            )
    if one == other:
        raise TapelineError("--swap takes two different steps")
    earlier, later = sorted((one, other), key=list(order).index)
    ways, seen = [[later]], {later}
    for way in ways:
        envelope = envelopes[way[0]]
        sources = [link.seq for link in envelope.inbound]
        sources += (
            [envelope.causal_parent]
            if envelope.causal_parent and envelope.parent_evidence != "timing"
            else []
        )
        if earlier in sources:
            chain = " -> ".join(map(str, [earlier, *way]))
            raise TapelineError(
                f"step {later} cannot be answered before step {earlier}: it was asked only after that answer "
                f"had been heard ({chain})"
            )
        ways += ([source, *way] for source in sources if source not in seen)
        seen.update(sources)


def edit(run: Run, seq: int, answer: bytes | int) -> Reply:
    """Another answer to a step: a body, or a status."""
    if (step := run.by_seq.get(seq)) is None or step.is_duplex:
        raise TapelineError(
            f"step {seq} is not an HTTP call with an answer to edit: `tapeline show` lists them"
        )
    if isinstance(answer, int):
        message = f"status {answer}, injected by Tapeline"
        error = {"type": "error", "message": message, "error": {"type": "injected", "message": message}}
        return _reply(answer, json.dumps(error).encode())
    # The commonest edit is to a copy of what `show --raw` printed, which an editor may have given a BOM.
    return _reply(
        200,
        answer.removeprefix(b"\xef\xbb\xbf"),
        header(step.head.headers, "content-type") if step.head else "",
    )


def stub(stubs: Sequence[Stub], call: Call) -> Reply | None:
    """The user's answer to a tool call that the tape does not have."""
    target, request = Target.of(call.url), parse(call.body)
    reading = read(Traffic(target.host, target.path, request, []))
    tool = reading.calls[0].name if reading and reading.type == "tool_call" else None
    for one in stubs:
        if (one.tool and one.tool != tool) or not Endpoints([one.endpoint or "*"]).match(call.method, target):
            continue
        if tool and "jsonrpc" in request:
            result = {
                "content": [{"type": "text", "text": one.body}],
                "isError": one.status >= 400,
                "resultType": "complete",
            }
            if isinstance(structured := parse(one.body.encode()), dict):
                result["structuredContent"] = structured
            return _reply(
                200, json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}).encode()
            )
        if tool:
            value = parse(one.body.encode())
            return _reply(200, json.dumps({"result": one.body if value is None else value}).encode())
        return _reply(one.status, one.body.encode())
    return None


def _reply(status: int, body: bytes, recorded_type: str = "") -> Reply:
    kind = "application/json" if parse(body) is not None else recorded_type or "text/plain; charset=utf-8"
    kind = "text/event-stream" if body.startswith((b"data:", b"event:")) else kind
    return Reply(status, "", (("content-type", kind), ("content-length", str(len(body)))), body)
