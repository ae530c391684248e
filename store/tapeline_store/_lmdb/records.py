"""The values that the writer puts in the `events` and `spool` tables, and the reader takes out."""

import msgspec

from .._events import Chunk, End, Head, Message, Request


class Batch(msgspec.Struct, array_like=True):
    """What one commit added to a run's log."""

    events: list[Request | Head | Chunk | Message | End] = []
    #: A chunk's size by its `seq`. It follows in a later batch when masking held its bytes back.
    sizes: dict[int, int] = {}


class Spooled(msgspec.Struct, array_like=True):
    """The next part of a response body whose step has not ended."""

    pieces: list[int] = []
    data: bytes = b""


BATCH = msgspec.msgpack.Decoder(Batch)
SPOOLED = msgspec.msgpack.Decoder(Spooled)
