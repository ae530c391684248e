"""Reruns a program, offline, under other orders of delivery."""

from collections.abc import Callable, Sequence

import msgspec

from tapeline_addons._divergence import Divergence
from tapeline_addons._forking import chooser
from tapeline_addons._forking.exploration import Exploration, Trial
from tapeline_addons._matching.masks import Secrets
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._matching.roles import Roles
from tapeline_addons._settings import Settings
from tapeline_addons._verdict import Verdict
from tapeline_store._errors import TapelineError
from tapeline_store._run import Run

from ._player.improviser import Improviser
from ._player.patience import Patience
from ._replaying import replay
from ._settling.watch import Watch


class Finding(msgspec.Struct, frozen=True):
    swaps: list[tuple[int, int]]
    exit_code: int
    #: None where the program asked the same, and only exited differently.
    divergence: Divergence | None


class Explored(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    #: With those spent on shrinking a finding.
    reruns: int
    #: The distinct orders that the program followed, with the recorded one.
    orders: int
    estimated_orders: int
    exhaustive: bool
    finding: Finding | None


def explore(
    run: Run,
    settings: Settings,
    command: Sequence[str],
    *,
    budget: int,
    seed: int,
    seal: bool,
    secrets: Secrets,
    progress: Callable[[str], None],
) -> Explored:
    units = chooser.units(run, Roles(settings.match).in_order(run))
    recorded, exit_code = chooser.names(units), run.info.exit_code

    def rerun(order: Sequence[int]) -> Trial:
        made: list[Improviser] = []

        def conduct(matcher: Matcher, verdict: Verdict, watch: Watch, patience: Patience) -> Improviser:
            made.append(Improviser(matcher, verdict, watch, patience, units, order))
            return made[0]

        outcome = replay(run, settings, command, secrets=secrets, seal=seal, quiet=True, conduct=conduct)
        if outcome.interrupted:
            raise KeyboardInterrupt
        report = outcome.report
        differs = bool(report.divergences) or exit_code not in (None, report.exit_code)
        return Trial(made[0].chooser.choices, report, differs and not made[0].stuck)

    baseline = rerun(recorded)
    if baseline.report.divergences or baseline.differs:
        first = baseline.report.divergences[:1]
        why = first[0].message if first else f"it exits with {baseline.report.exit_code}, not {exit_code}"
        raise TapelineError(
            f"the recorded order does not replay, so no other can be judged: {why}. Try `tapeline calibrate`"
        )
    exit_code = baseline.report.exit_code

    def counted(order: Sequence[int]) -> Trial:
        progress(f"rerun {exploration.reruns} of at most {budget}" if searching else "shrinking a finding")
        return rerun(order)

    exploration, searching, finding = Exploration(recorded, baseline, counted), True, None
    if found := exploration.search(budget, seed):
        searching = False
        swaps, found = exploration.shrink(found)
        if not swaps or not rerun(chooser.swapped(recorded, swaps)).differs or rerun(recorded).differs:
            raise TapelineError(
                "the program did two different things under one order, so it is flaky by itself"
            )
        finding = Finding(swaps, found.report.exit_code, next(iter(found.report.divergences), None))
    orders = len(exploration.seen)
    return Explored(
        run=run.info.id,
        reruns=exploration.reruns,
        orders=orders,
        # JSON's readers keep no larger number.
        estimated_orders=orders if exploration.exhausted else min(max(exploration.size, orders), 2**53),
        exhaustive=exploration.exhausted,
        finding=finding,
    )
