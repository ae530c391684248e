"""Replays or re-records one case, in a process of its own."""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from tapeline_addons._experiments.expectations import unmet
from tapeline_addons._experiments.outcome import Forked
from tapeline_addons._explaining.diff import Difference, compare
from tapeline_addons._explaining.envelopes import explain, prompts_of
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.names import Names
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Case, Settings
from tapeline_addons._verdict.rerecording import failures, fault
from tapeline_store._errors import TapelineError
from tapeline_store._files import write_file
from tapeline_store._formats import load_tape, load_tape_if_readable
from tapeline_store._run import Run

from ..._program.output import OUTPUT_FILE, masked_end
from ..._project.history import History
from ..._project.project import Project
from ..._terminal import ERROR_FILE
from .live import judge_fork

_MOST_OUTPUT = 8000
_GRACE = 5


@dataclass(frozen=True)
class Result:
    """How one case came out."""

    case: Case
    #: `error` means that Tapeline could not judge the case.
    state: Literal["passed", "failed", "flaky", "error", "updated"]
    reason: str = ""
    seconds: float = 0
    output: str = ""
    report: Report | None = None
    differences: tuple[Difference, ...] = ()
    #: The id of the run that `--live` made.
    fork: str = ""
    #: Why the command failed, if the fault was not the program's.
    error: str = ""
    #: Set if a live call or an expectation failed it: the agents at fault, as far as they are known.
    blamed: frozenset[str] | None = None


