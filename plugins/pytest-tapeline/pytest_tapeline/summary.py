"""The end of a session. Under xdist this is the controller's work, which sees every test's reports."""

import os
from textwrap import indent
from typing import Any

import pytest

from .command import CommandError, find_command
from .marker import mode_of, store_of
from .reports import NOTES, warn


class Summary:
    """Settles `trust`, and prints Tapeline's notes, such as how each new tape differs from the old one."""

    def __init__(self, started: float) -> None:
        self._started = started
        #: By marked test.
        self._notes: dict[str, list[str]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, NOTES):
            self._notes[report.nodeid] = getattr(report, NOTES)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        if not self._notes or hasattr(config, "workerinput") or mode_of(config) == "record":
            return
        try:
            command = find_command()
        except CommandError:
            return  # each marked test has said so
        try:
            request = {"store": store_of(config), "started": self._started}
            command.ask("end", request, os.environ, config.rootpath)
        except CommandError as error:
            warn(config, f"`tapeline trust` was not brought up to date: {error}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if noted := sorted((test, notes) for test, notes in self._notes.items() if notes):
            terminalreporter.section("tapeline")
        for test, notes in noted:
            terminalreporter.line(test, bold=True)
            terminalreporter.line(indent("\n".join(notes), "  "))
