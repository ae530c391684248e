"""Says whether a case's fork passes the gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tapeline_addons._experiments.expectations import Unmet, unmet
from tapeline_addons._experiments.outcome import Forked
from tapeline_addons._explaining.diff import Difference
from tapeline_addons._explaining.envelopes import explain, prompts_of
from tapeline_addons._settings import Expectation, Settings
from tapeline_store._run import Run

from ..judge import Pair, rule

MOVES = ("decision", "failure", "added", "removed", "workspace")


@dataclass(frozen=True)
class LiveVerdict:
    """What a fork comes to. It passes if it has no problems."""

    problems: list[str]
    #: What is worth saying, and fails nothing.
    remarks: list[str]
    #: What moved or was reworded.
    shown: tuple[Difference, ...]
    #: For `History.failed`.
    blamed: frozenset[str]


def judge_fork(
    forked: Forked,
    tape: Run,
    fork: Run,
    settings: Settings,
    folder: Path,
    expect: Sequence[Expectation] = (),
    forbid: Sequence[Expectation] = (),
) -> LiveVerdict:
    """`settings.live` has `fail_on` and the judge, which runs in `folder` and may raise TapelineError."""
    shown, rejected = [], []
    for one in forked.differences:
        if one.kind == "reworded":
            ruling = rule(Pair(one.agent, one.question, one.a, one.b), settings.live, folder)
            shown.append(replace(one, ruling=ruling.reason))
            rejected += [one] * ruling.fails
        elif one.kind in MOVES:
            shown.append(one)
    moved = [one for one in shown if one.kind in MOVES]
    known = prompts_of(explain(tape, settings.agents)) if expect or forbid else []
    missed = unmet(fork, settings, expect, forbid, known)
    problems = [one.message for one in forked.refused[:1]] + [one.message for one in missed]
    counts = [f"{len(moved):,} moved"] * bool(moved)
    if reworded := len(shown) - len(moved):
        judged = f", of which the judge rejects {len(rejected):,}" * bool(settings.live.judge)
        counts.append(f"{reworded:,} reworded{judged}")
    failing = moved + rejected
    # A program that has stopped calling anything has mended nothing.
    if not missed and fork.steps and (bugs := unmet(tape, settings, expect, forbid)):
        failing = [one for one in failing if not any(_mends(one, bug) for bug in bugs)]
        remedy = "export this run as its tape" if tape.is_service else "record that again"
        counts.append(f"it now meets what its tape does not, so {remedy}")
    blamed = frozenset((*(one.agent for one in failing), *(agent for one in missed for agent in one.agents)))
    if failing:
        return LiveVerdict(problems + counts, [], tuple(shown), blamed)
    return LiveVerdict(problems, counts, tuple(shown), blamed)


def _mends(difference: Difference, bug: Unmet) -> bool:
    """In an incident's tape, the answer that was wrong must change, and so may its agent's later moves."""
    is_later = (difference.a_seq or difference.b_seq or 0) >= min(bug.steps, default=0)
    is_its_move = difference.kind in MOVES and difference.agent in bug.agents and is_later
    return is_its_move or difference.a_seq in bug.steps
