"""The events of a run's log. Their field names are part of the store and tape formats."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

#: Ordered pairs, as on the wire. Bytes are held as Latin-1, which keeps every one of them.
type Headers = tuple[tuple[str, str], ...]

#: `reset`: upstream broke off. `left`: the client hung up. `failed`: no connection was made.
#: `open`: the recording stopped first.
type Ending = Literal["complete", "reset", "left", "failed", "open"]

#: What a message on a WebSocket is. A `close` holds its code, a space and its reason.
type Form = Literal["text", "binary", "close"]

Count = Annotated[int, msgspec.Meta(ge=0)]
#: How many values of each kind were masked.
Masked = dict[str, Count]


class _Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    """What every event in a run's log has: its place and its time."""

    #: Place in the run's one gapless sequence, from 1.
    seq: int
    #: Seconds since the run began.
    t: Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Request(_Event, frozen=True, kw_only=True, tag="request"):
    """A whole request. Its `seq` names the step."""

    method: str
    url: str
    headers: Headers = ()
    #: SHA-256 of the decoded, masked body; empty when there is none.
    body: str = ""
    #: The body's content coding could not be undone, so it is kept as it came.
    opaque: bool = False
    #: The order in which the client's connection opened. It is all that tells twins apart.
    connection: Count = 0
    #: The proxy user, if `serve` checked a password.
    user: str = ""
    #: A caller sent it to the program, and the response is the program's.
    inbound: bool = False
    #: A replay need not ask for it. `extract` marks so what a conversation shares with others.
    optional: bool = False
    #: Why the file that it was imported from does not hold its body, as in "was not saved".
    lacks: str = ""
    masked: Masked = {}

    @property
    def step(self) -> int:
        return self.seq


class Head(_Event, frozen=True, kw_only=True, tag="head"):
    """The status line and headers of a step's response."""

    step: int
    status: Annotated[int, msgspec.Meta(ge=100, le=999)]
    reason: str = ""
    headers: Headers = ()
    #: HTTP/2 frames a body itself, so these headers may not say how it ends.
    http2: bool = False
    masked: Masked = {}


class Chunk(_Event, frozen=True, kw_only=True, tag="chunk"):
    """The next `size` bytes of the step's decoded response body."""

    step: int
    size: Count = 0
    #: After a 101, each chunk is one message from the server.
    form: Form | None = None


class Message(_Event, frozen=True, kw_only=True, tag="message"):
    """A message from the client, after a 101."""

    step: int
    form: Form = "text"
    body: str = ""
    #: It calls a model or a tool, and so counts as a step.
    is_call: bool = False
    masked: Masked = {}


class End(_Event, frozen=True, kw_only=True, tag="end"):
    """The last event of a step: how it ended, and the digest of its response body."""

    step: int
    how: Ending = "complete"
    detail: str = ""
    trailers: Headers = ()
    #: SHA-256 of all the step's chunks together.
    body: str = ""
    opaque: bool = False
    #: SHA-256 of the still-encoded body and the size of each of its chunks, kept only when a
    #: header holds a digest of those bytes.
    wire: str = ""
    wire_sizes: tuple[Count, ...] = ()
    #: Why the file that it was imported from does not hold the response's body.
    lacks: str = ""
    #: What was masked in the body.
    masked: Masked = {}


type Event = Request | Head | Chunk | Message | End


def count_message_calls(events: Iterable[Event]) -> int:
    return sum(isinstance(event, Message) and event.is_call for event in events)


def from_wire(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    return tuple([(name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs])


def to_wire(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def header(headers: Headers, name: str) -> str:
    """Every value of the lower-case `name`, joined as HTTP allows; empty when it is absent."""
    return ", ".join([value for key, value in headers if key.lower() == name])


def without(headers: Headers, *names: str) -> Headers:
    return tuple([pair for pair in headers if pair[0].lower() not in names])


def with_header(headers: Headers, name: str, value: str) -> Headers:
    """Give the lower-case `name` one value, in the place and spelling that it had."""
    for place, (key, _) in enumerate(headers):
        if key.lower() == name:
            return (*headers[:place], (key, value), *without(headers[place + 1 :], name))
    return (*headers, (name, value))
