"""The table of protocols that are recorded as statements, and the names of some that are not."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from tapeline_store._run import Run, Step

from .._patterns import lazily
from .call import Call
from .documents import parse
from .endpoints import DEFAULT_PORTS, bracketed
from .postgres import Postgres
from .redis import Redis
from .statements import PUSH, Dialogue, Fields, Meaning, ProtocolError, Upkeep, address, decode_lines

DIALOGUES: dict[str, type[Postgres | Redis]] = {one.scheme: one for one in (Postgres, Redis)}
_PREFIXES = tuple(f"{scheme}://" for scheme in DIALOGUES)
_SCHEMES = {"postgresql": "postgres", "rediss": "redis", "valkey": "redis", "valkeys": "redis"}
_SOCKET = lazily(r"(.*)/\.s\.PGSQL\.(\d{1,5})")
#: How each begins, on the side that speaks first, and its usual port.
_UNKNOWN = {
    "MySQL": (rb"..\0\0\n\d+\.\d+\.", 3306),
    "MongoDB": (rb".{8}\0\0\0\0(?:\xd4|\xdd)\x07\0\0", 27017),
    "Kafka": (rb"\0\0..\0[\x03\x11\x12]\0[\0-\x0f]", 9092),
    "AMQP": (rb"AMQP", 5672),
    "NATS": (rb"INFO \{", 4222),
    "SSH": (rb"SSH-", 22),
}
#: A step of a damaged or edited tape may have any shape.
_MISSHAPEN = (
    ProtocolError,
    LookupError,
    TypeError,
    AttributeError,
    ValueError,
    StopIteration,
    RecursionError,
)
_LONGEST_TITLE = 200


class Server(NamedTuple):
    """A database or bus, as `--forward` names it."""

    scheme: str
    host: str
    port: int
    #: As Postgres's `sslmode`. Empty leaves TLS to the client.
    tls: str = ""
    #: Under `serve`, the run that its statements belong to.
    run: str = ""

    @classmethod
    def parse(cls, text: str) -> "Server":
        """A user, a password and a database are the client's to send, so they are left out."""
        url = urlsplit(text)
        driverless = url.scheme.partition("+")[0]
        if (scheme := _SCHEMES.get(driverless, driverless)) not in DIALOGUES or not url.hostname:
            raise ValueError(
                "its URL must be like postgres://HOST:5432, redis://HOST:6379 or rediss://HOST:6379. "
                "No other database or bus can be recorded"
            )
        query = dict(parse_qsl(url.query))
        is_secure = driverless in ("rediss", "valkeys")
        unverified = "require" if query.get("ssl_cert_reqs") == "none" else "verify-full"
        tls = unverified if is_secure else query.get("sslmode", "")
        port = url.port or DEFAULT_PORTS[scheme]
        return cls(scheme, same_host(unquote(url.hostname)), port, tls, query.get("run", ""))

    @classmethod
    def at_socket(cls, path: str) -> "Server | None":
        """Only its name says what a Unix socket is for. Postgres's `host` is its folder, as in libpq."""
        if found := _SOCKET.fullmatch(path):
            return cls("postgres", found[1] or "/", int(found[2]))
        is_redis = re.search("redis|valkey", "/".join(path.lower().split("/")[-2:]))
        return cls("redis", path, DEFAULT_PORTS["redis"]) if is_redis else None

    @property
    def socket(self) -> str:
        """Its path, if it is a Unix socket."""
        if "/" not in self.host:
            return ""
        return f"{self.host.rstrip('/')}/.s.PGSQL.{self.port}" if self.scheme == "postgres" else self.host

    @property
    def url(self) -> str:
        """As its steps' URLs begin."""
        return address(self.scheme, self.host, self.port)

    def dialogue(self, process: str = "") -> Dialogue[Any]:
        return DIALOGUES[self.scheme](same_host(self.host), self.port, process)

    def __str__(self) -> str:
        return self.socket or f"{bracketed(self.host)}:{self.port}"


def is_statement(url: str) -> bool:
    return url.startswith(_PREFIXES)


