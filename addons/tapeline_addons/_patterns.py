"""Regular expressions that are compiled when they are first used.

A replay uses few of the hundreds that its modules hold, and compiling them all took a fifth of its start.
"""

import re
from typing import cast


class _Lazy:
    """Stands in for a compiled pattern."""

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def lazily[T: (str, bytes)](pattern: T, flags: int = 0) -> re.Pattern[T]:
    """Call the result's own methods. The functions of `re` do not take it."""
    return cast("re.Pattern[T]", _Lazy(pattern, flags))
