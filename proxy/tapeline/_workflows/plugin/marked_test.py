"""Records, replays or forks one test, which runs in our parent, pytest.

The program that we start is a placeholder. It tells the plugin where the proxy is, waits to be told how the
test ended, and exits with that. The plugin then sends the addresses that it let the test reach.
"""

import json
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tapeline_addons._experiments.expectations import Unmet, unmet
from tapeline_addons._explaining.diff import Difference, compare
from tapeline_addons._explaining.envelopes import explain, prompts_of
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._report.divergence import Divergence, Report
from tapeline_addons._settings import Expectation
from tapeline_addons._units import count
from tapeline_store._errors import StoreError, TapelineError
from tapeline_store._files import check_writable, has_content, locked, write_file
from tapeline_store._formats import WRITERS, load_tape, load_tape_if_readable
from tapeline_store._lmdb.store import prepare
from tapeline_store._run import Run

from ..._project.history import History
from ..._project.keys import replay_secrets, writing_keys
from ..._project.project import Project
from ..._terminal import distrust
from .messages import TestRequest

_PLACEHOLDER = (
    "/bin/sh",
    "-c",
    r'printf "TAPELINE_URL=%s\tPGCHANNELBINDING=%s\tPGSSLROOTCERT=%s\n" '
    '"$TAPELINE_URL" "$PGCHANNELBINDING" "$PGSSLROOTCERT"; read code; exit "${code:-2}"',
)
#: The placeholder's exit codes. Any other means that the test was skipped or interrupted.
_PASSED, _FAILED = 0, 1
_NO_STEPS = (
    "the test made no call that Tapeline could record. If it should have, look for a subprocess or a client "
    "that ignores HTTPS_PROXY. A test that makes no call needs no marker."
)


