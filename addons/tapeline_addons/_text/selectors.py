"""Users' JSON paths and patterns. Both libraries are slow to import, so they load on first use."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from tapeline_store._errors import TapelineError

if TYPE_CHECKING:
    import jsonpath
    import regex

type Path = tuple[str | int, ...]

#: Seconds that one pattern may spend on one text, with as much again for each megabyte.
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


def spans(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the pattern matches: its first group if it has one, else all of it."""
    compiled = compile_pattern(pattern)
    try:
        for found in compiled.finditer(text, timeout=PATTERN_TIMEOUT * (1 + len(text) / 1e6)):
            start, end = found.span(1 if compiled.groups else 0)
            if start < end:
                yield start, end
    except TimeoutError:
        raise TapelineError(f"the pattern {pattern!r} takes too long: make it backtrack less") from None
