"""The files that runs come from and go to. Other tools' recordings are read in `imports`."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import FormatError, TapelineError
from .._run import Run
from . import har, tape
from .unpacking import as_text, unpacked

if TYPE_CHECKING:
    from .imports.exchanges import Imported

WRITERS: dict[str, Callable[[Run], Iterator[bytes]]] = {"tape": tape.write, "har": har.write}


def load_tape(path: Path) -> Run:
    with _naming(path):
        text = as_text(unpacked(path))
        if run := tape.read(text):
            return run
    raise _unknown(path, text, "a tape; `tapeline import` reads cassettes and HAR files")


def load_tape_if_readable(path: Path) -> Run | None:
    try:
        return load_tape(path)
    except TapelineError:
        return None


def begins_as_tape(path: Path) -> bool:
    """Whether a file is meant as a tape, damaged or not. Only its start is read."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            return tape.begins(stream.read(4096).decode("utf-8-sig", errors="replace"))
    except (OSError, EOFError, zlib.error):
        return False


def import_file(path: Path) -> "Imported":
    """A tape or another tool's recording as a run, with what had to be left out of it."""
    from . import imports  # no replay needs the readers
    from .imports.source import Source

    with _naming(path):
        source = Source.open(path)
        if imported := imports.read(source):
            return imported
    raise _unknown(path, source.text, "a tape, a HAR file, a cassette or a mitmproxy flow file")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def _unknown(path: Path, text: str, expected: str) -> FormatError:
    return FormatError(f"{path} is not {expected}" if text.strip() else f"{path} is empty")
