"""From a file on disk to the bytes and the text that it holds."""

import gzip
import zlib
from io import BytesIO
from pathlib import Path

from .._errors import FormatError
from .._files import read_file
from .._limits import MAX_FILE, over


def unpacked(path: Path) -> bytes:
    data = read_file(path)
    if path.suffix.lower() != ".gz":
        return data
    try:
        if gzip.GzipFile(fileobj=BytesIO(data)).seek(MAX_FILE + 1) > MAX_FILE:  # which keeps nothing
            raise FormatError(f"unpacked, it is {over(MAX_FILE)}")
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"it cannot be unpacked: {error}") from None


def as_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"it is not UTF-8 text (byte {error.start}): save it as UTF-8") from None
