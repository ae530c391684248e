"""What `tapeline.toml` may say. Each value is checked as it is built; docs/commands.md describes them."""

import re
import shlex
from typing import Annotated, Any, Literal

import msgspec

from tapeline_store._errors import TapelineError
from tapeline_store._events import Ending
from tapeline_store._run import check_tier

from ._protocols.endpoints import Endpoints, names_servers
from ._text.selectors import compile_path, compile_pattern
from ._units import duration, statuses

type Order = Literal["recorded", "chunk", "any"]
type OnFailure = Literal["forward", "refuse"]
type SocketPolicy = Literal["warn", "block"]
type Clock = Literal["recorded", "live"]
type Drift = Literal["fail", "warn"]
type FailOn = Literal["moved", "reworded"]
type Scope = Literal["run", "ignored"]
type Preset = Literal["uuid", "timestamp", "date", "temp-path"]


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every settings table: frozen, and strict about unknown keys."""


class SlotRule(_Table, frozen=True, kw_only=True):
    """Takes a value that the client invents out of the key."""

    #: Where to look: a JSON path into the body, a query parameter or a header. With none, everywhere.
    path: str = ""
    query: str = ""
    header: str = ""
    #: What to take there. With neither, the whole value.
    pattern: str = ""
    preset: Preset | None = None
    #: Text that must stand just before what is taken, and just after it.
    prefix: str = ""
    suffix: str = ""
    #: Values that it does not take, and that are compared as usual.
    keep: tuple[str, ...] = ()
    scope: Scope | None = None
    endpoint: str = ""

    def __post_init__(self) -> None:
        places = sum(map(bool, (self.path, self.query, self.header)))
        if not (places or self.pattern or self.preset):
            raise ValueError("a slot needs a path, a query, a header, a pattern or a preset")
        if places > 1 or (self.pattern and self.preset):
            raise ValueError("a slot takes one of path, query and header, and one of pattern and preset")
        if (self.prefix or self.suffix) and not (self.pattern or self.preset):
            raise ValueError("a slot with a prefix or a suffix needs a pattern or a preset")
        if self.path:
            compile_path(self.path)
        if self.pattern:
            compile_pattern(self.pattern)
        Endpoints(filter(None, [self.endpoint]))


class MatchSettings(_Table, frozen=True, kw_only=True):
    """The `[match]` table: how live requests are compared with recorded ones."""

    slots: tuple[SlotRule, ...] = ()
    headers: tuple[str, ...] = ()
    repeat: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    background: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Endpoints(self.repeat + self.optional + self.background)


class MaskSettings(_Table, frozen=True, kw_only=True):
    """The `[mask]` table: what is masked before traffic is stored."""

    #: More names that hold credentials, and names that only look as if they did.
    credentials: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    emails: bool = False
    phones: bool = False
    #: Where a number with no country code is taken to be.
    phone_region: Annotated[str, msgspec.Meta(pattern="^[A-Za-z]{2}$")] = "US"
    cards: bool = False
    paths: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    #: What becomes of a body that is not text, or whose coding cannot be undone.
    uninspected: Literal["keep", "drop"] = "keep"

    def __post_init__(self) -> None:
        for path in self.paths:
            compile_path(path)
        for pattern in self.patterns:
            compile_pattern(pattern)
        if self.phones:
            from phonenumbers import SUPPORTED_REGIONS

            if self.phone_region.upper() not in SUPPORTED_REGIONS:
                raise ValueError(f"{self.phone_region!r} is not a country's ISO code, such as US or GB")

    @property
    def makes_tokens(self) -> bool:
        return bool(self.emails or self.phones or self.cards or self.paths or self.patterns)


class ReplaySettings(_Table, frozen=True, kw_only=True):
    """The `[replay]` table: how long a replay waits for the program, and what it gives it back."""

    #: Seconds that a client which still shows signs of life may take beyond its recorded time.
    patience: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 30
    clock: Clock = "recorded"
    #: What happens when a local tool gives another result, or the workspace ends up different.
    drift: Drift = "fail"


class SealSettings(_Table, frozen=True, kw_only=True):
    """The `[seal]` table: whether a program is cut off from the network, and what it may reach."""

    #: True is `--seal`, and false `--no-seal`.
    required: bool | None = None
    #: Loopback ports on which the program reaches this machine's real servers.
    allow_ports: tuple[Annotated[int, msgspec.Meta(gt=0, lt=65536)], ...] = ()
    #: What happens when the program connects to a Unix socket that is not its own, and not one of these.
    unix_sockets: SocketPolicy = "warn"
    allow_sockets: tuple[Annotated[str, msgspec.Meta(min_length=1)], ...] = ()

    def insisted_on(self, flag: bool | None) -> bool:
        """For the commands that require a seal unless a flag or this setting says otherwise."""
        return self.required is not False if flag is None else flag


class Calibration(_Table, frozen=True, kw_only=True):
    """How one run is to be replayed, where its log alone is not enough."""

    order: Order | None = None
    speed: Annotated[float, msgspec.Meta(gt=0)] | None = None
    #: Groups of steps whose deliveries were too close to call, each in the order to use.
    ties: tuple[tuple[int, ...], ...] = ()


Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Expectation(_Table, frozen=True, kw_only=True):
    """Something that a case must do, or must not. One tool call or one answer must meet all that it says."""

    agent: str = ""
    #: A tool's name, in which `*` stands for any characters.
    tool: str = ""
    #: The call has these, and may have others.
    arguments: dict[str, Any] = {}
    #: Words, or a regular expression: in the arguments of a tool call if it names one, and else in an answer.
    text: str = ""
    pattern: str = ""
    #: For `expect`: exactly how often. By default, at least once.
    times: Annotated[int, msgspec.Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        if not (self.tool or self.arguments or self.text.strip() or self.pattern):
            raise ValueError("an expectation needs a tool, arguments, a text or a pattern")
        if self.pattern:
            compile_pattern(self.pattern)


def _words(command: str | tuple[str, ...]) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else list(command)


class Case(_Table, frozen=True, kw_only=True):
    """A tape and a command for `check` to replay. Both are relative to the settings file."""

    name: str = ""
    tape: str
    command: str | tuple[str, ...]
    env: dict[str, str] = {}
    exit_code: int = 0
    timeout: Seconds | None = None
    #: The tree that the program works on.
    workspace: str = ""
    #: How `check --update` records it.
    transparent: bool = False
    expect: tuple[Expectation, ...] = ()
    forbid: tuple[Expectation, ...] = ()

    def __post_init__(self) -> None:
        if any(one.times for one in self.forbid):
            raise ValueError("`times` goes with `expect`, and not with `forbid`")
        if not self.words:
            raise ValueError("a case needs a command")
        if not self.tape.lower().endswith(".tape"):
            raise ValueError("a case's tape must end in .tape")

    @property
    def words(self) -> list[str]:
        return _words(self.command)

    @property
    def label(self) -> str:
        return self.name or self.tape.rpartition("/")[2].rpartition(".")[0]


class LiveSettings(_Table, frozen=True, kw_only=True):
    """The `[live]` table: how many live calls a fork may make, and where they may go."""

    budget: Annotated[int, msgspec.Meta(ge=0)] = 50
    #: Where model calls may go, beside the hosts that the run made them to.
    hosts: tuple[str, ...] = ()
    remote_tools: bool = False
    #: What fails `reask` and `check --live`, and a command that says whether a reworded answer does.
    fail_on: FailOn = "moved"
    judge: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Endpoints(self.hosts)
        _words(self.judge)

    @property
    def judge_words(self) -> list[str]:
        return _words(self.judge)


class Stub(_Table, frozen=True, kw_only=True):
    """A fork's answer to a tool call that the tape does not have."""

    endpoint: str = ""
    #: An MCP tool's name, or a local step's.
    tool: str = ""
    status: Annotated[int, msgspec.Meta(ge=200, le=599)] = 200
    body: str = ""

    def __post_init__(self) -> None:
        if not (self.endpoint or self.tool):
            raise ValueError("a stub needs an endpoint or a tool")
        Endpoints(filter(None, [self.endpoint]))


