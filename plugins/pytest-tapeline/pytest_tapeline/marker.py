"""Reads a test's marker, and names its tape."""

import json
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

_ARGUMENTS = ("tape", "order", "expect", "forbid")
#: When the session began, in seconds since 1970.
STARTED = pytest.StashKey[float]()


class MarkerError(Exception):
    """The marker's arguments are wrong, or its tape is missing."""


def request_for(item: pytest.Item, marker: pytest.Mark) -> dict[str, Any]:
    """What the `tapeline` command is told of this test."""
    if unknown := sorted(marker.kwargs.keys() - _ARGUMENTS):
        raise MarkerError(f"the tapeline marker takes {', '.join(_ARGUMENTS)}, and not {unknown[0]}")
    config = item.config
    named = marker.args[0] if marker.args else marker.kwargs.get("tape")
    if not isinstance(named, str | os.PathLike | None):
        raise MarkerError(f"the tapeline marker's tape must be a path, and not {named!r}")
    tape = item.path.parent / (named or f"tapes/{item.path.stem}/{_file_name(item)}.tape")
    shown = Path(os.path.relpath(tape, config.rootpath)).as_posix()
    mode = mode_of(config)
    if mode != "record" and not tape.exists():
        raise MarkerError(f"{shown} is missing: record it with `pytest --tapeline-record`")
    request = {
        "mode": mode,
        "tape": str(tape),
        "case": shown,
        "store": store_of(config),
        "order": marker.kwargs.get("order"),
        "expect": _listed(marker.kwargs.get("expect")),
        "forbid": _listed(marker.kwargs.get("forbid")),
        "fail_on": config.getoption("--tapeline-fail-on"),
        "test": _node_id(item),
        "must_call": _is_written_on(item, marker),
        "session_started": config.stash[STARTED],
    }
    try:
        json.dumps(request)
    except (TypeError, ValueError) as error:
        raise MarkerError(f"the tapeline marker takes only plain data: {error}") from None
    return request


def mode_of(config: pytest.Config) -> str:
    return next((mode for mode in ("record", "live") if config.getoption(f"--tapeline-{mode}")), "replay")


def store_of(config: pytest.Config) -> str:
    return str(config.invocation_params.dir / (os.getenv("TAPELINE_STORE") or config.rootpath / ".tapeline"))


def _listed(expectations: object) -> object:
    return [dict(expectations)] if isinstance(expectations, Mapping) else expectations or []


def _is_written_on(item: pytest.Item, marker: pytest.Mark) -> bool:
    """False for the marker of a class or a module, and for one that a hook has added."""
    decorators = getattr(getattr(item, "function", None), "pytestmark", ())
    return any(one is marker for one in (*decorators, *getattr(getattr(item, "callspec", None), "marks", ())))


def _node_id(item: pytest.Item) -> str:
    if getattr(item.config.option, "loadgroup", False) and item.get_closest_marker("xdist_group"):
        return item.nodeid.rpartition("@")[0] or item.nodeid  # `--dist loadgroup` has added the group's name
    return item.nodeid


def _file_name(item: pytest.Item) -> str:
    """A file name for the test's tape, with a hash wherever two tests' names could come out the same."""
    name = _node_id(item).partition("::")[2].replace("::", ".")
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-")[:100]
    return name if plain == name else f"{plain}-{sha256(name.encode()).hexdigest()[:8]}"
