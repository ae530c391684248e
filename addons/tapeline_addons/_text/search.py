"""Finds values in text, at any depth of escapes.

JSON is searched one string at a time, so that no match runs from one value into the next. A string's
content is searched like any other text, which is how JSON inside a string is seen.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .escapes import FORM, JSON, PERCENT, Scheme, Unescaped
from .jsonscan import Scalar, scalars
from .rules import Detector, Found, Rules
from .selectors import Path, select

_DEEPEST = 6
_JSON_START = re.compile(r'\s*(?:\[\s*)*(?:\{\s*["}]|(?<=[\[\s])["\d-])')
#: An escape that may stand for a letter, a digit or a mark in a detector's sign.
_HIDING = re.compile(r"\\u00[2-7]|%[2-7][0-9A-Fa-f]")
_FIELD_NAME = re.compile(r'"([\w.-]{1,64})\\*"\s*:\s*(?:\\*"|[\d\[])')
_OBJECT_START = re.compile(r'\{\s*"')
_LONGEST_EMBEDDED = 2**16
_MOST_FALSE_OPENINGS = 100
_DECODER = json.JSONDecoder(strict=False)
#: Keeps both of two equal keys, and gives numbers as text.
_PAIRS = json.JSONDecoder(strict=False, object_pairs_hook=list, parse_int=str, parse_float=str)
_LONGEST_PARSED = 32 * 2**20
#: Longer JSON is likely to hold some detector's sign, so looking for one first would save nothing.
_LONGEST_SIFTED = 2**15
_FORM_FIELD = re.compile(r"([^&=]*)=?([^&]*)")
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")


def is_json(text: str) -> bool:
    return bool(_JSON_START.match(text)) and not text.lstrip().startswith(('"', *"0123456789-"))


def search(text: str, rules: Rules) -> list[Found]:
    """In order, and none overlapping."""
    clean = rules.clean()
    if hash(text) in clean or (not rules.paths and is_json(text) and _is_clean_json(text, rules, clean)):
        return []
    if not (found := _search(text, rules, rules.detectors(), 0, clean)):
        clean.add(hash(text))
    return found


def search_form(text: str, rules: Rules) -> list[Found]:
    found: list[Found] = []
    for pair in _FORM_FIELD.finditer(text):
        name, value = Unescaped(pair[1], FORM), Unescaped(pair[2], FORM)
        found += _outward(search(name.text, rules), name, FORM, pair.start(1))
        found += _outward(search_field(name.text, value.text, text, rules), value, FORM, pair.start(2))
    return found


def search_field(name: str, value: str, around: str, rules: Rules) -> list[Found]:
    """In a form, whose fields JSON paths see as one object."""
    named = any(select(path, {name: value}) for path in rules.paths)
    if value and (kind := rules.field((name,), value, around) or ("path" if named else None)):
        return rules.settle(value, [Found(0, len(value), kind, value)])
    return search(value, rules)


def search_binary(text: str, rules: Rules) -> list[Found]:
    return merge(_detect(text, rules, [one for one in _with_signs(rules.detectors(), text) if one.in_binary]))


def merge(found: Iterable[Found]) -> list[Found]:
    """Of two that overlap, the one that begins first is kept, and covers both. Of equals, the first given."""
    merged: list[Found] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if not merged or one.start >= merged[-1].end:
            merged.append(one)
        elif one.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=one.end)
    return merged


def written(found: Found, rules: Rules) -> str:
    """The text that takes its place."""
    if not found.kind:
        return ""
    text = rules.replacement(found.kind, found.value)
    for depth in range(len(found.schemes) + 1):
        if depth == found.number_at and not _NUMBER.fullmatch(text):
            text = json.dumps(text)
        text = found.schemes[depth].encode(text) if depth < len(found.schemes) else text
    return text


def _is_clean_json(text: str, rules: Rules, clean: set[int]) -> bool:
    """A quick way to the usual answer. Most of a request's strings were in the one before."""
    if len(text) > _LONGEST_PARSED:
        return False
    try:
        nodes, new = [_PAIRS.decode(text)], []
    except (ValueError, RecursionError):
        return False
    for node in nodes:
        if type(node) is str:
            if hash(node) not in clean:
                new.append(node)
        elif type(node) is list:
            nodes += node
        elif type(node) is tuple:
            if rules.may_name(node[0]):
                return False
            nodes += node
    for string in new:
        if hash(string) not in clean and _search(string, rules, rules.detectors(), 1):
            return False
        clean.add(hash(string))
    return True


