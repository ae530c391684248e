"""The slot rules that profiles hold."""

from .._settings import SlotRule


class BuiltInRule(SlotRule, frozen=True, kw_only=True):
    """A test checks these. Checking them as they are made would load JSONPath at every start."""

    def __post_init__(self) -> None:
        pass
