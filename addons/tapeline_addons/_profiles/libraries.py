"""The bookkeeping of libraries that keep their state in a database. What they store is still compared."""

from collections.abc import Iterator
from typing import NamedTuple

from tapeline_store._events import header
from tapeline_store._run import Run

from .._protocols.call import Call
from .._protocols.databases import is_statement
from .._protocols.statements import TRANSACTION
from .._settings import Scope, SlotRule
from .rules import BuiltInRule


class Habit(NamedTuple):
    """What is known of one kind of statement. It is one that holds all of the `signs`."""

    signs: tuple[bytes, ...]
    slots: tuple[SlotRule, ...]
    #: Threads that share a connection send these in the background, in whichever order they get its lock.
    is_unordered: bool = False

    def fits(self, call: Call) -> bool:
        return is_statement(call.url) and all(sign in call.body for sign in self.signs)


def _in(column: str, pattern: str, scope: Scope = "ignored") -> SlotRule:
    return BuiltInRule(path=f"$.parameters[*].{column}", pattern=pattern, scope=scope)


_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: A channel's version is a count, and then a random number.
_VERSION = r"\b\d{32}\.([\d.e-]+)"
_IDS = ("checkpoint_ns", "checkpoint_id", "parent_checkpoint_id", "task_id", "checkpoint", "metadata")

HABITS = (
    # LangGraph's checkpointer. A program may hold on to a message's id, which is in a blob.
    Habit(
        (b"INSERT INTO checkpoint", b"checkpoint_ns"),
        (
            *(_in(column, _UUID) for column in _IDS),
            _in("version", _VERSION),
            _in("checkpoint", _VERSION),
            _in("checkpoint", r'"ts": ?"([^"]+)"'),
            _in("blob", rf"{_UUID}|(?<![0-9a-f])[0-9a-f]{{32}}(?![0-9a-f])", "run"),
        ),
        is_unordered=True,
    ),
    Habit(
        (b"from checkpoints", b"checkpoint_ns"),
        (_in("checkpoint_ns", _UUID), _in("checkpoint_id", _UUID, "run")),
    ),
)


def slots_in(call: Call) -> list[SlotRule]:
    return [rule for habit in HABITS if habit.fits(call) for rule in habit.slots]


def unordered(run: Run) -> Iterator[int]:
    """The steps that keep no order, with the rest of their transactions."""
    transactions = set()
    for step in (one for one in run.steps if is_statement(one.request.url)):
        call = Call.recorded(run, step.request)
        is_named = any(habit.is_unordered and habit.fits(call) for habit in HABITS)
        if is_named or header(call.headers, TRANSACTION) in transactions:
            transactions.add(str(step.seq))
            yield step.seq
