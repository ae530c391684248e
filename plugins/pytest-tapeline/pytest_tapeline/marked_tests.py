"""The hooks that run marked tests.

A test's own fixtures make calls as they are torn down, so its verdict is known only after that. To make a
divergence a failure of the test itself, its reports are held back until then.
"""

from collections.abc import Generator, Sequence
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .marker import mode_of
from .reports import HeldReports, warn
from .taping import Taping
from .traffic import Traffic
from .wide_fixtures import WideFixtures

_FORKED = (
    "a test marked `tapeline` cannot run in a forked process, as under pytest-forked, so it was not run.\n"
    "Drop --forked or the test's `forked` marker. To spread tests over processes, use xdist."
)


class MarkedTests:
    """Registered only in a session that has collected a marked test."""

    def __init__(self, config: pytest.Config, traffic: Traffic, marked: Sequence[pytest.Item]) -> None:
        self._traffic = traffic
        self._is_recording = mode_of(config) == "record"
        self._fixtures = WideFixtures(traffic, marked, is_recording=self._is_recording)
        self._running: tuple[Taping, HeldReports] | None = None
        config.add_cleanup(self._end_tape)

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        # A plugin that reruns tests has its own way to run them, and holds their reports back too.
        if not item.get_closest_marker("tapeline") or _may_be_rerun(item):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in runtestprotocol(item, log=False, nextitem=nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    # pytest has dealt with skip marks by now, and has set up no fixture yet.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        marker = item.get_closest_marker("tapeline")
        self._traffic.leftovers.is_unmarked_test_running = not marker
        if not marker:
            return
        taping = Taping(item, marker, self._traffic)
        running = taping, HeldReports(item, is_recording=self._is_recording)
        if self._traffic.is_forked:
            self._running = running
            taping.stop(_FORKED)
        self._fixtures.before_marked_test(item)
        self._running = running

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        taping = self._begin_tape()
        if request.scope == "function":
            yield
            return
        with self._fixtures.setting_up(fixturedef, request, taping.phase if taping else None):
            yield
        if taping:
            taping.follow_variables()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if (taping := self._begin_tape()) and taping.error:
            taping.stop(taping.error)

    # As the outermost wrapper, it sees what xfail and unittest have made of the report.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not self._running:
            return
        taping, reports = self._running
        reports.add(report, call)
        if report.when == "teardown":
            self._end_tape()
            self._running = None
            reports.apply(taping.verdict)
        else:
            taping.outcome = reports.outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._running:
            self._running[1].was_logged(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._traffic.leftovers.is_unmarked_test_running = False
        if self._traffic.afterwards.take_stopped():
            warn(
                session.config,
                "Tapeline refused a call by a task or a thread that a marked test had left running. To have "
                "its calls on the tape, wait for it in the test. One that tests share belongs in a fixture.",
            )

    def _begin_tape(self) -> Taping | None:
        if not self._running:
            return None
        if not (taping := self._running[0]).has_begun:
            # The first finalizers to be added are the last to run: after those of the test's own fixtures.
            taping.item.addfinalizer(self._end_tape)
            taping.item.addfinalizer(self._fixtures.after_marked_test)
            taping.begin()
        return taping

    def _end_tape(self) -> None:
        if self._running:
            self._running[0].end()


def _may_be_rerun(item: pytest.Item) -> bool:
    """pytest-rerunfailures and flaky both have this marker."""
    config = item.config
    is_asked = config.getoption("reruns", None) or config.getoption("force_flaky", None)
    has_setting = config.pluginmanager.has_plugin("rerunfailures") and config.getini("reruns")
    return bool(is_asked or has_setting or item.get_closest_marker("flaky"))
