"""Sorts the steps of some runs into conversations. Nothing of this is stored: the log is the only truth."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf

from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._protocols import databases
from . import text
from .chains import chains
from .clues import Clues
from .evidence import Evidence
from .placement import Placement
from .sessions import Sessions

#: A request for a token that is the service's own, and no caller's.
_OWN_TOKEN = lazily(
    rb'(?:\A|&|\A\s*\{[^{]*")'
    rb'(?:grant_type(?:=|"\s*:\s*")(?:client_credentials|[\w%:-]*jwt-bearer)|Action=AssumeRole)'
)
_LONGEST_TOKEN = 2**14
#: With no inbound steps, a value that is quoted this many seconds later still joins two steps.
_QUOTED_WITHIN = 60


@dataclass(eq=False)
class Conversation:
    """One caller's requests, and the calls that the service made for them."""

    #: In order of their start.
    steps: list[Clues] = field(default_factory=list)

    @property
    def turns(self) -> list[Clues]:
        return [one for one in self.steps if one.is_inbound]

    @property
    def span(self) -> tuple[float, float]:
        return self.steps[0].start[0], max(one.end[0] for one in self.steps)

    @property
    def opening(self) -> str:
        """The first sentence that its first step sent, or else its first value, or that step's URL."""
        first = self.steps[0]
        sent = [leaf.text for leaf in text.asked(first.run, first.step)]
        texts = [first.asked_text] if first.is_model_call else sent
        said = next((one for one in texts if " " in one), texts[0] if texts else "")
        request = first.step.request
        return said[:200] if request.body and said else f"{request.method} {request.url}"[:200]


def is_of_a_service(run: Run) -> bool:
    """A quiet part of a service's run may have had no caller."""
    return run.is_service or run.info.named_by == "service"


def clues_of(run: Run, is_background: Callable[[Run, Step], bool]) -> list[Clues]:
    return [Clues(run, step) for step in run.steps if not is_background(run, step)]


def lasting_clues(origin: Run, is_background: Callable[[Run, Step], bool]) -> list[Clues]:
    """Of the run in which a service started: the steps whose answers it may still hold, days later."""
    steps = [step for step in origin.steps if not is_background(origin, step)]
    first = next((step.seq for step in steps if step.request.inbound), inf)

    def lasts(step: Step) -> bool:
        if databases.is_statement(step.request.url):
            return databases.upkeep_of(origin, step) == "look_up"
        return _asks_for_own_token(origin, step)

    return [Clues(origin, step) for step in steps if step.seq < first or lasts(step)]


def index_words(run: Run) -> set[str]:
    """Every word that `--grep` could find in the run, and that `Grouping.keys` could."""
    found: set[str] = set()
    for step in run.steps:
        found.update(text.all_text(run, step).split())
        if not (step.request.inbound or databases.is_statement(step.request.url)):
            clues = Clues(run, step)
            found.update(clues.answer_keys, clues.recalls)
    return found


