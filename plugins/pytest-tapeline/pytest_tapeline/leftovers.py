"""Threads that a marked test started and left running. What they call later is on no tape."""

import sys
import threading
from collections.abc import Collection
from types import FrameType
from weakref import WeakSet

#: Threads that run these do work for whoever gives them some.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool", "asyncio.", "anyio.", "trio.")


class Leftovers:
    """Knows whether the calling thread still works for a marked test."""

    def __init__(self) -> None:
        #: An unmarked test is running, which may have given a pool its work.
        self.is_unmarked_test_running = False
        self._threads: WeakSet[threading.Thread] = WeakSet()

    def add_all_but(self, older: Collection[threading.Thread]) -> None:
        self._threads.update(thread for thread in threading.enumerate() if thread not in older)

    def any_alive(self) -> bool:
        return any(thread in self._threads for thread in threading.enumerate())

    def has_this_thread(self) -> bool:
        if threading.current_thread() not in self._threads:
            return False
        return not (self.is_unmarked_test_running and _is_in_a_pool())


def _is_in_a_pool() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(_POOLS):
        frame = frame.f_back
    return frame is not None
