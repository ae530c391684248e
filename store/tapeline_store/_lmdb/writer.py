"""Appends a run's events to the store from a thread of its own, many to a commit."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from .._errors import StoreError
from .._events import Chunk, End, Event, Message, Request
from .._run import RunInfo, digest
from .blobs import pack, put_body, put_pieces
from .database import Database, Transaction, key
from .records import Batch, Spooled

#: An event that nobody waits for is committed within about this many seconds.
_COMMIT_INTERVAL = 0.04
#: An open response is cut into pieces whenever this much of it has gathered.
_SPOOL_LIMIT = 2**20


@dataclass
class _Pending:
    """All that has been appended since the last commit."""

    batch: Batch = field(default_factory=Batch)
    bodies: dict[str, bytes] = field(default_factory=dict)
    streamed: dict[int, bytearray] = field(default_factory=dict)
    waiters: list[Future[None]] = field(default_factory=list)
    size: int = 0


@dataclass(frozen=True)
class _OpenBody:
    pieces: tuple[int, ...] = ()
    tail: bytes = b""


class RunWriter:
    """A `Log` in the store. After a failed commit it takes nothing more, so the log has no gaps."""

    def __init__(self, database: Database, place: int, info: RunInfo, release: Callable[[], None]) -> None:
        self.info = info
        self._database = database
        self._place = place
        self._release = release
        self._failure: StoreError | None = None
        self._pending = _Pending()
        self._checksums: dict[int, hashlib._Hash] = {}
        self._open: dict[int, _OpenBody] = {}
        self._commits = 0
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="tapeline-store", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        """Bytes of content that wait for a commit."""
        return self._pending.size

    def append(self, event: Event, content: bytes = b"") -> None:
        name = digest(content)
        if isinstance(event, Request | Message):
            event = replace(event, body=name)
        elif isinstance(event, End):
            checksum = self._checksums.pop(event.step, None)
            event = replace(event, body=checksum.hexdigest() if checksum else "", wire=name)
        with self._changed:
            self._raise_failure()
            self._pending.batch.events.append(event)
            self._pending.bodies[name] = content
            self._pending.size += len(content)

    def attach(self, chunk: Chunk, data: bytes) -> None:
        if not data:
            return
        self._checksums.setdefault(chunk.step, hashlib.sha256()).update(data)
        with self._changed:
            self._raise_failure()
            self._pending.batch.sizes[chunk.seq] = len(data)
            self._pending.streamed.setdefault(chunk.step, bytearray()).extend(data)
            self._pending.size += len(data)

    def flush(self) -> Future[None]:
        """Resolves when everything appended so far is on disk."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        with self._changed:
            self._raise_failure()
            self._pending.waiters.append(done)
            self._changed.notify()
        return done

    def close(
        self,
        *,
        exit_code: int | None,
        own_ports: tuple[int, ...] = (),
        unsettled: int = 0,
        whole: bool = True,
    ) -> None:
        """Commit the rest and mark the run. If the store cannot take even the mark, the run reads as cut."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
        whole = whole and self._failure is None
        self.info = replace(
            self.info,
            state="closed" if whole else "incomplete",
            exit_code=exit_code,
            own_ports=own_ports,
            unsettled=unsettled,
        )
        try:
            self._database.write(lambda txn: self._put_info(txn, self.info))
        finally:
            self._release()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            raise StoreError(str(self._failure))

    def _work(self) -> None:
        closing = False
        while not closing and not self._failure:
            with self._changed:
                if not self._pending.waiters and not self._closing:
                    self._changed.wait(_COMMIT_INTERVAL)
                pending, self._pending, closing = self._pending, _Pending(), self._closing
            try:
                self._commit(pending)
            except Exception as error:
                with self._changed:
                    self._failure = StoreError(str(error))
                    for waiter in pending.waiters + self._pending.waiters:
                        waiter.set_exception(self._failure)
            else:
                for waiter in pending.waiters:
                    waiter.set_result(None)

    def _commit(self, pending: _Pending) -> None:
        events = pending.batch.events
        if not events and not pending.batch.sizes:
            return
        self._commits += 1
        steps = self.info.steps + sum(isinstance(event, Request) for event in events)
        info = replace(self.info, steps=steps, duration=events[-1].t if events else self.info.duration)
        ends = {event.step: event for event in events if isinstance(event, End)}

        def put(txn: Transaction) -> dict[int, _OpenBody]:
            for name, content in pending.bodies.items():
                put_body(txn, name, content)
            for step, end in ends.items():
                body = self._open.get(step, _OpenBody())
                put_body(txn, end.body, body.tail + pending.streamed.get(step, b""), body.pieces)
                txn.clear("spool", key(self._place, step))
            txn.put("events", key(self._place, self._commits), pack(pending.batch))
            self._put_info(txn, info)
            streamed = pending.streamed.items()
            return {step: self._spool(txn, step, bytes(data)) for step, data in streamed if step not in ends}

        self._open.update(self._database.write(put))
        self.info = info
        for step in ends:
            self._open.pop(step, None)

    def _spool(self, txn: Transaction, step: int, data: bytes) -> _OpenBody:
        body = self._open.get(step, _OpenBody())
        body, part = _OpenBody(body.pieces, body.tail + data), Spooled(data=data)
        if len(body.tail) > _SPOOL_LIMIT:
            body = _OpenBody((*body.pieces, *put_pieces(txn, body.tail, bulk=True)))
            part = Spooled(pieces=list(body.pieces))
            txn.clear("spool", key(self._place, step))
        txn.put("spool", key(self._place, step, self._commits), pack(part))
        return body

    def _put_info(self, txn: Transaction, info: RunInfo) -> None:
        txn.put("runs", key(self._place), msgspec.json.encode(info))
