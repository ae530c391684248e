"""A recording as its readers see it: bytes, text or plain data, and the files that are attached to it."""

import json
import re
import tomllib
import zipfile
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec

from ..._codings import CodingError, decode
from ..._errors import FormatError
from ..._files import read_file
from ..._limits import MAX_DEPTH, MAX_FILE, over
from ..unpacking import as_text, unpacked
from . import yaml_data
from .exchanges import Lacking

_JSON = re.compile(r'\s*\{\s*["}]')
_TOML = re.compile(r"^(?:\[\[interactions\]\]|interactions = )", re.MULTILINE)
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Source:
    """One file to import. `attached` gives a file that it names, or says why it cannot."""

    def __init__(self, data: bytes, attached: Callable[[str], bytes | Lacking] | None = None) -> None:
        self.data = data
        self._attached = attached
        self._seen: dict[str, bytes | Lacking] = {}

    @classmethod
    def open(cls, path: Path) -> "Source":
        data = unpacked(path)
        if data.startswith(b"PK\x03\x04"):
            return _from_zip(data)
        if path.suffix.lower() == ".zz":  # Ruby VCR's compressed cassettes
            try:
                data = decode(["deflate"], data)
            except CodingError as error:
                raise FormatError(f"it cannot be unpacked: {error}") from None
        return cls(data, partial(_in_folder, path.resolve().parent))

    @cached_property
    def text(self) -> str:
        return as_text(self.data)

    @cached_property
    def document(self) -> dict[Any, Any]:
        """The file as JSON, TOML or YAML. It is empty if the file is no mapping, or plainly no recording."""
        text, syntax = self.text, "JSON"
        try:
            if _JSON.match(text):
                found = json.loads(text)  # unlike msgspec and libyaml, it takes any escaped surrogate
            elif _TOML.search(text):
                syntax = "TOML"
                found = tomllib.loads(text)
            else:
                found = yaml_data.load(text) if "interactions" in text or "responses" in text else None
        except RecursionError:
            raise FormatError(f"it is nested more than {MAX_DEPTH} levels deep") from None
        except ValueError as error:
            raise FormatError(f"it is not valid {syntax}: {error}") from None
        return found if isinstance(found, dict) else {}

    def attached(self, name: str) -> bytes | Lacking:
        if name not in self._seen:
            self._seen[name] = self._attached(name) if self._attached else _missing(name)
        return self._seen[name]


def convert[T](value: object, shape: type[T], what: str) -> T:
    """Plain data as a reader's own types. `what` names it in the error."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except ValueError as error:
        raise FormatError(f"{what} is malformed: {error}") from None


def _missing(name: str) -> Lacking:
    return Lacking(f"is in {name[:100]!a}, which is missing")


def _in_folder(folder: Path, name: str) -> bytes | Lacking:
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            return Lacking(f"is in {name[:100]!a}, which is outside the recording's folder")
        return read_file(path) if path.is_file() else _missing(name)
    except (OSError, ValueError, RuntimeError):  # no file can have that name, or its links make a loop
        return _missing(name)


def _from_zip(data: bytes) -> Source:
    """Playwright's archive: one HAR file, and its bodies beside it."""

    def read(name: str) -> bytes:
        member = members[name]
        # zipfile puts no bound on what the other methods give back.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError("it is a zip file that is not packed with deflate: unpack it first")
        try:
            with archive.open(member) as stream:
                return stream.read(member.file_size)
        except _DAMAGED_ZIP as error:
            raise FormatError(f"it cannot be unpacked: {error}") from None

    try:
        archive = zipfile.ZipFile(BytesIO(data))
    except _DAMAGED_ZIP as error:
        raise FormatError(f"it cannot be unpacked: {error}") from None
    members = {member.filename: member for member in archive.infolist()}
    if sum(member.file_size for member in members.values()) > MAX_FILE:
        raise FormatError(f"unpacked, it is {over(MAX_FILE)}")
    names = [name for name in members if name.lower().endswith(".har") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise FormatError(f"it is a zip file with {len(names)} HAR files in it, and must have one")
    folder = "".join(names[0].rpartition("/")[:2])
    return Source(
        read(names[0]), lambda name: read(folder + name) if folder + name in members else _missing(name)
    )
