"""Searches for the settings under which an unchanged program replays.

The search is greedy. It keeps a change when the replay gets further with it, and goes on from there.
A rule is proposed only for a value that is seen to be invented, since a rule that hid a real change
would have wrong answers served quietly. Two surveys show all such values at once: see survey.py.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from tapeline_store._run import Run, Step

from .._matching.clock_reads import is_clock_read
from .._matching.matcher import Matcher
from .._matching.proposals import at_any_index
from .._matching.slots import Slotter
from .._order.plan import SILENCE
from .._order.ties import other_orders, ties
from .._protocols.call import Call
from .._report.divergence import Report
from .._settings import Calibration, Settings, SlotRule
from . import survey
from .survey import Survey, Suspects

#: Orders tried for one tie before the search moves on to an earlier one.
_MOST_ORDERS = 24


class Attempt(NamedTuple):
    """The result of one trial replay under candidate settings."""

    report: Report
    #: How many steps were played before the first divergence.
    reach: int
    #: Values that a rule took although they had not changed.
    unvaried: frozenset[str]


class Finding(NamedTuple):
    """A change of settings that may help a run replay, and the reason for it."""

    why: str
    slots: tuple[SlotRule, ...] = ()
    calibration: Calibration | None = None
    background: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


class Search:
    """A greedy search for settings under which a run replays, within a budget of trial replays."""

    def __init__(
        self,
        run: Run,
        settings: Settings,
        attempt: Callable[[Settings], Attempt],
        look: Callable[[Settings], Survey],
        budget: int,
    ) -> None:
        self.settings = settings
        self.findings: list[Finding] = []
        self.attempts = 0
        self._run = run
        self._replay = attempt
        self._look = look
        self._budget = budget
        self.last = self._attempt(settings)

    @property
    def solved(self) -> bool:
        return self._score(self.last)[0]

    @property
    def calibration(self) -> Calibration:
        return self.settings.runs.get(self._run.info.id, Calibration())

    @property
    def endpoints(self) -> dict[str, list[str]]:
        """Those that were found, by the setting that takes them."""
        found = {
            "background": [one for finding in self.findings for one in finding.background],
            "optional": [one for finding in self.findings for one in finding.optional],
        }
        return {name: endpoints for name, endpoints in found.items() if endpoints}

    def improve(self) -> Finding | None:
        """Finds and keeps one change that helps."""
        for finding in self._candidates():
            if self.attempts >= self._budget:
                break
            settings = self._with(finding)
            if self._score(attempt := self._attempt(settings)) > self._score(self.last, after=finding):
                self.settings, self.last = settings, attempt
                self.findings.append(finding)
                return finding
        return None

    def narrowed_rules(self) -> list[SlotRule]:
        """The rules that were found, less the values in their places that were never seen to vary."""
        rules = [rule for finding in self.findings for rule in finding.slots]
        rules = [rule for rule in rules if at_any_index(rule) == rule or at_any_index(rule) not in rules]
        if not (rules and self.last.unvaried):
            return rules
        unvaried = self.last.unvaried & self._attempt(self.settings).unvaried  # once may be chance
        run = self._run
        calls = [Call.recorded(run, step.request) for step in run.steps]
        calls += (
            Call.message(step.request.url, run.body(one.body)) for step in run.steps for one in step.messages
        )

        def narrowed(rule: SlotRule) -> SlotRule:
            keys = map(Slotter([rule], lambda _: {rule.header.lower()}).key, calls)
            taken = {slot.value for key in keys for slot in (*key.slots, *(slot for _, slot in key.ignored))}
            return replace(rule, keep=tuple(sorted(taken & unvaried)))

        return list(map(narrowed, rules))

    def _attempt(self, settings: Settings) -> Attempt:
        self.attempts += 1
        return self._replay(settings)

    def _score(self, attempt: Attempt, after: Finding | None = None) -> tuple[bool, int, int]:
        report = attempt.report
        solved = report.verdict == "clean" and self._run.info.exit_code in (None, report.exit_code)
        # One text may hold several kinds of invented value, so a new rule counts even if the miss remains.
        return solved, attempt.reach, -1 if after and not after.calibration else 0

    def _candidates(self) -> Iterator[Finding]:
        suspects: Suspects = {}
        if self.last.report.divergences and self.attempts + 2 < self._budget:
            first, second = self._survey(), self._survey()
            suspects = first.suspects
            yield from self._varying(first, second)
        if self._run.info.ordered:
            yield from self._orders()
        # A date is the same in two replays. That it has moved as far as the clock has shows what it is.
        info = self._run.info
        clocks = {
            rule: found for rule, found in suspects.items() if all(is_clock_read(one, info) for one in found)
        }
        if new := self._new(clocks):
            yield Finding(f"a value at {_places(new)} reads the clock", new)

    def _survey(self) -> Survey:
        self.attempts += 1
        match = self.settings.match
        return self._look(replace(self.settings, match=replace(match, optional=(*match.optional, "GET *"))))

    def _varying(self, first: Survey, second: Survey) -> Iterator[Finding]:
        run, match = self._run, self.settings.match
        required = {step.seq for step in Matcher(run, self.settings).in_order}
        quiet = tuple(one for one in survey.background(run, first, second) if one not in match.background)
        skipped = survey.optional(run, (first, second), required)
        cached = tuple(one for one in dict.fromkeys(skipped) if one not in (*quiet, *match.optional))
        slots = tuple(
            rule for rule in self._new(survey.invented(first, second)) if rule.endpoint not in quiet
        )
        reasons = [f"a value at {_places(slots)} is new on every run"] if slots else []
        reasons += (f"{one} only takes reports, which vary" for one in quiet)
        reasons += (f"the program does without {one}, as with a warm cache" for one in cached)
        if reasons:
            yield Finding("; ".join(reasons), slots, background=quiet, optional=cached)

    def _new(self, suspects: Suspects) -> tuple[SlotRule, ...]:
        return tuple(rule for rule in suspects if rule not in self.settings.match.slots)

    @cached_property
    def _in_order(self) -> list[Step]:
        return Matcher(self._run, self.settings).in_order

    def _orders(self) -> Iterator[Finding]:
        saved, steps = self.calibration, self._in_order
        first = self.last.report.divergences[:1]
        horizon = first[0].step if first and first[0].step else len(self._run.events)
        groups = ties(steps)
        suspects = [tie for tie in reversed(groups) if self._run.by_seq[tie[0]].delivered.seq < horizon]

        def reorder(tie: tuple[int, ...]) -> Iterator[Finding]:
            kept = tuple(other for other in saved.ties if not set(other) & set(tie))
            for order in islice(other_orders(tie), _MOST_ORDERS):
                why = f"steps {_listed(tie)} were answered together, and the program heard {_listed(order)}"
                yield Finding(why, calibration=replace(saved, ties=(*kept, order)))

        for tie in suspects[:1]:
            yield from reorder(tie)
        if saved.order is None and any(later.seq < step.end.seq for step, later in pairwise(steps)):
            yield Finding("the program acts on single chunks", calibration=replace(saved, order="chunk"))
        if saved.speed is None and any(
            step.end.t - step.request.t >= SILENCE or step.end.how == "left" for step in steps
        ):
            yield Finding("the program depends on real time", calibration=replace(saved, speed=1))
        for tie in suspects[1:]:
            yield from reorder(tie)

    def _with(self, finding: Finding) -> Settings:
        match = self.settings.match
        match = replace(
            match,
            slots=match.slots + finding.slots,
            background=match.background + finding.background,
            optional=match.optional + finding.optional,
        )
        runs = {**self.settings.runs, self._run.info.id: finding.calibration or self.calibration}
        return replace(self.settings, match=match, runs=runs)


def _places(rules: tuple[SlotRule, ...]) -> str:
    named = (at_any_index(rule).path or rule.query or rule.header or "the URL" for rule in rules)
    return ", ".join(dict.fromkeys(named))


def _listed(steps: tuple[int, ...]) -> str:
    return ", ".join(map(str, steps))
