"""A run: what is known about it, its events, and the same events grouped into steps."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Annotated, Literal, Protocol
from urllib.parse import urlsplit

import msgspec

from ._errors import FormatError, NoSuchRun, TapelineError
from ._events import Chunk, End, Event, Head, Message, Request

#: The newest format. A run keeps the version that it was made in, and is written in that one.
FORMAT_VERSION = 2

#: A name or a rule, and no path to a file.
TIME_ZONE = r"\A(?![/.:])(?!.*\.\.)[\w+\-:,./<>]{0,100}\Z"
_Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Surroundings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """When and where a recorded program ran."""

    #: What its wall clock said as it started. A fork's is its parent's.
    clock: Annotated[datetime, msgspec.Meta(tz=True)]
    #: As `TZ` names it, and its seconds east of UTC for a machine that does not know the name.
    time_zone: Annotated[str, msgspec.Meta(pattern=TIME_ZONE)] = ""
    utc_offset: Annotated[int, msgspec.Meta(gt=-86400, lt=86400)] = 0
    cwd: str = ""
    home: str = ""
    temp: str = ""
    #: The tree that it worked on, if that was kept.
    workspace: str = ""


class RunInfo(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run's metadata: all that is known about it beside its events and bodies."""

    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    name: str = ""
    started: datetime
    #: `record`, or the format that the run was imported from.
    source: str = "record"
    #: `cut`: the recorder died. `incomplete`: it lived, but could not keep everything.
    state: Literal["recording", "closed", "cut", "incomplete"] = "closed"
    #: Shown, never executed.
    command: tuple[str, ...] = ()
    exit_code: int | None = None
    hash_seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None
    tier: str = "routine"
    steps: int = 0
    duration: float = 0
    #: Loopback ports on which the program ran servers of its own.
    own_ports: tuple[int, ...] = ()
    #: Deliveries that the recorder made while the program was still busy. Their order may be wrong.
    unsettled: int = 0
    #: For a fork: the id of the run that it came from, and what was changed, in words.
    parent: str = ""
    change: str = ""
    #: For a fork: the model that its calls were sent to, in place of the one that the program named.
    model: str = ""
    #: The fingerprint of the key that made the run's tokens.
    mask_key: str = ""
    #: The version of the rules by which it was masked.
    mask_scheme: int = 1
    #: Under `serve`: what told this run's requests from the others.
    named_by: Literal["", "header", "trace", "user", "address", "service"] = ""
    #: The id of the run that this one took over from, as its next part, or after a failure.
    continues: str = ""
    #: The id of the run in which its program started, if that is another.
    origin: str = ""
    #: For an extract: the id of the run and the step that it was asked for by, as `ID:SEQ`.
    extract_of: str = ""
    #: Under `serve`: the recorder's own times for tiers.
    keep: dict[str, str] = {}
    version: Annotated[int, msgspec.Meta(ge=1, le=FORMAT_VERSION)] = 1
    #: Under `serve` only a service has them, and only the clock and zone of its recorder.
    surroundings: Surroundings | None = None
    #: The digests of files that belong to the run and to no step, by name.
    attachments: dict[str, _Digest] = {}
    #: Model and tool calls that were made on a WebSocket or over stdio. `steps` counts only connections.
    message_calls: int = 0
    #: By loopback port: the database or bus that `--forward` made it stand for.
    forwards: dict[Annotated[int, msgspec.Meta(gt=0, lt=2**16)], str] = {}
    #: In words: servers that the program was seen to talk to, and that were not recorded.
    unrecorded: tuple[str, ...] = ()

    @property
    def all_steps(self) -> int:
        return self.steps + self.message_calls

    @property
    def is_redirected(self) -> bool:
        """Whether calls went to another model than they name. Runs without `model` say so in `change`."""
        return bool(self.model) or any(part.startswith("model ") for part in self.change.split(", "))

    @property
    def ordered(self) -> bool:
        """Whether the log holds the order of delivery. Other tools' files do not."""
        return self.source == "record"

    @property
    def ended(self) -> datetime:
        return self.started + timedelta(seconds=self.duration)

    @property
    def program(self) -> str:
        """The same for all the runs that one process of a program made: the first one's id."""
        return self.origin or self.id

    @property
    def label(self) -> str:
        return self.name or self.id[:8]

    def labels_beside(self, other: "RunInfo") -> tuple[str, str]:
        """This run's label and the other's, which for two runs of one name also say which is which."""
        a, b = (
            f"{one.name} ({one.id[:8]}, {one.started.astimezone():%Y-%m-%d %H:%M:%S})"
            if self.name and self.name == other.name
            else one.label
            for one in (self, other)
        )
        return a, b


