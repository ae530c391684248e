"""Applies users' JSON paths and patterns, which need a document's structure and each string by itself.

This walks every value in Python, so it is linear but slow. It runs only where such rules are set.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._patterns import lazily
from .escapes import Escaper, Layer, decode, encode, escape_json, escape_percent, without_marks
from .jsonscan import Scalar, scalars
from .rules import Found, Hit, Rules
from .selectors import Path, select

_DEEPEST = 6
_JSON_START = lazily(rb'(?:\xef\xbb\xbf)?\s*(?:(?:\[\s*)*\{\s*["}]|(?:\[\s*)+["\d-])')
_EVENT_DATA = lazily(rb'(?:\A|\n)data: ?[{\["]')
_OBJECT_START = lazily(r'\{\s*"')
_NUMBER = lazily(rb"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_LONGEST_EMBEDDED = 2**16
_MOST_FALSE_OPENINGS = 100
_DECODER = json.JSONDecoder(strict=False)


def is_json(text: bytes) -> bool:
    """Whether it begins as an object or an array does."""
    return bool(_JSON_START.match(text))


def holds_json(text: bytes) -> bool:
    """The same, or as a stream of events that are JSON."""
    return is_json(text) or bool(_EVENT_DATA.search(text, 0, 512))


def search(raw: bytes, rules: Rules, *, in_string: bool) -> list[Found]:
    raw = without_marks(raw)
    if in_string:
        return list(_below(Layer.json(raw), escape_json, rules, 0))
    if event := _EVENT_DATA.search(raw, 0, 512):
        return [one.moved(event.end() - 1) for one in _in_json(raw[event.end() - 1 :], rules, 0)]
    return list(_in_text(raw, rules, 0))


def outward(found: Found, layer: Layer, escaper: Escaper) -> Found:
    start, end = layer.source(found.start), layer.source(found.end)
    return found._replace(start=start, end=end, escapers=(*found.escapers, escaper))


def _below(layer: Layer, escaper: Escaper, rules: Rules, depth: int) -> Iterator[Found]:
    return (
        outward(one, layer, escaper)
        for one in sorted(_in_text(layer.text, rules, depth + 1), key=lambda one: one.start)
    )


def _in_text(text: bytes, rules: Rules, depth: int) -> Iterator[Found]:
    if depth < _DEEPEST and is_json(text):
        yield from _in_json(text, rules, depth)
        return
    if rules.paths and depth < _DEEPEST and b'"' in text:
        yield from _in_embedded_json(text, rules, depth)
    if rules.patterns:
        if depth < _DEEPEST:  # first, since a match in the raw text may begin inside an escape
            for mark, undo, escaper in (
                (b"\\", Layer.json, escape_json),
                (b"%", Layer.percent, escape_percent),
            ):
                if mark in text and len((layer := undo(text)).text) < len(text):
                    yield from _below(layer, escaper, rules, depth)
        yield from _matches(text, rules)


def _matches(text: bytes, rules: Rules) -> Iterator[Found]:
    characters = decode(text)
    for pattern in rules.patterns:
        hits, at, size = [], 0, 0
        for start, end in rules.spans(pattern, characters):
            first = size + len(encode(characters[at:start]))
            at, size = end, first + len(encode(characters[start:end]))
            if not re.search(
                rb"(?:\\(?:u[0-9a-fA-F]{0,3})?|%[0-9a-fA-F]?)\Z", text[max(first - 5, 0) : first]
            ):
                hits.append(Hit(first, size, "pattern"))
        yield from _settled(text, hits, rules)


def _settled(text: bytes, hits: list[Hit], rules: Rules) -> list[Found]:
    settled = rules.settle(text, hits) if hits else []
    return [Found(hit.start, hit.end, hit.kind, decode(text[hit.start : hit.end])) for hit in settled]


def _in_json(text: bytes, rules: Rules, depth: int) -> Iterator[Found]:
    # As Latin-1, each byte is one character, so offsets carry over.
    spelled = text.decode("latin-1")
    document, is_whole = _parse(text, spelled) if rules.paths else (None, False)
    chosen = {place for path in rules.paths for place in select(path, document)}
    if is_whole and not (chosen or rules.patterns or b'\\"' in text):
        return
    for scalar in scalars(spelled):
        raw = text[scalar.start : scalar.end]
        if not raw or (not scalar.quoted and raw in (b"true", b"false", b"null")):
            continue
        is_chosen = bool(chosen) and not scalar.is_key and _is_below(_path(scalar), chosen)
        if not (is_chosen or rules.patterns or b"{" in raw or b"[" in raw):
            continue
        layer = Layer.json(raw)
        if is_chosen:
            found = _settled(layer.text, [Hit(0, len(layer.text), "path")], rules)
        else:
            found = sorted(_in_text(layer.text, rules, depth + 1), key=lambda one: one.start)
        if scalar.quoted or not _NUMBER.fullmatch(raw):
            yield from (outward(one, layer, escape_json).moved(scalar.start) for one in found)
        elif found:
            yield Found(scalar.start, scalar.end, found[0].kind, raw.decode(), is_number=True)
    # Text that only begins like JSON has words between its strings.
    if rules.patterns and not (is_whole or _parse(text, "")[1]):
        blanked = re.sub(
            rb'"(?:[^"\\]++|\\.?)*+"?', lambda string: b"\n" * len(string[0]), text, flags=re.DOTALL
        )
        yield from _matches(blanked, rules)


def _in_embedded_json(text: bytes, rules: Rules, depth: int) -> Iterator[Found]:
    """In objects that stand in prose, as a tool's answer does in a prompt."""
    spelled, end, tries = text.decode("latin-1"), 0, _MOST_FALSE_OPENINGS
    for opening in _OBJECT_START.finditer(spelled):
        if (start := opening.start()) < end:
            continue
        try:
            end = start + _DECODER.raw_decode(spelled[start : start + _LONGEST_EMBEDDED])[1]
        except (ValueError, RecursionError) as error:
            # Each object inside one that is not closed would be read to the same far end.
            tries -= getattr(error, "pos", _LONGEST_EMBEDDED) > 1024
            if tries > 0:
                continue
            end, tries = start + _LONGEST_EMBEDDED, 1
        yield from (one.moved(start) for one in _in_json(text[start:end], rules, depth))


def _path(scalar: Scalar) -> Path:
    def name(part: str) -> str:
        return (
            part if part.isascii() and "\\" not in part else decode(Layer.json(part.encode("latin-1")).text)
        )

    return tuple(name(part) if isinstance(part, str) else part for part in scalar.path)


def _is_below(path: Path, chosen: set[Path]) -> bool:
    return any(path[:length] in chosen for length in range(len(path) + 1))


def _parse(text: bytes, spelled: str) -> tuple[Any, bool]:
    """The document, or as much of it as `spelled` has, and whether it is whole."""
    with suppress(ValueError, RecursionError):
        return json.loads(decode(text).removeprefix("\ufeff"), strict=False), True
    root: list[Any] = [None]
    for scalar in scalars(spelled):
        holder: Any = root
        last: str | int = 0
        for part in _path(scalar):
            if not isinstance(holder[last], list if isinstance(part, int) else dict):
                holder[last] = [] if isinstance(part, int) else {}
            holder, last = holder[last], part
            if isinstance(part, int):
                holder += [None] * (part + 1 - len(holder))
            else:
                holder.setdefault(part, None)
        if not scalar.is_key and scalar.path:
            holder[last] = decode(text[scalar.start : scalar.end])
    return root[0], False
