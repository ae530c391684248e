"""Permissions follow replayability: an agent may write once enough of its runs have replayed in a row.

An agent may have gone by other ids, before it was named or its prompt's values were seen through. What the
history says of those counts for it, and they go on working as its names.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import msgspec

from tapeline_store._run import AgentNote, Grant, Replayed


class Trust(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whether one agent may write, and the streak of clean replays behind that."""

    agent: str
    streak: int
    needed: int
    level: Literal["read-only", "write"]
    #: While an operator's grant lasts, the level is `write` whatever the streak.
    granted_until: datetime | None = None
    #: No tape holds it any more.
    retired: bool = False
    #: For an id that is no longer used: the agents that it became. The least trusted of them gives its level.
    now: tuple[str, ...] = ()


class Ledger:
    """Works out each agent's trust from past replay verdicts and operators' grants."""

    def __init__(
        self,
        history: Iterable[Replayed],
        grants: Iterable[Grant],
        needed: int,
        notes: Iterable[AgentNote] = (),
    ) -> None:
        self._needed = needed
        #: By alias: the agents that it stands for, each with the time at which that became known.
        self._heirs: dict[str, dict[str, datetime]] = {}
        retirements: dict[str, datetime] = {}
        for note in notes:
            retirements |= {note.agent: note.time} if note.retired else {}
            for alias in note.aliases:
                self._heirs.setdefault(alias, {}).setdefault(note.agent, note.time)
        self._clean: dict[str, set[str]] = {}
        seen: dict[str, datetime] = {}
        for entry in history:
            for named in entry.agents:
                seen[named] = entry.time
                heirs = (agent for agent, since in self._heirs.get(named, {}).items() if entry.time < since)
                for agent in (named, *heirs):
                    if entry.verdict == "clean":
                        self._clean.setdefault(agent, set()).add(entry.run)
                    else:
                        self._clean[agent] = set()
        self._granted = {
            agent: grant.until
            for grant in grants
            for agent in (grant.agent, *self._heirs.get(grant.agent, ()))
        }

        def is_gone(agent: str, since: datetime) -> bool:
            return agent not in seen or seen[agent] < since

        self._retired = {agent for agent, since in retirements.items() if is_gone(agent, since)}
        self._replaced = {
            alias for alias, heirs in self._heirs.items() if is_gone(alias, max(heirs.values()))
        }
        #: Those that still exist.
        self.agents = sorted((self._clean.keys() | self._granted.keys()) - self._retired - self._replaced)

    def trust(self, agent: str, now: datetime) -> Trust:
        heirs = sorted(self._heirs[agent].keys() - self._replaced) if agent in self._replaced else []
        if heirs := [one for one in heirs if one not in self._retired] or heirs:
            levels = (self.trust(one, now) for one in heirs)
            least = min(levels, key=lambda one: (one.level == "write", one.streak))
            return msgspec.structs.replace(least, agent=agent, now=tuple(heirs))
        streak, until = len(self._clean.get(agent, ())), self._granted.get(agent)
        until = until if until and until > now else None
        level: Literal["read-only", "write"] = "write" if until or streak >= self._needed else "read-only"
        return Trust(agent, streak, self._needed, level, until, agent in self._retired)
