"""Keeps each replay's verdict in the store, with the report of a run's last one if that diverged."""

from contextlib import suppress
from pathlib import Path

import msgspec

from tapeline_addons._report.divergence import Report
from tapeline_store._errors import TapelineError
from tapeline_store._files import read_file, write_file
from tapeline_store._history import remember, report_path
from tapeline_store._run import Replayed, now


def keep_report(store: Path, report: Report) -> None:
    # A store that is read-only can still be replayed from.
    with suppress(TapelineError, OSError):
        if not store.is_dir():
            from tapeline_store._lmdb.store import prepare

            prepare(store)
        remember(store, Replayed(now(), report.run, report.verdict))
        if report.divergences:
            write_file(report_path(store, report.run), [msgspec.json.encode(report)])
        else:
            report_path(store, report.run).unlink(missing_ok=True)


def last_report(store: Path, run_id: str) -> Report | None:
    with suppress(TapelineError, msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(read_file(report_path(store, run_id)), type=Report)
    return None
