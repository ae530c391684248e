"""Records one connection to a database or a bus. Bytes pass as they come, and statements are logged in turn.

A client may send many statements before it reads an answer. They go to the server at once, but each is logged
only when the one before it has been answered, which is also when a replay asks for it.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from cachetools import LRUCache

from tapeline_addons._capture.capture import Exchange
from tapeline_addons._protocols import databases
from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.postgres import GSS_REQUEST, SSL_REQUEST, wants_channel_binding
from tapeline_addons._protocols.statements import (
    ANSWER_HEADERS,
    BEGUN,
    NO_TLS,
    UNEXPECTED,
    Fields,
    Operation,
    Piece,
    ProtocolError,
    encode_lines,
    marked,
)
from tapeline_store._errors import TapelineError
from tapeline_store._events import Ending, Headers

from .._network.sockets import LOOPBACK, Client
from .._program.authority import Authority
from .._program.settling.turns import Turns
from .._terminal import distrust
from .recorder import RunRecorder
from .server_tls import ServerTls, not_accepted
from .upstream import Upstream, connect

_READ_SIZE = 2**16
_MOST_UPKEEP = 256
_BINDING = (
    "SCRAM's channel binding cannot pass a proxy. Set PGCHANNELBINDING=disable, and take channel_binding out "
    "of the connection's URL"
)


@dataclass(frozen=True)
class Shared:
    """What all of a recorder's connections to databases have in common."""

    turns: Turns
    authority: Authority
    servers: ServerTls
    warn: Callable[[str], None]
    #: Given the database's user: why it may not write, or nothing.
    bars_writes: Callable[[str], str] | None = None
    #: Given a server's host and port, and why it could not be reached.
    unreachable: Callable[[str, int, str], None] = lambda *_: None
    begins: Iterator[int] = field(default_factory=lambda: count(1))


@dataclass
class _Turn:
    """The operation that the server is answering."""

    operation: Operation
    call: Call
    assumed: list[Fields] | None
    asked_at: int
    #: It is upkeep, or its answer is assumed. So it has no place in the order, and is logged at its end.
    is_held: bool
    exchange: Exchange | None = None
    has_head: bool = False
    #: What has not been logged yet.
    lines: list[Fields] = field(default_factory=list)


class _Refused(TapelineError):
    """The client is told why, and its connection is closed."""


