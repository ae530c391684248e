"""Finds out why no step answers a request. misses.py has the words for it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tapeline_store._events import header
from tapeline_store._run import Run, Step, digest

from .._protocols.call import Call
from .._protocols.documents import parse
from .._protocols.endpoints import Target
from .._protocols.statements import TRANSACTION
from .._providers import read
from .._providers.reading import Traffic
from .._report.divergence import Asked, Divergence
from . import misses
from .document import Document
from .nearby import Nearby, Recorded
from .pairings import Pairings
from .roles import Role
from .slots import Keyed, Slotter

_LONGEST_PROMPT, _LONGEST_TEXT = 2**15, 2**13


class Diagnosis:
    """Reads the matcher's state, and changes none of it."""

    def __init__(
        self, run: Run, steps: dict[int, Recorded], nearby: Nearby, slotter: Slotter, pairings: Pairings
    ) -> None:
        self._run, self._steps, self._nearby = run, steps, nearby
        self._slotter, self._pairings = slotter, pairings

    def explain(self, call: Call, request: Document, keyed: Keyed, equal: Sequence[Recorded]) -> Divergence:
        """`equal` are the steps with its key."""
        for recorded in equal:
            if recorded.step.seq in self._nearby.unplayed or recorded.role is not Role.STEP:
                conflict = self._pairings.conflict(recorded.keyed, keyed)
                step = recorded.step
                return (
                    misses.conflicting(call, step, conflict) if conflict else misses.unacceptable(call, step)
                )
        if equal:
            return misses.used_up(call, equal[-1].step, len(equal))
        if header(call.headers, TRANSACTION) and (other := self._in_another_transaction(call)):
            return misses.in_another_transaction(call, other)
        if near := self._nearby.on_endpoint(call):
            compared = ((step, self._slotter.take(self._nearby.stored(step))[0]) for step in near)
            return misses.changed(call, request, compared, self._slotter.rules, self._run.info)
        server = Target.of(call.url)[:2]
        miss = misses.never_recorded(
            call,
            (recorded.step for recorded in self._nearby.unplayed.values()),
            is_known_host=any(Target.of(one.step.request.url)[:2] == server for one in self._steps.values()),
        )
        after = next((seq for seq in reversed(self._steps) if seq not in self._nearby.unplayed), None)
        return replace(miss, asked=_asked(call, after))

    def _in_another_transaction(self, call: Call) -> Step | None:
        """Its values were recorded, so they are not new, and no rule must be offered for them."""
        sent = call.url, digest(call.body)
        steps = (one.step for one in self._nearby.unplayed.values())
        return next((one for one in steps if (one.request.url, one.request.body) == sent), None)

    def after_twins(self, miss: Divergence, twins: tuple[int, int] | None) -> Divergence:
        if not twins or miss.kind == "ambiguous":
            return miss
        remedy = misses.naming_callers(self._steps[twins[0]].step)
        hint = (
            "Steps {} and {} were twins, identical requests in flight together, and each may have got the "
            "other's answer. {}"
        ).format(*twins, remedy)
        return replace(miss, hint=f"{miss.hint} {hint}" if miss.hint else hint)


def _asked(call: Call, after: int | None) -> Asked:
    target, agent = Target.of(call.url), header(call.headers, "x-tapeline-agent")
    reading = read(Traffic(target.host, target.path, parse(call.body), []))
    if not (reading and reading.type == "model_call"):
        body = b"" if b"\0" in call.body else call.body[:_LONGEST_TEXT]
        return Asked(after=after, agent=agent, text=body.decode(errors="replace"))
    return Asked(
        after=after,
        agent=agent or reading.caller,
        model=reading.model,
        system=reading.system[:_LONGEST_PROMPT],
        tools=reading.tools,
        text=reading.turns[-1].text[:_LONGEST_TEXT] if reading.turns else "",
    )