class Suite:
    """Replays, re-records or forks the cases of one project."""

    def __init__(
        self, folder: Path, settings: Settings, project: Project, *, seal: bool, timeout: float | None
    ) -> None:
        self.folder = folder
        self.settings = settings
        self._project, self._opening = project, threading.Lock()
        self._store = project.store_folder.absolute()
        self._seal = seal
        self._timeout = timeout
        self._running: set[subprocess.Popen[bytes]] = set()
        # A script's background job ignores Ctrl-C, and so would the cases, which `_stop` ends with it.
        # A handler that does nothing is not inherited.
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: None)

    def run(
        self,
        cases: Sequence[Case],
        judge: Callable[[Case], Result],
        jobs: int | None,
        show: Callable[[int, Result], None],
    ) -> list[Result]:
        """Judges several cases at once. `show` is given each result as it comes, numbered from 1."""
        with ThreadPoolExecutor(jobs or psutil.cpu_count()) as pool:
            futures = [pool.submit(judge, case) for case in cases]
            try:
                for number, future in enumerate(as_completed(futures), 1):
                    show(number, future.result())
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for process in list(self._running):
                    process.terminate()
                raise
        return [future.result() for future in futures]

    def check(self, case: Case, times: int) -> Result:
        results = [self.replay(case, self.folder / case.tape) for _ in range(times)]
        bad = [result for result in results if result.state != "passed"]
        result = replace((bad or results)[0], seconds=sum(result.seconds for result in results))
        if not bad and (case.expect or case.forbid):
            # A clean replay made the very calls that the tape has.
            return self._against_expectations(result, load_tape(self.folder / case.tape))
        if 0 < len(bad) < times:
            return replace(
                result, state="flaky", reason=f"{len(bad)} of {times} replays failed: {result.reason}"
            )
        return result

    def replay(self, case: Case, tape: Path) -> Result:
        if not tape.exists():
            return Result(case, "failed", f"its tape {case.tape} is missing. `check --update` records it")
        report, result = self._run_for(Report, case, ["replay", str(tape)], case.env)
        if report is None:
            return result
        result = replace(result, report=report)
        if report.divergences:
            return replace(result, state="failed", reason=report.divergences[0].message)
        if report.exit_code != case.exit_code:
            return replace(
                result, state="failed", reason=f"it exited with {report.exit_code}, not {case.exit_code}"
            )
        return result

    def update(self, case: Case) -> Result:
        """The tape is replaced only by a recording that went well and that replays."""
        tape = self.folder / case.tape
        if (old := load_tape_if_readable(tape)) and old.is_service:
            why = "a service's tape is made by its callers. Record it with --inbound, or extract it again"
            return Result(case, "failed", f"{why}. Its tape was left as it was")
        with tempfile.TemporaryDirectory(prefix="tapeline-") as scratch:
            draft = Path(scratch, "draft.tape")
            flags = [
                "record",
                "--name",
                case.label[:100],
                "--tape",
                str(draft),
                *["--transparent"] * case.transparent,
            ]
            code, result = self._run(case, flags, self._with_real_keys(case))
            new = load_tape_if_readable(draft) if code == case.exit_code else None
            problem = result.reason or (
                fault(new, old, is_first=not tape.exists()) if new else f"the recording exited with {code}"
            )
            if not problem and (replayed := self.replay(case, draft)).state != "passed":
                result, problem = replayed, f"the new recording does not replay: {replayed.reason}"
            if new and not problem and (judged := self._against_expectations(result, new, old)).reason:
                problem = f"in the new recording, {judged.reason}"
            if problem or not new:
                return replace(result, state="failed", reason=f"{problem}. Its tape was left as it was")
            write_file(tape, [draft.read_bytes()])
        return replace(
            result,
            state="updated",
            reason=", in which ".join([f"wrote {case.tape}", *sorted(failures(new))[:1]]),
            differences=tuple(compare(old, new, self.settings)) if old else (),
        )

    def fork(self, case: Case) -> Result:
        """Against the working tree, with model calls that no longer match going live."""
        flags = ["fork", str(self.folder / case.tape), "--live"]
        forked, result = self._run_for(Forked, case, flags, self._with_real_keys(case))
        if forked is None:
            return result
        if forked.failed_calls:
            return replace(result, state="error", reason="; ".join(forked.notes))
        try:
            runs = load_tape(self.folder / case.tape), self.load(forked.run)
            verdict = judge_fork(forked, *runs, self.settings, self.folder, case.expect, case.forbid)
        except TapelineError as error:
            return replace(result, state="error", reason=str(error), fork=forked.run)
        problems = verdict.problems + [f"it exited with {forked.exit_code}"] * (
            forked.exit_code != case.exit_code
        )
        return replace(
            result,
            state="failed" if problems else "passed",
            reason="; ".join([*problems, *verdict.remarks, f"{forked.usage}, as run {forked.run[:8]}"]),
            differences=verdict.shown,
            output=result.output if forked.exit_code != case.exit_code else "",
            fork=forked.run,
            blamed=verdict.blamed if problems else None,
        )

    def load(self, run_id: str) -> Run:
        """The store is opened late, since in a fresh clone the first fork makes it."""
        with self._opening:
            return self._project.open_store().load(run_id)

    def remember(self, results: list[Result]) -> None:
        """For `trust`. Failures go last, so that the order of the cases cannot give a streak back."""
        history = History(self._store, self.settings)
        for result in sorted(results, key=lambda result: result.state != "passed"):
            tape, report = self.folder / result.case.tape, result.report
            is_judged = report and (result.state == "passed" or report.divergences)
            if not ((is_judged or result.blamed is not None) and (run := load_tape_if_readable(tape))):
                continue
            if result.blamed is not None:
                history.failed(tape, run, result.blamed)
            elif report and run.info.id == report.run:  # else it was a new recording's trial
                history.replayed(tape, run, report)
        history.retire([self.folder / case.tape for case in self.settings.cases], self.unused())

    def unused(self) -> list[Path]:
        """The tapes beside the cases' that no case uses."""
        used = {(self.folder / case.tape).resolve() for case in self.settings.cases}
        beside = {tape for folder in {tape.parent for tape in used} for tape in folder.glob("*.tape")}
        return sorted(tape for tape in beside if tape.resolve() not in used)

    def _against_expectations(self, result: Result, run: Run, before: Run | None = None) -> Result:
        case = result.case
        known = (
            prompts_of(explain(before, self.settings.agents))
            if before and (case.expect or case.forbid)
            else []
        )
        if not (missed := unmet(run, self.settings, case.expect, case.forbid, known)):
            return result
        blamed = frozenset(agent for one in missed for agent in one.agents)
        return replace(result, state="failed", reason="; ".join(one.message for one in missed), blamed=blamed)

    def _with_real_keys(self, case: Case) -> dict[str, str]:
        """The case's dummy keys are for replay."""
        real = set(Names(self.settings.mask).in_variables(os.environ))
        return {name: value for name, value in case.env.items() if os.environ.get(name) not in real}

    def _run_for[T](
        self, kind: type[T], case: Case, flags: list[str], variables: dict[str, str]
    ) -> tuple[T | None, Result]:
        """The command's report. Without one, the result says why."""
        with tempfile.TemporaryDirectory(prefix="tapeline-") as scratch:
            file, seal = Path(scratch, "report.json"), "--seal" if self._seal else "--no-seal"
            code, result = self._run(case, [*flags, "--report", str(file), seal], variables)
            if code is not None and file.exists():
                return msgspec.json.decode(file.read_bytes(), type=kind), result
        reason = result.error or f"Tapeline exited with {code}, and no report"
        return None, result if code is None else replace(result, state="error", reason=reason)

    def _run(self, case: Case, flags: list[str], variables: dict[str, str]) -> tuple[int | None, Result]:
        """The exit code, or None if it ran out of time."""
        command = [
            sys.executable,
            "-P",
            "-m",
            "tapeline",
            "--store",
            str(self._store),
            *flags,
            *(["--workspace", case.workspace] if case.workspace else []),
            "--",
            *case.words,
        ]
        limit, started = self._timeout or case.timeout or self.settings.check.timeout, time.monotonic()
        with (
            tempfile.NamedTemporaryFile("ab", prefix="tapeline-") as log,
            tempfile.NamedTemporaryFile(prefix="tapeline-") as error,
        ):
            fcntl.fcntl(
                log, fcntl.F_SETFL, os.O_APPEND
            )  # a temporary file is not opened so, whatever its mode
            environment = {**os.environ, **variables, ERROR_FILE: error.name, OUTPUT_FILE: log.name}
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            self._running.add(process)
            if (code := _wait(process, limit)) is None:
                _stop(process)
            self._running.discard(process)
            seconds, masker = time.monotonic() - started, Masker(self.settings.mask, variables=environment)
            output = masked_end(Path(log.name), masker)[-_MOST_OUTPUT:]
            result = Result(case, "passed", "", seconds, output, error=error.read().decode())
        return code, result if code is not None else replace(
            result, state="failed", reason=f"it took more than {limit:g} s"
        )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ctrl-C comes first. On that, Python prints what it has buffered, and where it was."""
    for number, seconds in ((signal.SIGINT, 2), (signal.SIGTERM, _GRACE), (signal.SIGKILL, None)):
        process.send_signal(number)
        if _wait(process, seconds) is not None:
            return


def _wait(process: "subprocess.Popen[bytes]", seconds: float | None) -> int | None:
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
