"""The time before the first test, in which conftest.py files and test modules are imported.

Clients made then are pointed at the front proxy. A call made then is on no test's tape: a module is imported
once, whichever tests are selected. So a call by a module that marked tests need is refused, in recording too,
where it would otherwise seem to work. A module that only unmarked tests need has the user's own variables,
and may call what it likes.
"""

import os
import sys
import threading
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from .import_hook import ImportHook
from .reports import warn
from .sources import Sources, is_marked
from .traffic import Phase, Traffic

_REMEDY = (
    "Calls made at import are on no test's tape. Make the call in a fixture or in the test, or list its host "
    "under tapeline_live_hosts in pytest's settings."
)


class Imports:
    """Hooks for a session that has marked tests, until its collection ends."""

    def __init__(self, config: pytest.Config, traffic: Traffic, sources: Sources) -> None:
        self._config = config
        self._traffic = traffic
        self._sources = sources
        self._thread = threading.get_ident()
        self._phase = Phase(self._is_for_unmarked_tests, is_import=True)
        self._open = ExitStack()
        self._open.enter_context(traffic.during(self._phase))
        if unneeded := sources.unneeded_files():
            hook = ImportHook(lambda file: os.path.realpath(file) in unneeded, self._point)
            self._open.enter_context(hook.installed())
        config.add_cleanup(self._open.close)

    def explain_failed_conftest(self) -> None:
        if refusal := self._take_refusal():
            print(refusal, file=sys.stderr)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        self._warn_of_refusals()
        is_unmarked = isinstance(collector, pytest.Module) and not is_marked(collector.path)
        self._phase.catches_steps = not is_unmarked
        self._traffic.point_again()
        report = (yield).get_result()
        if report.failed and (refusal := self._take_refusal()):
            report.longrepr = refusal

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        """xdist's controller collects nothing, and its workers must inherit the user's own variables."""
        self._open.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        self._warn_of_refusals()
        self._open.close()

    def _point(self, has_variables: bool) -> None:
        if has_variables != self._phase.has_variables:
            self._phase.has_variables = has_variables
            self._traffic.point_again()

    def _warn_of_refusals(self) -> None:
        if refusal := self._take_refusal():
            warn(self._config, refusal)

    def _take_refusal(self) -> str:
        stopped = self._phase.take_stopped()
        return f"Tapeline refused a call to {stopped} during an import. {_REMEDY}" if stopped else ""

    def _is_for_unmarked_tests(self) -> bool:
        """Whether marked tests need none of the modules being imported, or whose hooks are running."""
        frame = sys._current_frames().get(self._thread)
        while frame:
            code = frame.f_code
            is_outermost = code.co_name == "<module>" or code.co_name.startswith("pytest_")
            if is_outermost and self._sources.serves_marked_tests(code.co_filename):
                return False
            frame = frame.f_back
        return True
