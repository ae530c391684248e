"""Compares a service's replies with the recorded ones, by the keys and rules that requests are matched by."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from tapeline_store._events import Form, Headers, Message
from tapeline_store._run import Run, Step

from .._masking.tokens import PLACEHOLDER, RESERVED
from .._patterns import lazily
from .._protocols.call import Call
from .._protocols.endpoints import Target
from .._protocols.replies import Parts
from .._report.divergence import Change, Divergence
from . import misses
from .allowances import Trial
from .changes import around_changes
from .inbound import InboundRequests
from .likeness import Likeness, Live, Respelled
from .masks import Masks
from .pairings import Pairings
from .slots import Keyed, Slotter

#: Beside the status and `match.headers`.
REPLY_HEADERS = frozenset({"content-type", "location"})
#: A segment of a path that is some id. A rule for one caller's reply must hold for the next one's.
_ID_IN_A_PATH = lazily(r"(?<=/)(?!v\d+(?:/|\Z))[^/]*\d[^/]*")
_EMPTIED = lazily(rb'\A\Z|[:\[]\s*""|\A""\Z')


class _Part(NamedTuple):
    """A whole body, an event, a line or a message, and the event that brought the last of it."""

    seq: int
    data: bytes
    form: Form | None = None
    #: Masking may have left nothing of its text, and a service need not pass an empty piece on.
    may_be_emptied: bool = False


class Replies:
    """The inbound steps of one replay, and the comparison of all that the service says to them."""

    def __init__(
        self,
        run: Run,
        steps: Sequence[Step],
        requests: InboundRequests,
        masks: Masks,
        slotter: Slotter,
        pairings: Pairings,
        likeness: Likeness,
    ) -> None:
        self.run, self.steps, self.requests = run, steps, requests
        #: The steps that have not had all of their recorded reply.
        self.unanswered = {step.seq: step for step in steps}
        self.masks, self._slotter, self._pairings, self._likeness = masks, slotter, pairings, likeness

    def begin(self, step: Step) -> "Reply":
        """Call it as the request is sent. What a caller gave is not the service's to invent."""
        self._pairings.slots.serve(lambda: PLACEHOLDER.sub("", f"{step.request.url}\n{self._text(step)}"))
        return Reply(self, step)

    def compare(self, step: Step, seq: int, recorded: Call, live: Call) -> Divergence | None:
        """`seq` is the recorded event's."""
        stored, ours = self.masks.stored(seq, recorded), Live(live, self.masks.live(live), self._slotter)
        document, wanted = self._slotter.take(stored)
        found = Respelled(*self._slotter.take(ours.call), Trial(seq))
        if found.keyed.key != wanted.key:
            event = Message(seq=seq, t=0, step=step.seq, masked=step.end.masked)
            found = self._likeness.beside(ours, event, stored) or found
        if found.keyed.key != wanted.key:
            miss = misses.changed(
                ours.call, found.request, [(step, document)], self._slotter.rules, self.run.info
            )
            self._follow_anyway(wanted, found.keyed, miss)
            return None if self._likeness.plays_on(miss := _of_reply(step, miss)) else miss
        if conflict := self._pairings.conflict(wanted, found.keyed):
            return _of_reply(step, misses.conflicting(ours.call, step, conflict))
        self._pairings.bind(wanted, found.keyed)
        self._likeness.accept(ours.call, found.trial)
        self._take_credentials(wanted, found.keyed)
        return None

    def _follow_anyway(self, recorded: Keyed, live: Keyed, miss: Divergence) -> None:
        """A fork and a survey go on after a changed reply, and their next turn needs its session's id."""
        new = dict(live.slots)
        pairs = [(old, new[path]) for path, old in recorded.slots if path in new]
        pairs += ((one.recorded, one.live) for one in miss.suspects if self._likeness.surveyed is not None)
        for old, value in pairs:
            self._pairings.slots.live.setdefault(old, value)
        self._take_credentials(recorded, live)

    def _take_credentials(self, recorded: Keyed, live: Keyed) -> None:
        for old, new in zip(recorded.credentials, live.credentials, strict=False):
            if old.path == new.path:
                self.requests.issued(old.placeholder, self.masks.value_of(new.placeholder))

    def _text(self, step: Step) -> str:
        return self.run.body(step.request.body).decode(errors="replace")