class Grouping:
    """The conversations among some steps, and the steps that are in none."""

    def __init__(self, steps: Iterable[Clues], runs: Iterable[str] = ()) -> None:
        """`runs` are the ids of further runs, which are known to have no step that matters here."""
        self.steps = every = sorted(steps, key=lambda one: one.start)
        served = {one.program for one in every if is_of_a_service(one.run)}
        called = {one.program: one.start for one in reversed(every) if one.is_inbound}
        #: What a service asks for a connection's sake, or for its own: a replay may need it at any time.
        self.upkeep = _upkeep(every)
        common = set(self.upkeep)
        firsts = (one for one in every if one.program in served and not one.run.info.origin)
        #: What else it asked before its first caller came.
        self.start_up = [
            one for one in firsts if one.start < called.get(one.program, one.end) and one not in common
        ]
        common.update(self.start_up)
        rest = [one for one in every if one not in common]
        evidence, read = Evidence(rest), {*runs, *(one.run.info.id for one in every)}
        sessions = Sessions([one for one in rest if one.is_inbound])
        self.placement = Placement([one for one in rest if one.program in served], evidence, sessions, read)
        for step, turn in self.placement.turn_of.items():
            sessions.join(turn, step)
        unserved = [one for one in rest if one.program not in served]
        _join_calls(unserved, evidence, sessions)
        placed = {*unserved, *self.placement.turn_of, *(one for one in rest if one.is_inbound)}
        _join_turns([one for one in rest if one in placed], placed, evidence, sessions)
        # A job on a timer may have had its first round by then, and have read anybody's data.
        jobs = {(one.kind, one.exact) for one in self.placement.unprompted}
        kinds = Counter(kind for kind, _ in jobs)
        early = [one for one in self.start_up if kinds[one.kind] > ((one.kind, one.exact) in jobs)]
        self.start_up = [one for one in self.start_up if one not in early]
        self.unplaced = early + [one for one in rest if one not in placed]
        self._evidence = evidence
        self.conversation_of: dict[Clues, Conversation] = {}
        for step in (one for one in rest if one in placed):
            conversation = self.conversation_of.setdefault(sessions.of(step), Conversation())
            conversation.steps.append(step)
            self.conversation_of[step] = conversation

    def keys(self, conversation: Conversation) -> set[tuple[str, ...]]:
        """A run that holds more of the conversation has all of one of these among its `index_words`."""
        named = [(rank, value) for turn in conversation.turns for rank, value in turn.sessions]
        names = {value.partition(" ")[0] for rank, value in named if rank == min(named)[0]}
        for step in () if names else conversation.steps:
            givers = self._evidence.givers
            names.update(key for key in (*step.answer_keys, *step.recalls) if len(givers.get(key, ())) < 2)
            names |= step.asked_ids | step.answered_ids if step.is_inbound else set()
        return {tuple(text.words(name)) for name in names | {one.trace for one in conversation.steps}} - {()}

    @property
    def conversations(self) -> list[Conversation]:
        return sorted(set(self.conversation_of.values()), key=lambda one: one.steps[0].start)


def _upkeep(steps: Sequence[Clues]) -> list[Clues]:
    kinds = {one: databases.upkeep_of(one.run, one.step) for one in steps}
    # A setting that takes several values, such as a tenant, is some caller's.
    values = Counter(
        opening for opening, _ in {(one.opening, one.exact) for one in steps if kinds[one] == "setting"}
    )
    return [
        one
        for one in steps
        if kinds[one] == "look_up"
        or (kinds[one] == "setting" and values[one.opening] == 1)
        or _asks_for_own_token(one.run, one.step)
    ]


def _asks_for_own_token(run: Run, step: Step) -> bool:
    request = step.request
    is_candidate = request.method == "POST" and not request.inbound and step.size < _LONGEST_TOKEN
    return is_candidate and bool(_OWN_TOKEN.search(run.body(request.body)[:_LONGEST_TOKEN]))


def _join_turns(steps: Sequence[Clues], placed: set[Clues], evidence: Evidence, sessions: Sessions) -> None:
    """By a history that goes on, and by an id that a reply gave and the caller sends back."""
    given: dict[str, Clues] = {}
    for step in steps:
        for key in step.recalls:
            if len(givers := evidence.givers.get(key, [])) == 1 and givers[0] in placed:
                sessions.join(givers[0], step)
        if step.is_inbound:
            for made_up in step.asked_ids & given.keys():
                sessions.join(given[made_up], step)
            if step.step.request.method != "GET":  # which only shows what is there for all
                given |= {one: step for one in step.answered_ids - given.keys() if one in evidence.invented}


def _join_calls(steps: Sequence[Clues], evidence: Evidence, sessions: Sessions) -> None:
    """With no turns to go by, only what is unique joins two steps."""
    for first, *others in chains(steps, evidence):
        for other in others:
            sessions.join(first, other)
    by_word: dict[str, list[tuple[str, Clues]]] = {}
    firsts: dict[str, Clues] = {}
    for step in steps:
        if step.run.info.named_by == "trace":
            sessions.join(firsts.setdefault(step.run.info.name, step), step)
        for word in step.left_words & by_word.keys():
            for value, source in by_word[word]:
                is_soon = 0 <= step.start[0] - source.delivered[0] < _QUOTED_WITHIN
                if is_soon and (value in step.left or (len(value) > 3 and f" {value} " in step.left_text)):
                    sessions.join(source, step)
        for value in filter(evidence.is_unique, step.entered):
            by_word.setdefault(max(value.split(), key=len), []).append((value, step))
