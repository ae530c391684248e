"""A marker that is added as tests run comes too late to give one a tape, and must not leave it live."""

from collections.abc import Generator, Sequence
from typing import Any

import pytest
from _pytest.nodes import Node

from .reports import fail_report

_TOO_LATE = (
    "the tapeline marker came too late: it was added after collection, so the test has no tape.\n"
    "Put it on the test, its class or its module, or add it in pytest_collection_modifyitems."
)


class LateMarkers:
    """Stops a test as soon as it gains the marker. Any session may have one that does."""

    def __init__(self, config: pytest.Config, marked: Sequence[pytest.Item]) -> None:
        self._collected = {item: list(item.iter_markers("tapeline")) for item in marked}
        #: The test that is being set up or called.
        self._item: pytest.Item | None = None
        self._was_stopped = False
        add_marker = Node.add_marker

        def add_and_check(node: Node, *arguments: Any, **options: Any) -> None:
            add_marker(node, *arguments, **options)
            self._check()

        (patch := pytest.MonkeyPatch()).setattr(Node, "add_marker", add_and_check)
        config.add_cleanup(patch.undo)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item = item
        self._check()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._item = item
        self._check()

    # As an outer wrapper, it sees what xfail has made of the failure.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        was_stopped, self._was_stopped = self._was_stopped, False
        report = (yield).get_result()
        if was_stopped and not report.failed:
            fail_report(item, report, _TOO_LATE)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._item = None

    def _check(self) -> None:
        if not (item := self._item):
            return
        if any(one not in self._collected.get(item, ()) for one in item.iter_markers("tapeline")):
            self._was_stopped = True
            pytest.fail(_TOO_LATE, pytrace=False)
