"""What `trust` reads: for which agents each verdict counts, what they are known by, and which are gone."""

from collections.abc import Collection, Iterable
from pathlib import Path

from tapeline_addons._explaining.envelopes import explain
from tapeline_addons._policy.trust import Ledger
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Settings
from tapeline_store._formats import load_tape_if_readable
from tapeline_store._history import recall, remember
from tapeline_store._run import AgentNote, Grant, Replayed, Run, now


def read_ledger(store: Path, needed: int) -> Ledger:
    return Ledger(recall(store, Replayed), recall(store, Grant), needed, recall(store, AgentNote))


class History:
    """A recording counts for nothing until it has been replayed. Call `retire` after the last verdict."""

    def __init__(self, store: Path, settings: Settings) -> None:
        self._store, self._settings = store, settings
        notes = list(recall(store, AgentNote))
        self._prompts = dict.fromkeys(note.prompt for note in notes if note.prompt)
        self._aliases = {(note.agent, alias) for note in notes for alias in note.aliases}

    def replayed(self, tape: Path, run: Run, report: Report) -> None:
        """A divergence counts against the agent whose step it was, or against all if that is not known."""
        agents = self._agents(run)
        blamed = [agents[one.step] for one in report.divergences[:1] if one.step in agents]
        counted = blamed if blamed and blamed != ["program"] else sorted(set(agents.values()))
        remember(self._store, Replayed(now(), report.run, report.verdict, tuple(counted), _name(tape)))

    def failed(self, tape: Path, run: Run, blamed: Collection[str]) -> None:
        """For a live check or an expectation. `blamed` are ids as the tape's `run` alone gives them."""
        agents, alone = self._agents(run), explain(run, self._settings.agents)
        named = {agents[one.envelope.seq] for one in alone if one.envelope.agent_id in blamed} - {"program"}
        counted = sorted(named or set(agents.values()))
        remember(self._store, Replayed(now(), "", "diverged", tuple(counted), _name(tape)))

    def retire(self, suite: Collection[Path] | None = None, unused: Iterable[Path] = ()) -> None:
        """Notes the agents that no tape holds any more. Only `check` knows its whole `suite`."""
        held: dict[str, set[str]] = {}
        on_tapes: set[str] = set()
        unplaced: set[str] = set()
        for entry in recall(self._store, Replayed):
            (on_tapes if entry.tape else unplaced).update(entry.agents)
            # A clean verdict names all of its tape's agents, and any other only those at fault.
            kept = held.get(entry.tape, set()) if entry.verdict != "clean" else set()
            held[entry.tape] = kept | set(entry.agents)
        dropped = set(map(_name, unused))
        present = {
            agent
            for tape, agents in held.items()
            if tape and tape not in dropped and Path(tape).exists()
            for agent in agents
        }
        # Format 1's verdicts do not name their tapes.
        known = on_tapes | (unplaced if suite is not None else set())
        gone = known.intersection(read_ledger(self._store, 1).agents) - present
        for tape in suite or ():
            if not gone:
                break
            if not (run := load_tape_if_readable(tape)):
                return  # it may hold any of them
            gone -= set(self._agents(run).values())
        for agent in sorted(gone.intersection(read_ledger(self._store, 1).agents if gone else ())):
            remember(self._store, AgentNote(now(), agent, retired=True))

    def _agents(self, run: Run) -> dict[int, str]:
        """By seq. An agent that is like one in the history has that one's id. What is new is noted."""
        calls = explain(run, self._settings.agents, self._prompts)
        for call in calls:
            agent = call.envelope.agent_id
            aliases = tuple(one for one in call.aliases if (agent, one) not in self._aliases)
            prompt = call.prompt if call.prompt not in self._prompts else None
            if aliases or prompt:
                remember(self._store, AgentNote(now(), agent, aliases, prompt))
                self._aliases.update((agent, one) for one in aliases)
                self._prompts |= {prompt: None} if prompt else {}
        return {call.envelope.seq: call.envelope.agent_id for call in calls}


def _name(tape: Path) -> str:
    return str(tape.resolve())
