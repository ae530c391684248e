"""One thread that commits what all of a process's runs have gathered, many runs and events to a sync."""

import threading
from collections.abc import Sequence
from time import monotonic
from typing import Protocol

from .._errors import StoreError
from .database import Database, Transaction

#: An event that nobody waits for is committed within about this many seconds.
_INTERVAL = 0.04


class Source(Protocol):
    """A writer whose data the committer commits. Its methods are called on the committer's thread."""

    def take(self) -> None:
        """Set aside all that is to be committed. The committer's lock is held."""

    def put(self, txn: Transaction) -> None:
        """Writes what `take` set aside. It may be called more than once for one `take`."""

    def settle(self, failure: StoreError | None) -> None: ...


class Committer:
    """The thread that writes every open run's pending events to the store, in shared transactions."""

    def __init__(self, database: Database) -> None:
        #: Guards what each source has gathered.
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self._database = database
        self._due: dict[Source, None] = {}
        self._urgent = self._stopping = False
        self._began: float | None = None
        self._thread = threading.Thread(target=self._work, name="tapeline-store", daemon=True)
        self._thread.start()

    @property
    def busy_for(self) -> float:
        """Seconds that the commit under way has taken."""
        return monotonic() - began if (began := self._began) else 0

    def add(self, source: Source, *, urgent: bool = False) -> None:
        """Queues a source for the next commit. Call it with the lock held."""
        if urgent or not self._due:
            self._changed.notify()
        self._due[source] = None
        self._urgent |= urgent

    def stop(self) -> None:
        with self.lock:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while True:
            with self.lock:
                self._changed.wait_for(lambda: self._due or self._stopping)
                self._changed.wait_for(lambda: self._urgent or self._stopping, _INTERVAL)
                sources, self._due, self._urgent = list(self._due), {}, False
                for source in sources:
                    source.take()
            if not sources:
                return
            self._began = monotonic()
            self._commit(sources)
            self._began = None

    def _commit(self, sources: Sequence[Source]) -> None:
        def put(txn: Transaction) -> None:
            for source in sources:
                source.put(txn)

        failure = None
        try:
            self._database.write(put)
        except Exception as error:
            failure = StoreError(str(error))
        if failure and len(sources) > 1:  # what one run cannot fit must not cost the others
            self._commit(sources[: len(sources) // 2])
            self._commit(sources[len(sources) // 2 :])
        else:
            for source in sources:
                source.settle(failure)