class Summary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is read out of a run's log to list and filter it."""

    agents: tuple[str, ...] = ()
    #: Their other ids.
    aliases: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    statuses: tuple[int, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0


class Grant(msgspec.Struct, frozen=True):
    """An operator lets an agent write. Its latest grant is the one that counts."""

    time: datetime
    agent: str
    until: datetime
    by: str
    reason: str = ""


class Replayed(msgspec.Struct, frozen=True):
    """The verdict of one past replay, as the store's history keeps it."""

    time: datetime
    #: Empty where it was not the replay that failed, but an expectation or a live call.
    run: str
    verdict: Literal["clean", "diverged"]
    #: From `check` and pytest only: the agents that the verdict counts for or against, and the tape's path.
    agents: tuple[str, ...] = ()
    tape: str = ""


class Prompt(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an agent is recognised by: its system prompt less its values, and the names of its tools."""

    agent: str
    skeleton: str = ""
    tools: tuple[str, ...] = ()


class AgentNote(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the store's history has learned of an agent, beside its verdicts."""

    time: datetime
    agent: str
    #: Other ids that verdicts and grants may know it by.
    aliases: tuple[str, ...] = ()
    prompt: Prompt | None = None
    #: No tape holds it any more.
    retired: bool = False


def new_id() -> str:
    return secrets.token_hex(8)


def now() -> datetime:
    return datetime.now(UTC)


def check_name(name: str) -> str:
    if name == "last" or name.lower().endswith(".tape"):
        raise TapelineError(
            f"{name!r} cannot name a run: 'last' and names that end in .tape mean other things"
        )
    if len(name) > 100 or not name.isprintable():
        raise TapelineError("a run's name must be printable and at most 100 characters long")
    return name


def check_tier(tier: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,40}", tier):
        raise TapelineError(
            f"{tier!r} cannot name a tier: use one word, such as routine, baseline or incident"
        )
    return tier


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if data else ""


class Bodies(Protocol):
    """Where a run reads its request and response bodies from."""

    def read(self, digest: str) -> Iterator[bytes]:
        """The body with this SHA-256, in pieces of any size."""


class Step(msgspec.Struct, frozen=True):
    """One request and all that came back for it."""

    request: Request
    head: Head | None
    chunks: tuple[Chunk, ...]
    end: End
    messages: tuple[Message, ...] = ()

    @property
    def is_duplex(self) -> bool:
        return self.head is not None and self.head.status == 101

    @property
    def seq(self) -> int:
        return self.request.seq

    @property
    def lacks(self) -> str:
        """In words, the bodies that the file which it was imported from did not hold. Mostly empty."""
        if not (self.request.lacks or self.end.lacks):
            return ""
        sides = ("request", self.request.lacks), ("response", self.end.lacks)
        return ", and ".join(f"its {side} body {why}" for side, why in sides if why)

    @property
    def delivered(self) -> Head | Chunk | End:
        """The event that gave the client the last of its answer."""
        return next((chunk for chunk in reversed(self.chunks) if chunk.size), self.head or self.end)

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)


class Run:
    """A run whose events are in memory. Bodies are read when they are asked for."""

    def __init__(self, info: RunInfo, events: Sequence[Event], bodies: Bodies) -> None:
        self.info = info
        self.events = events
        self.bodies = bodies
        self.steps = _group(events)

    @cached_property
    def by_seq(self) -> dict[int, Step]:
        return {step.seq: step for step in self.steps}

    @cached_property
    def is_service(self) -> bool:
        """Whether the program was called, and so must be called again in a replay."""
        return any(step.request.inbound for step in self.steps)

    def no_step(self, seq: int) -> NoSuchRun:
        return NoSuchRun(f"run {self.info.label} has no step {seq}: `tapeline show` lists them")

    def body(self, digest: str) -> bytes:
        return b"".join(self.bodies.read(digest)) if digest else b""

    def chunks(self, step: Step) -> Iterator[bytes]:
        """The decoded bytes of each of the step's chunks."""
        return self._cut(step.end.body, (chunk.size for chunk in step.chunks))

    def exchanged(self, step: Step) -> Iterator[tuple[Chunk | Message, bytes]]:
        """The step's chunks, and on a WebSocket the client's messages among them."""
        chunks = self.chunks(step)
        events: list[Chunk | Message] = [*step.chunks, *step.messages]
        for event in sorted(events, key=lambda event: event.seq):
            yield event, next(chunks) if isinstance(event, Chunk) else self.body(event.body)
        next(chunks, None)  # the body is checked at its end

    def wire_chunks(self, step: Step) -> Iterator[bytes]:
        return self._cut(step.end.wire, step.end.wire_sizes)

    def digests(self) -> list[str]:
        """The digest of every body in the run, once each."""
        names: list[str] = []
        for step in self.steps:
            names += step.request.body, step.end.body, step.end.wire, *(one.body for one in step.messages)
        return [name for name in dict.fromkeys(chain(names, self.info.attachments.values())) if name]

    def attachment(self, name: str) -> bytes:
        """Empty if the run has none of that name."""
        return self.body(self.info.attachments.get(name, ""))

    def verify(self) -> None:
        """Read every body to its end, which checks it. Raises FormatError."""
        for name in self.info.attachments:
            self.attachment(name)
        for step in self.steps:
            sent = map(
                self.bodies.read, filter(None, [step.request.body, *(one.body for one in step.messages)])
            )
            for _ in chain(*sent, self.chunks(step), self.wire_chunks(step)):
                pass

    def _cut(self, digest: str, sizes: Iterable[int]) -> Iterator[bytes]:
        pieces = self.bodies.read(digest) if digest else iter(())
        piece, at = b"", 0
        for size in sizes:
            data = piece[at : at + size]
            at += size
            if len(data) < size:
                parts = [data]
                while at > len(piece):
                    at -= len(piece)
                    if (following := next(pieces, None)) is None:
                        raise FormatError(f"body {digest[:12]} is shorter than its chunks")
                    parts.append((piece := following)[:at])
                data = b"".join(parts)
            yield data
        if at < len(piece) or any(pieces):
            raise FormatError(f"body {digest[:12]} is longer than its chunks")


def _group(events: Sequence[Event]) -> list[Step]:
    """Group a log into steps, checking that it is one that a recorder could have written."""
    requests: dict[int, Request] = {}
    heads: dict[int, Head] = {}
    chunks: dict[int, list[Chunk]] = {}
    messages: dict[int, list[Message]] = {}
    steps: list[Step] = []
    for seq, event in enumerate(events, 1):
        if event.seq != seq:
            raise FormatError(f"event {seq} is missing from the log")
        if isinstance(event, Request):
            _check_url(event)
            requests[seq], chunks[seq] = event, []
        elif event.step not in requests:
            raise FormatError(f"event {seq} belongs to step {event.step}, which is not open there")
        elif isinstance(event, Head) and event.step not in heads:
            heads[event.step] = event
        elif isinstance(event, Chunk) and event.step in heads:
            chunks[event.step].append(event)
        elif isinstance(event, Message) and event.step in heads:
            messages.setdefault(event.step, []).append(event)
        elif isinstance(event, End) and (event.step in heads or event.how != "complete"):
            step = event.step
            steps.append(
                Step(
                    requests.pop(step),
                    heads.pop(step, None),
                    tuple(chunks.pop(step)),
                    event,
                    tuple(messages.pop(step, ())),
                )
            )
        else:
            raise FormatError(f"event {seq} is out of place in step {event.step}")
    if requests:
        raise FormatError(f"step {min(requests)} has no end")
    return sorted(steps, key=lambda step: step.seq)


def _check_url(request: Request) -> None:
    try:
        url = urlsplit(request.url)
        _ = url.port
    except ValueError as error:
        raise FormatError(f"step {request.seq} has a malformed URL: {error}") from None
    if url.scheme not in ("http", "https", "postgres", "redis") or not url.hostname:
        raise FormatError(
            f"step {request.seq} has a URL that does not begin with http://, https://, postgres:// or redis://"
        )
