"""The verdicts of past replays, a line of JSON each. Any number of processes may add to it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ._errors import StoreError
from ._files import read_file
from ._run import Replayed

_FILE = "history.jsonl"


def remember(store: Path, entry: Replayed) -> None:
    try:
        with (store / _FILE).open("ab", buffering=0) as history:
            # The break comes first, so that a line cut short by a full disk spoils no other.
            history.write(b"\n" + msgspec.json.encode(entry))
    except OSError as error:
        raise StoreError(f"cannot write to {store / _FILE}: {error.strerror}") from None


def recall(store: Path) -> Iterator[Replayed]:
    """Oldest first."""
    for line in read_file(store / _FILE).splitlines() if (store / _FILE).exists() else ():
        with suppress(msgspec.DecodeError, UnicodeError):
            yield msgspec.json.decode(line, type=Replayed)
