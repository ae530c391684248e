"""Masks recorded requests by today's rules, so that a new rule needs no new recording.

They were masked before they were stored, and nearly always nothing more is found. An agent also resends its
history with each turn. So where a body begins and ends like an earlier one in which nothing was found, only
what lies between is searched, with a margin. If anything shows there, the whole request is masked.

The recorder takes no such short cut. Here a value that is missed is only compared as it stands on the tape.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from cachetools import LRUCache

from tapeline_store._events import Headers, without

from .._masking.masker import Masker
from .._protocols.call import Call
from .._text.search import search

#: A value's name is looked for no further from it than this.
_MARGIN = 512
#: Bodies that begin with as many equal bytes are taken for turns of one conversation.
_OPENING = 256
_MOST_KEPT = 16 * 2**20


class Remasking:
    """Masks each recorded request once, knowing what was known at its place."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._rules = masker.rules
        self._changed: dict[int, Call | None] = {}
        #: By opening and by the version of the rules: the latest body in which nothing was found.
        self._clean: LRUCache[tuple[bytes, int], bytes] = LRUCache(_MOST_KEPT, len)
        self._is_clean_head = lru_cache(256)(self._judge_head)

    def __call__(self, seq: int, call: Call) -> Call:
        if seq not in self._changed:
            masked = call if self._is_plainly_clean(call) else self._mask(call)
            self._changed[seq] = None if masked == call else masked
            if masked == call and self._is_comparable(call):
                self._clean[call.body[:_OPENING], self._rules.version] = call.body
        return self._changed[seq] or call

    def _mask(self, call: Call) -> Call:
        with self._masker.counting(Counter()):
            return self._masker.call(call)

    def _is_comparable(self, call: Call) -> bool:
        """Users' paths and patterns go by the whole document, and so does all that is not JSON over HTTP."""
        is_json = call.body.startswith(b"{") and call.url.startswith("http") and not call.opaque
        is_of_a_size = _OPENING < len(call.body) < _MOST_KEPT
        return is_json and is_of_a_size and not (self._rules.paths or self._rules.patterns)

    def _is_plainly_clean(self, call: Call) -> bool:
        body, version = call.body, self._rules.version
        if not (self._is_comparable(call) and (clean := self._clean.get((body[:_OPENING], version)))):
            return False
        if not self._is_clean_head(call.method, call.url, without(call.headers, "content-length"), version):
            return False
        view, most = memoryview(clean), min(len(body), len(clean))
        start = _longest(most, lambda size: body.startswith(view[:size]))
        end = len(body) - _longest(most - start, lambda size: body.endswith(view[len(view) - size :]))
        if 2 * (end - start) > len(body):
            return False
        # A value may be cut at either end of this part, so nothing is learned from it.
        return not search(body[max(start - _MARGIN, 0) : end + _MARGIN], self._rules, whole_until=0)

    def _judge_head(self, method: str, url: str, headers: Headers, _version: int) -> bool:
        return self._mask(head := Call(method, url, headers)) == head


def _longest(most: int, is_shared: Callable[[int], bool]) -> int:
    return bisect_left(range(1, most + 1), True, key=lambda size: not is_shared(size))
