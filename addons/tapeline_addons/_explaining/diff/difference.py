"""What `diff` finds. These structs are its JSON; docs/explaining.md describes them."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from ..._matching import changes
from ..._matching.document import canonical
from ..._text.hunks import cut, hunks

type DifferenceKind = Literal[
    "decision",
    "reworded",
    "thinking",
    "failure",
    "prompt",
    "context",
    "tool_answer",
    "order",
    "call_order",
    "model",
    "drift",
    "params",
    "removed",
    "added",
    "workspace",
]

TITLES: dict[DifferenceKind, str] = {
    "decision": "decision moved",
    "reworded": "reworded",
    "thinking": "thinking changed",
    "failure": "call failed",
    "prompt": "prompt changed",
    "context": "input changed",
    "tool_answer": "answer changed",
    "order": "deliveries swapped",
    "call_order": "tool calls reordered",
    "model": "model changed",
    "drift": "model snapshot drifted",
    "params": "parameters changed",
    "removed": "only in A",
    "added": "only in B",
    "workspace": "changed differently",
}
MOST_HUNKS = 200
_NOTHING = "(nothing)"


class Hunk(msgspec.Struct, frozen=True):
    """One change, as each run has it."""

    #: A JSON path into the body, or `url.path`, `query.NAME` or `header.NAME`. Empty for a model's words.
    path: str
    a: str
    b: str


class Difference(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that differs between two runs, A and B."""

    kind: DifferenceKind
    #: For a workspace: the file.
    agent: str
    #: The call in each run, and what it was there. An answer is given whole, and a request by its hunks.
    a_seq: int | None
    b_seq: int | None
    a: str
    b: str
    #: For an order: the other call, in each run.
    swapped_with: tuple[int, int] | None = None
    hunks: tuple[Hunk, ...] = ()
    #: How many hunks are left out.
    more: int = 0
    #: How many later calls have a change that is shown here.
    repeats: int = 0
    #: For a model's answer: the last thing that it had been told.
    question: str = ""
    #: In `check --live`: what the user's judge said of a reworded answer.
    ruling: str = ""

    @property
    def shown(self) -> tuple[Hunk, ...]:
        return self.hunks or (Hunk("", cut(self.a), cut(self.b)),)


def of_hunks(kind: DifferenceKind, agent: str, a_seq: int, b_seq: int, found: Iterable[Hunk]) -> Difference:
    every = tuple(found)
    kept = every[:MOST_HUNKS]
    a, b = " | ".join(one.a for one in kept), " | ".join(one.b for one in kept)
    return Difference(kind, agent, a_seq, b_seq, a, b, hunks=kept, more=len(every) - len(kept))


def hunks_of(change: changes.Difference, path: str = "") -> Iterator[Hunk]:
    old, new = change.recorded, change.live
    is_text = isinstance(old, str) and isinstance(new, str)
    for a, b in hunks(old, new) if is_text else [(_as_json(old), _as_json(new))]:
        yield Hunk(path or changes.place_of(change), a, b)


def _as_json(value: Any) -> str:
    return (
        _NOTHING if value is msgspec.UNSET else cut(msgspec.json.format(canonical(value), indent=0).decode())
    )
