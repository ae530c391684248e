"""Turns Tapeline's verdict into pytest's reports and warnings."""

import warnings
from pathlib import Path
from textwrap import shorten

import pytest

from .command import Outcome, Verdict

#: An attribute of a report. xdist sends it to the controller with the rest.
NOTES = "tapeline_notes"


class TapelineWarning(UserWarning):
    """A call that belongs to no test was refused, or a tape is empty."""


def warn(config: pytest.Config, message: str) -> None:
    """Straight into pytest's list of warnings, where no filter can hide it or raise it."""
    warning = warnings.WarningMessage(TapelineWarning(message), TapelineWarning, "tapeline", 0)
    config.hook.pytest_warning_recorded.call_historic(
        kwargs={"warning_message": warning, "when": "runtest", "nodeid": "", "location": None}
    )


def fail_report(item: pytest.Item, report: pytest.TestReport, text: str) -> None:
    """Whether it had passed, failed, skipped or failed as expected."""
    failure = pytest.CallInfo.from_call(lambda: pytest.fail(text, pytrace=False), "call").excinfo
    assert failure
    report.outcome, report.longrepr = "failed", item.repr_failure(failure)
    vars(report).pop("wasxfail", None)


class HeldReports:
    """One test's reports of its setup, call and teardown, which may yet be changed."""

    def __init__(self, item: pytest.Item, *, is_recording: bool) -> None:
        self._item = item
        self._is_recording = is_recording
        self._reports: dict[str | None, pytest.TestReport] = {}
        #: By stage, what the test itself raised, in a line.
        self._raised: dict[str | None, str] = {}
        self._has_failed = False
        self._raised_a_refusal = False
        self._logged: list[pytest.TestReport] = []

    def add(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        """Each subtest has a report of a call too. The test's own comes last."""
        self._reports[report.when] = report
        self._has_failed |= report.failed
        if report.failed and call.excinfo:
            self._raised[report.when] = _in_a_line(call.excinfo, self._item.path)
            self._raised_a_refusal |= "Tapeline: " in str(call.excinfo.value)

    def was_logged(self, report: pytest.TestReport) -> None:
        self._logged.append(report)

    @property
    def outcome(self) -> Outcome:
        if self._has_failed:
            return "failed"
        call = self._reports.get("call")
        # A test that fails as expected needs a tape too.
        is_good = call and (call.passed or (self._is_recording and hasattr(call, "wasxfail")))
        return "passed" if is_good else "abandoned"

    def apply(self, verdict: Verdict) -> None:
        teardown = self._reports["teardown"]
        own = self._reports.get("call") or self._reports.get("setup") or teardown
        setattr(teardown, NOTES, verdict.notes)
        for warning in verdict.warnings:
            warn(self._item.config, warning)
        if not verdict.problems:
            return
        text = "\n\n".join(verdict.problems)
        if any(own is one for one in self._logged):  # another plugin ran the test, and did not wait
            fail_report(self._item, teardown, text)
        elif own.failed and not (verdict.is_cause or self._raised_a_refusal):
            own.sections.append(("tapeline", text))
        else:
            raised = [line for line in self._raised.values() if shorten(text, 40, placeholder="") not in line]
            text = "\n\n".join([text, *(f"The test raised {line}" for line in raised[:1])])
            fail_report(self._item, own, text)
            own.when = "call"  # a fixture's call that diverges is the test's failure too
            if verdict.is_cause and own is not teardown:
                teardown.outcome, teardown.longrepr = "passed", None


def _in_a_line(error: pytest.ExceptionInfo[BaseException], test_file: Path) -> str:
    lines = [entry.lineno + 1 for entry in error.traceback if entry.path == test_file]
    place = f" at {test_file.name}:{lines[-1]}" if lines else ""
    words = " ".join(str(error.value).split())
    return f"{error.typename}{place}: {words[:120]}{'...' * (len(words) > 120)}".removesuffix(": ")
