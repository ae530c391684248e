"""Runs a whole pytest session in the seal.

It is the replay of a run with no steps, so nothing outside is answered. Marked tests start their own players
inside the seal, where loopback works as ever.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple
from urllib.parse import urlsplit

from tapeline_addons._matching.masks import Secrets
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._order.calibrated import Plan
from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_addons._settings import Settings
from tapeline_store._errors import TapelineError
from tapeline_store._run import Run, RunInfo, new_id, now

from ..._program.child import Unsealable
from ..._replay.conductor import Conductor
from ..._replay.program import ReplayedProgram, ReplayOptions
from ..._replay.recorded_order import RecordedOrder


class Sealed(NamedTuple):
    """How a sealed session went."""

    exit_code: int
    #: The URLs and addresses that it tried to reach.
    blocked: list[str]
    notes: tuple[str, ...]


class _NoBodies:
    """Those of a run with no steps."""

    def read(self, digest: str) -> Iterator[bytes]:
        raise KeyError(digest)


def run_sealed(settings: Settings, command: Sequence[str]) -> Sealed:
    matcher = Matcher(Run(RunInfo(id=new_id(), started=now()), [], _NoBodies()), settings, Secrets())
    plan = Plan.of(matcher, settings)
    with ExitStack() as stack:
        try:
            program = ReplayedProgram(
                stack, matcher, settings, command, ReplayOptions(True, refusals="expect")
            )
        except Unsealable as error:
            raise TapelineError(str(error).replace("replay with --no-seal", "drop --tapeline-seal")) from None
        ordering = RecordedOrder(program.session, plan, None, None)
        report = program.run(Conductor(program.session, ordering), plan).report
    # Inside the seal, a loopback port that refuses is one on which a test chose not to listen.
    blocked = (one.url for one in report.divergences if not _is_loopback(one.url))
    return Sealed(report.exit_code, list(dict.fromkeys(blocked)), report.notes)


def _is_loopback(target: str) -> bool:
    return is_loopback(urlsplit(target if "://" in target else f"//{target}").hostname or "?")
