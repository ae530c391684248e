"""The recorder's side of `tapeline stdio`, which runs the real server and sends both directions through here.

It is a WebSocket. A text message is a line from the client, and is sent back as binary once it is on disk.
A binary message is a line from the server, and is sent back as text when it is its turn. So what is logged
is what a replay sees: text in, and text out.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, BytesMessage, CloseConnection, Message, Request, TextMessage
from wsproto.utilities import RemoteProtocolError

from tapeline_addons._capture.capture import Exchange
from tapeline_addons._protocols import local
from tapeline_addons._protocols.call import Call
from tapeline_store._errors import TapelineError
from tapeline_store._events import Headers, from_wire
from tapeline_store._limits import MAX_BODY, over

from .._network.sockets import Client
from .._program.settling.turns import Turns
from .recorder import RunRecorder

FIRST_LINE = f"GET {local.STDIO}".encode()
_UPGRADE = (("Upgrade", "websocket"), ("Connection", "Upgrade"))


class Stdio:
    """Records one WebSocket connection from `tapeline stdio`."""

    def __init__(self, admit: Callable[[Headers], tuple[RunRecorder, str] | None], turns: Turns) -> None:
        """`admit` gives the run and the user, or turns the client away."""
        self._admit = admit
        self._turns = turns
        self._recorder: RunRecorder | None = None
        self._exchange: Exchange | None = None

    async def serve(self, client: Client, data: bytes) -> None:
        frames, parts = WSConnection(ConnectionType.SERVER), bytearray()
        with suppress(OSError, RemoteProtocolError, _Unrecordable):
            while data:
                frames.receive_data(data)
                for event in frames.events():
                    if isinstance(event, Request):
                        if not await self._open(event, client.number):
                            return
                        recording = [(local.RECORDING.encode(), b"1")]
                        client.writer.write(frames.send(AcceptConnection(extra_headers=recording)))
                    elif isinstance(event, Message):
                        parts += event.data.encode() if isinstance(event.data, str) else event.data
                        if len(parts) > MAX_BODY:
                            raise TapelineError(f"a line from or to a stdio server is {over(MAX_BODY)}")
                        if event.message_finished:
                            line, parts = bytes(parts), bytearray()
                            client.writer.write(frames.send(await self._keep(event, line)))
                    elif isinstance(event, CloseConnection):
                        with self._recording():
                            if self._exchange:
                                self._exchange.chunk(f"{event.code} {event.reason}".encode(), "close")
                                self._exchange.end("complete")
                        client.writer.write(frames.send(event.response()))
                        return
                data = await client.reader.read(65536)
        if self._recorder and (exchange := self._exchange):
            self._recorder.attempt(lambda: exchange.end("left"))

    async def _open(self, request: Request, number: int) -> bool:
        headers = from_wire(request.extra_headers)
        if not (admitted := self._admit(headers)):
            return False
        self._recorder, user = admitted
        with self._recording():
            self._exchange = await self._recorder.request(
                Call("GET", local.url(request.target), _UPGRADE), number, user
            )
            await self._recorder.on_disk()
            self._exchange.head(101, "Switching Protocols", _UPGRADE)
        return True

    async def _keep(self, event: object, line: bytes) -> BytesMessage | TextMessage:
        from_client = isinstance(event, TextMessage)
        if self._recorder and (exchange := self._exchange) and not exchange.ended:
            with self._recording():
                if from_client:
                    await self._recorder.message(exchange, "text", line)
                    await self._recorder.on_disk()
                else:
                    await self._turns.take(exchange)
                    exchange.chunk(line, "text")
        return BytesMessage(line) if from_client else TextMessage(line.decode(errors="replace"))

    @contextmanager
    def _recording(self) -> Iterator[None]:
        assert self._recorder
        try:
            yield
        except Exception as error:
            self._recorder.fail(error)
            if not self._recorder.forwards:
                raise _Unrecordable from None


class _Unrecordable(Exception):
    """The stdio connection cannot be recorded."""
