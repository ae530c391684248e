"""Text with its escapes undone to any depth, so that one pass sees JSON inside JSON as plainly as prose.

A quote keeps its depth (see QUOTES), which is how a value's end is told from a quote inside it. The work is
done in blocks: one deep spot then costs little, and no call holds the interpreter for long.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate

from .._patterns import lazily
from .escapes import QUOTES, Layer, without_marks

_BLOCK = 2**14
#: No escape goes on past such a byte: one that no escape has inside it, or the last of a \u escape.
_BLOCK_END = lazily(rb"[^\\%u0-9a-fA-F]|[0-9a-fA-F](?=\\+u(?![dD][c-fC-F]))")
_HTML_QUOTE = lazily(rb"&(?:quot|apos|#0?3|#x2)")
#: A backslash, an ESC or an ampersand under a percent escape, or a percent escape after a backslash.
_HIDES_AN_ESCAPE = lazily(rb"%(?:5[cC]|1[bB]|26|(?<=\\%))")
_JSON_DEPTHS = range(4)
#: What was percent-encoded lies below all of those.
_PERCENT_DEPTHS = range(4, 6)


class Flat:
    """A text with its escapes undone, and the way from its offsets back to the raw text's."""

    def __init__(
        self, raw: bytes, layers_of: Callable[[bytes], list[Layer]], outer: "Flat | None" = None
    ) -> None:
        self._raw, self._layers_of, self._outer = raw, layers_of, outer
        self._raw_starts = [0]
        #: Whether each block had anything to undo.
        self._is_changed: list[bool] = []
        #: Of the blocks in which something was found. Those of all would take several times the text's size.
        self._layers: dict[int, list[Layer]] = {}
        texts: list[bytes] = []
        # Text with nothing to undo is one block, and so is not copied.
        size = _BLOCK if outer or b"\\" in raw or not raw.isascii() else len(raw)
        while (start := self._raw_starts[-1]) < len(raw) or not texts:
            end = found.end() if (found := _BLOCK_END.search(raw, start + size)) else len(raw)
            self._raw_starts.append(end)
            block = self._block(len(texts))
            if end < len(raw) and len(block) < 2 * _BLOCK:
                text = _undone(layers_of, block)
            else:
                text = layers[-1].text if (layers := layers_of(block)) else None
                self._layers = {len(texts): layers}
            self._is_changed.append(text is not None)
            texts.append(block if text is None else text)
        self._starts = list(accumulate(map(len, texts), initial=0))
        self.text = b"".join(texts)
        self.is_percent = outer is not None

    @property
    def regions(self) -> list[tuple[int, int]]:
        """The parts that are worth searching: for a percent view, those that differ from the other view."""
        if not self._outer:
            return [(0, len(self.text))]
        regions: list[tuple[int, int]] = []
        for number, is_changed in enumerate(self._is_changed):
            if is_changed:
                start, end = (
                    max(self._starts[number] - 1024, 0),
                    min(self._starts[number + 1] + 1024, len(self.text)),
                )
                regions.append((regions.pop()[0] if regions and regions[-1][1] >= start else start, end))
        return regions

    def source(self, offset: int) -> int:
        """The offset in the raw text."""
        number = min(bisect_right(self._starts, offset), len(self._is_changed)) - 1
        if number not in self._layers:
            self._layers[number] = self._layers_of(self._block(number))
        offset -= self._starts[number]
        for layer in reversed(self._layers[number]):
            offset = layer.source(offset)
        offset += self._raw_starts[number]
        return self._outer.source(offset) if self._outer else offset

    def _block(self, number: int) -> bytes:
        block = self._raw[self._raw_starts[number] : self._raw_starts[number + 1]]
        return block if self._outer else without_marks(block)


@lru_cache(256)
def _undone(layers_of: Callable[[bytes], list[Layer]], block: bytes) -> bytes | None:
    """None if there is nothing to undo. An agent resends its history, so most blocks have been met before."""
    return layers[-1].text if (layers := layers_of(block)) else None


def views(raw: bytes) -> list[Flat]:
    """Without JSON's escapes, and then without percent escapes too.

    A password may only look as if it had those.
    """
    first = Flat(raw, _json_layers)
    if b"%" in first.text and (second := Flat(first.text, _percent_layers, first)).regions:
        return [first, second]
    return [first]


def flattened(value: bytes) -> bytes:
    """As the value reads in a flat text, but for the depth of its quotes."""
    return Flat(value, _json_layers).text if b"\\" in value or b"&" in value else without_marks(value)


def _json_layers(text: bytes, depths: range = _JSON_DEPTHS) -> list[Layer]:
    layers = []
    for depth in depths:
        if b"\\" not in text or len((layer := Layer.json(text, depth)).text) == len(text):
            break
        layers.append(layer)
        text = layer.text
    is_decorated = b"\x1b" in text or (b"&" in text and _HTML_QUOTE.search(text))
    return [*layers, Layer.decoration(text)] if is_decorated else layers


def _percent_layers(raw: bytes) -> list[Layer]:
    layers, text, quote = [], raw, QUOTES[_PERCENT_DEPTHS.start :][:1]
    for _ in range(3):
        if b"%" not in text or len((layer := Layer.percent(text, quote)).text) == len(text):
            break
        layers.append(layer)
        text = layer.text
    may_hide_more = layers and (len(layers) > 1 or _HIDES_AN_ESCAPE.search(raw))
    return layers + _json_layers(text, _PERCENT_DEPTHS) if may_hide_more else layers
