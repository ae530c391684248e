"""One marked test's time on its tape: from before its first fixture to after its own teardown."""

import threading
from contextlib import ExitStack
from typing import NoReturn

import pytest

from .command import CommandError, Outcome, Verdict
from .leftovers import owning_tasks
from .marker import MarkerError, mode_of, request_for
from .traffic import Phase, Traffic

_AROUND = (
    "the test called {} around the proxy, so the call was stopped and is on no tape.\n"
    "Have its client follow HTTPS_PROXY (aiohttp needs trust_env=True; httpx, no transport of its own).\n"
    "A client that is shared with unmarked tests must be made at import or in a fixture.\n"
    "To let a server be reached live, list it under tapeline_live_hosts in pytest's settings."
)


class Taping:
    """Starts and ends the test's `tapeline` process, and holds its verdict."""

    def __init__(self, item: pytest.Item, marker: pytest.Mark, traffic: Traffic) -> None:
        self.item = item
        self.phase = Phase(is_replay=mode_of(item.config) != "record")
        self.has_begun = False
        #: Why the test has no tape to run on. Its calls are then refused.
        self.error = ""
        self.outcome: Outcome = "abandoned"
        self.verdict = Verdict()
        self._has_ended = False
        self._marker = marker
        self._traffic = traffic
        self._open = ExitStack()
        self._started_with: dict[str, str] = {}

    def begin(self) -> None:
        self.has_begun = True
        self.phase.other_threads.update(threading.enumerate())
        self._traffic.folder = self.item.path.parent
        self._start()
        self._traffic.take_forked_escapes()  # an earlier test's
        self._open.enter_context(self._traffic.during(self.phase))
        self._open.enter_context(owning_tasks(True))

    def stop(self, why: str) -> NoReturn:
        """Fails the test before its body runs, even if it is expected to fail."""
        self.verdict = Verdict([why])
        pytest.fail(why, pytrace=False)

    def follow_variables(self) -> None:
        """A wide fixture may have set a key, which Tapeline must know of to mask it, or the user's proxy."""
        tape, has_changed = self.phase.tape, self._traffic.users_variables() != self._started_with
        if tape and has_changed and not any(map(self._traffic.belongs_on_a_tape, set(self.phase.calls))):
            self.phase.tape = None
            tape.finish("abandoned", ())
            self._start()
        self._traffic.point_again()

    def end(self) -> None:
        """Calling it again does nothing."""
        if self._has_ended or not self.has_begun:
            return
        self._has_ended, phase = True, self.phase
        tape, phase.tape = phase.tape, None
        with self._open:
            self._traffic.hang_up()
            self._traffic.leftovers.add_all_but(phase.other_threads)
            phase.escapes += self._traffic.take_forked_escapes()
            outcome = "failed" if phase.escapes and self.outcome == "passed" else self.outcome
            if tape:
                self.verdict = tape.finish(outcome, self._traffic.reached())
            elif outcome != "abandoned" or phase.refused:  # a fixture may skip a test that has no tape
                self.verdict = Verdict([self.error])
        if phase.escapes:
            around = _AROUND.format(", ".join(dict.fromkeys(map(str, phase.escapes))))
            causes = self.verdict.problems if self.verdict.is_cause else []
            self.verdict = Verdict([around, *causes], notes=self.verdict.notes)

    def _start(self) -> None:
        self._started_with = self._traffic.users_variables()
        try:
            self._traffic.command()  # its lack comes before any tape's
            self.phase.tape = self._traffic.start_tape(request_for(self.item, self._marker))
        except (CommandError, MarkerError) as error:
            self.error = str(error)
