"""Permissions follow replayability: an agent may write once enough of its runs have replayed in a row."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from tapeline_store._run import Replayed


class Trust(msgspec.Struct, frozen=True):
    agent: str
    streak: int
    needed: int
    level: Literal["read-only", "write"]


def trust(history: Iterable[Replayed], needed: int, agents: Iterable[str] = ()) -> list[Trust]:
    """For the agents named, or for all that the history has."""
    clean: dict[str, set[str]] = {}
    for entry in history:
        for agent in entry.agents:
            if entry.verdict == "clean":
                clean.setdefault(agent, set()).add(entry.run)
            else:
                clean[agent] = set()
    streaks = {agent: len(clean.get(agent, ())) for agent in list(agents) or sorted(clean)}
    return [
        Trust(agent, streak, needed, "write" if streak >= needed else "read-only")
        for agent, streak in streaks.items()
    ]