@dataclass
class Judged:
    """What came of one test."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: Of a replay.
    report: Report | None = None
    #: Of a fork: the requests that could be neither answered nor sent.
    refused: tuple[Divergence, ...] = ()
    #: From the old tape to the new run.
    differences: tuple[Difference, ...] = ()


class MarkedTest:
    """One test's request, with the project's settings."""

    def __init__(self, request: TestRequest, project: Project) -> None:
        self._request = request
        self._project = project
        self._tape = Path(request.tape)
        self._store = project.named_store = Path(request.store)
        settings = project.load_settings()
        live = replace(settings.live, fail_on=request.fail_on or settings.live.fail_on)
        self._settings = replace(settings, live=live)
        self._expect = _expectations("expect", request.expect)
        self._forbid = _expectations("forbid", request.forbid)

    def judge(self) -> Judged:
        return {"record": self._record, "replay": self._replay, "live": self._fork}[self._request.mode]()

    def _replay(self) -> Judged:
        from ..._project.reports import keep_report
        from ..._replay.program import ReplayOptions, replay

        run, settings = load_tape(self._tape), self._settings
        matcher = Matcher(run, settings, replay_secrets(self._store, run, None, None), drives=False)
        options = ReplayOptions(seal=False, for_parent=True)
        report = replay(matcher, settings, _PLACEHOLDER, options, order=self._request.order).report
        # A test that skips may leave steps out, but may not hide a request that was refused.
        was_refused = any(one.kind not in ("unplayed", "exited") for one in report.divergences)
        if report.exit_code not in (_PASSED, _FAILED) and not was_refused:
            return Judged()
        missed = [] if report.divergences else self._unmet(run)
        judged = Judged([one.message for one in missed], report=report)
        try:
            prepare(self._store)
            keep_report(self._store, report)
            # As under `check`, a test that fails for a reason of its own neither earns trust nor loses it.
            if missed:
                blamed = {agent for one in missed for agent in one.agents}
                History(self._store, settings).failed(self._tape, run, blamed)
            elif report.divergences or report.exit_code == _PASSED:
                History(self._store, settings).replayed(self._tape, run, report)
        except StoreError as error:  # a read-only checkout can still be replayed
            judged.notes.append(f"this does not count for `tapeline trust`: {error}")
        return judged

    def _record(self) -> Judged:
        from ..._record.session import record
        from .session import pytest_servers

        settings, case = self._settings, self._request.case
        check_writable(self._tape)
        store, earlier = self._project.open_store(writable=True), pytest_servers().strangers()
        keys = writing_keys(store.folder, settings.mask)
        command = ["pytest", *filter(None, [self._request.test])]
        recorded = record(store, settings, _PLACEHOLDER, keys, for_parent=True, stands_for=command)
        if recorded.failure:
            raise TapelineError(
                f"the recording is incomplete, and {case} was not written: {recorded.failure}"
            )
        if recorded.exit_code != _PASSED:
            return Judged(notes=list(recorded.warnings) if recorded.exit_code == _FAILED else [])
        new = store.load(recorded.info.id)
        problems = _went_around(new, {*earlier, *json.loads(sys.stdin.readline() or "[]")})
        problems += filter(_is_broken_handshake, recorded.warnings)
        if not (new.steps or problems) and self._request.must_call:
            problems.append(_NO_STEPS)
        with locked(self._store / "tapes.lock"):  # another of xdist's workers may be writing the same tape
            return self._keep(new, problems, [one for one in recorded.warnings if one not in problems])

    def _keep(self, new: Run, problems: list[str], notes: list[str]) -> Judged:
        """Writes the tape, unless the recording has problems."""
        from tapeline_addons._verdict.rerecording import kept_message, reason_to_keep

        settings, case, old = self._settings, self._request.case, load_tape_if_readable(self._tape)
        if old and self._clashes(old, new):
            clash = (
                f"{old.info.command[-1]} has just recorded {case}, and this test made other requests. "
                "Give each test a tape of its own, or record only one of them."
            )
            return Judged([*problems, clash], notes, differences=tuple(compare(old, new, settings)))
        problems += [one.message for one in self._unmet(new, old)]
        if has_content(self._tape) and (reason := reason_to_keep(old, new)):
            problems.append(kept_message(case, reason, new.info.id, str(self._store)))
        elif problems:
            problems.append(f"{case} was not written. The recording is run {new.info.id[:8]} in the store.")
        if problems:
            return Judged(problems, notes)
        write_file(self._tape, WRITERS["tape"](new))
        differences = tuple(compare(old, new, settings)) if old else ()
        wrote = f"wrote {case}, with {count(new.info.all_steps, 'step')}"
        if old:
            wrote += ". From the old tape (A) to the new (B):" if differences else " and no differences"
        warnings = [] if new.steps else [f"{case} is empty: {_NO_STEPS}"]
        return Judged(notes=[*notes, wrote], warnings=warnings, differences=differences)

    def _clashes(self, old: Run, new: Run) -> bool:
        """Whether another test of this session wrote the tape, with other requests."""
        since = self._request.session_started
        is_recent = since is not None and since <= old.info.started.timestamp() <= time.time()
        return is_recent and old.info.command != new.info.command and _requests(old) != _requests(new)

    def _fork(self) -> Judged:
        from tapeline_addons._experiments.variation import Variation
        from tapeline_addons._masking.runs import masked_counts
        from tapeline_addons._matching.masks import as_masked

        from ..._project import settings_file
        from ..._replay.restoration import FileOptions
        from ..check.live import judge_fork
        from ..fork.session import fork

        run, settings = load_tape(self._tape), self._settings
        store = self._project.open_store(writable=True)
        forked = fork(
            store,
            run,
            settings,
            _PLACEHOLDER,
            Variation((), [], None, None, settings.live.budget),
            name="",
            seal=False,
            secrets=replay_secrets(self._store, run, None, None),
            keys=writing_keys(self._store, as_masked(settings.mask, masked_counts(run))),
            files=FileOptions(),
            for_parent=True,
        )
        if forked.exit_code not in (_PASSED, _FAILED):
            return Judged([one.message for one in forked.refused[:1]], refused=forked.refused)
        summary = f"forked with {forked.usage}, as run {forked.run[:8]}"
        if forked.failed_calls:  # the provider's fault, and not the agent's
            return Judged([*forked.notes, summary])
        file, new = settings_file.find(Path.cwd()), store.load(forked.run)
        folder = file.parent if file else Path.cwd()
        verdict = judge_fork(forked, run, new, settings, folder, self._expect, self._forbid)
        if verdict.problems:
            History(self._store, settings).failed(self._tape, run, verdict.blamed)
        notes = [*verdict.remarks, *forked.notes, summary] if forked.live_calls or verdict.problems else []
        problems = self._with_tapes_ids(verdict.problems, run, new, forked.differences)
        return Judged(problems, notes, refused=forked.refused, differences=verdict.shown)

    def _with_tapes_ids(
        self, problems: list[str], tape: Run, fork: Run, differences: Sequence[Difference]
    ) -> list[str]:
        """A new prompt gives an agent a new id, but the differences and `trust` know it by the tape's."""
        if not (problems and (self._expect or self._forbid)):
            return problems
        before = explain(tape, self._settings.agents)
        old = {one.envelope.agent_id for one in before}
        calls = explain(fork, self._settings.agents, prompts_of(before))
        new = {one.envelope.seq: one.envelope.agent_id for one in calls if one.envelope.agent_id not in old}
        renamed = {new[one.b_seq]: one.agent for one in differences if one.b_seq in new and one.agent in old}
        doer = re.compile(r"\S+(?= (called|said) )")
        return [doer.sub(lambda found: renamed.get(found[0], found[0]), one) for one in problems]

    def _unmet(self, run: Run, before: Run | None = None) -> list[Unmet]:
        if not (self._expect or self._forbid):
            return []
        known = prompts_of(explain(before, self._settings.agents)) if before else []
        return unmet(run, self._settings, self._expect, self._forbid, known)


def _expectations(argument: str, given: object) -> tuple[Expectation, ...]:
    try:
        return msgspec.convert(given, tuple[Expectation, ...])
    except msgspec.ValidationError as error:
        raise TapelineError(
            f"the marker's {argument} is wrong: {error}".replace("`$", f"`{argument}")
        ) from None


def _requests(run: Run) -> Counter[object]:
    return Counter((step.request.method, step.request.url, step.request.body) for step in run.steps)


def _is_broken_handshake(warning: str) -> bool:
    return warning.startswith(distrust("HOST").partition("HOST")[0])


def _went_around(run: Run, allowed: set[str]) -> list[str]:
    """Other machines that a subprocess or native code was seen to call. The plugin stops only Python."""
    from tapeline_addons._protocols.endpoints import is_loopback

    addresses = (words.rpartition(" at ")[2] for words in run.info.unrecorded)
    return [
        f"the test called {address} around the proxy, from a subprocess or from native code. That call was "
        "live, and is on no tape."
        for address in addresses
        if address not in allowed and ":" in address and not is_loopback(address.rpartition(":")[0])
    ]
