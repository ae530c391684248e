"""What the pytest plugin asks, and what it is told. Its own side is in pytest_tapeline/command.py.

The plugin is installed apart, and may be older. So fields may be added, with defaults, and never removed.
"""

from typing import Any, Literal

import msgspec

from tapeline_addons._settings import FailOn, Order

#: The answer to `version`. Raise it with each field or verb that a newer plugin will rely on.
PROTOCOL = 2


class SessionRequest(msgspec.Struct, frozen=True):
    """The proxy and the file of root certificates that all of a pytest process's clients are to use."""

    url: str
    roots: str


class SessionAnswer(msgspec.Struct, frozen=True):
    """The variables that point clients there, and the certificates for that file."""

    variables: dict[str, str]
    own_root: str
    other_roots: str


class SealRequest(msgspec.Struct, frozen=True):
    """The pytest command to run sealed."""

    command: list[str]


class EndRequest(msgspec.Struct, frozen=True):
    """A session that has ended."""

    store: str
    #: In seconds since 1970.
    started: float


class TestRequest(msgspec.Struct, frozen=True):
    """One marked test."""

    mode: Literal["record", "replay", "live"]
    tape: str
    #: The tape's path from the project's root, for messages.
    case: str
    store: str
    order: Order | None = None
    expect: list[dict[str, Any]] = []
    forbid: list[dict[str, Any]] = []
    fail_on: FailOn | None = None
    #: pytest's id for it.
    test: str = ""
    #: The marker is the test's own, so a recording with no steps is a mistake.
    must_call: bool = False
    #: In seconds since 1970.
    session_started: float | None = None


class TestAnswer(msgspec.Struct, frozen=True):
    """The verdict on one test."""

    #: Each fails the test.
    problems: list[str]
    #: They explain whatever the test itself raised, so its traceback is left out.
    is_cause: bool
    #: For the end of the session.
    notes: list[str]
    #: For pytest's list of warnings.
    warnings: list[str] = []
