"""The files that runs come from and go to. A new format is one module here and one line in a table."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path

from .._errors import FormatError, TapelineError
from .._files import read_file
from .._limits import MAX_FILE, over
from .._run import Run
from . import har, tape


def _read_cassette(text: str) -> Run | None:
    from . import cassette

    return cassette.read(text)


#: Tried in turn. A reader returns None for text that is not in its format.
READERS: tuple[Callable[[str], Run | None], ...] = (tape.read, har.read, _read_cassette)
WRITERS: dict[str, Callable[[Run], Iterator[bytes]]] = {"tape": tape.write, "har": har.write}


def load_tape(path: Path) -> Run:
    return _load(path, (tape.read,), "a tape; `tapeline import` reads cassettes and HAR files")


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


def load_any(path: Path) -> Run:
    return _load(path, READERS, "a tape, a HAR file, or a vcrpy or go-vcr cassette")


def _load(path: Path, readers: tuple[Callable[[str], Run | None], ...], expected: str) -> Run:
    try:
        text = _text(path)
        for read in readers:
            if run := read(text):
                return run
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    raise FormatError(f"{path} is not {expected}" if text.strip() else f"{path} is empty")


def _text(path: Path) -> str:
    data = read_file(path)
    try:
        if path.suffix.lower() == ".gz":
            if gzip.GzipFile(fileobj=BytesIO(data)).seek(MAX_FILE + 1) > MAX_FILE:  # which keeps nothing
                raise FormatError(f"unpacked, it is {over(MAX_FILE)}")
            data = gzip.decompress(data)
        return data.decode("utf-8-sig")
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"it cannot be unpacked: {error}") from None
    except UnicodeDecodeError as error:
        raise FormatError(f"it is not UTF-8 text (byte {error.start}): save it as UTF-8") from None
