"""A whole run, with a short row for each call and no bodies."""

import re
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import msgspec

from tapeline_store._run import Run, RunInfo, Step

from ..._conversations import text
from ..._masking.runs import masked_in
from ..._masking.tokens import RESERVED
from ..._matching.roles import background_steps
from ..._protocols import databases, local
from ..._protocols.endpoints import Target
from ..._providers.endings import ending
from ..._report.divergence import Report
from ..._settings import Settings
from ..decisions import Decision, call_text
from ..envelopes import Explained, explain
from ..selection import summarize
from .changes import changes
from .replays import report_for_page
from .search import TextIndex

_LONGEST_SUMMARY = 200
_RPC_METHOD = re.compile(r'"jsonrpc": "2.0", "method": "([^"]+)"')


class Viewed:
    """A run that has been explained."""

    def __init__(self, run: Run, settings: Settings) -> None:
        self.run, self.settings = run, settings
        self.calls = {call.envelope.seq: call for call in explain(run, settings.agents)}
        self.summary = summarize(list(self.calls.values()))
        #: With a database client's logins, which `show` lists.
        self.background = background_steps(run, settings) | {
            step.seq for step in run.steps if databases.upkeep_of(run, step) or databases.is_last_wait(step)
        }

    @cached_property
    def index(self) -> TextIndex:
        return TextIndex.of(self.run, self.calls.values())

    @property
    def failures(self) -> int:
        return sum(
            call.outcome == "failed" and seq not in self.background for seq, call in self.calls.items()
        )

    def status(self, call: Explained) -> int | None:
        """HTTP's. A statement has none, and nor has a connection or a call that was made on one."""
        step = self.run.by_seq[call.envelope.step]
        return step.head.status if step.head and not (step.is_duplex or call.is_statement) else None


def entry(info: RunInfo) -> dict[str, Any]:
    return {
        **msgspec.structs.asdict(info),
        "steps": info.all_steps,
        "label": info.label,
        "ordered": info.ordered,
    }


def overview(viewed: Viewed, report: Report | None) -> dict[str, Any]:
    """`report` is that of a replay which diverged."""
    delivered = (
        (call.envelope.delivered_seq, seq)
        for seq, call in viewed.calls.items()
        if call.outcome not in ("waiting", "unanswered") and seq not in viewed.background
        if not (seq in viewed.run.by_seq and viewed.run.by_seq[seq].is_duplex)
    )
    heard = (
        {seq: number for number, (_, seq) in enumerate(sorted(delivered), 1)}
        if viewed.run.info.ordered
        else {}
    )
    calls = list(viewed.calls.values())
    openings = dict.fromkeys(call.conversation for call in calls if call.conversation)
    return {
        "run": entry(viewed.run.info),
        "summary": msgspec.structs.asdict(viewed.summary),
        "calls": [_row(viewed, call, heard.get(seq)) for seq, call in viewed.calls.items()],
        "conversations": [one._asdict() for one in openings],
        "workspace": changes(viewed.run),
        "report": report and report_for_page(report, calls, viewed.settings),
        "masks": RESERVED.pattern,
    }


def _row(viewed: Viewed, call: Explained, heard: int | None) -> dict[str, Any]:
    run, one = viewed.run, call.envelope
    step = run.by_seq[one.step]
    is_connection = step.is_duplex and one.seq == step.seq
    kind = "connection" if is_connection else "inbound" if step.request.inbound else one.type
    return {
        "seq": one.seq,
        "deliveredSeq": one.delivered_seq,
        "heard": heard,
        "start": run.events[one.seq - 1].t,
        "end": run.events[one.delivered_seq - 1].t,
        "agent": one.agent_id,
        "type": one.type,
        "kind": "statement" if call.is_statement else kind,
        "model": one.model and one.model.name[:_LONGEST_SUMMARY],
        "unpinned": bool(one.model and not one.model.pinned),
        "status": viewed.status(call),
        "ending": ending(run, step),
        "outcome": call.outcome,
        "empty": bool(one.model and call.outcome == "ok" and not (one.decision or call.new_turns)),
        "error": one.error and one.error[:_LONGEST_SUMMARY],
        "toolErrors": call.tool_errors,
        "background": one.seq in viewed.background,
        "conversation": call.conversation and call.conversation.seq,
        "masked": bool(masked_in(step)),
        "summary": _summary(run, step, call, kind)[:_LONGEST_SUMMARY],
        "inbound": [link.seq for link in one.inbound],
        "bus": [link.seq for link in one.inbound if link.evidence == "bus"],
        "parent": one.causal_parent,
    }


def decided(decision: Decision) -> str:
    """Without its quotes and hashes, and without how it stopped, which is shown beside it."""
    parts = (f"[{part.text or part.type or part.kind}]" for part in decision.parts)
    return " ".join([*parts, ", ".join(map(call_text, decision.tool_calls)) or decision.text]).strip()


def _summary(run: Run, step: Step, call: Explained, kind: str) -> str:
    """The row has the outcome and the status beside it, so they are left out of this."""
    one, target = call.envelope, Target.of(step.request.url)
    if kind == "connection":
        is_stdio = target.host == local.HOST
        return (
            f"stdio: {unquote(target.path.rpartition('/')[2])}"
            if is_stdio
            else f"WebSocket: {target.host}{target.path}"
        )
    if kind == "inbound":
        sent = [leaf.text for leaf in text.asked(run, step)]
        said = next((one for one in sent if " " in one), sent[0] if sent and step.request.body else "")
        return f"{step.request.method} {target.path}" + f": {said}" * bool(said)
    if call.outcome == "waiting" or (one.tool and call.outcome != "failed"):
        return call.summary
    if one.tool:
        return f"{call.input} -> {one.error or call.answer}".removesuffix(" -> ")
    if one.model and one.error:
        return one.error
    if one.model and one.decision:
        return decided(one.decision) or call.question
    if not one.model and (method := _RPC_METHOD.search(call.input)):
        return f"{method[1]} at {target.host}"
    return call.question or (
        "(an empty answer)" if one.model and call.outcome == "ok" else call.request.replace(" https://", " ")
    )
