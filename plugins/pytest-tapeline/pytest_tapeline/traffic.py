"""Decides where the process's traffic goes at each moment: to a tape, to the world, or nowhere.

A *phase* is a stretch of the session in which the plugin takes part: the imports, a marked test, or the setup
or teardown of a fixture that marked tests share. In a phase the variables name the front proxy, and the guard
is on. Between phases the variables are the user's own, and the front proxy passes everything on. The guard
then watches only the threads and tasks that marked tests have left running.
"""

import json
import os
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from .addresses import Address, is_exempt, named_proxy
from .command import Command, CommandError, TapeProcess, find_command
from .environment import Roots, Variables, renew_urllib_opener
from .front_proxy import TAPELINE, FrontProxy, Route
from .guard import Guard
from .leftovers import Leftovers


@dataclass
class Phase:
    """What may happen to calls for a while, and what did."""

    #: Whether a call made now may go to the world.
    is_live: Callable[[], bool] = lambda: False
    #: Where calls go that may not. With none they are refused.
    tape: TapeProcess | None = None
    is_import: bool = False
    #: A wide fixture is being set up, whose connections may be meant to outlive the test.
    is_shared: bool = False
    #: Whether the variables name the front proxy.
    has_variables: bool = True
    #: Whether `@step` and `tapeline stdio` come to the proxy too. They cannot be passed on to the world.
    catches_steps: bool = True
    is_replay: bool = False
    #: The one in which it began.
    process: int = field(default_factory=os.getpid)
    #: The threads that are not the test's own: older ones, and those of wide fixtures.
    other_threads: set[threading.Thread] = field(default_factory=set)
    #: The server of each call, whatever became of it.
    calls: list[Address] = field(default_factory=list)
    refused: list[Address] = field(default_factory=list)
    #: Those that the guard stopped.
    escapes: list[Address] = field(default_factory=list)

    def take_stopped(self) -> str:
        """In words, the servers that were refused or stopped since this was last called."""
        stopped = [*self.refused, *self.escapes]
        self.refused, self.escapes = [], []
        return ", ".join(dict.fromkeys(map(str, stopped)))


