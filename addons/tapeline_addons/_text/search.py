"""Finds values in text, at any depth of escapes, in linear time.

The text is flattened. One pass of RE2 finds the signs of detectors, which look closer only there. What they
find is learned, and a second pass finds every value that is known. Only the findings are traced back to the
raw text.
"""

import json
from collections.abc import Iterable, Iterator

from .._patterns import lazily
from . import strings
from .escapes import (
    QUOTES,
    Escaper,
    Layer,
    decode,
    encode,
    escape_json,
    escape_percent,
    plain_quotes,
    without_marks,
)
from .flat import Flat, views
from .rules import QUOTE, Found, Hit, Rules, Scanner
from .selectors import select

_FORM_FIELD = lazily(rb"([^&=]*)=?([^&]*)")
_NUMBER = lazily(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_AFTER_A_NAME = lazily(rb"([%b])\s*:\s*\Z" % QUOTE)
_BEFORE_A_STRING = lazily(rb"[:,\[]\s*\Z")
_AFTER_A_NUMBER = lazily(rb"\s*(?:[,}]|\Z)")


def search(
    raw: bytes, rules: Rules, *, in_string: bool = False, whole_until: int | None = None
) -> list[Found]:
    """In order, and none overlapping.

    `in_string` says that `raw` is the inside of a JSON string. Past `whole_until` a value may be cut short,
    and is not learned.
    """
    flats = views(raw)
    found = [
        one for flat in flats for one in _traced(flat, _detected(flat, rules.scanner), raw, rules, in_string)
    ]
    if rules.paths or rules.patterns:
        found += strings.search(raw, rules, in_string=in_string)
    for one in found:
        if one.kind and (whole_until is None or one.end <= whole_until):
            rules.notice(one.kind, one.value)
    for flat in flats if any(rules.known) else ():
        hits = [hit for start, end in flat.regions for hit in _known(flat.text, start, end, rules)]
        found += _traced(flat, hits, raw, rules, in_string)
    return merge(found)


def search_binary(raw: bytes, rules: Rules) -> list[Found]:
    """Nothing is unescaped, and only what could not be there by chance is found."""
    text = without_marks(raw)
    hits = [*rules.binary_scanner.hits(text, 0, len(text))]
    hits += (hit for hit in _known(text, 0, len(text), rules) if hit.kind not in ("path", "pattern"))
    return merge(Found(hit.start, hit.end, hit.kind, _value(text, hit)) for hit in rules.settle(text, hits))


def search_form(raw: bytes, rules: Rules) -> list[Found]:
    found: list[Found] = []
    around = decode(raw[:4096])
    for pair in _FORM_FIELD.finditer(raw):
        name = Layer.form(without_marks(pair[1]))
        found += (one.moved(pair.start(1)) for one in _in_form(search(name.text, rules), name))
        found += (
            one.moved(pair.start(2)) for one in search_parameter(decode(name.text), pair[2], around, rules)
        )
    return found


def search_parameter(name: str, raw: bytes, around: str | None, rules: Rules) -> list[Found]:
    """In a value that is encoded as a form's is."""
    value = Layer.form(without_marks(raw))
    return _in_form(search_field(name, value.text, around, rules), value)


def search_field(name: str, raw: bytes, around: str | None, rules: Rules) -> list[Found]:
    """In a form, whose fields JSON paths see as one object.

    With nothing `around`, only they go by its name.
    """
    value = decode(raw)
    kind = rules.field(name, value, around) if around is not None else None
    if value and (kind or any(select(path, {name: value}) for path in rules.paths)):
        hits = rules.settle(raw, [Hit(0, len(raw), kind or "path")])
        for hit in hits:
            rules.notice(hit.kind, value)
        return [Found(hit.start, hit.end, hit.kind, value) for hit in hits]
    return search(raw, rules) if raw else []


def merge(found: Iterable[Found]) -> list[Found]:
    """Of two that overlap, the one that begins first is kept, and covers both. Of equals, the first given."""
    merged: list[Found] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if not merged or one.start >= merged[-1].end:
            merged.append(one)
        elif one.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=one.end)
    return merged


def written(found: Found, rules: Rules) -> bytes:
    """What takes its place."""
    if not found.kind:
        return b""
    text = rules.replacement(found.kind, found.value)
    if found.is_number and not _NUMBER.fullmatch(text):
        text = json.dumps(text)
    for escape in found.escapers:
        text = escape(text)
    return encode(text)


def _detected(flat: Flat, scanner: Scanner) -> list[Hit]:
    return [hit for start, end in flat.regions for hit in scanner.hits(flat.text, start, end)]


def _known(text: bytes, start: int, end: int, rules: Rules) -> Iterator[Hit]:
    for values in filter(None, rules.known):
        for first, last, known in values.find(text, start, end):
            yield Hit(first, last, known.kind, known.value)


def _traced(flat: Flat, hits: list[Hit], raw: bytes, rules: Rules, in_string: bool) -> Iterator[Found]:
    for hit in sorted(rules.settle(flat.text, hits), key=lambda hit: hit.start) if hits else ():
        start, end, value = flat.source(hit.start), flat.source(hit.end), _value(flat.text, hit)
        is_encoded = flat.is_percent and b"%" in raw[start:end]
        escapers: tuple[Escaper, ...] = (escape_percent,) * is_encoded
        depth = _depth_of_number(flat.text, hit) if _NUMBER.fullmatch(value) else None
        if depth is not None:
            # Below the depths of JSON, the quotes were percent-encoded.
            escapers = (escape_percent,) if flat.is_percent and depth > 3 else (escape_json,) * depth
        elif not is_encoded and rules.needs_escapes(value):
            is_quoted = in_string or strings.holds_json(raw)
            escapers = (escape_json,) * max(_depth_of_text(flat.text, hit.start), 1) * is_quoted
        yield Found(start, end, hit.kind, value, escapers, is_number=depth is not None)


def _value(text: bytes, hit: Hit) -> str:
    return decode(plain_quotes(text[hit.start : hit.end])) if hit.value is None else hit.value


def _depth_of_number(text: bytes, hit: Hit) -> int | None:
    """If it is a JSON field's whole value, how many strings lie round that field."""
    name = _AFTER_A_NAME.search(text, max(hit.start - 16, 0), hit.start)
    return QUOTES.index(name[1]) if name and _AFTER_A_NUMBER.match(text, hit.end) else None


def _depth_of_text(text: bytes, at: int) -> int:
    """How many JSON strings lie round this place, going by the last quote before it."""
    last = -1
    for quote in QUOTES:
        last = max(last, text.rfind(quote, last + 1, at))
    if last < 0:
        return 0
    return QUOTES.index(text[last]) + bool(_BEFORE_A_STRING.search(text, max(last - 64, 0), last))


def _in_form(found: Iterable[Found], layer: Layer) -> list[Found]:
    return [strings.outward(one, layer, escape_percent) for one in found]