class Statements:
    """Relays one client to its server, and logs what they say as steps."""

    def __init__(
        self,
        shared: Shared,
        recorder: Callable[[], RunRecorder],
        server: Server,
        client: Client,
        process: str,
    ) -> None:
        """`recorder` gives the run, which under `serve` may change while the connection is open."""
        self._shared = shared
        self._current_recorder = recorder
        self._recorder: RunRecorder | None = None
        self._server = server
        self._reader, self._writer, self._number = client
        self._dialogue = server.dialogue(process)
        self._waiting: deque[Operation] = deque()
        self._turn: _Turn | None = None
        self._lock = asyncio.Lock()
        self._has_said_goodbye = self._has_no_tls = False
        self._begun = 0
        #: A later run needs these too, or its replay could not log in.
        self._upkeep: LRUCache[Call, list[Fields]] = LRUCache(_MOST_UPKEEP)

    @property
    def is_busy(self) -> bool:
        return bool(self._turn or self._waiting)

    async def serve(self, first: bytes, *, is_forwarded: bool) -> None:
        reader, writer = self._reader, self._writer
        if first == GSS_REQUEST:
            writer.write(b"N")
            first = await reader.read(_READ_SIZE)
        if not first:
            return
        upstream, failure = await self._connect(asks_for_tls=first == SSL_REQUEST)
        try:
            if first == SSL_REQUEST:
                is_secure = not upstream or upstream.is_secure
                writer.write(b"S" if is_secure else b"N")
                self._has_no_tls = not is_secure
                if is_secure:
                    await secure(writer, self._shared, LOOPBACK if is_forwarded else self._server.host)
                first = await reader.read(_READ_SIZE)
            if upstream:
                await self._relay(upstream, first)
            else:
                await self._take(first)
                await self._end("failed", failure)
        except (ProtocolError, _Refused) as error:
            self._shared.warn(f"a connection to {self._server} was closed: {error}")
            writer.write(self._dialogue.farewell(f"Tapeline: {error}"))
        finally:
            if upstream:
                upstream.writer.close()
            if self._recorder and self._turn and self._turn.exchange:
                self._recorder.abandon(self._turn.exchange)

    async def _connect(self, *, asks_for_tls: bool) -> tuple[Upstream | None, str]:
        try:
            return await connect(self._server, self._shared.servers, client_asks_for_tls=asks_for_tls), ""
        except OSError as error:
            cause = error.strerror or type(error).__name__
            if isinstance(error, ssl.SSLCertVerificationError):
                host, port = self._server.host, self._server.port
                cause = not_accepted(host, port, error.verify_message, "its certificate")
            self._shared.unreachable(self._server.host, self._server.port, f"{cause} (errno {error.errno})")
            self._shared.warn(f"cannot connect to {self._server}: {cause}")
            return None, cause

    async def _relay(self, upstream: Upstream, first: bytes) -> None:
        sides = [
            asyncio.create_task(self._from_client(self._reader, upstream, first)),
            asyncio.create_task(self._from_server(upstream)),
        ]
        try:
            done, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
            await self._lock.acquire()  # neither side is stopped halfway through a step
        finally:
            for side in sides:
                side.cancel()
        for side in done:
            side.result()
        await (self._client_left() if sides[0] in done else self._server_left())

    async def _from_client(self, reader: asyncio.StreamReader, upstream: Upstream, data: bytes) -> None:
        with suppress(OSError):
            while data:
                upstream.writer.write(await self._take(data, is_secure=upstream.is_secure))
                with suppress(OSError):  # the other side will find that out, after the server's last words
                    await upstream.writer.drain()
                data = await reader.read(_READ_SIZE)

    async def _from_server(self, upstream: Upstream) -> None:
        has_spoken = False
        with suppress(OSError):
            while data := await upstream.reader.read(_READ_SIZE):
                turn, has_spoken = self._turn, True
                if not (turn and turn.is_held) or self._waiting:
                    await self._shared.turns.take(self, turn.asked_at if turn else None)
                async with self._lock:
                    self._dialogue.receive(data)
                    await self._advance()
                with suppress(OSError):
                    await self._writer.drain()
                if self._recorder:
                    await self._recorder.keep_up(self._turn.exchange if self._turn else None)
        if upstream.is_secure and not has_spoken:  # its alert, if it sent one, is often lost to a reset
            self._shared.warn(
                f"{self._server} hung up right after the TLS handshake. If it wants a client certificate, "
                "give one in tapeline.toml, as [[tls.clients]]: the program's own cannot pass a proxy."
            )

    async def _take(self, data: bytes, *, is_secure: bool = False) -> bytes:
        """Returns what may go to the server."""
        raws = []
        async with self._lock:
            for operation in self._dialogue.operations(data):
                if is_secure and wants_channel_binding(operation.raw):
                    raise _Refused(_BINDING)
                await self._admit(operation)
                raws.append(operation.raw)
                self._waiting += [operation] * operation.is_answered
                self._has_said_goodbye = self._dialogue.is_goodbye(operation)
            await self._advance()
        return b"".join(raws)

    async def _admit(self, operation: Operation) -> None:
        bars, dialogue = self._shared.bars_writes, self._dialogue
        if bars and not dialogue.only_reads(operation) and (why := bars(dialogue.user)):
            if not self.is_busy:
                call, _ = dialogue.begin(operation)
                await self._log_whole(call, [dialogue.refusal(f"Tapeline: {why}")], "reset")
            raise _Refused(why)
        if self._recorder and self._recorder.writer.failure and not self._recorder.forwards:
            await self._keep(RunRecorder.on_disk, is_sent=False)

    async def _advance(self) -> None:
        """Logs all that the server has said, and then passes it on."""
        raws = []
        while True:
            if self._waiting and not self._turn:
                await self._begin(self._waiting.popleft())
            if not (piece := self._dialogue.next_piece(self._turn.operation if self._turn else None)):
                break
            raws.append(piece.raw)
            await self._hear(piece)
        if self._turn and not self._turn.is_held:
            self._log_lines(self._turn)
        self._writer.write(b"".join(raws))

    async def _begin(self, operation: Operation) -> None:
        call, assumed = self._dialogue.begin(operation)
        is_held = assumed is not None or bool(databases.upkeep(call.method, call.url, call.body))
        if self._has_no_tls:
            call, self._has_no_tls = marked(call, NO_TLS), False
        if self._dialogue.is_opening:
            self._begun = self._begun or next(self._shared.begins)
        elif self._begun:
            call, self._begun = call if is_held else marked(call, BEGUN, self._begun), 0
        turn = self._turn = _Turn(operation, call, assumed, self._shared.turns.count, is_held)
        if not is_held:
            turn.exchange = await self._request(call, is_sent=False)

    async def _hear(self, piece: Piece) -> None:
        if piece.is_push and piece.line and (push := self._dialogue.push()):
            await self._log_whole(push, [piece.line], "complete")
        elif turn := self._turn:
            turn.lines += filter(None, [piece.line])
            if piece.is_last:
                step = str(turn.exchange.step if turn.exchange else 0)
                trailers = self._dialogue.trailers(turn.operation, step)
                await self._end("complete", trailers=trailers)
                self._dialogue.finish(turn.operation, trailers)

    async def _client_left(self) -> None:
        while True:
            if self._turn and not self._turn.is_held:
                await self._end("left")
            if not self._waiting:
                break
            await self._begin(self._waiting.popleft())
        # By this step a replay knows that a subscriber is waiting for more than was recorded.
        if push := self._dialogue.push():
            await self._log_whole(push, [], "left")

    async def _server_left(self) -> None:
        await self._shared.turns.take(self)
        if self._turn:
            await self._end("complete" if self._dialogue.has_ended(self._turn.operation) else "reset")
        elif push := self._dialogue.push():
            await self._log_whole(push, [], "left" if self._has_said_goodbye else "reset")
        elif not self._has_said_goodbye:
            self._shared.warn(f"{self._server} hung up on an idle connection, which a replay will not do")

    async def _end(self, how: Ending, detail: str = "", trailers: Headers = ()) -> None:
        turn, self._turn = self._turn, None
        if not turn or (turn.lines == turn.assumed and how == "complete"):
            return
        if turn.is_held:
            await self._log_whole(
                turn.call if turn.assumed is None else marked(turn.call, UNEXPECTED), turn.lines, how, detail
            )
            if turn.assumed is None and how == "complete":
                self._upkeep[turn.call] = turn.lines
        else:
            await self._close(turn, how, detail, trailers)

    async def _log_whole(self, call: Call, lines: list[Fields], how: Ending, detail: str = "") -> None:
        turn = _Turn(
            Operation(b""), call, None, 0, False, await self._request(call, is_sent=True), lines=lines
        )
        await self._close(turn, how, detail)

    async def _close(self, turn: _Turn, how: Ending, detail: str = "", trailers: Headers = ()) -> None:
        self._log_lines(turn, must_answer=how == "complete")
        if exchange := turn.exchange:
            await self._keep(lambda recorder: recorder.end(exchange, how, detail, trailers), is_sent=True)

    def _log_lines(self, turn: _Turn, *, must_answer: bool = False) -> None:
        lines, turn.lines = turn.lines, []
        if not (self._recorder and (exchange := turn.exchange) and (lines or must_answer)):
            return
        if not turn.has_head:
            turn.has_head = True
            self._recorder.attempt(lambda: exchange.head(200, "", ANSWER_HEADERS))
        if lines:
            self._recorder.attempt(lambda: exchange.chunk(encode_lines(lines)))

    async def _request(self, call: Call, *, is_sent: bool) -> Exchange | None:
        if not (self._turn and self._turn.exchange):  # a push stays in the run of the statement around it
            before, self._recorder = self._recorder, self._current_recorder()
            for earlier, lines in list(self._upkeep.items()) if before is not self._recorder else ():
                await self._log_whole(earlier, lines, "complete")
        user = self._dialogue.user if self._shared.bars_writes else ""
        return await self._keep(lambda recorder: recorder.request(call, self._number, user), is_sent=is_sent)

    async def _keep[T](self, write: Callable[[RunRecorder], Awaitable[T]], *, is_sent: bool) -> T | None:
        """What has had its effect goes on to the client, even if it cannot be kept."""
        assert self._recorder
        try:
            return await write(self._recorder)
        except Exception as error:
            cause = self._recorder.fail(error)
            if is_sent or self._recorder.forwards:
                return None
            raise _Refused(f"this statement was not sent, because it cannot be recorded: {cause}") from None


async def secure(writer: asyncio.StreamWriter, shared: Shared, host: str) -> None:
    try:
        await writer.start_tls(shared.authority.context(host))
    except OSError:
        shared.warn(distrust(host))
        raise
