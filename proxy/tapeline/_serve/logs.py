"""Logs as lines of JSON on standard error. They hold no bodies, headers or paths of the traffic."""

import json
import logging
import queue
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path

from cachetools import TTLCache

from tapeline_store._errors import TapelineError

_OURS = logging.getLogger("tapeline")
_said: TTLCache[object, bool] = TTLCache(1000, 60)


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    given = {name: value for name, value in fields.items() if value != ""}
    _OURS.log(level, event, extra={"fields": {"event": event, **given}})


def warn(event: str, **fields: object) -> None:
    """The same warning is logged at most once a minute. Call it on the event loop."""
    if (said := (event, *fields.values())) not in _said:
        _said[said] = True
        log(event, logging.WARNING, **fields)


def cause(error: BaseException) -> str:
    """Another library's message may quote the traffic, so it is named by its type and place."""
    if isinstance(error, TapelineError):
        return str(error)
    places = traceback.extract_tb(error.__traceback__)[-1:]
    return " at ".join([type(error).__name__, *(f"{Path(one.filename).name}:{one.lineno}" for one in places)])


class _Lines(QueueHandler):
    """A logging handler that queues each record as a line of JSON, and drops it if the queue is full."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        error = record.exc_info and record.exc_info[1]
        theirs = {"event": "library_error", "library": record.name, "cause": cause(error) if error else ""}
        fields = getattr(record, "fields", theirs)
        return json.dumps({"time": time, "level": record.levelname.lower(), **fields}, default=str)

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):  # a reader that has stopped must not stop the proxy
            super().enqueue(record)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    lines: queue.Queue[logging.LogRecord] = queue.Queue(10_000)
    listener = QueueListener(lines, logging.StreamHandler(sys.stderr))
    logging.basicConfig(level=logging.ERROR, handlers=[_Lines(lines)], force=True)
    _OURS.setLevel(logging.INFO)
    listener.start()
    try:
        yield
    finally:
        with suppress(queue.Full):
            listener.stop()