class CheckSettings(_Table, frozen=True, kw_only=True):
    """The `[check]` table: the time limit for a case."""

    timeout: Seconds = 300


class TrustSettings(_Table, frozen=True, kw_only=True):
    """The `[trust]` table: when an agent may write, and what counts as only reading."""

    #: How many distinct runs of an agent must replay in a row before it may write.
    streak: Annotated[int, msgspec.Meta(ge=1)] = 20
    #: What a read-only agent may send beside the requests that are known to read: endpoints, and MCP tools.
    reads: tuple[str, ...] = ()
    read_tools: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Endpoints(self.reads)


class ServeSettings(_Table, frozen=True, kw_only=True):
    """The `[serve]` table: the limits and access rules of the long-running proxy."""

    idle: Seconds = 300
    #: A run that goes on for longer is closed, and continued in another.
    part: Seconds = 240
    roll_mib: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 512
    on_store_failure: OnFailure = "forward"
    #: A store that keeps a request waiting for longer has failed.
    store_timeout: Seconds = 5
    drain: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 25
    unrecorded: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    #: On the recorder's machine or link, what remote clients may reach all the same.
    allow: tuple[str, ...] = ()
    #: In replay, the most that is waited of a recorded gap between two deliveries.
    longest_gap: Seconds = 0.5

    def __post_init__(self) -> None:
        Endpoints(self.unrecorded + self.deny + self.allow)
        if narrow := [one for one in self.allow if Endpoints([one]).is_narrow]:
            raise ValueError(f"allow takes HOST or HOST:PORT, and {narrow[0]!r} says more")


