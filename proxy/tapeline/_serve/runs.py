"""The runs that a recorder has open: starting them, rolling them over, and closing them."""

import asyncio
import logging
import os
import socket
from concurrent.futures import Future
from functools import partial
from time import monotonic

from cachetools import LRUCache
from msgspec.structs import replace

from tapeline_addons._capture.capture import CLEAR_INTERVAL, Exchange
from tapeline_addons._capture.new_run import Keys, new_run
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.rules import MaskRules
from tapeline_addons._policy.callers import RunKey, as_run_name
from tapeline_addons._policy.retention import Retention
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import Settings
from tapeline_store._errors import StoreError
from tapeline_store._lmdb.store import Store
from tapeline_store._run import RunInfo, now

from .._network.sockets import address_of
from .._program import surroundings
from .._record.recorder import RunRecorder
from .._record.workers import WORKERS
from .logs import cause, log
from .shipper import Shipper
from .site import Site

#: With more runs than this open, those that have been idle longest are closed early.
MOST_OPEN = 2000
#: Seconds between two tries at a store that has failed.
_RETRY = 2.0
#: A commit gets this many times as long while masking competes with it for the interpreter.
_SLOWED_BY_MASKING = 5
#: After a longer gap between two looks at the store, it is the event loop that was stalled.
_LONGEST_GAP = 2 * CLEAR_INTERVAL
_TICKS_TO_A_REVIEW = 4
#: The share of a part's time that its last steps are given to end, before it is shipped as it stands.
_GRACE = 0.125


class _ServedRecorder(RunRecorder):
    """A run's recorder under `serve`, which never waits for the store beyond `store_timeout`."""

    def __init__(self, runs: "OpenRuns", key: RunKey, info: RunInfo, masker: Masker) -> None:
        writer = runs.store.writer(info, due_at=runs.shipper.destination)
        # Parts and runs are merged by the time of day, so an event's must be exact.
        age = (now() - info.started).total_seconds()
        super().__init__(writer, masker, runs.retention, partial(runs.failed, info), age=age)
        self.key = key
        self.forwards = self.forwards_large = runs.settings.serve.on_store_failure == "forward"
        #: Its size when it was last seen to have grown, and when that was.
        self.grown = (0, monotonic())
        self.opened = monotonic()
        #: Its size when a draft of it was last shipped, and when that was.
        self.drafted = (0, self.opened + runs.settings.serve.part * _GRACE)
        self.closing: Future[None] | None = None
        self.closing_since = 0.0
        self._runs = runs

    async def request(
        self, call: Call, connection: int, user: str = "", *, inbound: bool = False
    ) -> Exchange:
        if self._runs.is_stalled:
            self._fall_behind()
        return await super().request(call, connection, user, inbound=inbound)

    async def on_disk(self) -> None:
        """The time limit is the store's. A wait that something else made long does not count against it."""
        runs, flushed = self._runs, asyncio.ensure_future(super().on_disk())
        with runs.waits.time():
            try:
                while not (await asyncio.wait([flushed], timeout=runs.settings.serve.store_timeout / 4))[0]:
                    if runs.is_stalled:
                        self._fall_behind()
            finally:
                flushed.cancel()
        await flushed

    def _fall_behind(self) -> None:
        seconds = self._runs.settings.serve.store_timeout
        self.writer.give_up(StoreError(f"the store has fallen more than {seconds:g} s behind"))
        self.writer.check()