def _search(
    text: str, rules: Rules, detectors: Sequence[Detector], depth: int, clean: set[int] | None = None
) -> list[Found]:
    if clean and len(text) > _LONGEST_SIFTED and is_json(text):
        return merge(_in_json(text, rules, detectors, depth, clean))
    hidden = ("%" in text or "\\u00" in text) and _HIDING.search(text)
    detectors = detectors if hidden else _with_signs(detectors, text)
    named = '"' in text and (
        hidden or rules.paths or any(map(rules.may_name, set(_FIELD_NAME.findall(text))))
    )
    if depth < _DEEPEST and is_json(text):
        return merge(_in_json(text, rules, detectors, depth)) if detectors or named or rules.paths else []
    if not (detectors or named):
        return []
    found = list(_in_embedded_json(text, rules, depth)) if named and depth < _DEEPEST else []
    found += _detect(text, rules, _with_signs(detectors, text) if hidden else detectors)
    for scheme in (JSON, PERCENT) if depth < _DEEPEST else ():
        if scheme.escape.search(text):
            view = Unescaped(text, scheme)
            deeper = _outward(_search(view.text, rules, detectors, depth + 1), view, scheme, 0)
            # One that begins inside an escape would break it. If it is a value, it is among the deeper ones.
            found = [*deeper, *(one for one in found if not view.is_inside_escape(one.start))]
    return merge(found)


def _in_json(
    text: str, rules: Rules, detectors: Sequence[Detector], depth: int, clean: set[int] | None = None
) -> Iterator[Found]:
    chosen: set[Path] = set()
    if rules.paths:
        document = _parse(text)
        chosen = {place for path in rules.paths for place in select(path, document)}
    for scalar in scalars(text):
        raw = text[scalar.start : scalar.end]
        if not raw or (not scalar.quoted and raw in ("true", "false", "null")):
            continue
        view = Unescaped(raw, JSON)
        kind = None if scalar.is_key else _named(scalar, view.text, text, rules, chosen)
        if kind:
            found = rules.settle(view.text, [Found(0, len(view.text), kind, view.text)])
        elif clean and hash(view.text) in clean:
            continue
        elif not (found := _search(view.text, rules, detectors, depth + 1)) and clean:
            clean.add(hash(view.text))
        if scalar.quoted:
            yield from _outward(found, view, JSON, scalar.start)
        elif found and _NUMBER.fullmatch(raw):
            yield Found(scalar.start, scalar.end, found[0].kind, raw, number_at=0)
    # Text that only begins like JSON has words between its strings.
    if detectors and not _parses(text):
        blanked = re.sub(
            r'"(?:[^"\\]++|\\.?)*+"?', lambda string: "\n" * len(string[0]), text, flags=re.DOTALL
        )
        yield from _search(blanked, rules, detectors, _DEEPEST)


def _in_embedded_json(text: str, rules: Rules, depth: int) -> Iterator[Found]:
    """The named fields of objects that stand in prose, as a tool's answer does in a prompt."""
    end, tries = 0, _MOST_FALSE_OPENINGS
    for opening in _OBJECT_START.finditer(text):
        if (start := opening.start()) < end:
            continue
        try:
            end = start + _DECODER.raw_decode(text[start : start + _LONGEST_EMBEDDED])[1]
        except (ValueError, RecursionError) as error:
            # Each object inside one that is not closed would be read to the same far end.
            tries -= getattr(error, "pos", _LONGEST_EMBEDDED) > 1024
            if tries > 0:
                continue
            end, tries = start + _LONGEST_EMBEDDED, 1
        for one in _in_json(text[start:end], rules, (), depth):
            yield one._replace(start=start + one.start, end=start + one.end)


def _named(scalar: Scalar, value: str, text: str, rules: Rules, chosen: set[Path]) -> str | None:
    path = scalar.path
    if any(isinstance(part, str) and "\\" in part for part in path):
        path = tuple(Unescaped(part, JSON).text if isinstance(part, str) else part for part in path)
    if kind := rules.field(path, value, text):
        return kind
    return "path" if chosen and any(path[:length] in chosen for length in range(len(path) + 1)) else None


def _parses(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(text: str) -> Any:
    """The document, or as much of it as there is."""
    if _parses(text):
        return json.loads(text, strict=False)
    root: list[Any] = [None]
    for scalar in scalars(text):
        holder: Any = root
        last: str | int = 0
        for part in scalar.path:
            if not isinstance(holder[last], list if isinstance(part, int) else dict):
                holder[last] = [] if isinstance(part, int) else {}
            holder, last = holder[last], part
            if isinstance(part, int):
                holder += [None] * (part + 1 - len(holder))
            else:
                holder.setdefault(part, None)
        if not scalar.is_key:
            holder[last] = text[scalar.start : scalar.end]
    return root[0]


def _detect(text: str, rules: Rules, detectors: Iterable[Detector]) -> list[Found]:
    found = [
        Found(start, end, one.kind, text[start:end]) for one in detectors for start, end in one.find(text)
    ]
    return rules.settle(text, found) if found else found


def _with_signs(detectors: Sequence[Detector], text: str) -> list[Detector]:
    return list({id(one): one for one in detectors for sign in one.signs if sign in text}.values())


def _outward(found: Iterable[Found], view: Unescaped, scheme: Scheme, offset: int) -> Iterator[Found]:
    for one in found:
        start, end = offset + view.source(one.start), offset + view.source(one.end)
        yield one._replace(start=start, end=end, schemes=(*one.schemes, scheme))