class InboundSettings(_Table, frozen=True, kw_only=True):
    """The `[inbound]` table: how a replay calls a service."""

    #: By the name of a header, cookie, parameter or field: what to send for its masked value. `$NAME` is
    #: a variable's value.
    credentials: dict[str, str] = {}
    #: Whether a call that was never recorded counts, if the service makes it as it is being stopped.
    shutdown: Literal["judge", "ignore"] = "judge"


class ClientCertificate(_Table, frozen=True, kw_only=True):
    """What Tapeline shows a server that asks for a client certificate. The files are PEM."""

    host: str
    certificate: Annotated[str, msgspec.Meta(min_length=1)]
    #: By default it is in the certificate's file.
    key: str = ""

    def __post_init__(self) -> None:
        _check_paths(self.host, self.certificate, self.key)
        _check_named_host("host", self.host)


class TlsSettings(_Table, frozen=True, kw_only=True):
    """The `[tls]` table: how real servers are spoken to. Its paths are relative to the settings file."""

    #: PEM files, or folders of them, to trust beside the roots that the program was given.
    roots: tuple[Annotated[str, msgspec.Meta(min_length=1)], ...] = ()
    #: Hosts whose certificates are not checked.
    unverified: tuple[str, ...] = ()
    clients: tuple[ClientCertificate, ...] = ()

    def __post_init__(self) -> None:
        _check_paths(*self.roots, *self.unverified)
        for host in self.unverified:
            _check_named_host("unverified", host)


def _check_paths(*values: str) -> None:
    """Other messages quote the value, which must not happen to a pasted key, in PEM or in base64."""
    pasted = r"\n|-----|LS0tLS1|[A-Za-z0-9+/]{60}=|\AM[A-Za-z0-9+/]{63}"
    if any(re.search(pasted, one) for one in values):
        raise ValueError("a key or a certificate is given by the path of its file, and not by its text")


def _check_named_host(setting: str, pattern: str) -> None:
    if not names_servers(pattern):
        raise ValueError(
            f"{setting} takes HOST or HOST:PORT, such as dev.example.com, *.dev.example.com:8443 or [::1], "
            f"and not {pattern!r}"
        )


class TierRule(_Table, frozen=True, kw_only=True):
    """A step that meets all of its conditions moves its run to the tier."""

    tier: str
    status: str | int = ""
    ending: Ending | None = None
    endpoint: str = ""
    agent: str = ""

    def __post_init__(self) -> None:
        if not (self.status or self.ending or self.endpoint or self.agent):
            raise ValueError("a rule needs a status, an ending, an endpoint or an agent")
        if self.status:
            statuses(str(self.status))
        Endpoints(filter(None, [self.endpoint]))
        _check_tier(self.tier)


class RetentionSettings(_Table, frozen=True, kw_only=True):
    """The `[retention]` table: how long each tier's runs are kept, and what moves a run there."""

    #: For each tier, a time or `never`.
    keep: dict[str, str] = {}
    #: The most time that the store keeps a run which object storage has.
    local_copies: str = ""
    rules: tuple[TierRule, ...] = ()

    def __post_init__(self) -> None:
        if self.local_copies:
            duration(self.local_copies)
        for tier, text in self.keep.items():
            _check_tier(tier)
            if text != "never":
                duration(text)


def _check_tier(tier: str) -> None:
    try:
        check_tier(tier)
    except TapelineError as error:
        raise ValueError(str(error)) from None


class Settings(_Table, frozen=True, kw_only=True):
    """A project's settings, as read from `tapeline.toml`."""

    match: MatchSettings = MatchSettings()
    mask: MaskSettings = MaskSettings()
    replay: ReplaySettings = ReplaySettings()
    seal: SealSettings = SealSettings()
    tls: TlsSettings = TlsSettings()
    inbound: InboundSettings = InboundSettings()
    check: CheckSettings = CheckSettings()
    trust: TrustSettings = TrustSettings()
    serve: ServeSettings = ServeSettings()
    retention: RetentionSettings = RetentionSettings()
    #: Object storage: a URL, or a folder relative to the settings file.
    remote: str = ""
    live: LiveSettings = LiveSettings()
    stubs: tuple[Stub, ...] = ()
    cases: tuple[Case, ...] = ()
    #: Names for agents, each with its fingerprint or some words of its system prompt.
    agents: dict[str, Annotated[str, msgspec.Meta(min_length=1)]] = {}
    #: By run id.
    runs: dict[str, Calibration] = {}

    def __post_init__(self) -> None:
        labels = [case.label for case in self.cases]
        if doubled := {label for label in labels if labels.count(label) > 1}:
            raise ValueError(f"two cases are named {min(doubled)!r}")