def servers_in(steps: Iterable[Step]) -> list[Server]:
    urls = map(urlsplit, {step.request.url for step in steps if is_statement(step.request.url)})
    return sorted({Server(one.scheme, unquote(one.hostname or ""), one.port or 0) for one in urls})


def same_host(host: str) -> str:
    """A client tries each address of localhost, so all of them are one server."""
    return "localhost" if host in ("127.0.0.1", "::1", "0.0.0.0", "::") else host


def scheme_of(first_bytes: bytes) -> str:
    """Empty if a client that begins so speaks none of these."""
    return next((scheme for scheme, one in DIALOGUES.items() if one.begins(first_bytes)), "")


def other_protocol(first_bytes: bytes, port: int) -> str:
    """The name of one that cannot be recorded, if it is known."""
    signs = (name for name, (sign, _) in _UNKNOWN.items() if re.match(sign, first_bytes, re.DOTALL))
    return next(signs, "") or next((name for name, (_, usual) in _UNKNOWN.items() if usual == port), "")


def usual_on(port: int) -> str:
    """The name of the database or bus whose port this is, if any."""
    usual = (scheme.title() for scheme in DIALOGUES if DEFAULT_PORTS[scheme] == port)
    return next(usual, "") or other_protocol(b"", port)


def meaning(method: str, url: str, body: bytes, answer: Iterator[Fields] | None = None) -> Meaning:
    with suppress(*_MISSHAPEN):
        return _reader(url).meaning(method, parse(body), answer or ())
    return Meaning(f"[unread: {body[:200].decode(errors='replace')}]")


def meaning_of(run: Run, step: Step) -> Meaning:
    request = step.request
    return meaning(request.method, request.url, run.body(request.body), decode_lines(run.chunks(step)))


def rows_of(run: Run, step: Step) -> Iterator[Any]:
    """The rows of a query's answer, each by its columns' names."""
    with suppress(*_MISSHAPEN):
        for line in decode_lines(run.chunks(step)):
            yield from line.get("rows") or ()


def statement(call: Call) -> str:
    """As it would be typed, on one short line. Empty for HTTP."""
    if not is_statement(call.url):
        return ""
    text = " ".join(meaning(call.method, call.url, call.body).text.split())
    return text if len(text) <= _LONGEST_TITLE else f"{text[:_LONGEST_TITLE]}\u2026"


def title(call: Call) -> str:
    """How a message names any request."""
    return f"`{text}` on {call.url}" if (text := statement(call)) else f"{call.method} {call.url}"


def upkeep(method: str, url: str, body: bytes) -> Upkeep | None:
    with suppress(*_MISSHAPEN):
        return _reader(url).upkeep(method, parse(body))
    return None


def upkeep_of(run: Run, step: Step) -> Upkeep | None:
    """Upkeep that failed in a way that the program may have acted on is a step like any other."""
    request = step.request
    kind = upkeep(request.method, request.url, run.body(request.body)) if is_statement(request.url) else None
    if not kind or step.end.how in ("failed", "reset"):
        return None
    error = meaning_of(run, step).error
    return None if error and _reader(request.url).is_verdict(request.method, error) else kind


def depends_on_order(call: Call) -> bool:
    with suppress(*_MISSHAPEN):
        return is_statement(call.url) and _reader(call.url).depends_on_order(call.method, parse(call.body))
    return False


def is_last_wait(step: Step) -> bool:
    """Whether it is a subscriber's wait for a message that never came."""
    return step.request.method == PUSH and step.end.how == "left" and is_statement(step.request.url)


def is_poll(run: Run, step: Step, *, idle: bool = False) -> bool:
    """Whether it takes a message from a queue or a stream. With `idle`, whether it also found none."""
    with suppress(*_MISSHAPEN):
        reader, request = _reader(step.request.url), parse(run.body(step.request.body))
        if not reader.is_idle(request, None):
            return False
        is_short = step.end.how == "complete" and step.size < 64
        return not idle or (is_short and reader.is_idle(request, list(decode_lines(run.chunks(step)))))
    return False


def _reader(url: str) -> type[Postgres | Redis]:
    return DIALOGUES[url.partition(":")[0]]
