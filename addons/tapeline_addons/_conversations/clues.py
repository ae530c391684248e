"""What one step shows of whose it is.

Values *enter* a service in its callers' requests and in its servers' answers. They *leave* it in its own
requests and in its replies. A value that entered by one step and left by another ties the two together.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tapeline_store._events import Event, Headers, header
from tapeline_store._run import Run, Step

from .._masking.names import is_session_cookie
from .._masking.tokens import CREDENTIAL
from .._masking.values import looks_random
from .._patterns import lazily
from .._protocols.databases import is_statement
from .._protocols.documents import documents, parse
from .._protocols.endpoints import Target
from .._protocols.statements import SUBSCRIPTION, TRANSACTION
from .._providers import read
from .._providers.reading import Reading, ToolCall, Traffic
from . import text
from .text import Leaf

#: Seconds since 1970, and a place in the run for events of the same instant.
type Moment = tuple[float, int]

_TRACE = lazily(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-")
_LONG_TOKEN = lazily(r"[A-Za-z0-9_-]{12,80}")
_ID = lazily(r"(?<!/)/[^/]*\d[^/]*")
_TIME = lazily(r"\d{4}-\d\d-\d\d[T ][\d:.]+|\b\d\d:\d\d:[\d.]+|\b1\d{9}[\d.]*")
#: Names for what a request belongs to, narrowest first. The last names a person, who may have several.
_SESSION_NAMES = [
    lazily(rf"(?i)(x-)?(mcp-)?({names})s?[-_]?(id|uuid|key)?")
    for names in ("conversation|conv|thread|chat|dialog|dialogue", "session|sid", "user|customer")
]
_NOBODY = frozenset({"default", "anonymous", "guest", "new", "none", "null", "undefined", "stream", "me"})
#: A long value is known by this many words at each of its ends, and a step by this many values.
_END_WORDS, _MOST_VALUES = 12, 64
#: A value shorter than this, such as a row's number, could be anything.
SHORT = 4
_LONGEST_ID = 100
_is_random = lru_cache(2**16)(looks_random)


def moment(run: Run, event: Event) -> Moment:
    return run.info.started.timestamp() + event.t, event.seq


class Clues:
    """One step's values, ids and history, and when it was open."""

    def __init__(self, run: Run, step: Step) -> None:
        self.run, self.step = run, step
        self.is_inbound = step.request.inbound
        self.program = run.info.program
        self.start, self.end = moment(run, step.request), moment(run, step.end)
        self.delivered = moment(run, step.delivered)
        self.trace = found[1] if (found := _TRACE.match(header(step.request.headers, "traceparent"))) else ""
        asked, answered = text.asked(run, step), text.answered(run, step)
        #: A model's answer, by keys that a later context which holds it has in `recalls`.
        self.answer_keys: list[str] = []
        self.recalls: list[str] = []
        #: It gives a model the results of the tools that it called.
        self.follows_up = False
        self.system = ""
        entering, leaving = (asked, answered) if self.is_inbound else (answered, asked)
        if reading := _model_call(run, step):
            entering, leaving = self._read(reading)
        else:
            self.asked_text = " ".join(leaf.text for leaf in asked)
        #: As phrases, each with the name of its field.
        self.entered = dict(_ends(entering[:_MOST_VALUES]))
        self.left = {phrase: leaf.name for leaf in leaving if (phrase := text.phrase(leaf.text))}
        #: As `text.searchable` gives them. Of a caller's request, only what was written as a sentence.
        self.entered_text = text.searchable(
            one.text for one in entering if self.is_inbound and " " in one.text
        )
        self.left_text = f" {' | '.join(self.left)} "
        #: Each with its field's name: the values that it asked with and that are too short to say much.
        self.short = {
            (one.name, phrase)
            for one in asked
            if not reading and 0 < len(phrase := text.phrase(one.text)) < SHORT
        }
        self.left_words = set(self.left_text.split())
        #: Whatever looks made up by a machine. A model's are no caller's and no database's.
        self.asked_ids, self.answered_ids = _ids(asked), _ids(answered)
        #: A statement's SQL or command.
        self.opening = asked[0].text if asked and is_statement(step.request.url) else ""
        manner = reading and (reading.model, bool(reading.system), reading.tools, *reading.params)
        #: The same for the calls that one line of a program makes.
        self.kind = step.request.method, _ID.sub("", step.request.url.partition("?")[0]), self.opening, manner
        self.is_model_call = bool(reading)
        #: Equal for two steps that differ in nothing but such ids and times.
        self.outline = _outline(step, [*asked, *(entering if reading else answered)])
        #: Each with the rank of its name in _SESSION_NAMES.
        self.sessions = set(self._sessions(asked, answered)) if self.is_inbound else set()

    @property
    def exact(self) -> tuple[str, ...]:
        """Equal for two steps that asked the same and were told the same."""
        request, end = self.step.request, self.step.end
        return request.method, request.url, request.body, end.how, end.body

    @property
    def ties(self) -> Iterator[object]:
        """The transaction or subscription that it is part of, or that it begins."""
        headers = (*self.step.request.headers, *self.step.end.trailers)
        for name in (TRANSACTION, SUBSCRIPTION) if is_statement(self.step.request.url) else ():
            if number := header(headers, name).partition(",")[0]:
                yield self.program, self.step.request.connection, name, number

    def _read(self, call: Reading) -> tuple[list[Leaf], list[Leaf]]:
        """Of a context, only what is new counts: its history may hold what another caller is saying now."""
        turns, self.system = call.turns, call.system
        last = max((at for at, turn in enumerate(turns) if turn.role == "assistant"), default=-1)
        first = last
        while first > 0 and turns[first - 1].role == "assistant":
            first -= 1
        users = [(at, turn.text) for at, turn in enumerate(turns) if turn.role == "user" and turn.text]
        self.asked_text = users[-1][1] if users else ""
        self.answer_keys = _keys(self.asked_text, call.text, call.calls, call.response_id)
        if last >= 0:
            before, said = [one for at, one in users if at < first][-1:], turns[first : last + 1]
            calls = [one for turn in said for one in turn.calls]
            self.recalls = _keys("".join(before), "".join(turn.text for turn in said), calls, "")
        self.recalls += _keys("", "", (), call.previous_id)
        self.follows_up = bool(turns) and any(turn.role == "tool" for turn in turns[last + 1 :])
        new = [call.system, *(turn.text for turn in turns[last + 1 :])]
        return list(text.leaves([call.text, [one.arguments for one in call.calls]])), list(text.leaves(new))

    def _sessions(self, asked: Sequence[Leaf], answered: Sequence[Leaf]) -> Iterator[tuple[int, str]]:
        request, head = self.step.request, self.step.head
        # The `id` in the reply to `POST /threads` is a thread's.
        made = Target.of(request.url).path.rstrip("/").rpartition("/")[2] if request.method == "POST" else ""
        ids = [Leaf(made, one.text) for one in answered if one.name == "id" and made.endswith("s")][:1]
        # A list that was only read may name anybody.
        times = Counter(one.name for one in set(answered))
        found = [*asked, *ids, *(one for one in answered if times[one.name] == 1)]
        headers = (*request.headers, *(head.headers if head else ()))
        for name, value in (*found, *headers, *_session_cookies(headers)):
            if len(value) <= _LONGEST_ID and " " not in value and value.lower() not in _NOBODY:
                # A placeholder's number means something only among the runs of one recorder.
                value = f"{value} {self.program}" if CREDENTIAL in value else value
                yield from (
                    (rank, value) for rank, names in enumerate(_SESSION_NAMES) if names.fullmatch(name)
                )


