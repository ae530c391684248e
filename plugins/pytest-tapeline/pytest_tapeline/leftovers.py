"""Threads and asyncio tasks that a marked test left running. What they call later is on no tape."""

import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from weakref import WeakSet

#: Threads that run these do work for whoever gives them some.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool", "asyncio.", "anyio.", "trio.")
#: A task keeps the value that it was made with.
_IS_MARKED_TESTS = ContextVar("tapeline_is_marked_tests", default=False)


@contextmanager
def owning_tasks(is_marked_tests: bool) -> Iterator[None]:
    """Says whether the tasks that are made meanwhile are a marked test's own."""
    before = _IS_MARKED_TESTS.get()
    _IS_MARKED_TESTS.set(is_marked_tests)
    try:
        yield
    finally:
        _IS_MARKED_TESTS.set(before)


class Leftovers:
    """Knows whether the calling thread or task still works for a marked test."""

    def __init__(self) -> None:
        #: An unmarked test is running, which may have given a pool its work.
        self.is_unmarked_test_running = False
        self._threads: WeakSet[threading.Thread] = WeakSet()

    def add_all_but(self, older: Collection[threading.Thread]) -> None:
        self._threads.update(thread for thread in threading.enumerate() if thread not in older)

    def any_alive(self) -> bool:
        return any(thread in self._threads for thread in threading.enumerate())

    def has_caller(self) -> bool:
        if _IS_MARKED_TESTS.get() and not _is_between_tasks():
            return True
        if threading.current_thread() not in self._threads:
            return False
        return not (self.is_unmarked_test_running and _is_in_a_pool())


def _is_between_tasks() -> bool:
    """An event loop tends a connection in the context of whoever opened it, long after they have gone."""
    try:
        return "asyncio" in sys.modules and sys.modules["asyncio"].current_task() is None
    except RuntimeError:  # no loop is running
        return False


def _is_in_a_pool() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(_POOLS):
        frame = frame.f_back
    return frame is not None
