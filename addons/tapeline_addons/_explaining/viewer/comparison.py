"""Two runs side by side."""

from typing import Any

from msgspec.structs import asdict

from ..._text.hunks import visible
from ..diff import TITLES, compare_calls
from ..diff.difference import Hunk
from .overview import Viewed


class Comparison:
    """What differs between two runs, and which of B's calls each of A's is."""

    def __init__(self, a: Viewed, b: Viewed) -> None:
        found, self.pairs = compare_calls(a.run, b.run, a.settings)
        self.differences: list[dict[str, Any]] = [
            {
                **asdict(one),
                "title": TITLES[one.kind],
                "hunks": [Hunk(hunk.path, visible(hunk.a), visible(hunk.b)) for hunk in one.shown],
            }
            for one in found
        ]
