"""The rows of a COPY, with each value under its column's name where the statement gives that."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..._patterns import lazily
from ..statements import from_bytes, is_bytes, to_bytes
from . import sql, values

_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_NULL = b"\\N"
_CSV = lazily(r"(?i)\bcsv\b")


class Rows:
    """Reads and writes one statement's rows. A row that would not come back the same is kept as it is."""

    def __init__(self, statement: str) -> None:
        self._names = sql.copied_columns(statement)
        self._delimiter = b"," if _CSV.search(statement) else b"\t"

    def read(self, row: bytes, is_binary: bool) -> Any:
        """A text row is an object, and a binary one a list that begins with whether it is the first."""
        with suppress(*values.UNFIT):
            if is_binary:
                start = len(_START) * row.startswith(_START)
                fields, _ = values.split(row, start + 2, int.from_bytes(row[start : start + 2]))
                found: Any = [bool(start), self._named(fields, self._names or map(str, range(len(fields))))]
            else:
                parts = row.removesuffix(b"\n").split(self._delimiter)
                found = self._named([None if one == _NULL else one for one in parts], self._names)
            if self.write(found) == row and not is_bytes(found):
                return found
        return from_bytes(row)

    def read_all(self, data: bytes) -> Any:
        """What a client sends, which it may have cut anywhere."""
        if data.startswith(_START):
            return [self.read(row, is_binary=True) for row in _binary_rows(data)]
        if self._names:
            return [self.read(row, is_binary=False) for row in data.splitlines(True)]
        return from_bytes(data)

    def write(self, row: Any) -> bytes:
        if isinstance(row, list):
            is_first, named = row
            fields = [one if one is None else to_bytes(one) for one in named.values()]
            return _START * bool(is_first) + len(fields).to_bytes(2) + values.join(fields)
        if isinstance(row, dict) and not is_bytes(row):
            return (
                self._delimiter.join([_NULL if one is None else to_bytes(one) for one in row.values()])
                + b"\n"
            )
        return to_bytes(row)

    @staticmethod
    def _named(fields: Sequence[bytes | None], names: Any) -> dict[str, Any]:
        return {
            name: one if one is None else from_bytes(one) for name, one in zip(names, fields, strict=True)
        }


def _binary_rows(data: bytes) -> Iterator[bytes]:
    start, at = 0, len(_START)
    with suppress(*values.UNFIT):
        while (count := int.from_bytes(data[at : at + 2], signed=True)) > 0:
            at = values.split(data, at + 2, count)[1]
            yield data[start:at]
            start = at
    yield data[start:]