class Reply:
    """Is given what the service says to one request. Each method returns the first difference, once."""

    def __init__(self, replies: Replies, step: Step) -> None:
        self._replies, self._step = replies, step
        parts = list(_recorded_parts(replies.run, step))
        self._expected = deque(_after_masking(parts) if step.end.masked else parts)
        self._url = reply_url(step)
        self._parts: Parts | None = None
        self._status = 0
        self._headers: Headers = ()
        self._has_differed = self._has_ended = False
        #: The service said more than the recorded caller stayed to hear.
        self.has_surplus = False

    @property
    def heard_until(self) -> float:
        """All of the step's recorded events before this seq have happened."""
        step = self._step
        if self._has_ended or (not step.head and step.end.how in ("left", "open")):
            return step.end.seq + 1
        if not self._parts:
            return step.seq
        needed = next((one for one in self._expected if not one.may_be_emptied), None)
        return needed.seq if needed else step.end.seq + (step.end.how in ("left", "open"))

    def head(self, status: int, headers: Headers) -> Divergence | None:
        self._parts, self._status, self._headers = Parts(headers), status, headers
        if not (recorded := self._step.head):
            return None if self._step.end.how != "reset" else self._differs("status", UNSET, status)
        self._replies.requests.take_cookies(recorded.headers, headers)
        if status != recorded.status:  # the body may say why, so the report waits for that
            return self._other_status(b"") if self._parts.is_stream or status == 101 else None
        return self._compare(recorded.seq, b"", b"", with_headers=True)

    def data(self, data: bytes) -> Divergence | None:
        assert self._parts
        return next(filter(None, [self.message(None, one) for one in self._parts.feed(data)]), None)

    def message(self, form: Form | None, data: bytes) -> Divergence | None:
        if (head := self._step.head) and head.status != self._status:
            return self._other_status(data)
        self._skip_emptied(unless=data)
        if not self._expected:
            self.has_surplus = self._step.end.how in ("left", "open")
            return None if self.has_surplus else self._differs("$", UNSET, self._masked(data))
        part = self._expected.popleft()
        if part.form != form:
            return self._differs("$", f"{part.form}: {_shown(part.data)}", f"{form}: {self._masked(data)}")
        return self._compare(part.seq, part.data, data)

    def end(self, *, is_whole: bool) -> Divergence | None:
        """`is_whole` is false if the connection broke."""
        step, found = self._step, None
        if (
            is_whole
            and self._parts
            and self._status != 101
            and (self._expected or step.end.how == "complete")
        ):
            found = next(filter(None, [self.message(None, one) for one in self._parts.rest()]), None)
        self._has_ended = True
        self._skip_emptied()
        if not is_whole and (self._expected or step.end.how == "complete" or (step.head and not self._parts)):
            return found or self._differs("ending", step.end.how, "reset")
        if is_whole and step.end.how == "reset":
            return found or self._differs("ending", "reset", "complete")
        return found or (
            self._differs("$", _shown(self._expected[0].data), UNSET) if self._expected else None
        )

    def _skip_emptied(self, unless: bytes | None = None) -> None:
        while (
            self._expected
            and self._expected[0].may_be_emptied
            and not (unless is not None and _EMPTIED.search(unless))
        ):
            self._expected.popleft()

    def _compare(self, seq: int, old: bytes, new: bytes, *, with_headers: bool = False) -> Divergence | None:
        assert self._step.head
        method, url = self._step.request.method, self._url
        sides = ((self._step.head.headers, old), (self._headers, new))
        recorded, live = (Call(method, url, headers if with_headers else (), body) for headers, body in sides)
        return self._once(self._replies.compare(self._step, seq, recorded, live))

    def _other_status(self, body: bytes) -> Divergence | None:
        assert self._step.head
        texts = around_changes(_shown(self._expected[0].data) if self._expected else "", self._masked(body))
        if not (miss := self._differs("status", self._step.head.status, self._status)):
            return None
        names = list(self._replies.requests.unsupplied.get(self._step.seq, ()))
        hint = (
            f"The request's {names[0]} was masked, so a placeholder was sent. Give a value that the service "
            f'takes in tapeline.toml: [inbound.credentials] {names[0]} = "$VARIABLE"'
            if names and self._status >= 400
            else None
        )
        return replace(
            miss, changes=(*miss.changes, Change(path="$", recorded=texts[0], live=texts[1])), hint=hint
        )

    def _differs(self, path: str, recorded: object, live: object) -> Divergence | None:
        change, request = Change(path=path, recorded=recorded, live=live), self._step.request
        return self._once(
            _of_reply(self._step, misses.differing(Call(request.method, request.url), self._step, change))
        )

    def _masked(self, data: bytes) -> str:
        return _shown(self._replies.masks.live(Call.message(self._url, data)).body)

    def _once(self, miss: Divergence | None) -> Divergence | None:
        is_news, self._has_differed = not self._has_differed, self._has_differed or bool(miss)
        return miss if is_news else None


def reply_url(step: Step) -> str:
    """The endpoint under which slot rules know an inbound step's reply."""
    target = Target.of(step.request.url)
    return f"http://{target.host}:{target.port}{without_ids(target.path)}"


def without_ids(path: str) -> str:
    return _ID_IN_A_PATH.sub("*", path)


def _recorded_parts(run: Run, step: Step) -> Iterator[_Part]:
    if not step.head:
        return
    parts = Parts(step.head.headers)
    for chunk, data in zip(step.chunks, run.chunks(step), strict=True):
        yield from (
            [_Part(chunk.seq, data, chunk.form)]
            if step.is_duplex
            else (_Part(chunk.seq, one) for one in parts.feed(data))
        )
    if step.end.how == "complete" and not step.is_duplex:
        yield from (_Part(step.end.seq, one) for one in parts.rest())


def _after_masking(parts: Sequence[_Part]) -> Iterator[_Part]:
    """A value that was masked in a stream stands in the piece where it began, and is gone from the next."""
    follows_mask = False
    for part in parts:
        is_emptied = follows_mask and bool(_EMPTIED.search(part.data))
        follows_mask = is_emptied or bool(RESERVED.search(part.data.decode(errors="replace")))
        yield part._replace(may_be_emptied=is_emptied)


def _of_reply(step: Step, miss: Divergence) -> Divergence:
    message = f"the reply to {miss.message.replace(miss.url, step.request.url, 1)}"
    return replace(miss, url=step.request.url, message=message, is_reply=True)


def _shown(data: bytes) -> str:
    return data[:400].decode(errors="replace")
