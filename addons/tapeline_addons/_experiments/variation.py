"""The changes that a fork makes to its run, and those that it refuses."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tapeline_store._errors import TapelineError
from tapeline_store._events import header
from tapeline_store._run import Run

from .._explaining.envelopes import Envelope
from .._matching.masks import as_masked
from .._protocols import jsonrpc, sse
from .._protocols.call import Call, is_failed_handshake
from .._protocols.databases import is_statement
from .._protocols.documents import parse
from .._protocols.endpoints import Endpoints, Target
from .._protocols.refusal import Reply
from .._providers import read
from .._providers.reading import Traffic
from .._settings import MaskSettings, Stub


@dataclass(frozen=True)
class Variation:
    """All that the user asked a fork to change."""

    swaps: Sequence[tuple[int, int]] = ()
    edits: Sequence[tuple[int, bytes | int]] = ()
    model: str | None = None
    live_from: int | None = None
    #: How many calls may go live. None without --live.
    budget: int | None = None

    def __str__(self) -> str:
        parts = [f"swap {one} {other}" for one, other in self.swaps]
        parts += [f"edit {seq}" + (f" to {new}" if isinstance(new, int) else "") for seq, new in self.edits]
        parts += [f"model {self.model}"] if self.model else []
        parts += [f"live from {self.live_from}"] if self.live_from else []
        return ", ".join(parts) or "the program as it is now"

    @property
    def first_live(self) -> int | None:
        """Model calls from this step on go live even if they match."""
        return self.live_from or (1 if self.model else None)

    def check(self, run: Run, order: Sequence[int], envelopes: Mapping[int, Envelope]) -> None:
        first = self.first_live
        for swap in self.swaps:
            check_swap(*swap, order, envelopes)
            if first and any(seq >= first and envelopes[seq].model for seq in swap):
                raise TapelineError(
                    "a call that goes live cannot be swapped: give --from a step after the swapped ones"
                )
        if self.live_from and self.live_from not in envelopes:
            raise run.no_step(self.live_from)

    def check_followed(self, planned: Sequence[int], delivered: list[int]) -> None:
        """Where there was no evidence of a cause, the program itself shows it."""
        for swap in self.swaps:
            first, second = sorted(swap, key=list(planned).index)
            if first in delivered and second in delivered[: delivered.index(first)]:
                raise TapelineError(
                    f"step {first} cannot be answered before step {second}: the program asked for it only "
                    "once it had that answer"
                )


def mask_settings(settings: MaskSettings, counts: Mapping[str, int]) -> MaskSettings:
    """The new run must hide all that its parent hides, and a run does not keep the user's rules."""
    for kind, rules in (("path", settings.paths), ("pattern", settings.patterns)):
        if kind in counts and not rules:
            raise TapelineError(
                f"this run was masked by mask.{kind}s, and the settings here have none, so a fork would "
                "write those values down. Add the same rules to tapeline.toml"
            )
    masked = as_masked(settings, counts)
    return replace(masked, uninspected="drop") if settings.uninspected == "drop" else masked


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
        if envelope.causal_parent and envelope.parent_evidence != "timing":
            sources.append(envelope.causal_parent)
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
    if (step := run.by_seq.get(seq)) is None or step.is_duplex or is_statement(step.request.url):
        raise TapelineError(
            f"step {seq} is not an HTTP call with an answer to edit: `tapeline show` lists them"
        )
    if is_failed_handshake(step):
        raise TapelineError(f"step {seq} is a TLS handshake that failed, so there is no request to answer")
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
        if tool and jsonrpc.is_message(request):
            result = {
                "content": [{"type": "text", "text": one.body}],
                "isError": one.status >= 400,
                "resultType": "complete",
            }
            if isinstance(structured := parse(one.body.encode()), dict):
                result["structuredContent"] = structured
            return _reply(200, json.dumps(jsonrpc.answer(request.get("id"), result=result)).encode())
        if tool:
            value = parse(one.body.encode())
            return _reply(200, json.dumps({"result": one.body if value is None else value}).encode())
        return _reply(one.status, one.body.encode())
    return None


def _reply(status: int, body: bytes, recorded_type: str = "") -> Reply:
    kind = "application/json" if parse(body) is not None else recorded_type or "text/plain; charset=utf-8"
    kind = sse.MEDIA_TYPE if sse.begins(body) and sse.payloads(body) else kind
    return Reply(status, "", (("content-type", kind), ("content-length", str(len(body)))), body)
