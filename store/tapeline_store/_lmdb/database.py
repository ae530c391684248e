"""One LMDB environment: its tables, its format version, and transactions that grow the map."""

import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import lmdb

from .._errors import DiskFull, FormatError, StoreError
from .._files import is_full
from .._run import FORMAT_VERSION

TABLES = ("meta", "runs", "ids", "names", "events", "spool", "bodies", "pieces", "piece_ids")
# A huge map fails under `ulimit -v`, so it starts small and doubles.
_FIRST_MAP_SIZE = 32 * 2**20
#: Reads every page that is in use.
_WALK = """
import lmdb, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
env = lmdb.open(sys.argv[1], readonly=True, max_dbs=32, lib_version=0)
env.copyfd(os.open(os.devnull, os.O_WRONLY), compact=True)
"""


type Entries = list[tuple[bytes, bytes]]


def key(*numbers: int) -> bytes:
    """A key that sorts as its numbers do."""
    return struct.pack(f">{len(numbers)}Q", *numbers)


def number(key: bytes) -> int:
    return int.from_bytes(key[-8:])


class Transaction:
    """An LMDB transaction whose tables are addressed by name."""

    def __init__(self, txn: "lmdb.Transaction[bytes]", tables: "dict[str, lmdb._Database]") -> None:
        self._txn = txn
        self._tables = tables

    def get(self, table: str, key: bytes) -> bytes | None:
        return self._txn.get(key, db=self._tables[table])

    def put(self, table: str, key: bytes, value: bytes) -> None:
        self._txn.put(key, value, db=self._tables[table])

    def append(self, table: str, value: bytes) -> int:
        """Store a value under the table's next number, from 1."""
        cursor = self._txn.cursor(self._tables[table])
        place = number(cursor.key()) + 1 if cursor.last() else 1
        cursor.put(key(place), value, append=True)
        return place

    def extend(self, table: str, entries: Entries) -> None:
        """Appends entries, which fills pages. Their keys must be in order, and after all the table's own."""
        self._txn.cursor(self._tables[table]).putmulti(entries, append=table != "meta")

    def delete(self, table: str, key: bytes) -> None:
        self._txn.delete(key, db=self._tables[table])

    def scan(self, table: str, prefix: bytes = b"", *, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        cursor = self._txn.cursor(self._tables[table])
        found = cursor.set_range(start or prefix)
        while found and cursor.key().startswith(prefix):
            yield cursor.item()
            found = cursor.next()

    def last(self, table: str) -> bytes | None:
        cursor = self._txn.cursor(self._tables[table])
        return cursor.key() if cursor.last() else None

    def clear(self, table: str, prefix: bytes) -> None:
        cursor = self._txn.cursor(self._tables[table])
        while cursor.set_range(prefix) and cursor.key().startswith(prefix):
            cursor.delete()


class Database:
    """The store's LMDB file. It runs transactions, grows the map, and translates LMDB's errors."""

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self.folder = folder
        self._file = folder / "data.mdb"
        # Resizing the map invalidates every open transaction, so this process has one at a time.
        self._lock = threading.Lock()
        self._writable = writable
        self._unmapped = True
        self._retry(lambda: None, "open")

    def read[T](self, work: Callable[[Transaction], T]) -> T:
        return self._retry(lambda: self._transact(work, write=False), "read")

    def write[T](self, work: Callable[[Transaction], T]) -> T:
        """Commit `work` durably. It is run again if the map has to grow, so it may change nothing else."""
        return self._retry(lambda: self._transact(work, write=True), "write to")

    def write_even_if_full[T](self, work: Callable[[Transaction], T]) -> T:
        """As `write`, for small work. On a full disk it tries again, with every page that is free."""
        try:
            return self.write(work)
        except DiskFull:
            self.release_pages()
            return self.write(work)

    def release_pages(self) -> None:
        """LMDB reuses the pages that a commit freed only two commits later. These two change nothing."""
        for _ in range(2):
            self.write(lambda txn: txn.put("meta", b"format", txn.get("meta", b"format") or b""))

    def batches(self, table: str, size: int) -> Iterator[Entries]:
        """All of a table, with no transaction held between one batch and the next."""

        def read(start: bytes, txn: Transaction) -> Entries:
            return list(islice(txn.scan(table, start=start), size))

        start = b""
        while entries := self.read(partial(read, start)):
            yield entries
            start = entries[-1][0] + b"\0"

    def close(self) -> None:
        with self._lock:
            self._unmapped = False  # so that nothing opens it again
            self._env.close()

    def _open(self) -> None:
        self._check_room_for_locks()
        self._env = lmdb.open(
            os.fsencode(self.folder),
            _FIRST_MAP_SIZE,
            readonly=not self._writable,
            mode=0o700,
            max_dbs=32,
            lib_version=0,
        )
        try:
            self._check_length()
            _keep_from_children(self._file)
            self._tables = self._open_tables(self._writable)
        except BaseException:
            self._env.close()
            raise
        self._unmapped = False

    def _transact[T](self, work: Callable[[Transaction], T], *, write: bool) -> T:
        if write:
            self._env.reader_check()  # a reader that was killed keeps every freed page from being used again
        with self._env.begin(write=write) as txn:
            result = work(Transaction(txn, self._tables))
        if write:
            self._fill_out()
        return result

    def _retry[T](self, attempt: Callable[[], T], verb: str) -> T:
        with self._lock:
            try:
                while True:
                    try:
                        if self._unmapped:
                            self._open()
                        return attempt()
                    except lmdb.MapFullError:
                        self._resize(2 * self._env.info()["map_size"])
                    except lmdb.MapResizedError:  # another process grew it
                        self._resize(0)
            except lmdb.Error as error:
                raise self._failure(verb, error) from None

    def _resize(self, size: int) -> None:
        try:
            if not self._unmapped:  # opening finds the size by itself
                self._env.set_mapsize(size)
        except lmdb.Error:  # the old map is gone too
            self._unmapped = True
            self._env.close()
            raise

    def _open_tables(self, writable: bool) -> "dict[str, lmdb._Database]":
        if writable and not self._env.stat()["entries"]:
            with self._env.begin(write=True) as txn:
                tables = {name: self._env.open_db(name.encode(), txn) for name in TABLES}
                txn.put(b"format", b"%d" % FORMAT_VERSION, db=tables["meta"], overwrite=False)
        meta = self._env.open_db(b"meta", create=False)
        with self._env.begin() as txn:
            version = txn.get(b"format", b"none", db=meta).decode("latin-1")
        if version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise FormatError(
                f"the store {self.folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Tapeline"
            )
        return {name: self._env.open_db(name.encode(), create=False) for name in TABLES}

    def _check_room_for_locks(self) -> None:
        """LMDB maps a new lock file before it has blocks. On a full disk that ends in SIGBUS."""
        locks = self.folder / "lock.mdb"
        if locks.exists() and locks.stat().st_blocks:
            return
        if is_full(self.folder if self.folder.exists() else self.folder.parent):
            raise DiskFull(f"cannot open the store {self.folder}: the disk is full. Free a few megabytes")

    def _check_length(self) -> None:
        """Reading a mapped page that is past the end of its file kills the process with SIGBUS.

        A short file is whole if the pages that it lacks are free ones. Another process can find that out.
        """
        if self._missing() > 0:
            import subprocess

            walk = [sys.executable, "-c", _WALK, str(self.folder)]
            if subprocess.run(walk, stdin=subprocess.DEVNULL, capture_output=True).returncode:
                raise FormatError(f"the store {self.folder} is damaged: data.mdb is cut short")

    def _fill_out(self) -> None:
        """LMDB does not write a page that one transaction took and freed, even the last of the file."""
        with suppress(OSError, lmdb.Error):
            if self._missing() > 0:
                with self._env.begin(write=True):  # so that no other process is writing
                    os.truncate(self._file, self._file.stat().st_size + max(self._missing(), 0))

    def _missing(self) -> int:
        return (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"] - self._file.stat().st_size

    def _failure(self, verb: str, error: lmdb.Error) -> StoreError:
        cause = str(error).removeprefix(f"{self.folder}: ")
        # LMDB reports a write that the disk took only part of as an I/O error.
        is_io_error = "Input/output error" in cause
        is_out_of_room = isinstance(error, lmdb.DiskError) or "quota exceeded" in cause.lower()
        if is_out_of_room or (is_io_error and is_full(self.folder)):
            return DiskFull(
                f"cannot {verb} the store {self.folder}: the disk is full. "
                "Make room on it, as with `tapeline gc --delete RUN`"
            )
        if is_io_error:
            cause += " (is the disk full?)"
        # A reader locks the byte at its process id, and containers have the same ids.
        if "Resource temporarily unavailable" in cause:
            cause += " (is another container using it? Run this command in that one)"
        return StoreError(f"cannot {verb} the store {self.folder}: {cause}")


def _keep_from_children(path: Path) -> None:
    """LMDB leaves its data file open across exec, where the recorded program could write to it."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # the listing's own descriptor is closed by now
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                os.set_inheritable(descriptor, False)