class Traffic:
    """The front proxy, the guard and the variables of one pytest process."""

    def __init__(self, root: Path, live_hosts: Sequence[str]) -> None:
        #: Where settings are looked for.
        self.folder = root
        self._live_hosts = {host.lower() for host in live_hosts}
        self._phases: list[Phase] = []
        self._variables = Variables()
        #: The user's variables, as they were when a client could last be pointed at the front proxy.
        self._users = self._variables.users()
        self._scratch = tempfile.TemporaryDirectory(prefix="tapeline-")
        self._roots = Roots(Path(self._scratch.name))
        self._process = os.getpid()
        #: Where forked processes, which inherit the guard, list the servers that it kept them from.
        self._forked_escapes = os.open(f"{self._scratch.name}/escapes", os.O_CREAT | os.O_RDWR | os.O_APPEND)
        self._front = FrontProxy(self._route)
        self._guard = Guard(lambda: bool(self._phase) or self.leftovers.has_caller(), self._allows)
        self.leftovers = Leftovers()
        #: The phase of a leftover thread or task, unless the process is in one that is not live.
        self.afterwards = Phase()
        self._own_ports = {self._front.port}
        #: From it, each test's process makes the same certificate authority.
        self._seed = {"TAPELINE_AUTHORITY_SEED": secrets.token_hex(32)}
        self._pointing: dict[str, str] = {}
        self._command: Command | CommandError
        try:
            self._command = find_command()
            request = {"url": self._front.url, "roots": str(self._roots.file)}
            answer = self._command.ask("session", request, self._users | self._seed)
            self._roots.fill(answer["own_root"], answer["other_roots"])
            self._pointing = answer["variables"]
        except CommandError as error:
            self._command = error  # only marked tests fail for it

    def close(self) -> None:
        if not self.leftovers.any_alive():
            self._guard.uninstall()
        self._front.close()
        os.close(self._forked_escapes)
        self._scratch.cleanup()

    @property
    def is_forked(self) -> bool:
        """Whether this is a copy of the process that has the front proxy, which cannot see our phases."""
        return os.getpid() != self._process

    def take_forked_escapes(self) -> list[Address]:
        lines = os.pread(self._forked_escapes, 65536, 0).split(b"\n")[:-1]
        os.ftruncate(self._forked_escapes, 0)
        return [Address(*json.loads(line)) for line in lines]

    def users_variables(self) -> dict[str, str]:
        return self._variables.users()

    def reached(self) -> set[str]:
        """The addresses that this process has connected to with our leave."""
        return self._front.reached | self._guard.reached

    def command(self) -> Command:
        """Raises CommandError if there is none that will do."""
        if isinstance(self._command, CommandError):
            raise CommandError(str(self._command))
        return self._command

    def start_tape(self, request: Mapping[str, Any]) -> TapeProcess:
        """Raises CommandError."""
        variables = self._variables.users() | self._seed
        return TapeProcess(self.command(), request, variables, self.folder, self._front.port)

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        """No connection lives on into a phase or out of it, since it would keep its old route."""
        with pytest.MonkeyPatch.context() as patch:
            self._guard.install()
            if not phase.is_import:
                renew_urllib_opener(patch, self._front.url)
            if is_narrow := phase.is_replay and bool(self._pointing):
                self._roots.narrow(patch)
            self._phases.append(phase)
            self.point_again()
            self._front.hang_up()
            try:
                yield
            finally:
                # An import's connections are live ones, which unmarked tests may keep.
                if not (phase.is_import or phase.is_live()):
                    self._front.hang_up()
                self._phases.remove(phase)
                self.point_again()
                if is_narrow:
                    self._roots.widen()

    def point_again(self) -> None:
        """Sets the variables for the present phase, over any that the user's code has set since."""
        phase, ours = self._phase, {}
        if phase and phase.has_variables:
            ours = {**self._pointing, **(phase.tape.variables if phase.tape else {})}
            if not phase.catches_steps:
                ours.pop("TAPELINE_URL", None)
            if phase.is_replay:
                ours["SSL_CERT_DIR"] = self._scratch.name
        self._users = self._variables.users()
        self._variables.lay(ours)

    def hang_up(self) -> None:
        self._front.hang_up()

    def belongs_on_a_tape(self, server: Address) -> bool:
        """False for the tests' own servers, and for those that the settings let through."""
        return not (self._is_live_host(server) or (server.is_local and self._is_own_port(server.port)))

    @property
    def _phase(self) -> Phase | None:
        return next(reversed(self._phases), None)

    def _route(self, server: Address, scheme: str) -> Route | None:
        is_lasting = self._is_live_host(server)
        if (phase := self._phase) and not is_lasting:
            if phase.is_shared and scheme == "https" and not self.belongs_on_a_tape(server):
                return Route(None, is_lasting=True)  # such as a WebSocket to the fixture's own server
            phase.calls.append(server)
            if phase.tape:
                return Route(urlsplit(f"http://127.0.0.1:{phase.tape.port}"))
            if server == TAPELINE or (not phase.is_live() and self.belongs_on_a_tape(server)):
                phase.refused.append(server)
                return None
        if server == TAPELINE:
            return None
        proxy = None if is_exempt(self._users, server) else named_proxy(self._users, scheme)
        return Route(None if proxy and proxy.geturl() == self._front.url else proxy, is_lasting)

    def _allows(self, server: Address, is_http: bool) -> bool:
        phase = self._phase
        if self.leftovers.has_caller() and (not phase or phase.is_live()):
            phase = self.afterwards
        if not phase:
            return True
        # The front proxy knows neither whose call it is given nor a fork's phases, and would pass these on.
        is_unseen = phase is self.afterwards or phase.process != self._process
        is_passed_on = is_unseen and server.is_local and server.port == self._front.port
        if not is_passed_on and ((server.is_local and not is_http) or not self.belongs_on_a_tape(server)):
            return True
        phase.calls.append(server)
        if phase.is_live():
            return True
        phase.escapes.append(server)
        if self.is_forked and not is_unseen:
            with suppress(OSError):
                os.write(self._forked_escapes, f"{json.dumps(server)}\n".encode())
        return False

    def _is_live_host(self, server: Address) -> bool:
        names = ("localhost", "127.0.0.1") if server.is_local else (server.host,)
        return any({name, str(Address(name, server.port))} & self._live_hosts for name in names)

    def _is_own_port(self, port: int) -> bool:
        """Whether pytest or a process below it listens there, or `seal.allow_ports` has it."""
        if port in self._own_ports or _listens_here(port):
            return True
        with suppress(CommandError):
            self._own_ports.update(self.command().ask("ports", {}, self._users, self.folder))
        return port in self._own_ports


def _listens_here(port: int) -> bool:
    """The usual case, which needs no `tapeline` process to find out."""
    if socket.getdefaulttimeout() is not None:  # wrapping a descriptor would then make it non-blocking
        return False
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            borrowed = socket.SocketType(fileno=int(name))
            try:
                is_internet = borrowed.family in (socket.AF_INET, socket.AF_INET6)
                if is_internet and borrowed.getsockname()[1] == port:
                    return True
            finally:
                borrowed.detach()
    return False
