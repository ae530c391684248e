"""Hands out a run's steps to live requests: equal keys in recorded order, once each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, takewhile
from math import inf
from operator import itemgetter

from msgspec.structs import replace

from tapeline_store._events import Headers, Message, header, without
from tapeline_store._run import Run, Step

from .._masking.rules import DROPPED
from .._masking.runs import count_credentials, count_tokens, masked_counts
from .._masking.tokens import CREDENTIAL, PLACEHOLDER, TOKEN
from .._patterns import lazily
from .._profiles import libraries
from .._profiles.agents import profiles_of
from .._profiles.builtin import PRESETS
from .._protocols.call import ABANDONED, REFUSED, Call
from .._protocols.databases import is_statement
from .._report.divergence import Divergence
from .._report.leniency import Leniency
from .._settings import Settings, SlotRule
from .._workspace.drift import drifts
from .._workspace.shapes import Changes
from . import misses, objects
from .allowances import Allowances, Trial
from .bindings import response_text
from .clock_reads import mentions_time
from .diagnosis import Diagnosis
from .duplex import Duplex
from .echo import Echo, LiveValues
from .handshakes import Handshakes
from .headers import KeyHeaders, is_acceptable
from .inbound import InboundRequests
from .likeness import Likeness, Live, Respelled
from .masks import Masks, Secrets
from .nearby import Nearby, Recorded
from .pairings import Pairings
from .pools import Pools
from .prompts import Prompts
from .replies import REPLY_HEADERS, Replies
from .roles import Role, is_token_exchange, roles_for, start_up_reads
from .slots import Keyed, Slotter
from .statements import ANYONE, Entry, Places, caller_of, poll_roles

_UUID = lazily(PRESETS["uuid"].pattern)
_NUMBERED = lazily(rf"{CREDENTIAL}-\d+")


@dataclass(eq=False)
class Match:
    """A live request and its step. Twins may still trade steps, until `Matcher.commit`."""

    recorded: Recorded
    call: Call
    keyed: Keyed
    caller: str
    connection: int
    #: Matches that hold the same value here differ in nothing that is known of them.
    likeness: object
    #: For a poll that is told once more that there is nothing: the seconds to wait first.
    pause: float = 0

    @property
    def step(self) -> Step:
        return self.recorded.step


class Matcher:
    """Finds the recorded step that answers each live request, and keeps count of the steps played."""

    def __init__(
        self, run: Run, settings: Settings, secrets: Secrets | None = None, *, drives: bool = True
    ) -> None:
        """Unless it `drives`, a service's inbound steps are left out: someone else will call it."""
        self.run = run
        self.roles = roles_for(run, settings)
        secrets = secrets or Secrets()
        self._masks = Masks(run, settings.mask, secrets)
        #: It knows the secrets that the live program has sent.
        self.masker = self._masks.masker
        #: How often each leniency has been used, and the first places of those that a user should look at.
        self.leniencies: Counter[Leniency] = Counter()
        self.changed_headers: dict[str, None] = {}
        self.uncompared_objects: list[int] = []
        self._headers = KeyHeaders(run, settings.match.headers)
        tokens = [SlotRule(pattern=TOKEN.pattern)] if self._masks.tokens_are_slots else []
        built_in = [rule for one in profiles_of(run) for rule in one.slots]
        self._slotter = Slotter((*tokens, *settings.match.slots), self._headers.of, built_in)
        self.allowances = allowances = Allowances(run, self.leniencies)
        self.likeness = Likeness(
            self._masks, self._slotter, allowances, settings.replay.drift, self.leniencies
        )
        renewed: set[str] = set()
        self._pairings = Pairings(self._masks, renewed, self.leniencies)
        self._live_values = LiveValues(self._pairings.slots.live, self._masks.originals, allowances.echoes)
        #: How many masked credentials the program has been given in the bodies of responses.
        self.placeholders = 0
        self._callers: dict[str, str] = {}
        self._all: dict[bytes, list[Recorded]] = {}
        self._waiting: dict[bytes, dict[int, Recorded]] = {}
        #: The same, by key and the values in its slots.
        self._waiting_with: dict[object, dict[int, Recorded]] = {}
        self._last_played: dict[bytes, Recorded] = {}
        self._uncommitted: dict[object, list[Match]] = {}
        #: The first two that got different answers.
        self.twins: tuple[int, int] | None = None
        #: The keys of the recorded requests, by all that a key is made from.
        self._spelled: dict[object, Keyed] = {}
        self._may_skip_masking = not count_tokens(masked_counts(run))
        self._header_changes = lru_cache(256)(self._changes_in_headers)
        self.steps: dict[int, Recorded] = {}
        start_up = start_up_reads(run, self.roles)
        roles = {step.seq: self.roles.of_step(run, step) for step in run.steps}
        inbound = [
            step for step in run.steps if step.request.inbound and roles[step.seq] is Role.STEP and drives
        ]
        self.replies = Replies(
            run,
            inbound,
            InboundRequests(
                run, self._live_values, settings.inbound.credentials if inbound else {}, secrets.variables
            ),
            self._masks,
            Slotter(
                self._slotter.rules, lambda _: REPLY_HEADERS | {one.lower() for one in settings.match.headers}
            ),
            self._pairings,
            self.likeness,
        )
        self._prompts = Prompts(run, self.roles)
        roles |= {step.seq: Role.BACKGROUND for step in run.steps if step.request.inbound}
        roles |= dict.fromkeys(self._prompts.unprompted, Role.OPTIONAL)
        roles |= poll_roles(run, [step for step in run.steps if roles[step.seq] is Role.STEP])
        for step in run.steps:
            if (role := roles[step.seq]) is not Role.BACKGROUND:
                call = self._stored(step)
                self._may_skip_masking &= CREDENTIAL.encode() not in call.body
                role = Role.OPTIONAL if step.seq in start_up else role
                if is_token_exchange(run, step, call.body):
                    role = Role.OPTIONAL
                    renewed.update(PLACEHOLDER.findall(response_text(self.run, step)))
                recorded = self.steps[step.seq] = Recorded(step, self._slotter.key(call), role, _caller(call))
                self._spelled[self._slotter.spelling(call, call.body)] = recorded.keyed
                self._all.setdefault(recorded.keyed.key, []).append(recorded)
                self._waiting.setdefault(recorded.keyed.key, {})[step.seq] = recorded
                self._waiting_with.setdefault((recorded.keyed.key, recorded.keyed.slots), {})[step.seq] = (
                    recorded
                )
        self._unplayed = dict(self.steps)
        self._handshakes = Handshakes((one.step for one in self.steps.values()), self._unplayed)
        entries = {seq: Entry(one.step, one.keyed.key, one.role) for seq, one in self.steps.items()}
        self.places = Places(run, entries, self._unplayed)
        self.pools = Pools(one.step for one in self.steps.values())
        #: Two transactions that began alike, and were open together.
        self._rivals: tuple[int, int] | None = None
        self._callers.update((caller, caller) for caller in self.places.callers)
        #: Those that have been played, and may be again.
        self._repeatable: dict[int, Recorded] = {}
        self._nearby = Nearby(self._unplayed, self._repeatable, self._stored)
        self._diagnosis = Diagnosis(run, self.steps, self._nearby, self._slotter, self._pairings)
        self._duplexes: dict[Match, Duplex] = {}

    @property
    def in_order(self) -> list[Step]:
        """The steps whose answers have a place in the order of delivery."""
        steps = (one.step for one in self.steps.values() if one.step.is_duplex or one.role is Role.STEP)
        unordered = set(libraries.unordered(self.run))
        return [step for step in steps if step.seq not in unordered]

    @property
    def played(self) -> int:
        calls = sum(duplex.calls_made for duplex in self._duplexes.values())
        replies = len(self.replies.steps) - len(self.replies.unanswered)
        return len(self.steps) - len(self._unplayed) + calls + replies

    @property
    def total(self) -> int:
        """How many steps there are to play. A call on a WebSocket or over stdio is one too."""
        calls = sum(message.is_call for one in self.steps.values() for message in one.step.messages)
        return len(self.steps) + calls + len(self.replies.steps)

    @property
    def unverified(self) -> int:
        """How many masked values the program sent that could not be compared with the recorded ones."""
        return sum(
            bool(TOKEN.fullmatch(old)) and old != new for old, new in self._pairings.slots.live.items()
        )

    @property
    def doubtful_credentials(self) -> list[str]:
        """Places where a masked value could not be compared, and may have been no credential."""
        return list(self._pairings.credentials.doubtful)

    @property
    def skipped(self) -> list[int]:
        """The steps that were not asked for, and did not have to be."""
        return sorted(self._unplayed.keys() - {step.seq for step in self.unplayed()})

    def unvaried(self) -> frozenset[str]:
        return self._pairings.unvaried()

    def unplayed(self) -> list[Step]:
        """The steps that the program should have asked for, and has not."""
        steps = (
            recorded.step
            for recorded in self._unplayed.values()
            if recorded.role is Role.STEP
            or (recorded.role is Role.REPEATABLE and recorded.keyed.key not in self._last_played)
        )
        return sorted([*steps, *self.replies.unanswered.values()], key=lambda step: step.seq)

    def unsaid(self) -> list[tuple[Message, str]]:
        """The first message never sent on each connection, and its URL. An empty one only ends the input."""
        firsts = (
            (next((message for message in duplex.unsaid if message.body), None), match.step.request.url)
            for match, duplex in self._duplexes.items()
        )
        return [(message, url) for message, url in firsts if message]

    def duplex(self, match: Match) -> Duplex:
        """The messages of a match whose 101 response has been committed."""
        return self._duplexes[match]

    def holds(self, call: Call) -> bool:
        """Whether any step, played or not, has this request's key."""
        return self._key(Live(call, self._masks.live(call), self._slotter)).keyed.key in self._all

    def expects(self, call: Call) -> bool:
        """Whether to ask the tape for what the program sends no request for.

        That is a handshake, and what a database's client may never be sent, or be sent by rote.
        """
        if call.method in (REFUSED, ABANDONED):
            return self._handshakes.expects(call)
        return self.places.expects(call, lambda: self._slotter.key(self._masks.live(call)).key)

    def compare_workspace(self, changes: Changes) -> list[Divergence]:
        """Where the program's changes are not the recorded ones, unless drift is only to be warned of."""

        def is_same(old: str, new: str) -> bool:
            for recorded, live in self._pairings.slots.live.items():
                new = new.replace(live, recorded) if recorded in old else new
            if self._masks.tokens_are_slots:
                old, new = (TOKEN.sub("", text) for text in (old, new))
            return self.allowances.is_same_output(old, new)

        found = list(drifts(self.run, self._masks.changes(changes), is_same))
        for drift in found if self.likeness.warns_of_drift else ():
            self.likeness.let_pass(drift)
        return [] if self.likeness.warns_of_drift else found

    def match(self, call: Call, connection: int = 0) -> Match | Divergence:
        # A body with the very bytes that were recorded has nothing to mask, and its key is known.
        raw, request, trial = call, None, None
        plain = replace(self._masks.head(call), body=call.body, opaque=call.opaque)
        if keyed := self._spelled.get(self._slotter.spelling(plain, call.body)) or self._key_unmasked(plain):
            live = Live(raw, call := plain, self._slotter)
        else:
            live = Live(raw, call := self._masks.live(call), self._slotter)
            request, keyed, trial = self._key(live)
        if found := self._by_another_time(live, keyed) or self._past_drift(live, keyed):
            if isinstance(found, Divergence):
                return found
            request, keyed, trial = found
        stateless = None if keyed.key in self._all else objects.without_state(call)
        if stateless:
            by_repr = self._key(Live(objects.without_state(raw) or raw, stateless, self._slotter)).keyed
            keyed = by_repr if by_repr.key in self._all else keyed
        caller = self.places.caller(call) if is_statement(call.url) else _caller(call)
        chosen = (
            self._in_place(call, keyed, caller)
            or self._among_transactions(call, keyed, caller, connection)
            or self._choose(call, keyed, caller)
            or self._repeat(call, keyed)
            or self._diagnosis.explain(
                call, request or self._key(live).request, keyed, self._all.get(keyed.key, [])
            )
        )
        if isinstance(chosen, Divergence) and chosen.step and self.likeness.plays_on(chosen):
            chosen, trial = self.steps[chosen.step], None
            is_alike = len(keyed.rpc) == len(chosen.keyed.rpc)
            keyed = replace(chosen.keyed, rpc=keyed.rpc) if is_alike else chosen.keyed
        if isinstance(chosen, Divergence):
            chosen = misses.beside_lacking(chosen, call, (one.step for one in self._unplayed.values()))
            return self._diagnosis.after_twins(chosen, self.twins or self._rivals)
        if DROPPED in chosen.step.end.masked:
            return misses.dropped(call, chosen.step)
        if why := objects.why_unrecorded(self.run, chosen.step):
            return misses.unrecorded(call, chosen.step, why)
        if chosen.step.size == 0 and (differing := _differing_id(chosen.keyed, keyed)):
            return misses.repointed(call, chosen.step, *differing)
        self._compare_headers(chosen.step, call)
        self._pairings.bind(chosen.keyed, keyed)
        if trial and (trial.uses or trial.drifted):
            self.likeness.accept(call, trial)
            self._note_twins_in_time(live, chosen, trial)
        if stateless or objects.has_uncompared(call):
            self.leniencies["object"] += 1
            self.uncompared_objects.append(chosen.step.seq)
        pause = self.places.played(chosen.step.seq)
        if is_statement(call.url):
            is_its_own = chosen.role is Role.STEP and len(self._all[chosen.keyed.key]) == 1
            self.pools.used(caller, connection, chosen.step, is_its_own=is_its_own)
        if self._unplayed.pop(chosen.step.seq, None):
            del self._waiting[keyed.key][chosen.step.seq]
            del self._waiting_with[keyed.key, chosen.keyed.slots][chosen.step.seq]
            if chosen.role is not Role.STEP:
                self._repeatable[chosen.step.seq] = chosen
        else:
            self.leniencies["repeat"] += 1
        self._last_played[keyed.key] = chosen
        likeness = (keyed.key, chosen.keyed.slots, chosen.keyed.credentials, self._callers.get(caller))
        match = Match(chosen, call, keyed, caller, connection, likeness, pause)
        # Which of a pool's connections sends a statement is chance.
        if not (is_statement(call.url) or chosen.step.seq in self._prompts.of):
            self._uncommitted.setdefault(likeness, []).append(match)
        return match

    def trade(self, match: Match, seq: int) -> None:
        """Gives a poll the message of a later, equal one, which then gets this one's."""
        old, match.recorded = match.recorded, self.steps[seq]
        key = old.keyed.key
        for steps in (self._unplayed, self._waiting[key], self._waiting_with[key, old.keyed.slots]):
            steps.pop(seq, None)
            in_order = sorted([*steps.items(), (old.step.seq, old)], key=itemgetter(0))
            steps.clear()
            steps.update(in_order)
        self.places.give_back(old.step.seq)

    def pair_twins(self, match: Match) -> list[Match]:
        """Give twins their steps by the order in which their connections opened. Returns them all."""
        twins = self._uncommitted.get(match.likeness, [])
        if match not in twins:
            return [match]
        first_answer = min((twin.step.head or twin.step.end).seq for twin in twins)
        twins = [twin for twin in twins if twin.step.seq < first_answer]
        steps = sorted(
            (twin.recorded for twin in twins), key=lambda r: (r.step.request.connection, r.step.seq)
        )
        for twin, recorded in zip(sorted(twins, key=lambda twin: twin.connection), steps, strict=True):
            twin.recorded = recorded
        return twins

    def commit(self, match: Match) -> Echo:
        """Makes a match final, just before the first byte of its answer goes out."""
        self.withdraw(match)
        if not is_statement(match.call.url):
            self._callers.setdefault(match.caller, match.recorded.caller)
        self._pairings.slots.serve(partial(response_text, self.run, match.step))
        if served := count_credentials(match.step.end.masked):
            self.placeholders += served
            self._masks.prepare_stand_ins(response_text(self.run, match.step))
        if match.step.is_duplex:
            self._duplexes[match] = Duplex(
                self.run, match.step, self._masks, self._slotter, self._pairings, self.likeness
            )
        return self.echo(match)

    def echo(self, match: Match) -> Echo:
        """The rewriter for a match's response. On a WebSocket it changes with each client message."""
        rpc = {old: new for old, (_, new) in zip(match.recorded.keyed.rpc, match.keyed.rpc, strict=True)}
        return Echo(self._live_values, self._duplexes[match].rpc if match in self._duplexes else rpc)

    def withdraw(self, match: Match) -> None:
        twins = self._uncommitted.get(match.likeness, [])
        if match in twins:
            twins.remove(match)
            if not twins:
                del self._uncommitted[match.likeness]

    def _compare_headers(self, step: Step, call: Call) -> None:
        recorded, live = (without(side.headers, "content-length") for side in (step.request, call))
        if recorded != live:
            credentials, changed = self._header_changes(step.request.url, recorded, live)
            self.leniencies["credential"] += credentials
            self.leniencies["header"] += len(changed)
            self.changed_headers.update(dict.fromkeys(changed))

    def _changes_in_headers(self, url: str, recorded: Headers, live: Headers) -> tuple[int, list[str]]:
        return self._pairings.credentials.learn(recorded, live), self._headers.others_changed(
            url, recorded, live
        )

    def _fits(self, recorded: Recorded, call: Call, keyed: Keyed) -> bool:
        """Whether a recorded step can answer a call, given that their keys are equal."""
        return not self._pairings.conflict(recorded.keyed, keyed) and is_acceptable(
            recorded.step, call.headers
        )

    def _key_unmasked(self, call: Call) -> Keyed | None:
        """A body that says what a recorded one does has nothing to mask, unless that is in a slot."""
        if not self._may_skip_masking:
            return None
        keyed = self._slotter.key(call)
        # A program whose requests need more than this would otherwise have each of them read twice.
        self._may_skip_masking = keyed.key in self._all and all(
            _UUID.fullmatch(one.value) and self._masks.is_plain(one.value) for one in keyed.slots
        )
        return keyed if self._may_skip_masking else None

    def _key(self, live: Live) -> Respelled:
        """The request in canonical form, and its key: a recorded one, if it can be respelled as that."""
        plain = Respelled(*self._slotter.take(live.call), Trial(0))
        if plain.keyed.key in self._all:
            return plain
        nearest = None
        alike = self._nearby.alike(live.call) if self.allowances.apply else ()
        for step in chain(self._nearby.on_endpoint(live.call), alike):
            if found := self.likeness.beside(live, step.request, self._stored(step)):
                # What is allowed beside one step is no evidence for another.
                keys = [self.steps[step.seq].keyed.key] if found.trial.uses else self._all
                if found.keyed.key in keys:
                    return found
                nearest = nearest or found
        return nearest if nearest and nearest.keyed.key not in self._all else plain

    def _by_another_time(self, live: Live, keyed: Keyed) -> Respelled | None:
        """A clock may happen to read as it did for another step: one that is used up, or is not yet due."""
        if not (self.allowances.apply and keyed.key in self._all):
            return None
        exact = next(iter(self._waiting[keyed.key]), inf)
        earlier = (one for one in self._unplayed.values() if one.role is Role.STEP)
        first = next(earlier, None)
        if not first or first.step.delivered.seq > exact or not mentions_time(live.call):
            return None
        due = (step for step in self._nearby.alike(live.call) if step.delivered.seq < exact)
        return next(filter(None, (self._respelled_as(live, step) for step in due)), None)

    def _past_drift(self, live: Live, keyed: Keyed) -> Respelled | Divergence | None:
        if keyed.key in self._all:
            return None
        near = self._nearby.on_endpoint(live.call) if self.allowances.has_workspace else ()
        found = (self.likeness.drifted(live, step.request, self._stored(step)) for step in near)
        return next(filter(None, found), None)

    def _respelled_as(self, live: Live, step: Step) -> Respelled | None:
        found = self.likeness.beside(live, step.request, self._stored(step))
        return found if found and found.keyed.key == self.steps[step.seq].keyed.key else None

    def _note_twins_in_time(self, live: Live, chosen: Recorded, trial: Trial) -> None:
        """Requests in flight together that differ only in their clock reads cannot be told apart either."""
        if any(use.kind == "clock_read" for use in trial.uses):
            for step in self._nearby.alike(live.call):
                if step.seq > chosen.step.delivered.seq:
                    break
                other = self.steps[step.seq]
                is_rival = other.keyed.key != chosen.keyed.key and not self._same_answer(chosen, other)
                if is_rival and self._respelled_as(live, step):
                    self.twins = self.twins or (chosen.step.seq, step.seq)
                    self.leniencies["twin"] += 1
                    break

    def _in_place(self, call: Call, keyed: Keyed, caller: str) -> Recorded | None:
        seq = self.places.choose(keyed.key, caller)
        return self.steps[seq] if seq and self._fits(self.steps[seq], call, keyed) else None

    def _among_transactions(self, call: Call, keyed: Keyed, caller: str, connection: int) -> Recorded | None:
        if not is_statement(call.url):
            return None
        equal = (one for one in self._waiting.get(keyed.key, {}).values() if caller in (one.caller, ANYONE))
        if not ((first := next(equal, None)) and (end := self.pools.end_of(first.step))):
            return None
        together = (first, *takewhile(lambda one: one.step.seq < end, equal))
        rivals = [
            one for one in together if one.keyed.slots == first.keyed.slots and self._fits(one, call, keyed)
        ]
        if len(rivals) < 2:
            return None
        if prompted := self._first_prompted(rivals):
            return prompted
        self._rivals = self._rivals or (rivals[0].step.seq, rivals[1].step.seq)
        if twin := next((one for one in rivals[1:] if not self._same_answer(first, one)), None):
            self.twins = self.twins or (first.step.seq, twin.step.seq)
            self.leniencies["twin"] += 1
        return self.steps[self.pools.likeliest([one.step for one in rivals], caller, connection).seq]

    def _choose(self, call: Call, keyed: Keyed, caller: str) -> Recorded | Divergence | None:
        fitting = self._fitting(call, keyed, caller)
        first = next(fitting, None)
        if first is None:
            return None
        twin, others = None, list(fitting)
        if others and (prompted := self._first_prompted([first, *others])):
            return prompted
        for other in others:
            if not self._same_answer(first, other):
                pairs = zip(other.keyed.slots, first.keyed.slots, strict=True)
                if any(old != new and TOKEN.fullmatch(old.value) for old, new in pairs):
                    return misses.ambiguous(call, [first.step, other.step])
                twin = other
                self.twins = self.twins or (first.step.seq, other.step.seq)
        self.leniencies["twin"] += twin is not None
        return first

    def _first_prompted(self, rivals: list[Recorded]) -> Recorded | None:
        """None unless each was made for a turn, and in answer to something else than the others."""
        prompts = {self._prompts.of.get(one.step.seq, 0): one for one in rivals}
        is_known = self.replies.steps and len(prompts) == len(rivals) and 0 not in prompts
        return prompts[min(prompts)] if is_known else None

    def _fitting(self, call: Call, keyed: Keyed, caller: str) -> Iterator[Recorded]:
        """Unplayed steps with this key whose slots can be bound, narrowed by whatever else is known.

        After the first, only those that were in flight together with it.
        """
        equal = self._waiting_with.get((keyed.key, keyed.slots), {}).values()
        waiting = self._waiting.get(keyed.key, {}).values()
        known = self._callers.get(caller)
        taken = set(self._callers.values())
        own = next((r.step.seq for r in waiting if r.caller == known), inf) if known is not None else inf

        def same_caller(recorded: Recorded) -> bool:
            # CI may use one dummy where the recording had several keys, so no earlier step is skipped.
            return recorded.caller == known or (recorded.caller not in taken and recorded.step.end.seq < own)

        # Credentials are outside the key, so they only ever choose between equals.
        for steps, by_caller in ((equal, True), (waiting, True), (equal, False), (waiting, False)):
            answered = None
            for recorded in steps:
                if answered is not None and recorded.step.seq > answered:
                    break
                if (not by_caller or same_caller(recorded)) and self._fits(recorded, call, keyed):
                    answered = answered or recorded.step.delivered.seq
                    yield recorded
            if answered is not None:
                return

    def _repeat(self, call: Call, keyed: Keyed) -> Recorded | None:
        repeatable = (one for one in reversed(self._all.get(keyed.key, [])) if one.role is not Role.STEP)
        return next((one for one in repeatable if self._fits(one, call, keyed)), None)

    def _same_answer(self, one: Recorded, other: Recorded) -> bool:
        def outline(recorded: Recorded) -> tuple[object, ...]:
            body = self.run.body(recorded.step.end.body)
            for place, slot in enumerate(recorded.keyed.slots):
                body = body.replace(slot.value.encode(), b"\0%d\0" % place)
            return recorded.step.head and recorded.step.head.status, recorded.step.end.how, body

        return outline(one) == outline(other)

    def _stored(self, step: Step) -> Call:
        return self._masks.stored(step.seq, Call.recorded(self.run, step.request))


def _caller(call: Call) -> str:
    """Who is asking, as far as masked credentials and a session id tell."""
    if is_statement(call.url):
        return caller_of(call.headers)
    body = call.body.decode("latin-1") if CREDENTIAL.encode() in call.body else ""
    text = " ".join([call.url, *(value for _, value in call.headers if CREDENTIAL in value), body])
    return " ".join([*sorted(set(_NUMBERED.findall(text))), header(call.headers, "mcp-session-id")])


def _differing_id(recorded: Keyed, live: Keyed) -> tuple[bytes, bytes] | None:
    pairs = zip(recorded.rpc, live.rpc, strict=True)
    return next(((old, new) for (name, old), (_, new) in pairs if name == "id" and old != new), None)
