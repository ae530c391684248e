"""The program's process: its files, its signals and its exit code."""

import asyncio
import os
import resource
import shutil
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from tapeline_store._errors import TapelineError

_FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}


class Child:
    """Enter it before any thread starts: from then on, signals are the program's to handle."""

    def __init__(self, command: Sequence[str], *, quiet: bool = False) -> None:
        """A quiet program reads nothing, and what it writes is dropped."""
        if shutil.which(command[0]) is None:
            cause = "it is not executable" if os.path.exists(command[0]) else "no such command"
            if os.sep not in command[0] and os.access(command[0], os.X_OK):
                cause = f"it is not on PATH. Write ./{command[0]}"
            raise TapelineError(f"cannot run {command[0]}: {cause}")
        self.pid = 0
        self.interrupted = False
        self._command = command
        self._quiet = quiet
        self._running = False
        self._done = False
        self._started = threading.Event()
        self._forwarder = threading.Thread(target=self._forward, name="tapeline-signals", daemon=True)

    def __enter__(self) -> Self:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
        self._forwarder.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done = True
        self._started.set()
        with suppress(ProcessLookupError):
            signal.pthread_kill(self._forwarder.ident or 0, signal.SIGUSR2)
        self._forwarder.join()
        self._signal(signal.SIGKILL)  # only a failure of ours leaves it running
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    async def run(self, variables: Mapping[str, str]) -> int:
        """Returns the exit code as a shell would give it."""
        silenced = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3) if self._quiet]
        try:
            self.pid = os.posix_spawnp(
                self._command[0],
                list(self._command),
                variables,
                file_actions=silenced,
                setsigmask=self._mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two
            )
        except OSError as error:
            raise TapelineError(f"cannot run {self._command[0]}: {error.strerror}") from None
        self._running = True
        self._started.set()
        _allow_more_files()
        loop = asyncio.get_running_loop()
        exited: asyncio.Queue[int] = asyncio.Queue()

        def wait() -> None:
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            self._running = False
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(exited.put_nowait, code)

        threading.Thread(target=wait, name="tapeline-child", daemon=True).start()
        code = await exited.get()
        return code if code >= 0 else 128 - code

    def _forward(self) -> None:
        while True:
            number, from_terminal = _next_signal()
            early = not self._started.is_set()
            self._started.wait()
            if self._done:
                return
            self.interrupted |= number not in (signal.SIGUSR1, signal.SIGUSR2)
            # The terminal has signalled the whole group. A second Ctrl-C would cut a clean-up short.
            if early or not from_terminal:
                self._signal(number)

    def _signal(self, number: int) -> None:
        if self._running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _next_signal() -> tuple[int, bool]:
    if sys.platform == "darwin":  # it cannot say who sent a signal
        number = signal.sigwait(_FORWARDED)
        return number, number in _FROM_KEYBOARD and os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp()
    info = signal.sigwaitinfo(_FORWARDED)
    return info.si_signo, info.si_signo in _FROM_KEYBOARD and info.si_code > 0


def _allow_more_files() -> None:
    """Each of the program's connections costs us up to two. The program keeps the limit that it had."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else 4 * soft, hard))
