"""A whole run, with a short row for each call and no bodies."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tapeline_store._run import Run, RunInfo

from ..._masking.runs import masked_in
from ..._masking.tokens import RESERVED
from ..._providers.endings import ending
from ..._report.divergence import Divergence, Report
from ..._settings import Settings
from ..._text.hunks import visible
from ..diff import TITLES, Difference, compare
from ..diff.difference import Hunk
from ..envelopes import Explained, explain
from ..selection import summarize
from .changes import changes

_LONGEST_SUMMARY = 200


class Viewed:
    """A run that has been explained."""

    def __init__(self, run: Run, names: Mapping[str, str]) -> None:
        self.run = run
        self.calls = {call.envelope.seq: call for call in explain(run, names)}
        self.summary = summarize(list(self.calls.values()))


def entry(info: RunInfo) -> dict[str, Any]:
    return {
        **msgspec.structs.asdict(info),
        "steps": info.all_steps,
        "label": info.label,
        "ordered": info.ordered,
    }


def overview(viewed: Viewed, report: Report | None) -> dict[str, Any]:
    """`report` is that of a replay which diverged."""
    by_delivery = sorted(viewed.calls.values(), key=lambda call: call.envelope.delivered_seq)
    heard = {call.envelope.seq: number for number, call in enumerate(by_delivery, 1)}
    return {
        "run": entry(viewed.run.info),
        "summary": msgspec.structs.asdict(viewed.summary),
        "calls": [_row(viewed.run, call, heard[seq]) for seq, call in viewed.calls.items()],
        "workspace": changes(viewed.run),
        "report": report and _as_text(report),
        "masks": RESERVED.pattern,
    }


def comparison(a: Viewed, b: Viewed, settings: Settings) -> list[dict[str, Any]]:
    def shown(one: Difference) -> list[Hunk]:
        return [Hunk(hunk.path, visible(hunk.a), visible(hunk.b)) for hunk in one.shown]

    return [
        {**msgspec.structs.asdict(one), "title": TITLES[one.kind], "hunks": shown(one)}
        for one in compare(a.run, b.run, settings)
    ]


def as_text(value: object) -> str:
    """Recorded JSON goes to the page as text, since JavaScript would round a long number."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _row(run: Run, call: Explained, heard: int) -> dict[str, Any]:
    one = call.envelope
    step = run.by_seq[one.step]
    return {
        "seq": one.seq,
        "deliveredSeq": one.delivered_seq,
        "heard": heard if run.info.ordered else None,
        "start": run.events[one.seq - 1].t,
        "end": run.events[one.delivered_seq - 1].t,
        "agent": one.agent_id,
        "type": one.type,
        "model": one.model and one.model.name[:_LONGEST_SUMMARY],
        "unpinned": bool(one.model and not one.model.pinned),
        "status": step.head and step.head.status,
        "ending": ending(run, step),
        "error": one.error and one.error[:_LONGEST_SUMMARY],
        "masked": bool(masked_in(step)),
        "summary": call.summary[:_LONGEST_SUMMARY],
        "inbound": [link.seq for link in one.inbound],
        "parent": one.causal_parent,
    }


def _as_text(report: Report) -> dict[str, Any]:
    return {
        "divergences": list(map(_divergence, report.divergences)),
        "drifts": list(map(_divergence, report.drifts)),
        "unplayed": [one.seq for one in report.unplayed],
        "played": report.played,
        "steps": report.steps,
    }


def _divergence(one: Divergence) -> dict[str, Any]:
    def side(value: object) -> str | None:
        return None if value is msgspec.UNSET else as_text(value)

    changed = [{"path": c.path, "recorded": side(c.recorded), "live": side(c.live)} for c in one.changes]
    return {**msgspec.structs.asdict(one), "changes": changed}
