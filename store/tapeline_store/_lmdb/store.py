"""The store's runs: starting, adding, finding and loading them."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from .._errors import FormatError, StoreError, TapelineError
from .._events import Chunk, End, Event, Request
from .._run import Run, RunInfo
from .blobs import StoredBodies, pack, put_body, unpack
from .database import Database, Transaction, key, number
from .records import BATCH, SPOOLED, Batch
from .writer import RunWriter


class Store:
    """Open at most one for a folder in each process. Any number of processes may share the folder."""

    def __init__(self, folder: Path, *, writable: bool = False) -> None:
        self.folder = folder
        if writable:
            prepare(folder)
        elif not self.exists(folder):
            raise StoreError(f"there is no store at {folder}: record a run, or name one with --store")
        self._database = Database(folder, writable=writable)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "data.mdb").exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def start(self, info: RunInfo) -> RunWriter:
        # The lock goes when its process does, however that happens. It is how a cut run is known.
        marker = self._marker(info)
        try:
            lock = os.open(marker, os.O_CREAT | os.O_WRONLY, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError as error:
            raise StoreError(f"cannot write to the store {self.folder}: {error.strerror}") from None

        def release() -> None:
            marker.unlink(missing_ok=True)
            os.close(lock)

        info = replace(info, state="recording")
        try:
            place = self._database.write(lambda txn: _register(txn, info))
        except StoreError:
            release()
            raise
        return RunWriter(self._database, place, info, release)

    def add(self, run: Run) -> None:
        """Keep a run that is in memory: all of it or none."""

        def put(txn: Transaction) -> None:
            place = _register(txn, run.info)
            for step in run.steps:
                for name in (
                    step.request.body,
                    step.end.body,
                    step.end.wire,
                    *(one.body for one in step.messages),
                ):
                    put_body(txn, name, run.body(name))
            txn.put("events", key(place, 1), pack(Batch(list(run.events))))

        self._database.write(put)

    def runs(self) -> list[RunInfo]:
        """Oldest first."""
        places = self._database.read(lambda txn: [number(place) for place, _ in txn.scan("runs")])
        return [self._info(place) for place in places]

    def has(self, run_id: str) -> bool:
        return self._database.read(lambda txn: txn.get("ids", run_id.encode())) is not None

    def load(self, reference: str) -> Run:
        """`last`, a name (its newest run), or the start of an id. A run may still be recording."""
        place = self._database.read(lambda txn: self._find(txn, reference))
        info = self._info(place)
        batches, spool = self._database.read(
            lambda txn: (list(txn.scan("events", key(place))), list(txn.scan("spool", key(place))))
        )
        bodies = StoredBodies(self._database)
        try:
            events = _join([unpack(value, BATCH, "its log") for _, value in batches])
            _end_open_steps(events, spool, bodies)
            run = Run(info, events, bodies)
            if len(run.steps) < info.steps:
                raise FormatError("the end of its log is missing")
        except FormatError as error:
            raise FormatError(f"run {info.label} in the store is damaged: {error}") from None
        return run

    def _find(self, txn: Transaction, reference: str) -> int:
        wanted = reference.encode(errors="replace")[:400]
        if reference == "last":
            if last := txn.last("runs"):
                return number(last)
            raise TapelineError(f"the store {self.folder} holds no runs")
        if named := [number(name) for name, _ in txn.scan("names", wanted + b"\0")]:
            return named[-1]
        found = [number(place) for _, place in txn.scan("ids", wanted)] if wanted else []
        if len(found) > 1:
            raise TapelineError(
                f"{len(found)} runs have an id that begins with {reference!r}: give more of it"
            )
        if not found:
            raise TapelineError(f"no run {reference!r} in {self.folder}: `tapeline runs` lists them")
        return found[0]

    def _info(self, place: int) -> RunInfo:
        def read() -> RunInfo:
            try:
                stored = self._database.read(lambda txn: txn.get("runs", key(place)))
                return msgspec.json.decode(stored or b"", type=RunInfo)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise FormatError(f"entry {place} in the store's list of runs is damaged: {error}") from None

        info = read()
        if info.state == "recording" and not self._is_live(info):
            info = read()  # it may have closed between the two looks
            return replace(info, state="cut") if info.state == "recording" else info
        return info

    def _marker(self, info: RunInfo) -> Path:
        return self.folder / f"{info.id}.live"

    def _is_live(self, info: RunInfo) -> bool:
        try:
            with self._marker(info).open() as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things is the user's: a `*` in it would hide their files from git.
        if not any(folder.iterdir()):
            with suppress(FileExistsError), (folder / ".gitignore").open("x") as ignore:
                ignore.write("*\n")
    except FileExistsError:
        raise StoreError(f"cannot create the store {folder}: it is a file") from None
    except OSError as error:
        raise StoreError(f"cannot create the store {folder}: {error.strerror}") from None


def _register(txn: Transaction, info: RunInfo) -> int:
    place = txn.append("runs", msgspec.json.encode(info))
    txn.put("ids", info.id.encode(), key(place))
    if info.name:
        txn.put("names", info.name.encode() + b"\0" + key(place), b"")
    return place


def _join(batches: list[Batch]) -> list[Event]:
    sizes = {seq: size for batch in batches for seq, size in batch.sizes.items()}
    return [
        replace(event, size=sizes[event.seq]) if isinstance(event, Chunk) and event.seq in sizes else event
        for batch in batches
        for event in batch.events
    ]


def _end_open_steps(events: list[Event], spool: list[tuple[bytes, bytes]], bodies: StoredBodies) -> None:
    """Give each step of a live or cut run an `open` end, with as much of its body as was kept."""
    ended = {event.step for event in events if isinstance(event, End)}
    unfinished: dict[int, tuple[list[int], bytearray]] = {
        event.seq: ([], bytearray())
        for event in events
        if isinstance(event, Request) and event.seq not in ended
    }
    for name, value in spool:
        part = unpack(value, SPOOLED, "an unfinished body")
        pieces, tail = unfinished.get(number(name[:-8]), ([], bytearray()))
        pieces += part.pieces
        tail += part.data
    for step, (pieces, tail) in unfinished.items():
        body = bodies.add_unfinished(pieces, bytes(tail))
        events.append(End(seq=len(events) + 1, t=events[-1].t, step=step, how="open", body=body))
