"""Finds and reads the settings file, and adds to it."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from tapeline_addons._settings import (
    Calibration,
    Clock,
    Drift,
    FailOn,
    OnFailure,
    Order,
    Preset,
    Scope,
    Settings,
    SlotRule,
    SocketPolicy,
    TlsSettings,
)
from tapeline_store._errors import FormatError
from tapeline_store._events import Ending
from tapeline_store._files import read_file, read_text, write_file

_OWN_FILE = "tapeline.toml"
_SHARED_FILE = "pyproject.toml"
_CHOICES = {
    "clock": Clock,
    "drift": Drift,
    "fail_on": FailOn,
    "order": Order,
    "preset": Preset,
    "scope": Scope,
    "on_store_failure": OnFailure,
    "ending": Ending,
    "unix_sockets": SocketPolicy,
}


def find(start: Path) -> Path | None:
    """The nearest file with settings, from `start` up to the top of its repository."""
    for folder in (start, *start.parents):
        if (folder / _OWN_FILE).exists():
            return folder / _OWN_FILE
        shared = folder / _SHARED_FILE
        if shared.is_file() and b"tapeline" in read_file(shared) and _table(shared) is not None:
            return shared
        if (folder / ".git").exists():
            break
    return None


def load(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    try:
        settings = msgspec.convert(_table(path), Settings)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Object contains unknown field", "unknown setting").replace("`$.", "`")
        field = cause.rstrip("`").rpartition(".")[2]
        cause += (
            f". Use one of: {', '.join(get_args(_CHOICES[field].__value__))}" if field in _CHOICES else ""
        )
        raise FormatError(f"{path}: {cause}") from None
    return replace(settings, tls=_from_folder(settings.tls, path.absolute().parent))


def _from_folder(tls: TlsSettings, folder: Path) -> TlsSettings:
    def whole(path: str) -> str:
        return path and str(folder / os.path.expanduser(path))

    clients = (replace(one, certificate=whole(one.certificate), key=whole(one.key)) for one in tls.clients)
    return replace(tls, roots=tuple(map(whole, tls.roots)), clients=tuple(clients))


def save(
    path: Path | None,
    run_id: str,
    slots: Iterable[SlotRule],
    endpoints: Mapping[str, list[str]],
    calibration: Calibration,
) -> Path:
    """Add what `calibrate` found, keeping the file's comments and layout."""
    import tomlkit

    path = path or Path(_OWN_FILE)
    document = tomlkit.parse(read_text(path) if path.exists() else "")
    root = document["tool"]["tapeline"] if path.name == _SHARED_FILE else document
    for name, found in endpoints.items():
        root.setdefault("match", tomlkit.table())
        root["match"][name] = [*root["match"].get(name, ()), *found]
    for slot in slots:
        match = root.setdefault("match", tomlkit.table(is_super_table=True))
        if "slots" not in match:
            match["slots"] = (
                tomlkit.array() if isinstance(match, tomlkit.items.InlineTable) else tomlkit.aot()
            )
        root["match"]["slots"].append(msgspec.to_builtins(slot))
    if fields := msgspec.to_builtins(calibration):
        root.setdefault("runs", tomlkit.table(is_super_table=True))[run_id] = fields
    write_file(path, [tomlkit.dumps(document).encode()])
    return path


def _table(path: Path) -> dict[str, Any] | None:
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{path} is not valid TOML: {error}") from None
    tool = document.get("tool")
    nested: dict[str, Any] | None = tool.get("tapeline") if isinstance(tool, dict) else None
    if path.name == _SHARED_FILE or (nested is not None and len(document) == 1):
        return nested
    return document
