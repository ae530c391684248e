"""Redis, as statements: one for each command, in RESP2 or RESP3.

What is queued after MULTI gets an assumed answer, and goes with EXEC. So a transaction is one step.

hiredis would read replies, but it drops the difference between their types, which a replay must give back.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapeline_store._events import Headers
from tapeline_store._limits import MAX_BODY, over

from .._patterns import lazily
from .call import Call
from .statements import (
    SUBSCRIPTION,
    Dialogue,
    Excerpt,
    Fields,
    Meaning,
    Operation,
    Piece,
    ProtocolError,
    Upkeep,
    from_bytes,
    is_bytes,
    shown,
    to_bytes,
    word_set,
)

MOST_NESTING = 32
_LONGEST_LINE = 2**20
_START = lazily(rb"\*[0-9]{1,9}\r\n\$")
_NUMBER = lazily(rb"-?[0-9]{1,19}")
#: By the first byte: what is one line, what has a length, and how many values each of its count stands for.
_LINES, _BLOBS, _GROUPS = "+-:_#,(", "$!=", {"*": 1, "~": 1, ">": 1, "%": 2, "|": 2}
#: A name under which a value is put, for masking to go by. It is never one character, as a type is.
_LABEL = lazily(r"(?:\A|[:/])([A-Za-z][A-Za-z_.-]{1,63})\Z")

#: A key often names its kind first, as `api_key:alice` does.
_KIND = lazily(r"(?i)(?:\A|[:/])((?:[a-z]{1,20}[_-])?(?:password|secret|token|api_?key))[:/][^:/]+\Z")
_DEFAULT_USER = "default"
_OK: list[Fields] = [{"reply": {"+": "OK"}}]
_MESSAGES = ("message", "pmessage", "smessage")
_SUBSCRIPTIONS = {f"{kind}{undo}subscribe": kind for kind in ("", "p", "s") for undo in ("", "un")}
_NOT_QUEUED = ("EXEC", "DISCARD", "MULTI", "WATCH", "QUIT", "RESET")
_LOOK_UPS = lazily(
    r"INFO|(HELLO|COMMAND|READONLY|CLIENT (ID|INFO|SETINFO|SETNAME|MAINT_NOTIFICATIONS|NO-\w+))( .*)?"
)
_POLLS = word_set(
    "BLPOP BRPOP BLMOVE BRPOPLPUSH BLMPOP BZPOPMIN BZPOPMAX BZMPOP XREAD XREADGROUP LPOP RPOP LMOVE "
    "RPOPLPUSH LMPOP ZPOPMIN ZPOPMAX ZMPOP SPOP"
)
_SENDS = word_set("PUBLISH SPUBLISH LPUSH RPUSH LPUSHX RPUSHX XADD ZADD SADD")
#: These may send any of their arguments anywhere.
_SCRIPTS = ("EVAL", "EVALSHA", "FCALL")
#: Where a command's pairs of name and value begin. XADD's are counted from its end.
_PAIRS = {"HSET": 2, "HMSET": 2, "HSETNX": 2, "MSET": 1, "MSETNX": 1, "CONFIG": 2}
#: Where the value is, for commands that set one key.
_VALUES = {"SET": 2, "SETNX": 2, "GETSET": 2, "APPEND": 2, "SETEX": 3, "PSETEX": 3}
_READS = word_set(
    "AUTH HELLO PING ECHO QUIT SELECT RESET INFO TIME COMMAND READONLY DBSIZE MULTI EXEC DISCARD WATCH "
    "UNWATCH GET MGET GETRANGE STRLEN GETBIT BITCOUNT EXISTS TYPE TTL PTTL KEYS SCAN HGET HMGET HGETALL "
    "HKEYS HVALS HLEN HEXISTS HSCAN LINDEX LLEN LRANGE LPOS SCARD SISMEMBER SMISMEMBER SMEMBERS SSCAN "
    "SINTER SUNION SDIFF ZCARD ZCOUNT ZSCORE ZMSCORE ZRANK ZREVRANK ZRANGE ZREVRANGE ZRANGEBYSCORE "
    "ZREVRANGEBYSCORE ZSCAN XLEN XRANGE XREVRANGE XREAD XINFO XPENDING SUBSCRIBE PSUBSCRIBE SSUBSCRIBE "
    "UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE PUBSUB EVAL_RO EVALSHA_RO FCALL_RO JSON.GET JSON.MGET FT.SEARCH"
)
_CLIENT_READS = ("SETINFO", "SETNAME", "GETNAME", "ID", "INFO", "MAINT_NOTIFICATIONS")


@dataclass(eq=False)
class Command(Operation):
    """A command and its arguments."""

    words: list[Any] = field(default_factory=list)

    @property
    def name(self) -> str:
        return _word(self.words, 0)


class Reader:
    """Reads RESP as JSON: a bulk string, an integer, an array and a null as themselves, the rest by type."""

    def __init__(self) -> None:
        self._buffer, self._at = bytearray(), 0
        #: The groups that are being read: the type of each, its values so far, and how many it has.
        self._open: list[tuple[str, list[Any], int]] = []

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> tuple[bytes, Any] | None:
        """The next whole value, with its bytes."""
        while (end := self._buffer.find(b"\r\n", self._at, self._at + _LONGEST_LINE)) >= 0:
            kind, line = chr(self._buffer[self._at]), bytes(self._buffer[self._at + 1 : end])
            value: Any
            end += 2
            if kind in _LINES:
                value = int(line) if kind == ":" and _NUMBER.fullmatch(line) else {kind: from_bytes(line)}
            elif not (_NUMBER.fullmatch(line) and (kind in _BLOBS or kind in _GROUPS)):
                raise ProtocolError("these bytes are not RESP, the protocol of Redis")
            elif (size := int(line)) < 0:
                value = None if kind == "$" else {kind: None}
            elif end + size > MAX_BODY:
                raise ProtocolError(f"a Redis command or reply is {over(MAX_BODY)}")
            elif kind in _BLOBS:
                if len(self._buffer) < end + size + 2:
                    return None
                value = from_bytes(bytes(self._buffer[end : end + size]))
                value, end = value if kind == "$" else {kind: value}, end + size + 2
            # An attribute is followed by the value that it is about.
            elif size := size * _GROUPS[kind] + (kind == "|"):
                if len(self._open) >= MOST_NESTING:
                    raise ProtocolError(f"a Redis reply is nested more than {MOST_NESTING} deep")
                self._open.append((kind, [], size))
                self._at = end
                continue
            else:
                value = [] if kind == "*" else {kind: []}
            self._at = end
            if whole := self._add(value):
                raw, self._at = bytes(self._buffer[:end]), 0
                del self._buffer[:end]
                return raw, whole[0]
        if len(self._buffer) - self._at >= _LONGEST_LINE or self._at > MAX_BODY:
            raise ProtocolError(f"a line of RESP is {over(_LONGEST_LINE)}")
        return None

    def _add(self, value: Any) -> tuple[Any] | None:
        while self._open:
            kind, values, size = self._open[-1]
            values.append(value)
            if len(values) < size:
                return None
            self._open.pop()
            value = values if kind == "*" else {kind: _paired(values) if kind == "%" else values}
        return (value,)


def write(value: Any) -> bytes:
    if value is None:
        return b"$-1\r\n"
    if isinstance(value, int):
        return b":%d\r\n" % value
    is_text = isinstance(value, str) or is_bytes(value)
    [(kind, content)] = (
        [("$", value)] if is_text else [("*", value)] if isinstance(value, list) else value.items()
    )
    if len(kind) > 1:
        return write(content)
    if content is None:
        return f"{kind}-1\r\n".encode()
    if kind in _GROUPS:
        return f"{kind}{len(content) // _GROUPS[kind]}\r\n".encode() + b"".join(map(write, content))
    data = to_bytes(content)
    if kind in _BLOBS:
        return b"%b%d\r\n%b\r\n" % (kind.encode(), len(data), data)
    return b"%b%b\r\n" % (kind.encode(), data.replace(b"\r\n", b" "))


class Redis(Dialogue[Command]):
    """One connection to Redis."""

    scheme = "redis"

    def __init__(self, host: str, port: int, process: str = "") -> None:
        super().__init__(host, port, process)
        self.database, self.user = "0", _DEFAULT_USER
        self._client, self._server = Reader(), Reader()
        self._is_resp3 = self._is_monitor = False
        #: The commands since MULTI.
        self._queued: list[list[Any]] | None = None
        self._watched: list[Any] = []
        self._channels: dict[str, set[str]] = {kind: set() for kind in _SUBSCRIPTIONS.values()}
        # Of the operation whose turn it is.
        self._replies, self._has_failed = 1, False

    @staticmethod
    def begins(data: bytes) -> bool:
        return bool(_START.match(data))

    def operations(self, data: bytes) -> Iterator[Command]:
        self._client.feed(data)
        while taken := self._client.take():
            raw, words = taken
            if not (isinstance(words, list) and all(isinstance(one, str) or is_bytes(one) for one in words)):
                raise ProtocolError("a Redis command must be an array of strings")
            if (_word(words, 0), _word(words, 1)) == ("CLIENT", "REPLY"):
                raise ProtocolError("CLIENT REPLY cannot be recorded or replayed: a command needs its reply")
            yield Command(raw, bool(words), words)

    def begin(self, operation: Command) -> tuple[Call, list[Fields] | None]:
        name, words = operation.name, self._without_passwords(operation.words)
        self._replies, self._has_failed = 1, False
        request: Fields = {"command": _labelled_command(words)}
        request |= {"resp": 3} if self._is_resp3 and name != "HELLO" else {}
        assumed = None
        if self._queued is not None and name not in _NOT_QUEUED:
            request["is_queued"], assumed = True, [{"reply": {"+": "QUEUED"}}]
            self._queued.append(request["command"])
        elif self._queued is not None and name == "EXEC":
            request |= {"queued": self._queued} | ({"watched": self._watched} if self._watched else {})
        elif (kind := _SUBSCRIPTIONS.get(name.lower())) is not None:
            self._replies = len(words) - 1 or len(self._channels[kind]) or 1
        else:
            assumed = self._assumed(name, words)
        return self.call("REDIS", request), assumed

    def finish(self, operation: Command, trailers: Headers) -> bytes:
        name, words = operation.name, operation.words
        self._take_ties(trailers)
        if name in ("EXEC", "DISCARD", "RESET") or (name == "UNWATCH" and self._queued is None):
            self._watched = []
        if name in ("EXEC", "DISCARD", "RESET"):
            queued, self._queued = self._queued or [], None
            words = next((one for one in reversed(queued) if _word(one, 0) == "SELECT"), words)
            name = "SELECT" if name == "EXEC" and words is not operation.words else name
        if self._has_failed or self._queued is not None:
            return b""
        if name == "MULTI":
            self._queued = []
        elif name == "WATCH":
            self._watched += words[1:]
        elif name == "SELECT" and len(words) > 1:
            self.database = shown(words[1])
        elif name == "HELLO" and len(words) > 1:
            self._is_resp3 = words[1] == "3"
            self.user = shown(words[3]) if _word(words, 2) == "AUTH" and len(words) > 4 else self.user
        elif name == "AUTH":
            self.user = shown(words[1]) if len(words) == 3 else _DEFAULT_USER
        elif name == "RESET":
            self.database, self.user, self._is_resp3, self._is_monitor = "0", _DEFAULT_USER, False, False
            self._channels = {kind: set() for kind in self._channels}
        self._is_monitor |= name == "MONITOR"
        if name in ("HELLO", "CLIENT") and len(words) > 2 and _word(words, -2) == "SETNAME":
            self.client = shown(words[-1])
        return b""

    def has_ended(self, operation: Command) -> bool:
        return operation.name == "QUIT"

    def refusal(self, message: str) -> Fields:
        return {"reply": {"-": f"ERR {' '.join(message.split())}"}}

    def farewell(self, message: str) -> bytes:
        return write(self.refusal(message)["reply"])

    def receive(self, data: bytes) -> None:
        self._server.feed(data)

    def next_piece(self, operation: Command | None) -> Piece | None:
        if not (taken := self._server.take()):
            return None
        raw, reply = taken
        if operation is None or self._is_push(reply):
            return Piece(raw, {"reply": reply}, is_push=True)
        self._learn(operation, reply)
        if operation.name == "EXEC" and isinstance(reply, list) and len(reply) == len(self._queued or ()):
            reply = list(map(_labelled_reply, self._queued or (), reply))
        line = {"reply": _labelled_reply(operation.words, reply)}
        return Piece(raw, line, is_last=self._has_failed or not self._replies)

    def trailers(self, operation: Command, number: str) -> Headers:
        name = operation.name
        subscribes = name in ("SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR")
        subscribes |= (name, _word(operation.words, 1)) == ("CLIENT", "TRACKING")
        return ((SUBSCRIPTION, number),) if subscribes and not self._has_failed else ()

    def only_reads(self, operation: Command) -> bool:
        name = operation.name
        return name in _READS or (name == "CLIENT" and _word(operation.words, 1) in _CLIENT_READS)

    def is_goodbye(self, operation: Command) -> bool:
        return self.has_ended(operation)

    def encode(self, operation: Command | None, line: Fields) -> bytes:
        try:
            if operation:
                self._learn(operation, line["reply"])
            return write(line["reply"])
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise ProtocolError("a line of a command's answer is not one that Redis could send") from None

    @staticmethod
    def upkeep(method: str, request: Fields) -> Upkeep | None:
        words = request.get("command", [])
        return "look_up" if _LOOK_UPS.fullmatch(f"{_word(words, 0)} {_word(words, 1)}".strip()) else None

    @staticmethod
    def is_verdict(method: str, error: str) -> bool:
        return error.startswith(("WRONGPASS", "NOAUTH"))

    @staticmethod
    def is_idle(request: Fields, answer: list[Fields] | None) -> bool:
        is_poll = _word(request.get("command", []), 0) in _POLLS and "is_queued" not in request
        return is_poll and not any(_plain(line.get("reply")) for line in answer or ())

    @staticmethod
    def meaning(method: str, request: Fields, answer: Iterable[Fields]) -> Meaning:
        commands = [_plain(one) for one in (*request.get("queued", ()), request.get("command", []))]
        typed = "; ".join(shlex.join(map(shown, one)) for one in commands)
        replies = [line.get("reply") for line in answer]
        failure = next(filter(None, map(_error, replies)), "")
        plain = list(map(_plain, replies))
        sends = (
            (shown(one[1]) * (_word(one, 0) in _SENDS), shown(word))
            for one in commands
            if _word(one, 0) in _SENDS or _word(one, 0) in _SCRIPTS
            for word in one[2:]
        )
        said = Excerpt()
        for one in plain:
            said.add(shown(one))
        is_heard = not failure and (not typed or _word(commands[-1], 0) in _POLLS)
        return Meaning(
            f"MULTI; {typed}" if "queued" in request else typed or "push",
            str(said),
            failure,
            tuple(sends),
            tuple(_payloads(plain)) if is_heard else (),
        )

    def _assumed(self, name: str, words: list[Any]) -> list[Fields] | None:
        if name == "PING" and len(words) <= 2:
            is_listening = not self._is_resp3 and any(self._channels.values())
            echo = words[1:] or [""] if is_listening else words[1:] or [{"+": "PONG"}]
            return [{"reply": ["pong", *echo] if is_listening else echo[0]}]
        is_naming = name == "CLIENT" and _word(words, 1) in ("SETINFO", "SETNAME")
        return _OK if is_naming or name in ("AUTH", "SELECT", "MULTI", "DISCARD", "UNWATCH", "QUIT") else None

    def _without_passwords(self, words: list[Any]) -> list[Any]:
        """A connection's own name goes too, since it may hold a process's id."""
        name, second = _word(words, 0), _word(words, 1)
        if name == "AUTH":
            return words[:1]
        if name == "HELLO":
            return words[:2]
        if name == "CLIENT" and second in ("SETINFO", "SETNAME"):
            return words[:2]
        if name == "ACL" and second == "SETUSER":
            return [first if (first := shown(one)[:1]) in (">", "<", "#", "!") else one for one in words]
        # The value after one of these is a password. AUTH2 has a user's name first.
        before = (
            ("AUTH", "AUTH2") if name == "MIGRATE" else ("REQUIREPASS", "MASTERAUTH") * (name == "CONFIG")
        )
        hidden = {
            at + 1 + (word == "AUTH2") for at in range(len(words)) if (word := _word(words, at)) in before
        }
        return ["" if at in hidden and second != "GET" else one for at, one in enumerate(words)]

    def _is_push(self, reply: Any) -> bool:
        if isinstance(reply, dict) and isinstance(reply.get(">"), list):
            return _word(reply[">"], 0).lower() not in _SUBSCRIPTIONS
        if self._is_monitor and isinstance(reply, dict) and shown(reply.get("+", ""))[:1].isdigit():
            return True
        is_listening = not self._is_resp3 and any(self._channels.values())
        return is_listening and isinstance(reply, list) and _word(reply, 0).lower() in _MESSAGES

    def _learn(self, operation: Command, reply: Any) -> None:
        self._replies -= 1
        self._has_failed |= bool(_error(reply))
        kind = _SUBSCRIPTIONS.get(operation.name.lower())
        if kind is not None and isinstance(told := _plain(reply), list) and len(told) == 3:
            change = set.discard if "UNSUB" in operation.name else set.add
            change(self._channels[kind], shown(told[1]))


def _word(words: Sequence[Any], place: int) -> str:
    word = words[place] if -len(words) <= place < len(words) else ""
    return word[:64].upper() if isinstance(word, str) else ""


def _error(reply: Any) -> str:
    return shown(reply.get("-") or reply.get("!") or "") if isinstance(reply, dict) else ""


def _labelled(name: Any, value: Any) -> Any:
    label = (_KIND.search(name[:200]) or _LABEL.search(name[-80:])) if isinstance(name, str) else None
    return {label[1]: value} if label and (isinstance(value, str) or is_bytes(value)) else value


def _paired(values: list[Any], start: int = 0) -> list[Any]:
    """From `start` on, every second value is labelled with the one before it."""
    is_second = (at > start and (at - start) % 2 for at in range(len(values)))
    return [_labelled(values[at - 1], one) if next(is_second) else one for at, one in enumerate(values)]


def _labelled_command(words: list[Any]) -> list[Any]:
    name = _word(words, 0)
    if name in _VALUES:
        return [_labelled(words[1], one) if at == _VALUES[name] else one for at, one in enumerate(words)]
    if name == "XADD":
        return _paired(words, 3 + (len(words) - 3) % 2)
    return _paired(words, _PAIRS[name]) if name in _PAIRS else words


def _labelled_reply(words: list[Any], reply: Any) -> Any:
    name = _word(words, 0)
    if name in ("GET", "GETEX", "GETDEL", "GETSET", "HGET", "SET") and len(words) > 1:
        return _labelled(words[-1] if name == "HGET" else words[1], reply)
    if name.startswith("X") or name == "HSCAN":
        return _labelled_entries(reply)
    if isinstance(reply, list) and name in ("HGETALL", "CONFIG"):
        return _paired(reply)
    if isinstance(reply, list) and name in ("MGET", "HMGET") and len(reply) < len(words):
        return list(map(_labelled, words[len(words) - len(reply) :], reply))
    return reply


def _labelled_entries(value: Any) -> Any:
    """A stream's entry is its id and its pairs, somewhere inside a reply."""
    if isinstance(value, dict) and "%" in value:
        return {"%": _labelled_entries(value["%"])}
    if not isinstance(value, list):
        return value
    is_entry = len(value) == 2 and isinstance(value[1], list) and _word(value, 0)[:1].isdigit()
    return [value[0], _paired(value[1])] if is_entry else list(map(_labelled_entries, value))


def _plain(value: Any) -> Any:
    """Without types and labels."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict) and not is_bytes(value):
        [(kind, content)] = value.items()
        return None if kind == "_" else _plain(content)
    return value


def _payloads(value: Any) -> Iterator[str]:
    """The last string of each innermost list: a message, less its channel, its queue and its id."""
    if isinstance(value, list):
        inner = [one for one in value if isinstance(one, list)]
        for one in inner or value[-1:]:
            yield from _payloads(one)
    elif value is not None:
        yield shown(value)