class OpenRuns:
    """The runs that `serve record` is writing: finds each request's run, and closes idle or full ones."""

    def __init__(self, site: Site, shipper: Shipper, store: Store, settings: Settings, keys: Keys) -> None:
        """If the site stands in front of a service, all traffic is that service's, and goes into one run."""
        service = f"{socket.gethostname()}:{site.inbound[0][1].port}" if site.inbound else ""
        self._service = RunKey("service", service) if service else None
        self._last_of_the_service: _ServedRecorder | None = None
        self._forwards = {address_of(listener).port: server.url for listener, server in site.forwarded}
        self.store = store
        self.settings = settings
        self.retention = Retention(settings.retention)
        self.shipper = shipper
        self._keys = keys
        self._variables = dict(os.environ)
        #: The run that takes each key's next request. A failed one stays until the store has marked it.
        self._current: dict[RunKey, _ServedRecorder] = {}
        self._open: dict[_ServedRecorder, None] = {}
        self._learned: LRUCache[str, MaskRules] = LRUCache(MOST_OPEN)
        #: When the store was last looked at, and the seconds that counted against its commit by then.
        self._looked_at, self._charged = monotonic(), 0.0
        metrics = site.metrics
        self.waits = metrics.seconds("store_wait", "How long requests waited to be on disk.")
        self._failures = metrics.counter("record_failures", "Runs of which something could not be recorded.")
        self._closed = metrics.counter("runs_closed", "Runs closed, by state.", "state", "closed incomplete")
        for name, meaning, read in (
            ("open_runs", "Runs being recorded.", lambda: len(self._open)),
            ("open_steps", "Responses under way.", lambda: sum(len(one.capture.open) for one in self._open)),
            (
                "store_backlog_bytes",
                "Not yet on disk.",
                lambda: sum(one.writer.backlog for one in self._open),
            ),
            ("store_up", "0 while the store fails or is behind.", lambda: not self.is_failing),
        ):
            metrics.gauge(name, meaning).set_function(read)

    @property
    def is_stalled(self) -> bool:
        self._time_the_store()
        was_slowed = WORKERS.idle_for < self.store.committer.busy_for
        return self._charged > self.settings.serve.store_timeout * (_SLOWED_BY_MASKING if was_slowed else 1)

    @property
    def is_failing(self) -> bool:
        return self.is_stalled or any(recorder.writer.failure for recorder in self._open)

    def of_the_service(self) -> RunRecorder:
        assert self._service
        return self.recorder(self._service, "")

    def recorder(self, key: RunKey, caller: str) -> RunRecorder:
        """A token that a caller got in one run may well stand in the next, with nothing to give it away."""
        key, caller = (self._service, "") if self._service else (key, caller)
        before = self._current.get(key)
        if before and (before in self._open if before.writer.failure else not self._is_full(before)):
            return before
        masker, info = new_run(self.settings.mask, self._keys, self._variables)
        masker.rules.share(self._learned.setdefault(caller, masker.rules))
        if earlier := before or self._last_of_the_service:
            masker.rules.number_after(earlier.capture.masker.rules)
        if self._service:
            here = replace(surroundings.here(), clock=info.started, cwd="", home="", temp="")
            info = replace(info, surroundings=here)
        info = replace(
            info,
            name=as_run_name(masker.text(key.name)),
            named_by=key.named_by,
            forwards=self._forwards,
            keep=self.settings.retention.keep,
            continues=before.writer.info.id if before else "",
            origin=earlier.writer.info.program if earlier else "",
            # A service's run never ends, and one incident must not keep all that follows it.
            tier=before.writer.info.tier if before and not self._service else "routine",
        )
        recorder = self._current[key] = _ServedRecorder(self, key, info, masker)
        self._open[recorder] = None
        self._last_of_the_service = recorder if self._service else None
        log("run_opened", run=info.id, name=info.name, named_by=key.named_by, continues=info.continues)
        return recorder

    def failed(self, info: RunInfo, error: Exception) -> None:
        self._failures.inc()
        log("record_failed", logging.ERROR, run=info.id, name=info.name, cause=cause(error))

    async def tend(self) -> None:
        while True:
            for _ in range(_TICKS_TO_A_REVIEW):
                await asyncio.sleep(CLEAR_INTERVAL)
                self._time_the_store()
                for recorder in self._open:
                    if recorder.capture.unclear:
                        recorder.clear()
            self._review()

    def end_steps(self) -> None:
        for recorder in self._open:
            recorder.end_steps()

    async def close(self) -> None:
        """What the store has not marked within its time will read as cut."""
        for recorder in self._open:
            if not recorder.closing or (recorder.closing.done() and recorder.closing.exception()):
                self._begin_closing(recorder)
        if closing := [asyncio.wrap_future(recorder.closing) for recorder in self._open if recorder.closing]:
            done = asyncio.gather(*closing, return_exceptions=True)
            await asyncio.wait([done], timeout=self.settings.serve.store_timeout)
        for recorder in list(self._open):
            if recorder.writer.info.state != "recording":
                self._forget(recorder)

    def _time_the_store(self) -> None:
        """What stalls the event loop may hold the interpreter, and so keep the store's thread waiting too."""
        busy_for, moment = self.store.committer.busy_for, monotonic()
        gap, self._looked_at = moment - self._looked_at, moment
        is_the_same_commit = busy_for > gap
        self._charged = (self._charged if is_the_same_commit else 0) + min(busy_for, gap, _LONGEST_GAP)

    def _is_full(self, recorder: _ServedRecorder) -> bool:
        serve = self.settings.serve
        return recorder.capture.size >= serve.roll_mib * 2**20 or monotonic() - recorder.opened >= serve.part

    def _review(self) -> None:
        moment, idle, part = monotonic(), self.settings.serve.idle, self.settings.serve.part
        for recorder in [*self._open]:
            if recorder.is_busy or recorder.capture.size != recorder.grown[0]:
                recorder.grown = recorder.capture.size, moment
            if recorder.closing:
                self._go_on_closing(recorder, recorder.closing, moment)
            elif recorder.writer.failure:
                recorder.fail(recorder.writer.failure)
                self._begin_closing(recorder)
            elif not recorder.is_busy and self._is_full(recorder):
                self._begin_closing(recorder)
            elif moment - recorder.drafted[1] >= part and recorder.capture.size != recorder.drafted[0]:
                # A WebSocket or a stream may keep a part open for hours.
                recorder.drafted = recorder.capture.size, moment
                self.shipper.draft(recorder.writer.info.id)
        quiet = [recorder for recorder in self._current.values() if recorder.closing or not recorder.is_busy]
        for recorder in sorted(quiet, key=lambda recorder: recorder.grown[1]):
            if moment - recorder.grown[1] < idle and len(self._current) <= MOST_OPEN:
                break
            del self._current[recorder.key]
            if not recorder.closing:
                self._begin_closing(recorder)

    def _begin_closing(self, recorder: _ServedRecorder) -> None:
        recorder.closing, recorder.closing_since = (
            recorder.writer.finish(whole=not recorder.failure),
            monotonic(),
        )

    def _go_on_closing(self, recorder: _ServedRecorder, closing: Future[None], moment: float) -> None:
        if not closing.done() or (recorder.writer.failure and moment - recorder.closing_since < _RETRY):
            return
        if not closing.exception():
            self._forget(recorder)
        elif len(self._open) > 2 * MOST_OPEN and self._current.get(recorder.key) is not recorder:
            recorder.writer.release()
            del self._open[recorder]
        else:
            recorder.fail(recorder.writer.failure or StoreError("the run could not be marked as closed"))
            self._begin_closing(recorder)

    def _forget(self, recorder: _ServedRecorder) -> None:
        info = recorder.writer.info
        del self._open[recorder]
        self._closed.labels(info.state).inc()
        log("run_closed", run=info.id, name=info.name, state=info.state, steps=info.all_steps, tier=info.tier)
        self.shipper.wake()
