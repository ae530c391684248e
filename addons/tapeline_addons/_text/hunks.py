"""Each place in which two texts differ, cut to the words around it."""

import hashlib
import re
import unicodedata
from collections import Counter
from operator import itemgetter

from .._patterns import lazily
from .._units import count
from .alignment import differing_spans

_CONTEXT, _SHORT_TEXT, _LONGEST_HUNK, _LONGEST_CHANGE = 40, 160, 240, 600
_TOKEN = lazily(r"\w+|.", re.DOTALL)
#: Base64, perhaps as a data URL. Nobody can read a change in it.
_ENCODED = lazily(r"(?:data:([\w/+.-]+)[^,]{0,100},)?[\w+/=-]{300,}", re.ASCII)
_HARD_TO_SEE = lazily(r"\A +| +(?=\Z|[\r\n])|(?<=\n) +| {2,}|[^ -~]")
#: Accents and selectors that join the letter before them, which then looks like another.
_JOINED = lazily("[\u0300-\u036f\ufe00-\ufe0f]")
_SIGNS = {" ": "\u00b7", "\t": "\u2192", "\n": "\u21b5", "\r": "\\r"}


def hunks(old: str, new: str) -> list[tuple[str, str]]:
    """Both sides of each. A short text is given whole. An edit that repeats an earlier one comes last."""
    if old == new:
        return []
    old, new = (_ENCODED.sub(_in_brief, text) for text in (old, new))
    if max(len(old), len(new)) <= _SHORT_TEXT:
        return [(old, new)]
    times: Counter[tuple[str, str]] = Counter()
    found = []
    for a_start, a_end, b_start, b_end in _changed_places(old, new):
        times[edit := (old[a_start:a_end], new[b_start:b_end])] += 1
        found.append((times[edit] > 1, _around(old, a_start, a_end), _around(new, b_start, b_end)))
    return [(a, b) for _, a, b in sorted(found, key=itemgetter(0))]


def changed_words(old: str, new: str) -> tuple[tuple[str, str], ...]:
    """The changes alone. They are the same wherever one edit is made to different texts."""
    tokens = [_TOKEN.findall(text) for text in (old, new)]
    return tuple(
        ("".join(tokens[0][a]), "".join(tokens[1][b])) for a, b in differing_spans(tokens[0], tokens[1])
    )


def cut(text: str) -> str:
    """The start and the end of a long text, and a count of the rest."""
    text, half = _ENCODED.sub(_in_brief, text), _LONGEST_CHANGE // 2
    left_out = len(text) - 2 * half
    return (
        text if left_out < _CONTEXT else f"{text[:half]}[{count(left_out, 'more character')}]{text[-half:]}"
    )


def visible(text: str) -> str:
    """On one line, with a sign or an escape for all white space but a single space between words."""

    def spelled(character: str) -> str:
        is_unseen = unicodedata.category(character)[0] in "CZ" or _JOINED.match(character)
        return _SIGNS.get(character) or (ascii(character)[1:-1] if is_unseen else character)

    return _HARD_TO_SEE.sub(lambda found: "".join(map(spelled, found[0])), text)


def _changed_places(old: str, new: str) -> list[tuple[int, int, int, int]]:
    """Where each starts and ends in the old text, and in the new. Near ones are joined while short."""
    tokens = [_TOKEN.findall(text) for text in (old, new)]
    places: list[tuple[int, int, int, int]] = []
    token = a_end = b_end = 0
    for span in differing_spans(tokens[0], tokens[1], apart=3):
        same = sum(map(len, tokens[0][token : span.old.start]))
        a_start, b_start, token = a_end + same, b_end + same, span.old.stop
        a_end, b_end = (
            a_start + sum(map(len, tokens[0][span.old])),
            b_start + sum(map(len, tokens[1][span.new])),
        )
        if (
            places
            and same < 2 * _CONTEXT
            and max(a_end - places[-1][0], b_end - places[-1][2]) < _LONGEST_HUNK
        ):
            a_start, _, b_start, _ = places.pop()
        places.append((a_start, a_end, b_start, b_end))
    return places


def _around(text: str, start: int, end: int) -> str:
    before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
    if start > _CONTEXT:
        before = "\u2026" + (before.partition(" ")[2] or before)
    if end + _CONTEXT < len(text):
        after = (after.rpartition(" ")[0] or after) + "\u2026"
    return before + cut(text[start:end]) + after


def _in_brief(found: re.Match[str]) -> str:
    digest = hashlib.sha256(found[0].encode()).hexdigest()[:12]
    return f"[{found[1] or 'encoded data'}, {count(len(found[0]), 'character')}, {digest}]"