def _model_call(run: Run, step: Step) -> Reading | None:
    request = step.request
    if request.inbound or step.is_duplex or is_statement(request.url) or step.size > text.MOST_READ:
        return None
    target, body = Target.of(request.url), parse(run.body(request.body))
    found = read(Traffic(target.host, target.path, body, documents(run.body(step.end.body))))
    return found if found and found.type == "model_call" and found.operation != "embeddings" else None


def _keys(question: str, answer: str, calls: Sequence[ToolCall], response_id: str) -> list[str]:
    """A service may keep a question in other words than it asked it, so a long answer counts by itself."""
    said = text.words(answer)
    made = [(one.id, one.name, sorted(text.leaves(one.arguments))) for one in calls]
    keys: list[object] = [(text.words(question), said, made)] if said or made else []
    keys += [said] if len(said) >= _END_WORDS else []
    keys += [response_id] if response_id else []
    return [hashlib.sha256(repr(key).encode()).hexdigest()[:20] for key in keys]


def _ends(found: Iterable[Leaf]) -> Iterator[tuple[str, str]]:
    for leaf in found:
        if all_words := text.words(leaf.text):
            yield from (
                (" ".join(end), leaf.name) for end in (all_words[:_END_WORDS], all_words[-_END_WORDS:])
            )


def _ids(found: Iterable[Leaf]) -> set[str]:
    tokens = set(_LONG_TOKEN.findall(" ".join(leaf.text for leaf in found)))
    return {one for one in tokens if CREDENTIAL not in one and _is_random(one)}


def _outline(step: Step, found: Iterable[Leaf]) -> int:
    whole = _TIME.sub("", "\0".join(leaf.text for leaf in found))
    plain = _LONG_TOKEN.sub(lambda token: "" if _is_random(token[0]) else token[0], whole)
    return hash((step.request.method, Target.of(step.request.url)[:2], plain))


def _session_cookies(headers: Headers) -> Iterator[Leaf]:
    for name, value in headers:
        if name.lower() in ("cookie", "set-cookie"):
            pairs = (one.strip().partition("=") for one in value.split(";"))
            yield from (
                Leaf("session", cookie) for name, _, cookie in pairs if cookie and is_session_cookie(name)
            )
