"""Picking runs out of many, by what their entries say and by what their logs hold."""

from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec

from tapeline_store._run import RunInfo, Summary

from .envelopes import Explained

#: So many of each go in a summary.
_MOST_NAMES = 1000


def summarize(calls: Sequence[Explained]) -> Summary:
    envelopes = [call.envelope for call in calls]
    return Summary(
        agents=tuple(dict.fromkeys(one.agent_id[:200] for one in envelopes))[:_MOST_NAMES],
        aliases=tuple(dict.fromkeys(name for call in calls for name in call.aliases))[:_MOST_NAMES],
        models=tuple(dict.fromkeys(one.model.name[:200] for one in envelopes if one.model))[:_MOST_NAMES],
        statuses=tuple(sorted({call.status for call in calls if call.status})),
        input_tokens=sum(one.usage.input_tokens for one in envelopes if one.usage),
        output_tokens=sum(one.usage.output_tokens for one in envelopes if one.usage),
    )


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """The filters that a run must pass to be listed."""

    since: datetime | None = None
    until: datetime | None = None
    agent: str = ""
    tier: str = ""
    #: A run's state, or HTTP statuses of which it must hold one.
    status: str | range = ""

    def takes(self, info: RunInfo, summary: Callable[[], Summary]) -> bool:
        """A run is taken if any part of it falls in the time. `summary` is called only if it is needed."""
        return (
            (self.since is None or info.ended >= self.since)
            and (self.until is None or info.started <= self.until)
            and self.tier in ("", info.tier)
            and (
                self.status in ("", info.state)
                if isinstance(self.status, str)
                else any(one in self.status for one in summary().statuses)
            )
            and (not self.agent or self.agent in summary().agents + summary().aliases)
        )
