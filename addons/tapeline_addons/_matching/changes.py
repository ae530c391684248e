"""How two requests differ, and the narrowest rule that would accept each difference."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from .._divergence import Change
from .._settings import SlotRule
from .._text.edits import Edit, apply
from .._text.selectors import Path, format_path, spans
from .builtin import PRESETS
from .document import Document, canonical

_CONTEXT = 40
_LONGEST_SHOWN = 160
_WORDS = re.compile(r"(\w+(?:[.-]\w+)*)", re.ASCII)


def differences(recorded: Document, live: Document) -> Iterator[tuple[str, Path, Any, Any]]:
    """Each part of the request that differs, the place within it, and both values."""
    if recorded.path != live.path:
        yield "url", ("path",), recorded.path, live.path
    for part, old, new in (("query", recorded.query, live.query), ("header", recorded.headers, live.headers)):
        for name in {**old, **new}:
            if old.get(name) != new.get(name):
                yield part, (name,), old.get(name, UNSET), new.get(name, UNSET)
    if recorded.syntax != live.syntax:
        yield "header", ("content-type",), recorded.syntax, live.syntax
    for path, old_value, new_value in _walk((), recorded.body, live.body):
        yield "body", path, old_value, new_value


def _walk(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _walk((*path, name), old.get(name, UNSET), new.get(name, UNSET))
    elif isinstance(old, list) and isinstance(new, list):
        for place, pair in enumerate(zip_longest(old, new, fillvalue=UNSET)):
            yield from _walk((*path, place), *pair)
    elif type(old) is not type(new) or old != new:
        yield path, old, new


def describe(part: str, path: Path, old: Any, new: Any) -> Change:
    where = format_path(path) if part == "body" else f"{part}.{path[0]}"
    shown = (
        around_change(old, new) if isinstance(old, str) and isinstance(new, str) else map(_brief, (old, new))
    )
    recorded, live = shown
    return Change(path=where, recorded=recorded, live=live, slot=_rule(part, path, old, new))


def around_change(old: str, new: str) -> tuple[str, str]:
    if max(len(old), len(new)) <= _LONGEST_SHOWN:
        return old, new
    same = next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    start = max(0, same - _CONTEXT)
    start = old.find(" ", start, same) + 1 or start if start else 0

    def excerpt(text: str) -> str:
        end = same + 2 * _CONTEXT
        end = max(text.rfind(" ", same + _CONTEXT, end), 0) or end if end < len(text) else end
        return ("\u2026" if start else "") + text[start:end] + ("\u2026" if end < len(text) else "")

    return excerpt(old), excerpt(new)


def _brief(value: Any) -> Any:
    if value is UNSET:
        return value
    text = value if isinstance(value, str) else canonical(value).decode()
    return value if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "\u2026"


def _rule(part: str, path: Path, old: Any, new: Any) -> SlotRule | None:
    narrow = _narrow_rule(old, new, context=part == "url")
    if part == "url":
        return narrow or _either(old, new)
    if part == "header":
        return narrow if narrow and narrow.preset else None
    if narrow and narrow.preset:
        return narrow
    if part == "query":
        return (
            replace(narrow, query=str(path[0])) if narrow else SlotRule(query=str(path[0]), scope="ignored")
        )
    if narrow:
        # A conversation's later requests hold the same value at other indexes.
        return replace(narrow, path=re.sub(r"\[\d+\]", "[*]", format_path(path)))
    return SlotRule(path=format_path(path), scope="ignored")


def _narrow_rule(old: Any, new: Any, *, context: bool) -> SlotRule | None:
    """A rule that takes only ids, clock reads and the like, if the two differ in nothing else."""
    if any(value is UNSET or isinstance(value, dict | list) for value in (old, new)):
        return None
    old, new = (value if isinstance(value, str) else canonical(value).decode() for value in (old, new))
    for name, preset in PRESETS.items():
        if _blank(preset.pattern, old) == _blank(preset.pattern, new):
            return SlotRule(preset=name)
    pattern = _word_pattern(old, new, context)
    if pattern and _blank(pattern, old) == _blank(pattern, new):
        return SlotRule(pattern=pattern, scope="run")
    # Several kinds in one text: take one now, and the next replay names the next.
    for name, preset in PRESETS.items():
        found = [[text[start:end] for start, end in spans(preset.pattern, text)] for text in (old, new)]
        if found[0] != found[1] and len(found[0]) == len(found[1]):
            return SlotRule(preset=name)
    return None


def _word_pattern(old: str, new: str, context: bool) -> str | None:
    """A pattern for the first word that differs, if both look made up, anchored by the text before it."""
    old_words, new_words = _WORDS.split(old), _WORDS.split(new)
    place = next((at for at, (a, b) in enumerate(zip(old_words, new_words, strict=False)) if a != b), 0)
    if len(old_words) != len(new_words) or place % 2 == 0:
        return None
    words = old_words[place], new_words[place]
    if not any(re.search(r"\d", word) for word in words):
        return None
    before = "".join(old_words[max(0, place - 2) : place])[-24:]
    if not before and not context:
        return r"^([\w.-]*\w)"
    return re.escape(before).replace("\\ ", " ") + r"([\w.-]*\w)"


def _either(old: str, new: str) -> SlotRule:
    return SlotRule(pattern=f"^(?:{re.escape(old)}|{re.escape(new)})$", scope="ignored")


def _blank(pattern: str, text: str) -> str:
    return apply(text, (Edit(start, end, "\0") for start, end in spans(pattern, text)))
