"""Frees the bodies and pieces that no run uses, beside any number of live recorders.

A recorder may at any moment begin to use a body that was garbage. It does so in the transaction that logs
the event, and LMDB has one writer at a time. So each short transaction that deletes first reads the events
that have come since the last look. Bodies go before pieces, so no body that remains lacks one.

LMDB copies each page that it changes, so deleting takes room too. On a full disk the transactions shrink
until they fit in the file's free pages, and grow again as they free more.
"""

from collections.abc import Collection
from functools import partial
from itertools import islice

from .._errors import DiskFull, FormatError
from .._events import Chunk, End, Head
from . import catalog
from .blobs import piece_numbers, unpack
from .database import Database, Entries, Transaction, key, number
from .records import BATCH, SPOOLED

#: Entries to a transaction. Recorders wait for one that writes.
_BATCH = 500


class Sweep:
    """One pass that frees unused bodies and pieces. Nothing else may delete runs while it lasts."""

    def __init__(self, database: Database, pretend_gone: Collection[str] | None = None) -> None:
        """Given the ids of runs to take for gone, it only measures."""
        self._database = database
        self._pretend_gone = pretend_gone
        self._bodies: set[bytes] = set()
        self._pieces: set[int] = set()
        self._last_place = 0
        #: How many entries the next transaction may delete.
        self._at_once = _BATCH
        #: Runs that may have more to read, each with the last of its commits that has been read.
        self._unread: dict[int, int] = {}

    def run(self) -> int:
        """Returns the bytes freed."""
        self._catch_up()
        freed = 0
        for table in ("bodies", "piece_ids"):
            for entries in self._database.batches(table, _BATCH):
                if self._pretend_gone is not None:
                    freed += self._database.read(partial(_size, table, self._unused(table, entries)))
                elif unused := self._unused(table, entries):
                    self._catch_up()
                    freed += self._delete_as_room_allows(table, unused)
        return freed

    def _delete_as_room_allows(self, table: str, entries: Entries) -> int:
        freed = 0
        while some := entries[: self._at_once]:
            write = self._database.write if len(some) > 1 else self._database.write_even_if_full
            try:
                freed += write(partial(self._delete, table, some))
            except DiskFull:
                if len(some) == 1:
                    raise
                self._at_once = len(some) // 2
            else:
                entries = entries[len(some) :]
                self._at_once = min(2 * self._at_once, _BATCH)
        return freed

    def _delete(self, table: str, entries: Entries, txn: Transaction) -> int:
        self._find_runs(txn)
        for place in list(self._unread):
            self._read(place, None, txn)
            # While this transaction lasts, a recorder that has gone can have committed nothing more.
            if not catalog.Marker(self._database.folder, catalog.info_at(txn, place).id).is_held():
                self._unread.pop(place, None)
        size = _size(table, unused := self._unused(table, entries), txn)
        for name, value in unused:
            txn.delete(table, name)
            if table == "piece_ids":
                txn.delete("pieces", value)
        return size

    def _unused(self, table: str, entries: Entries) -> Entries:
        if table == "bodies":
            return [entry for entry in entries if entry[0] not in self._bodies]
        return [entry for entry in entries if number(entry[1]) not in self._pieces]

    def _catch_up(self) -> None:
        self._database.read(self._find_runs)
        for place in list(self._unread):
            while not self._database.read(partial(self._read, place, _BATCH)):
                pass

    def _find_runs(self, txn: Transaction) -> None:
        for name, _ in txn.scan("runs", start=key(self._last_place + 1)):
            self._last_place = number(name)
            self._unread[self._last_place] = 0

    def _read(self, place: int, most: int | None, txn: Transaction) -> bool:
        """Mark what the run's next commits use. Returns whether those were all."""
        info = catalog.info_at(txn, place)
        if info.id in (self._pretend_gone or ()):
            return True
        batches = list(
            islice(txn.scan("events", key(place), start=key(place, self._unread[place] + 1)), most)
        )
        try:
            for digest in info.attachments.values():
                self._mark(txn, digest)
            for name, value in batches:
                for event in unpack(value, BATCH, "its log").events:
                    if not isinstance(event, Head | Chunk):
                        self._mark(txn, event.body)
                        self._mark(txn, event.wire if isinstance(event, End) else "")
                self._unread[place] = number(name)
            for _, value in txn.scan("spool", key(place)):
                self._pieces.update(unpack(value, SPOOLED, "an unfinished body").pieces)
        except FormatError as error:
            raise FormatError(
                f"no body is freed while run {info.label} is damaged ({error}). "
                f"`tapeline gc --delete {info.id[:8]}` removes it."
            ) from None
        if len(batches) != most and info.state != "recording":
            del self._unread[place]
        return len(batches) != most

    def _mark(self, txn: Transaction, digest: str) -> None:
        if digest and (name := bytes.fromhex(digest)) not in self._bodies:
            self._pieces.update(piece_numbers(txn, digest))
            self._bodies.add(name)


def _size(table: str, entries: Entries, txn: Transaction) -> int:
    pieces = (txn.get("pieces", value) or b"" for _, value in entries if table == "piece_ids")
    return sum(len(name) + len(value) for name, value in entries) + sum(map(len, pieces))
