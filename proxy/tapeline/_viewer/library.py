"""The runs that the viewer can show: the store's, and any tapes that were named. It only reads."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import msgspec
import zstandard
from cachetools import LRUCache

from tapeline_addons._explaining.viewer.comparison import Comparison
from tapeline_addons._explaining.viewer.overview import Viewed, entry
from tapeline_addons._explaining.viewer.search import TextIndex
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Settings
from tapeline_store._errors import FormatError, NoSuchRun
from tapeline_store._history import recall
from tapeline_store._lmdb.store import Store
from tapeline_store._run import Replayed, Run, RunInfo, Summary

from .._project.reports import last_report

#: Seconds that one listing spends on runs that it has not read yet. The page asks again for the rest.
_TIME_TO_READ = 0.3


class Filters(NamedTuple):
    """What a run must have to be listed."""

    #: By `agent`, `model`, `tier` and `verdict`.
    chosen: Mapping[str, str]
    #: In its name, agents or command, or else together in one of its steps.
    words: Sequence[str] = ()
    #: Such as `failed`, `429` or `5xx`. Some step has each.
    states: Sequence[str] = ()


class _Digest(NamedTuple):
    """What is kept of every run that has been read."""

    info: RunInfo
    #: None for a run that is damaged.
    summary: Summary | None
    steps: int = 0
    failures: int = 0
    states: frozenset[str] = frozenset()
    #: Its `TextIndex`, compressed.
    packed: bytes = b""


class Library:
    """Finds, loads and caches the runs that the viewer shows."""

    def __init__(self, stack: ExitStack, folder: Path, tapes: Sequence[Run], settings: Settings) -> None:
        self.settings = settings
        self._stack = stack
        self._folder = folder
        self._tapes = {run.info.id: run for run in tapes}
        self._opened: Store | None = None
        self._opening, self._reading = threading.Lock(), threading.Lock()
        self._viewed: LRUCache[str, Viewed] = LRUCache(8)
        self._digests: dict[str, _Digest] = {}
        self._comparisons: LRUCache[tuple[Viewed, Viewed], Comparison] = LRUCache(2)
        #: By run, its length and the words. The page asks again every second.
        self._hits: LRUCache[tuple[str, int, tuple[str, ...]], dict[str, Any] | None] = LRUCache(2**15)
        self._comparing, self._searching = threading.Lock(), threading.Lock()

    def info(self, reference: str) -> RunInfo:
        if reference in self._tapes:
            return self._tapes[reference].info
        if store := self._store():
            return store.info(reference)
        raise NoSuchRun(f"there is no store at {self._folder}")

    def viewed(self, reference: str, *, has: int | None = None) -> Viewed:
        """The run, ready to show. An older cached copy will do if step `has` had ended in it."""
        info = self.info(reference)
        with self._reading:
            known = self._viewed.get(info.id)
            step = known and has and known.run.by_seq.get(has)
            if known and (known.run.info == info or (step and step.end.how != "open")):
                return known
            store = self._store()
            run = self._tapes[info.id] if info.id in self._tapes or not store else store.load(info.id)
            viewed = self._viewed[info.id] = Viewed(run, self.settings)
        return viewed

    def comparison(self, a: str, b: str) -> Comparison:
        sides = self.viewed(a), self.viewed(b)
        with self._comparing:
            if sides not in self._comparisons:
                self._comparisons[sides] = Comparison(*sides)
            return self._comparisons[sides]

    def report(self, run_id: str) -> Report | None:
        return last_report(self._folder, run_id)

    def listing(self, filters: Filters, limit: int) -> dict[str, Any]:
        """The runs that pass the filters, newest first."""
        stored = store.runs() if (store := self._store()) else []
        infos = [
            *(one for one in stored if one.id not in self._tapes),
            *(run.info for run in self._tapes.values()),
        ]
        infos.sort(key=lambda info: info.started, reverse=True)
        verdicts = {one.run: one.verdict for one in recall(self._folder, Replayed)}
        self._summarize(infos)
        rows = [self._row(info, verdicts.get(info.id, "none")) for info in infos]
        found = [row for row in rows if self._passes(row, filters)]
        return {
            "store": str(self._folder),
            "total": len(rows),
            "found": len(found),
            "unread": sum(info.id not in self._digests for info in infos),
            "runs": found[:limit],
            "choices": {
                "agent": sorted({name for row in rows for name in row["agents"]})[:1000],
                "model": sorted({name for row in rows for name in row["models"] if name})[:1000],
                "tier": sorted({info.tier for info in infos}),
            },
        }

    def _row(self, info: RunInfo, verdict: str) -> dict[str, Any]:
        digest = self._digests.get(info.id) or _Digest(info, Summary())
        return {
            **entry(info),
            **msgspec.structs.asdict(digest.summary or Summary()),
            # Format 1 did not count the calls on a connection.
            "steps": max(digest.steps, info.all_steps),
            "failures": digest.failures,
            "verdict": verdict,
            **({} if digest.summary else {"state": "damaged"}),
        }

    def _passes(self, row: dict[str, Any], filters: Filters) -> bool:
        """If it is for words in the run's steps, the row is given the first of those as its `hit`."""
        held = {
            "agent": row["agents"],
            "model": row["models"],
            "tier": [row["tier"]],
            "verdict": [row["verdict"]],
        }
        digest = self._digests.get(row["id"])
        if any(
            filters.chosen[name] not in values for name, values in held.items() if filters.chosen.get(name)
        ):
            return False
        if not (digest.states if digest else frozenset()).issuperset(filters.states):
            return False
        about = [row["name"], row["state"], *row["command"], *row["agents"], *row["models"]]
        text = " ".join(about).lower()
        words = tuple(
            one for one in filters.words if one.lower() not in text and not row["id"].startswith(one)
        )
        row["hit"] = self._first_hit(digest, words) if words and digest and digest.packed else None
        return bool(row["hit"] or not words)

    def _first_hit(self, digest: _Digest, words: tuple[str, ...]) -> dict[str, Any] | None:
        with self._searching:
            if (key := (digest.info.id, len(digest.packed), words)) not in self._hits:
                hits = msgspec.msgpack.decode(zstandard.decompress(digest.packed), type=TextIndex).find(words)
                first = next(iter(hits), None)
                self._hits[key] = (
                    {"seq": first, "count": len(hits), **hits[first]._asdict()} if first else None
                )
            return self._hits[key]

    def _summarize(self, infos: list[RunInfo]) -> None:
        """Those never read come first, so that a run which keeps growing does not hold them up."""
        deadline, known = monotonic() + _TIME_TO_READ, self._digests
        stale = [info for info in infos if info.id not in known or known[info.id].info != info]
        for info in sorted(stale, key=lambda info: info.id in known):
            if monotonic() > deadline:
                break
            try:
                known[info.id] = _digest(self.viewed(info.id))
            except (FormatError, NoSuchRun):
                known[info.id] = _Digest(info, None)

    def _store(self) -> Store | None:
        """The store, opened on first use, since it may be made after the viewer has started."""
        with self._opening:
            if not self._opened and Store.exists(self._folder):
                self._opened = self._stack.enter_context(Store(self._folder))
        return self._opened


def _digest(viewed: Viewed) -> _Digest:
    calls = [call for seq, call in viewed.calls.items() if seq not in viewed.background]
    statuses = {str(status) for call in calls if (status := viewed.status(call))}
    states = {*statuses, *(f"{one[0]}xx" for one in statuses), *(call.outcome for call in calls)}
    states |= {"tool_error" for call in calls if call.tool_errors}
    index = zstandard.compress(msgspec.msgpack.encode(viewed.index))
    return _Digest(
        viewed.run.info, viewed.summary, len(viewed.calls), viewed.failures, frozenset(states), index
    )
