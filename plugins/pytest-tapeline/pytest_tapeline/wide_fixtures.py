"""Fixtures of class, module, package or session scope that marked tests use.

Such a fixture is set up once, for whichever test comes first. Its clients are pointed at the front proxy, so
most need nothing more. But if it makes calls, their place would depend on which tests were selected, and on
xdist's scheduling. So *a fixture that makes calls as it is set up is not shared with a marked test*: it is
set up and torn down with that test, on its tape. Unmarked tests share a live one among themselves.

A fixture that makes calls only as it is torn down is found out too late for that. Unless the tests are being
recorded, those calls are refused once a marked test has used it.
"""

import inspect
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from .leftovers import owning_tasks
from .reports import warn
from .traffic import Phase, Traffic


@dataclass(eq=False)
class _Instance:
    """A wide fixture between its setup and its teardown."""

    #: pytest's FixtureDef, which pytest 7 does not export, and the request that it was set up for.
    definition: Any
    request: Any
    made_calls: bool = False
    served_marked_test: bool = False

    def tear_down(self) -> None:
        """As pytest does for a new parameter. The fixtures that depend on it go first."""
        self.definition.finish(self.request)


class WideFixtures:
    """Follows the wide fixtures that are set up, and tears down those that must not be shared."""

    def __init__(self, traffic: Traffic, marked: Sequence[pytest.Item], *, is_recording: bool) -> None:
        self._traffic = traffic
        self._is_recording = is_recording
        self._wanted = {name for item in marked for name in _fixture_names(item)}
        self._instances: list[_Instance] = []
        self._is_on_tape = False

    @contextmanager
    def setting_up(self, definition: Any, request: Any, test: Phase | None) -> Iterator[None]:
        """`test` is the phase of the marked test that asks for the fixture, if one does."""
        if not test and definition.argname not in self._wanted:
            yield
            return
        phase = test or Phase(lambda: True, catches_steps=False)
        instance, before = _Instance(definition, request, served_marked_test=bool(test)), len(phase.calls)
        # Calls are counted as connections are routed, so one that is kept alive would hide them.
        self._traffic.hang_up()
        was_shared, phase.is_shared = phase.is_shared, True
        with nullcontext() if test else self._traffic.during(phase), owning_tasks(False):
            yield
        phase.is_shared = was_shared
        phase.other_threads.update(threading.enumerate())
        instance.made_calls = any(map(self._traffic.belongs_on_a_tape, set(phase.calls[before:])))
        self._instances.append(instance)
        definition.addfinalizer(partial(self._tearing_down, instance))

    def before_marked_test(self, item: pytest.Item) -> None:
        """Ends the live instances that unmarked tests have left, so that this test gets its own."""
        names = _fixture_names(item)
        used = [one for one in self._instances if one.definition.argname in names]
        self._tear_down([one for one in used if one.made_calls])
        for instance in used:
            instance.served_marked_test = True

    def after_marked_test(self) -> None:
        """Call it while the test's tape still runs."""
        self._is_on_tape = True
        try:
            self._tear_down([one for one in self._instances if one.made_calls and one.served_marked_test])
        finally:
            self._is_on_tape = False

    def _tear_down(self, instances: list[_Instance]) -> None:
        with ExitStack() as last_first:
            for instance in instances:
                last_first.callback(instance.tear_down)

    def _tearing_down(self, instance: _Instance) -> None:
        """The first of the fixture's finalizers to run. It runs the others, if they must not go live."""
        self._instances.remove(instance)
        if self._is_on_tape or self._is_recording or instance.made_calls or not instance.served_marked_test:
            return
        phase = Phase()
        try:
            with self._traffic.during(phase):
                instance.tear_down()
        except Exception:
            if not (phase.refused or phase.escapes):
                raise
        if stopped := phase.take_stopped():
            warn(
                instance.request.config,
                f"Tapeline refused a call to {stopped} in the teardown of the fixture "
                f"{instance.definition.argname!r}, which is on no test's tape. To have it recorded and "
                "replayed, give the fixture function scope.",
            )


def _fixture_names(item: pytest.Item) -> set[str]:
    """Those that the test uses, and those that it or they may ask `getfixturevalue` for."""
    manager: Any = item.session._fixturemanager
    place = item if pytest.version_tuple[:2] >= (8, 1) else item.nodeid
    parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
    unread = [*getattr(item, "fixturenames", ()), *_asked_for(getattr(item, "function", None), parameters)]
    names = set()
    while unread:
        if (name := unread.pop()) not in names:
            names.add(name)
            for definition in manager.getfixturedefs(name, place) or ():
                unread += [*definition.argnames, *_asked_for(definition.func, parameters)]
    return names


def _asked_for(function: Any, parameters: Iterable[object]) -> list[str]:
    """If it calls `getfixturevalue`, any text in it or among the test's parameters may be the name."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not code or "getfixturevalue" not in code.co_names:
        return []
    return [one for one in (*code.co_consts, *parameters) if isinstance(one, str)]
