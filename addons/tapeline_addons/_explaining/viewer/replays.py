"""A replay's report, for the page."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ..._providers.reading import Reading
from ..._report.divergence import Asked, Divergence, Report
from ..._settings import Settings
from ..agents import Agents
from ..envelopes import Explained, prompts_of

_WITHHELD = "What was sent is left out, since it was masked under other rules."


def report_for_page(report: Report, calls: Sequence[Explained], settings: Settings) -> dict[str, Any]:
    agents = Agents(settings.agents, prompts_of(calls))

    def agent_of(asked: Asked) -> str:
        reading = Reading(system=asked.system, tools=asked.tools)
        return asked.agent or (agents.add(0, reading).agent if asked.model else "program")

    def side(value: object) -> str | None:
        return None if value is msgspec.UNSET else as_text(value)

    def divergence(one: Divergence) -> dict[str, Any]:
        changed = [{"path": c.path, "recorded": side(c.recorded), "live": side(c.live)} for c in one.changes]
        asked = one.asked and replace(one.asked, agent=agent_of(one.asked))
        return {**asdict(one), "changes": changed, "asked": asked}

    return {
        "divergences": list(map(divergence, report.divergences)),
        "drifts": list(map(divergence, report.drifts)),
        "unplayed": [one.seq for one in report.unplayed],
        "played": report.played,
        "steps": report.steps,
    }


def without_values(report: Report) -> Report:
    """Only the kind and the place of each divergence. A rule for a path could not mask an excerpt."""

    def bare(one: Divergence) -> Divergence:
        asked = one.asked and Asked(after=one.asked.after, agent="(left out)")
        return Divergence(
            kind=one.kind, method=one.method, url="", step=one.step, message=_WITHHELD, asked=asked
        )

    return replace(
        report, divergences=tuple(map(bare, report.divergences)), drifts=tuple(map(bare, report.drifts))
    )


def as_text(value: object) -> str:
    """Recorded JSON goes to the page as text, since JavaScript would round a long number."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()
