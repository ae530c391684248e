"""How two requests differ."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import UNSET

from .._report.divergence import Change
from .._text.alignment import align_items
from .._text.hunks import cut, hunks
from .._text.selectors import Path, format_path
from .._units import count
from .document import Document, canonical

_MOST_HUNKS = 8


class Difference(NamedTuple):
    """One place where a live request differs from a recorded one, with the value on each side."""

    #: `url`, `query`, `header` or `body`. In a diff also `slot`, with the slot's whole place as its path.
    part: str
    path: Path
    #: UNSET on a side that lacks the value.
    recorded: Any
    live: Any
    #: For a body: its path on the live side, which is another if an item before it came or went.
    live_path: Path = ()


def differences(recorded: Document, live: Document) -> Iterator[Difference]:
    if recorded.path != live.path:
        yield Difference("url", ("path",), recorded.path, live.path)
    for part, old, new in (("query", recorded.query, live.query), ("header", recorded.headers, live.headers)):
        for name in {**old, **new}:
            if old.get(name) != new.get(name):
                yield Difference(part, (name,), old.get(name, UNSET), new.get(name, UNSET))
    if recorded.syntax != live.syntax:
        yield Difference("header", ("content-type",), recorded.syntax, live.syntax)
    yield from value_differences(recorded.body, live.body)


def value_differences(old: Any, new: Any, path: Path = (), live_path: Path = ()) -> Iterator[Difference]:
    """For two bodies. An item's path is that of the recorded side, if that has it."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            sides = old.get(name, UNSET), new.get(name, UNSET)
            yield from value_differences(*sides, (*path, name), (*live_path, name))
    elif isinstance(old, list) and isinstance(new, list):
        for a, b in align_items(old, new):
            sides = UNSET if a is None else old[a], UNSET if b is None else new[b]
            at, live_at = (b or 0) if a is None else a, (a or 0) if b is None else b
            yield from value_differences(*sides, (*path, at), (*live_path, live_at))
    elif type(old) is not type(new) or old != new:
        yield Difference("body", path, old, new, live_path)


def distance(found: Iterable[Difference]) -> int:
    """The size of a set of differences. A part that one side lacks counts for all the values in it."""
    return sum(1 + _size(one.recorded) + _size(one.live) for one in found)


def _size(value: Any) -> int:
    children = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return len(children) + sum(map(_size, children))


def place_of(difference: Difference) -> str:
    part, path = difference[:2]
    return format_path(path) if part == "body" else f"{part}.{path[0]}".removeprefix("slot.")


def describe(difference: Difference) -> Change:
    old, new = difference.recorded, difference.live
    is_text = isinstance(old, str) and isinstance(new, str)
    recorded, live = around_changes(old, new) if is_text else map(_brief, (old, new))
    return Change(path=place_of(difference), recorded=recorded, live=live)


def around_changes(old: str, new: str) -> tuple[str, str]:
    """Each text, cut to the words around its changes."""
    found = hunks(old, new) or [(cut(old), cut(new))]
    more = f" [and {count(len(found) - _MOST_HUNKS, 'more change')}]" if len(found) > _MOST_HUNKS else ""
    before, after = (" ".join(side) + more for side in zip(*found[:_MOST_HUNKS], strict=True))
    return before, after


def _brief(value: Any) -> Any:
    if value is UNSET:
        return value
    text = value if isinstance(value, str) else canonical(value).decode()
    return value if (shown := cut(text)) == text else shown


def common_start(old: str, new: str) -> int:
    """How many characters the two begin with alike."""
    return next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
