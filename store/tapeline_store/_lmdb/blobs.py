"""Bodies by SHA-256, cut where their content says so that a resent history is kept once.

A body is a list of piece numbers. A piece is compressed and stored once, whatever bodies hold it.
"""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched, pairwise

import msgspec
import zstandard
from pyfastcdc import FastCDC

from .._errors import FormatError
from .database import Database, Transaction, key, number

#: Past this size a body is a download or an upload, not a conversation, and gets large pieces.
CONVERSATION_SIZE = 16 * 2**20
_MOST_KEPT = 8 * 2**20


class _Thread(threading.local):
    """A decompressor takes longer to make than a piece takes to read, and serves one thread at a time."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_THREAD = _Thread()


def pack(value: object) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value))


def unpack[T](data: bytes, decoder: "msgspec.msgpack.Decoder[T]", what: str) -> T:
    try:
        return decoder.decode(_THREAD.decompress(data))
    except (zstandard.ZstdError, msgspec.DecodeError, MemoryError) as error:
        raise FormatError(f"{what} is damaged: {error}") from None


def put_pieces(txn: Transaction, data: bytes, *, bulk: bool) -> list[int]:
    # Each turn of a conversation adds one partly new piece, so small ones waste less. They also
    # compress to under half an LMDB page, past which a value takes whole pages.
    cutter = FastCDC(65536) if bulk else FastCDC(1024, min_size=512, max_size=4096)
    compressor = zstandard.ZstdCompressor()
    numbers = []
    for piece in cutter.cut_buf(data):
        name = hashlib.sha256(piece.data).digest()[:16]
        if known := txn.get("piece_ids", name):
            numbers.append(number(known))
        else:
            numbers.append(txn.append("pieces", compressor.compress(piece.data)))
            txn.put("piece_ids", name, key(numbers[-1]))
    return numbers


def put_body(txn: Transaction, digest: str, tail: bytes, first_pieces: Sequence[int] = ()) -> None:
    name = bytes.fromhex(digest)
    if digest and txn.get("bodies", name) is None:
        bulk = bool(first_pieces) or len(tail) > CONVERSATION_SIZE
        numbers = [*first_pieces, *put_pieces(txn, tail, bulk=bulk)]
        # Neighbours are mostly numbered in a row, so their differences compress to almost nothing.
        txn.put("bodies", name, pack([after - before for before, after in pairwise([0, *numbers])]))


def put_parts(txn: Transaction, digest: str, parts: Iterable[bytes]) -> None:
    """As `put_body`, for a body that need not fit in memory."""
    if txn.get("bodies", bytes.fromhex(digest)) is None:
        numbers, tail = [], bytearray()
        for part in parts:
            tail += part
            if len(tail) > CONVERSATION_SIZE:
                numbers += put_pieces(txn, bytes(tail), bulk=True)
                tail.clear()
        put_body(txn, digest, bytes(tail), numbers)


_NUMBERS = msgspec.msgpack.Decoder(list[int])


def piece_numbers(txn: Transaction, digest: str) -> list[int]:
    if (packed := txn.get("bodies", bytes.fromhex(digest))) is None:
        raise FormatError(f"body {digest[:12]} is missing from the store")
    return list(accumulate(unpack(packed, _NUMBERS, f"body {digest[:12]} in the store")))


class StoredBodies:
    """Reads bodies back, a few pieces to a transaction, and checks each against its digest."""

    def __init__(self, database: Database) -> None:
        self._database = database
        #: The pieces that were read last, and their size. A request shares most of its own with the next.
        self._pieces: dict[int, bytes] = {}
        self._size = 0
        #: The bodies of steps that have not ended: their whole pieces, and the bytes after those.
        self._unfinished: dict[str, tuple[list[int], bytes]] = {}

    def add_unfinished(self, numbers: list[int], tail: bytes) -> str:
        if not numbers and not tail:
            return ""
        checksum = hashlib.sha256()
        for data in self._join(numbers, tail):
            checksum.update(data)
        self._unfinished[checksum.hexdigest()] = numbers, tail
        return checksum.hexdigest()

    def read(self, digest: str) -> Iterator[bytes]:
        checksum = hashlib.sha256()
        held = b""
        for data in self._join(*self._unfinished.get(digest) or (self._numbers(digest), b"")):
            if held:
                yield held
            checksum.update(data)
            held = data
        # The last part is held back until here, so that no reader gets all of a damaged body.
        if checksum.hexdigest() != digest:
            raise FormatError(f"body {digest[:12]} in the store is damaged: its checksum is wrong")
        yield held

    def _numbers(self, digest: str) -> list[int]:
        return self._database.read(lambda txn: piece_numbers(txn, digest))

    def _join(self, numbers: list[int], tail: bytes) -> Iterator[bytes]:
        for batch in batched(numbers, 16):
            yield self._load(batch)
        if tail:
            yield tail

    def _load(self, numbers: Sequence[int]) -> bytes:
        try:
            return b"".join(map(self._pieces.__getitem__, numbers))
        except KeyError:
            return self._database.read(lambda txn: b"".join([self._piece(txn, place) for place in numbers]))

    def _piece(self, txn: Transaction, place: int) -> bytes:
        if (data := self._pieces.get(place)) is None:
            if self._size > _MOST_KEPT:
                self._pieces, self._size = {}, 0
            try:
                data = self._pieces[place] = _THREAD.decompress(txn.get("pieces", key(place)) or b"")
            except (zstandard.ZstdError, MemoryError):
                raise FormatError(f"piece {place} of a body in the store is damaged or missing") from None
            self._size += len(data)
        return data
