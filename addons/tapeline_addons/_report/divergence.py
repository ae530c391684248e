"""What a replay found. These structs are the JSON report; docs/matching.md describes it."""

from typing import Any, Literal

import msgspec

from .._settings import Order, SlotRule
from .leniency import Leniency

type DivergenceKind = Literal[
    "changed", "used_up", "never_recorded", "ambiguous", "stalled", "blocked", "unplayed", "drift", "exited"
]


class Suspect(msgspec.Struct, frozen=True):
    """A part of a change that the program may have invented, and the narrowest rule that takes it."""

    slot: SlotRule
    recorded: str
    live: str


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """One difference between a live request and the nearest recorded one."""

    #: A JSON path into the body, or `url.path`, `query.NAME` or `header.NAME`.
    path: str
    #: Long text is cut to the words around the change. A side that lacks the value is left out.
    recorded: Any = msgspec.UNSET
    live: Any = msgspec.UNSET
    #: A rule that is safe to offer for this change, or for the first part of it.
    slot: SlotRule | None = None
    #: For `calibrate`, which keeps a rule only when it sees that value vary.
    suspects: tuple[Suspect, ...] = ()


class Asked(msgspec.Struct, frozen=True, kw_only=True):
    """A live request that no step is like, masked and cut short."""

    #: The latest step that had been asked for, if any.
    after: int | None
    #: As a header names it.
    agent: str = ""
    #: For a model call: its system prompt, the names of its tools, and its last turn. Otherwise its body.
    model: str = ""
    system: str = ""
    tools: tuple[str, ...] = ()
    text: str = ""


class Divergence(msgspec.Struct, frozen=True, kw_only=True):
    """One way in which the replayed program departed from its recording."""

    kind: DivergenceKind
    method: str
    url: str
    #: The recorded step that was nearest, used up, waited for or never played.
    step: int | None = None
    message: str
    changes: tuple[Change, ...] = ()
    #: For a stall: the steps whose answers were held behind `step`.
    held: tuple[int, ...] = ()
    #: TOML for `tapeline.toml` that would accept it.
    rule: str | None = None
    hint: str | None = None
    #: For drift: a unified diff from the recorded output to the live one.
    diff: str = ""
    #: For a database or a bus: the live statement, as it would be typed.
    statement: str = ""
    #: It is in what a service replied to this request, and not in a request of the program's.
    is_reply: bool = False
    #: For a request that was never recorded.
    asked: Asked | None = None
    #: For `calibrate`: the suspects of all its changes, listed or not, if each change has some.
    suspects: tuple[Suspect, ...] = ()


class Unplayed(msgspec.Struct, frozen=True):
    """A recorded step that the program never asked for."""

    seq: int
    method: str
    url: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The result of one replay: its verdict, its divergences and what it could not guarantee."""

    run: str
    name: str
    verdict: Literal["clean", "diverged"]
    #: The program's own exit code.
    exit_code: int
    order: Order
    #: The program had no route out.
    sealed: bool
    #: It was sealed, and reached no real server through a port or a Unix socket.
    hermetic: bool
    #: Steps outside background traffic, and how many of them were asked for.
    steps: int
    played: int
    #: Masked values that the program sent, and that only the masking key could have checked.
    unverified: int
    #: Earliest first. Later ones often only follow from it.
    divergences: tuple[Divergence, ...]
    unplayed: tuple[Unplayed, ...]
    #: What the replay could not guarantee, though it was no divergence.
    notes: tuple[str, ...]
    #: How often something differed, or could not be compared, and was allowed.
    leniencies: dict[Leniency, int] = {}
    #: Masked credentials that the program was given in place of the real ones, in the bodies of responses.
    placeholders: int = 0
    #: Unix sockets outside the program that it connected to.
    sockets: tuple[str, ...] = ()
    #: What `--drift warn` let pass.
    drifts: tuple[Divergence, ...] = ()


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    """The verdict over the clients of `serve replay`. docs/production.md describes it."""

    verdict: Literal["clean", "diverged"]
    #: By client. `exit_code` is the recorded one, since a server never sees the program's.
    clients: dict[str, Report]
    #: By client, what went wrong outside any run, or in Tapeline.
    errors: dict[str, str]
    #: Runs that no client has begun.
    unused: tuple[str, ...]
