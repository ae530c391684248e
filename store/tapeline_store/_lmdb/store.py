"""The store's runs: starting, adding, finding and loading them."""

from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from .._errors import FormatError, NoSuchRun, StoreError, TapelineError
from .._events import Chunk, End, Event, Request
from .._files import locked
from .._run import Run, RunInfo
from . import catalog
from .blobs import StoredBodies, pack, put_parts, unpack
from .catalog import Marker, Shipping
from .committer import Committer
from .database import Database, Entries, Transaction, key, number
from .records import BATCH, SPOOLED, Batch
from .writer import RunWriter


class Store:
    """A folder of recorded runs, kept in LMDB.

    Open at most one for a folder in each process. Any number of processes may share the folder.
    """

    def __init__(self, folder: Path, *, writable: bool = False) -> None:
        self.folder = folder
        if writable:
            prepare(folder)
        elif not self.exists(folder):
            raise StoreError(f"there is no store at {folder}: record a run, or name one with --store")
        with ExitStack() as stack:
            stack.enter_context(locked(folder, shared=True))  # compacting swaps the file
            self.database = stack.enter_context(closing(Database(folder, writable=writable)))
            self._stack = stack.pop_all()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "data.mdb").exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def committer(self) -> Committer:
        committer = Committer(self.database)
        self._stack.callback(committer.stop)
        return committer

    def writer(self, info: RunInfo, *, due_at: str = "") -> RunWriter:
        """For a new run, which the store has from its first commit. It may be due at some object storage."""
        return RunWriter(self.committer, Marker(self.folder, info.id), info, due_at=due_at)

    def start(self, info: RunInfo) -> RunWriter:
        """As `writer`, once the store has shown that it takes the run."""
        writer = self.writer(info)
        try:
            writer.flush().result()
        except StoreError:
            writer.close()
        return writer

    def add(
        self, run: Run, shipping: Shipping | None = None, remote: str = "", *, anew: bool = False
    ) -> None:
        """Keep a run: all of it or none. Only with `anew` may it take the place of an earlier copy."""

        def put(txn: Transaction) -> None:
            if earlier := catalog.place_of(txn, run.info.id):
                if not anew:
                    raise StoreError(f"the store {self.folder} already has run {run.info.id}")
                catalog.remove(txn, earlier, catalog.info_at(txn, earlier))
            place = catalog.register(txn, run.info)
            for name in run.digests():
                put_parts(txn, name, run.bodies.read(name))
            txn.put("events", key(place, 1), pack(Batch(list(run.events))))
            catalog.set_shipping(txn, run.info.id, shipping, remote)

        self.database.write(put)

    def runs(self) -> list[RunInfo]:
        """The store's runs, oldest first."""
        infos = self.database.read(
            lambda txn: [catalog.info_at(txn, number(place)) for place, _ in txn.scan("runs")]
        )
        return [self._as_it_is(info) for info in infos]

    def has(self, run_id: str) -> bool:
        return self.database.read(lambda txn: catalog.place_of(txn, run_id)) is not None

    def info(self, reference: str) -> RunInfo:
        """Finds a run by `last`, a name (its newest run), or the start of an id."""
        return self._as_it_is(
            self.database.read(lambda txn: catalog.info_at(txn, self._find(txn, reference)))
        )

    def load(self, reference: str) -> Run:
        """Loads a run, by the same references as `info`. It may still be recording."""
        info = self.info(reference)

        def read(txn: Transaction) -> tuple[Entries, Entries]:
            place = key(self._place(txn, info.id))
            return list(txn.scan("events", place)), list(txn.scan("spool", place))

        batches, spool = self.database.read(read)
        bodies = StoredBodies(self.database)
        try:
            events = _join([unpack(value, BATCH, "its log") for _, value in batches])
            _end_open_steps(events, spool, bodies)
            run = Run(info, events, bodies)
            if len(run.steps) < info.steps:
                raise FormatError("the end of its log is missing")
        except FormatError as error:
            raise FormatError(f"run {info.label} in the store is damaged: {error}") from None
        return run

    def set_tier(self, run_id: str, tier: str) -> None:
        def put(txn: Transaction) -> None:
            place = self._place(txn, run_id)
            catalog.put_info(txn, place, replace(catalog.info_at(txn, place), tier=tier))
            if catalog.shipping(txn, run_id) == "sent":
                catalog.set_shipping(txn, run_id, "retiered", catalog.destination(txn, run_id))

        self.database.write(put)

    def outbox(self) -> list[str]:
        return self.database.read(catalog.outbox)

    def shipping(self, run_id: str) -> Shipping | None:
        return self.database.read(lambda txn: catalog.shipping(txn, run_id))

    def mark_sent(self, info: RunInfo, remote: str, *, instead: bool = False) -> None:
        """Notes that `remote` has the run, under its present tier.

        A run that belongs elsewhere stays due there, unless `instead`.
        """

        def put(txn: Transaction) -> None:
            place = catalog.place_of(txn, info.id)
            if place and (instead or catalog.destination(txn, info.id) in ("", remote)):
                same = catalog.info_at(txn, place).tier == info.tier
                catalog.set_shipping(txn, info.id, "sent" if same else "retiered", remote)

        self.database.write(put)

    def _place(self, txn: Transaction, run_id: str) -> int:
        if not (place := catalog.place_of(txn, run_id)):
            raise NoSuchRun(f"run {run_id[:8]} has been deleted from {self.folder}")
        return place

    def _find(self, txn: Transaction, reference: str) -> int:
        wanted = reference.encode(errors="replace")[:400]
        if reference == "last":
            if last := txn.last("runs"):
                return number(last)
            raise NoSuchRun(f"the store {self.folder} holds no runs")
        if named := [number(name) for name, _ in txn.scan("names", wanted + b"\0")]:
            return named[-1]
        found = [number(place) for _, place in txn.scan("ids", wanted)] if wanted else []
        if len(found) > 1:
            raise TapelineError(
                f"{len(found)} runs have an id that begins with {reference!r}: give more of it"
            )
        if not found:
            raise NoSuchRun(f"no run {reference!r} in {self.folder}: `tapeline runs` lists them")
        return found[0]

    def _as_it_is(self, info: RunInfo) -> RunInfo:
        if info.state != "recording" or Marker(self.folder, info.id).is_held():
            return info
        with suppress(NoSuchRun):  # it may have closed between the two looks
            info = self.database.read(lambda txn: catalog.info_at(txn, self._place(txn, info.id)))
        return replace(info, state="cut") if info.state == "recording" else info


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


def _join(batches: list[Batch]) -> list[Event]:
    sizes = {seq: size for batch in batches for seq, size in batch.sizes.items()}
    return [
        replace(event, size=sizes[event.seq]) if isinstance(event, Chunk) and event.seq in sizes else event
        for batch in batches
        for event in batch.events
    ]


def _end_open_steps(events: list[Event], spool: Entries, bodies: StoredBodies) -> None:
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
