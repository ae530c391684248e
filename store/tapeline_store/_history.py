"""Past verdicts, grants and notes on agents, a line of JSON each. Many processes may add to them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ._errors import StoreError
from ._files import read_file
from ._run import AgentNote, Grant, Replayed

FILES = {Replayed: "history.jsonl", Grant: "grants.jsonl", AgentNote: "agents.jsonl"}


def report_path(store: Path, run_id: str) -> Path:
    return store / "reports" / f"{run_id}.json"


def remember(store: Path, entry: Replayed | Grant | AgentNote) -> None:
    path = store / FILES[type(entry)]
    try:
        with path.open("ab", buffering=0) as history:
            # The break comes first, so that a line cut short by a full disk spoils no other.
            history.write(b"\n" + msgspec.json.encode(entry))
    except OSError as error:
        raise StoreError(f"cannot write to {path}: {error.strerror}") from None


def recall[T: (Replayed, Grant, AgentNote)](store: Path, kind: type[T]) -> Iterator[T]:
    """The store's past verdicts, grants or notes, oldest first."""
    path = store / FILES[kind]
    for line in read_file(path).splitlines() if path.exists() else ():
        with suppress(msgspec.DecodeError, UnicodeError):
            yield msgspec.json.decode(line, type=kind)
