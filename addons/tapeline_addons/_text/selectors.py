"""Users' JSON paths and patterns. Both libraries are slow to import, so they load on first use."""

from collections.abc import Iterator
from functools import cache
from time import thread_time
from typing import TYPE_CHECKING, Any

import msgspec

from tapeline_store._errors import TapelineError

if TYPE_CHECKING:
    import jsonpath
    import regex

type Path = tuple[str | int, ...]

PATTERN_TIMEOUT = 1.0


@cache
def compile_path(path: str) -> "jsonpath.JSONPath | jsonpath.CompoundJSONPath":
    import jsonpath

    try:
        return jsonpath.compile(path, strict=True)
    except jsonpath.JSONPathError as error:
        cause = error.args[0] if error.args else "it is malformed"
        raise ValueError(f"{path!r} is not a JSON path such as '$.messages[*].id': {cause}") from None


def select(path: str, document: Any) -> list[Path]:
    """The places in `document` that the path names, in an order that does not depend on its keys'."""
    import jsonpath

    if not isinstance(document, dict | list):  # the library would parse a string as JSON
        return [()] if path == "$" else []
    try:
        places = {tuple(found.parts) for found in compile_path(path).finditer(document)}
    except jsonpath.JSONPathError as error:
        raise TapelineError(f"the path {path!r} cannot be followed: {error.args[0]}") from None
    return sorted(places, key=path_order)


def path_order(path: Path) -> list[tuple[bool, str | int]]:
    return [(isinstance(part, str), part) for part in path]


def format_path(path: Path) -> str:
    def part(name: str | int) -> str:
        if isinstance(name, int):
            return f"[{name}]"
        if name.isidentifier():
            return f".{name}"
        return f"[{msgspec.json.encode(name).decode()}]"

    return "$" + "".join(map(part, path))


@cache
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


class Budget:
    """The time that patterns may take over one body: PATTERN_TIMEOUT, and as much again for each megabyte."""

    def __init__(self) -> None:
        self.left = PATTERN_TIMEOUT


def spans(pattern: str, text: str, budget: Budget | None = None) -> Iterator[tuple[int, int]]:
    """Where the pattern matches: its first group if it has one, else all of it."""
    compiled, budget = compile_pattern(pattern), budget or Budget()
    budget.left += PATTERN_TIMEOUT * (len(text) + 100) / 1e6
    started = thread_time()
    try:
        found = list(compiled.finditer(text, timeout=max(budget.left, 0.001)))
    except TimeoutError:
        raise TapelineError(f"the pattern {pattern!r} takes too long: make it backtrack less") from None
    budget.left -= thread_time() - started
    return (span for one in found if (span := one.span(1 if compiled.groups else 0))[0] < span[1])
