"""Compares two runs. Whatever a replay of A would refuse in B is a difference, and so is any changed answer.

`pairing` says which call is which, `equivalence` which values count as equal, and `requests` and `answers`
what is left.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tapeline_store._run import Run

from ..._matching.roles import Role
from ..._settings import Settings
from ..._workspace.attachments import changes_of
from ..._workspace.summary import shortened, summarize, unlike
from ..envelopes import Explained, explain, prompts_of
from .answers import Answers
from .difference import TITLES, Difference
from .equivalence import Equivalence
from .pairing import Compared, foreground, pair
from .requests import Requests

__all__ = ["TITLES", "Difference", "compare", "compare_calls"]


def compare(a: Run, b: Run, settings: Settings) -> list[Difference]:
    """In the order in which they happened, so the first is the first divergence."""
    return compare_calls(a, b, settings)[0]


def compare_calls(a: Run, b: Run, settings: Settings) -> tuple[list[Difference], list[tuple[int, int]]]:
    """The differences, and the seqs of each pair of calls."""
    same, before = Equivalence(a, b, settings), explain(a, settings.agents)
    after = explain(b, settings.agents, prompts_of(before))
    first, second = (
        foreground(a, before, settings, same.slotter),
        foreground(b, after, settings, same.slotter),
    )
    pair(first, second)
    answers = Answers(same)
    requests = Requests(same, answers)
    for one in (*first, *second):
        if not one.partner:
            answers.note(one.call)
    pairs = [(one.partner, one) for one in second if one.partner]
    events = [(new.call.envelope.seq, requests.compare, old, new) for old, new in pairs]
    events += [(new.call.envelope.delivered_seq, answers.compare, old, new) for old, new in pairs]
    for _, judge, old, new in sorted(events, key=lambda event: event[0]):
        judge(old, new)
    placed = [*requests.found, *answers.found, *_unpaired(first, second), *_swaps(pairs)]
    differences = [*(one for _, one in sorted(placed, key=lambda found: found[0])), *_workspace(a, b)]
    return differences, [(old.call.envelope.seq, new.call.envelope.seq) for old, new in pairs]


def _unpaired(first: Sequence[Compared], second: Sequence[Compared]) -> Iterator[tuple[int, Difference]]:
    """A replay lets a program skip some requests, and repeat some."""
    both = {one.keyed.key for one in first} & {one.keyed.key for one in second}
    repeatable = {one.keyed.key for one in first if one.role is not Role.STEP} & both
    for side in (first, second):
        for one in side:
            if one.partner or one.keyed.key in repeatable or (side is first and one.role is Role.OPTIONAL):
                continue
            seq, agent, said = one.call.envelope.seq, one.call.envelope.agent_id, one.call.summary
            question = one.call.question
            if side is first:
                yield seq, Difference("removed", agent, seq, None, said, "", question=question)
            else:
                yield seq, Difference("added", agent, None, seq, "", said, question=question)


def _swaps(pairs: Sequence[tuple[Compared, Compared]]) -> Iterator[tuple[int, Difference]]:
    """Neighbours in the first run's order of delivery that came the other way round in the second."""
    calls = [(a.call, b.call) for a, b in pairs if a.call.status != 101 and a.role is Role.STEP]
    for (a, b), (a_next, b_next) in pairwise(sorted(calls, key=lambda pair: pair[0].envelope.delivered_seq)):
        if b.envelope.delivered_seq > b_next.envelope.delivered_seq:
            before, after = (
                " before ".join(_named(one) for one in order) for order in ((a, a_next), (b_next, b))
            )
            one = a.envelope
            others = a_next.envelope.seq, b_next.envelope.seq
            yield (
                one.delivered_seq,
                Difference("order", one.agent_id, one.seq, b.envelope.seq, before, after, others),
            )


def _named(call: Explained) -> str:
    one = call.envelope
    most = 60 if call.is_statement else 40
    return f"step {one.seq} ({one.agent_id}: {call.summary[:most]}{'\u2026' * (len(call.summary) > most)})"


def _workspace(a: Run, b: Run) -> list[Difference]:
    """Each side is a diff of one file, or empty where that run left it alone."""
    first, second = changes_of(a), changes_of(b)
    found = unlike(summarize(first), summarize(second)) if first and second else ()
    return [
        Difference("workspace", name, None, None, shortened(old), shortened(new)) for name, old, new in found
    ]
