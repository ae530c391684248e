"""The recorder's side of `tapeline stdio`, which runs the real server and sends both directions through here.

It is a WebSocket. A text message is a line from the client, and is sent back as binary once it is on disk.
A binary message is a line from the server, and is sent back as text when it is its turn. So what is logged
is what the player sees: text in, and text out.
"""

import asyncio
from collections.abc import Awaitable, Callable

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, BytesMessage, CloseConnection, Message, Request, TextMessage

from tapeline_addons import _local as local
from tapeline_addons._call import Call
from tapeline_addons._capture import Capture, Exchange

from .._settling.turns import Turns

FIRST_LINE = f"GET {local.STDIO}".encode()
_UPGRADE = (("Upgrade", "websocket"), ("Connection", "Upgrade"))


class Stdio:
    def __init__(self, capture: Capture, turns: Turns, on_disk: Callable[[], Awaitable[None]]) -> None:
        self._capture = capture
        self._turns = turns
        self._on_disk = on_disk

    async def serve(
        self, data: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, number: int
    ) -> None:
        frames, parts = WSConnection(ConnectionType.SERVER), bytearray()
        exchange: Exchange | None = None
        try:
            while data:
                frames.receive_data(data)
                for event in frames.events():
                    if isinstance(event, Request):
                        exchange = self._capture.request(
                            Call("GET", local.url(event.target), _UPGRADE), number
                        )
                        await self._on_disk()
                        exchange.head(101, "Switching Protocols", _UPGRADE)
                        writer.write(
                            frames.send(AcceptConnection(extra_headers=[(local.RECORDING.encode(), b"1")]))
                        )
                    elif exchange and isinstance(event, Message):
                        parts += event.data.encode() if isinstance(event.data, str) else event.data
                        if event.message_finished:
                            line, parts = bytes(parts), bytearray()
                            writer.write(frames.send(await self._keep(exchange, event, line)))
                    elif exchange and isinstance(event, CloseConnection):
                        exchange.chunk(f"{event.code} {event.reason}".encode(), "close")
                        exchange.end("complete")
                        writer.write(frames.send(event.response()))
                        return
                data = await reader.read(65536)
        except OSError:
            pass
        finally:
            writer.close()
            if exchange:
                exchange.end("left")

    async def _keep(self, exchange: Exchange, event: object, line: bytes) -> BytesMessage | TextMessage:
        if isinstance(event, TextMessage):
            exchange.message("text", line)
            await self._on_disk()
            return BytesMessage(line)
        await self._turns.take(exchange)
        exchange.chunk(line, "text")
        return TextMessage(line.decode(errors="replace"))
