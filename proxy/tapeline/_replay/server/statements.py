"""Plays a database or a bus to one client. Its statements take their turns one after another."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.documents import parse
from tapeline_addons._protocols.postgres import GSS_REQUEST, SSL_REQUEST
from tapeline_addons._protocols.statements import (
    MEDIA_TYPE,
    NO_TLS,
    UNEXPECTED,
    Dialogue,
    Fields,
    Operation,
    ProtocolError,
    decode_lines,
    marked,
)
from tapeline_store._events import Form, Headers, header

from ..outlet import Line, Outlet
from .wire import Wire

#: A subscriber waits for this many messages at once, so that they can be given in another order.
_MOST_AWAITED = 32


class Statements:
    """Reads a client's operations, and answers each from the tape or as is assumed."""

    def __init__(
        self,
        wire: Wire,
        dialogue: Dialogue[Any],
        *,
        ask: Callable[[Call, Outlet], Line],
        expects: Callable[[Call], bool],
        unreadable: Callable[[str], str],
        secure: Callable[[], None],
    ) -> None:
        """`secure` makes the connection ready for TLS."""
        self.wire = wire
        self.dialogue = dialogue
        self._ask = ask
        self._expects = expects
        self._unreadable = unreadable
        self._secure = secure
        self._has_begun = self._is_busy = self._is_over = False
        self._waiting: deque[Operation] = deque()
        #: The answers that have been asked for and not yet given: a statement's, and those of pushes.
        self._open: dict[_Answer, Line] = {}

    def received(self, data: bytes) -> None:
        if not self._has_begun and data in (SSL_REQUEST, GSS_REQUEST):
            # libpq tries a failed login again without TLS, so it must be offered only where it was.
            is_offered = data == SSL_REQUEST and not self._expects(self.dialogue.call(NO_TLS, {}))
            self.wire.send([b"S" if is_offered else b"N"])
            self._secure()
        elif not self._is_over:
            self._has_begun = True
            try:
                operations = self.dialogue.operations(data)
                self._waiting.extend(
                    one for one in operations if one.is_answered or self.dialogue.is_goodbye(one)
                )
            except ProtocolError as error:
                self._give_up(error)
            self._take_next()
        self.wire.flush()

    def closed(self) -> None:
        """What the client sent before it left still counts as asked, as it did for the recorder."""
        was_over, self._is_over = self._is_over, True
        for line in list(self._open.values()):
            line.left()
        while self._waiting and not was_over:
            if not (operation := self._waiting.popleft()).is_answered:
                break
            call, assumed = self.dialogue.begin(operation)
            if assumed is None:
                self._ask(call, _Answer(self, operation)).left()

    def _take_next(self) -> None:
        if self._is_busy or self._is_over or not self._waiting:
            return
        self._is_busy, operation = True, self._waiting.popleft()
        if not operation.is_answered:  # asyncpg waits for the server to hang up
            self.wire.then(self.wire.close)
            return
        try:
            call, assumed = self.dialogue.begin(operation)
        except ProtocolError as error:
            self._give_up(error)
            return
        answer = _Answer(self, operation)
        if assumed is None:
            self._request(call, answer)
        elif self._expects(call):
            self._request(marked(call, UNEXPECTED), answer)
        else:
            answer.send(assumed)
            answer.end()

    def _request(self, call: Call, answer: "_Answer") -> None:
        self._open[answer] = Line()
        line = self._ask(call, answer)
        if answer in self._open:
            self._open[answer] = line

    def ended(self, answer: "_Answer", was_cut: bool) -> None:
        self._open.pop(answer, None)
        if was_cut or (answer.operation and self.dialogue.has_ended(answer.operation)):
            self._is_over = True
            self.wire.close()
            return
        while len(self._open) < _MOST_AWAITED and (push := self.dialogue.push()) and self._expects(push):
            self._request(push, waiting := _Answer(self, None))
            if waiting.is_refusal:
                break
        if answer.operation:
            self._is_busy = False
            self._take_next()

    def _give_up(self, error: ProtocolError) -> None:
        self._is_over = True
        self.wire.send([self.dialogue.farewell(f"Tapeline: {self._unreadable(str(error))}")])
        self.wire.then(self.wire.close)


class _Answer:
    """The outlet for one statement, or for one push. Lines are encoded only as the client takes them."""

    def __init__(self, connection: Statements, operation: Operation | None) -> None:
        self.operation = operation
        #: It is in Tapeline's own voice, which speaks HTTP, and so becomes the protocol's error.
        self.is_refusal = False
        self._wire = connection.wire
        self._dialogue = connection.dialogue
        self._ended = partial(connection.ended, self)

    def head(self, status: int, reason: str, headers: Headers) -> None:
        self.is_refusal = header(headers, "content-type") != MEDIA_TYPE

    def data(self, chunks: Iterable[bytes]) -> None:
        if self.is_refusal:
            said = parse(b"".join(chunks))
            message = said.get("message") if isinstance(said, dict) else None
            self.send([self._dialogue.refusal(str(message or "Tapeline: this statement has no answer"))])
        else:
            self.send(decode_lines(chunks))

    def send(self, lines: Iterable[Fields]) -> None:
        self._wire.send(self._dialogue.encode(self.operation, line) for line in lines)

    def message(self, form: Form, data: bytes) -> None:
        self.cut()

    def end(self, trailers: Headers = ()) -> None:
        self._wire.send(self._finish(trailers))
        self._wire.then(partial(self._ended, False))

    def cut(self) -> None:
        self._wire.then(partial(self._ended, True))

    def flush(self) -> None:
        self._wire.flush()

    def _finish(self, trailers: Headers) -> Iterator[bytes]:
        if self.operation:
            yield self._dialogue.finish(self.operation, trailers)
