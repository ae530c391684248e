"""Turns Tapeline's verdict into pytest's reports and warnings."""

import warnings
from pathlib import Path
from textwrap import shorten

import pytest

from .command import Outcome, Verdict

#: An attribute of a report. xdist sends it to the controller with the rest.
NOTES = "tapeline_notes"


class TapelineWarning(UserWarning):
    """A call that belongs to no test was refused."""


def warn(config: pytest.Config, message: str) -> None:
    """Straight into pytest's list of warnings, where no filter can hide it or raise it."""
    warning = warnings.WarningMessage(TapelineWarning(message), TapelineWarning, "tapeline", 0)
    config.hook.pytest_warning_recorded.call_historic(
        kwargs={"warning_message": warning, "when": "runtest", "nodeid": "", "location": None}
    )


class HeldReports:
    """One test's reports of its setup, call and teardown, which may yet be changed."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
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
        return "passed" if "call" in self._reports and self._reports["call"].passed else "abandoned"

    def apply(self, verdict: Verdict) -> None:
        teardown = self._reports["teardown"]
        own = self._reports.get("call") or self._reports.get("setup") or teardown
        setattr(teardown, NOTES, verdict.notes)
        if not verdict.problems or own.skipped:
            return
        text = "\n\n".join(verdict.problems)
        if any(own is one for one in self._logged):  # another plugin ran the test, and did not wait
            self._fail(teardown, text)
        elif own.failed and not (verdict.is_cause or self._raised_a_refusal):
            own.sections.append(("tapeline", text))
        else:
            raised = [line for line in self._raised.values() if shorten(text, 40, placeholder="") not in line]
            self._fail(own, "\n\n".join([text, *(f"The test raised {line}" for line in raised[:1])]))
            own.when = "call"  # a fixture's call that diverges is the test's failure too
            if verdict.is_cause and own is not teardown:
                teardown.outcome, teardown.longrepr = "passed", None

    def _fail(self, report: pytest.TestReport, text: str) -> None:
        failure = pytest.CallInfo.from_call(lambda: pytest.fail(text, pytrace=False), "call").excinfo
        assert failure
        report.outcome, report.longrepr = "failed", self._item.repr_failure(failure)
        vars(report).pop("wasxfail", None)


def _in_a_line(error: pytest.ExceptionInfo[BaseException], test_file: Path) -> str:
    lines = [entry.lineno + 1 for entry in error.traceback if entry.path == test_file]
    place = f" at {test_file.name}:{lines[-1]}" if lines else ""
    words = " ".join(str(error.value).split())
    return f"{error.typename}{place}: {words[:120]}{'...' * (len(words) > 120)}".removesuffix(": ")
