"""Lines up two versions of a sequence: words of a text, items of a list, or an agent's calls.

This only decides what is shown beside what. No score here ever picks an answer in a replay.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import msgspec

from .._patterns import lazily

#: Places in the old sequence and in the new one. None on the side that lacks the item.
type Pair = tuple[int | None, int | None]
type Words = frozenset[str]

#: Past these sizes the work would grow with the square, so a coarser answer is given.
_MOST_EDITS, _MOST_SCORES, _MOST_ITEMS, _MOST_READ = 20_000, 200_000, 500, 2**14
_WORD = lazily(r"\w+")


class Span(NamedTuple):
    """A stretch of the old sequence, and the stretch of the new one that took its place."""

    old: slice
    new: slice


def differing_spans(old: Sequence[Hashable], new: Sequence[Hashable], apart: int = 1) -> list[Span]:
    """Two that have fewer than `apart` equal items between them are given as one."""
    # It takes 50 ms to load, and a replay that matches never needs it.
    from rapidfuzz.distance import Levenshtein

    is_large = min(len(old), len(new)) > _MOST_EDITS
    if is_large and Levenshtein.distance(old, new, score_cutoff=_MOST_EDITS, score_hint=32) > _MOST_EDITS:
        return [Span(slice(0, len(old)), slice(0, len(new)))]
    spans: list[Span] = []
    for tag, a_start, a_end, b_start, b_end in Levenshtein.opcodes(old, new, score_hint=32).as_list():
        if tag != "equal":
            if spans and a_start - spans[-1].old.stop < apart:
                a_start, b_start = (side.start for side in spans.pop())
            spans.append(Span(slice(a_start, a_end), slice(b_start, b_end)))
    return spans


def words_of(text: str) -> Words:
    """Of a long text, those of its start and its end."""
    text = text if len(text) <= 2 * _MOST_READ else f"{text[:_MOST_READ]} {text[-_MOST_READ:]}"
    return frozenset(_WORD.findall(text.lower()))


def by_likeness(
    old: Sequence[Words], new: Sequence[Words], reach: int = _MOST_SCORES
) -> list[tuple[float, int, int]]:
    """Pairs of places with a score from 0 to 1, the most alike first.

    A word that many hold counts for little. No item is compared with one that is more than `reach` away.
    """
    held = Counter(chain(*old, *new))
    # A word that only one holds tells nothing of who its partner is.
    weights = {word: 1 / (times - 1) if times > 1 else 0.25 for word, times in held.items()}

    def weight(words: Iterable[str]) -> float:
        return sum(map(weights.__getitem__, words))

    sizes = [list(map(weight, side)) for side in (old, new)]
    reach = min(reach, max(_MOST_SCORES // max(len(old), 1) // 2, 1))
    scored = []
    for at, words in enumerate(old):
        middle = at * len(new) // len(old)
        for other in range(max(middle - reach, 0), min(middle + reach + 1, len(new))):
            shared = weight(words & new[other])
            score = shared / (sizes[0][at] + sizes[1][other] - shared or 1)
            scored.append((round(score, 6), at, other))
    return sorted(scored, key=lambda one: (-one[0], abs(one[1] - one[2]), one[1]))


def in_order(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Takes each pair in turn, unless it shares a place with one that has been taken, or crosses one."""
    taken: list[tuple[int, int]] = []
    for old, new in pairs:
        at = bisect(taken, (old, new))
        before, after = taken[max(at - 1, 0) : at], taken[at : at + 1]
        if all(a < old and b < new for a, b in before) and all(a > old and b > new for a, b in after):
            taken.insert(at, (old, new))
    return taken


def align_items(old: Sequence[Any], new: Sequence[Any]) -> list[Pair]:
    """For two lists of JSON values. An item that came or went does not put those after it out of step."""
    shorter = min(len(old), len(new))
    by_place: list[Pair] = list(zip_longest(range(len(old)), range(len(new))))
    changed = sum(a != b for a, b in zip(old, new, strict=False))
    if not changed or (changed == 1 and len(old) == len(new)):
        return by_place
    texts = [[msgspec.json.encode(item, order="sorted") for item in side] for side in (old, new)]
    pairs: list[Pair] = []
    a_at = b_at = 0
    for span in differing_spans(texts[0], texts[1]):
        pairs += zip(range(a_at, span.old.start), range(b_at, span.new.start), strict=True)
        pairs += _within(span, texts, lambda a, b: _kind(old[a]) == _kind(new[b]))
        a_at, b_at = span.old.stop, span.new.stop
    pairs += zip(range(a_at, len(old)), range(b_at, len(new)), strict=True)
    unequal = sum(a is None or b is None or texts[0][a] != texts[1][b] for a, b in pairs)
    # Where both show as much, as for two messages that changed places, the plainer one is used.
    is_as_short = changed + len(by_place) - shorter <= unequal
    return by_place if is_as_short and len(old) == len(new) else pairs


def _within(span: Span, texts: list[list[bytes]], may_pair: Callable[[int, int], bool]) -> Iterator[Pair]:
    a_at, b_at = span.old.start, span.new.start
    olds, news = texts[0][span.old], texts[1][span.new]
    if max(len(olds), len(news)) > _MOST_ITEMS or (len(olds) == len(news) == 1 and may_pair(a_at, b_at)):
        yield from zip_longest(range(a_at, span.old.stop), range(b_at, span.new.stop))
        return
    old, new = ([words_of(text.decode(errors="replace")) for text in side] for side in (olds, news))
    scores = by_likeness(old, new, reach=abs(len(olds) - len(news)) + 4) if olds and news else []
    ranked = [(a_at + a, b_at + b) for _, a, b in scores]
    for a, b in [*in_order(pair for pair in ranked if may_pair(*pair)), (span.old.stop, span.new.stop)]:
        yield from ((gone, None) for gone in range(a_at, a))
        yield from ((None, come) for come in range(b_at, b))
        if a < span.old.stop:
            yield a, b
        a_at, b_at = a + 1, b + 1


def _kind(item: Any) -> object:
    """A user's message is no edit of a tool's, nor a picture of a text."""
    return (item.get("role"), item.get("type")) if isinstance(item, dict) else None
