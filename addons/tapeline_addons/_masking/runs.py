"""Masking over a whole run: one that came from elsewhere, or was recorded under older rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from tapeline_store._events import Chunk, End, Head, Headers, Message, Request, header
from tapeline_store._log import MemoryLog
from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._protocols.call import Call
from .._settings import MaskSettings
from .._text.rewriter import rewrite
from .._text.rules import Detector, Hit, Rules
from .command import mask_command
from .masker import Masker
from .responses import MaskedBody
from .rules import DROPPED, SENSITIVE, UNINSPECTED, Keeper
from .tokens import SCHEME, TOKEN, fingerprint

_MOST_UNREAD = 4 * 2**20
_TOKEN = lazily(TOKEN.pattern.encode())
#: RE2 cannot look ahead or behind.
_TOKEN_SIGN = re.sub(rb"\(\?<?![^)]*\)", b"", _TOKEN.pattern)


def masked_counts(run: Run) -> Counter[str]:
    counts: Counter[str] = Counter()
    for event in run.events:
        counts.update({} if isinstance(event, Chunk) else event.masked)
    return counts


def masked_in(step: Step) -> Counter[str]:
    counts: Counter[str] = Counter()
    for event in (step.request, step.head, *step.messages, step.end):
        if event and event.masked:
            counts.update(event.masked)
    return counts


def count_tokens(counts: Mapping[str, int]) -> int:
    return sum(counts.get(kind, 0) for kind in SENSITIVE)


def count_credentials(counts: Mapping[str, int]) -> int:
    return sum(number for kind, number in counts.items() if kind not in (*SENSITIVE, UNINSPECTED, DROPPED))


def scheme_after(run: Run) -> int:
    """For a run that is made from this one, and inherits its tokens."""
    return run.info.mask_scheme if count_tokens(masked_counts(run)) else SCHEME


def mask_run(
    run: Run,
    settings: MaskSettings,
    key: bytes = b"",
    keeper: Keeper | None = None,
    attachments: Callable[[Run, Masker], Mapping[str, bytes]] = lambda *_: {},
) -> Run:
    """`attachments` gives the run's, masked."""
    before = masked_counts(run)
    scheme = scheme_after(run)
    # New credentials are numbered clear of the run's own.
    first_number = before.total() + len(run.info.command) * bool(before) + 1
    masker = Masker(settings, key, first_number=first_number, keeper=keeper, scheme=scheme)
    # First, so that a credential on the command line is known when it turns up in the traffic.
    command = mask_command(masker, run.info.command)
    attachments(run, masker)  # likewise
    log = MemoryLog()
    chunks = {step.seq: run.chunks(step) for step in run.steps}
    bodies: dict[int, MaskedBody] = {}
    for event in run.events:
        match event:
            case Request():
                with masker.counting(Counter()) as counts:
                    call = masker.call(Call.recorded(run, event))
                log.append(
                    replace(event, url=call.url, headers=call.headers, masked=_sum(event, counts)), call.body
                )
            case Head():
                opaque = run.by_seq[event.step].end.opaque
                bodies[event.step] = MaskedBody(masker, log, event.headers, opaque=opaque)
                with masker.counting(Counter()) as counts:
                    headers = masker.headers(event.headers)
                log.append(replace(event, headers=headers, masked=_sum(event, counts)))
            case Chunk():
                log.append(event)
                (open_body := bodies[event.step]).add(event, next(chunks[event.step]))
                if open_body.unread > _MOST_UNREAD:
                    open_body.clear()
            case Message():
                with masker.counting(Counter()) as counts:
                    call = masker.call(Call.message(run.by_seq[event.step].request.url, run.body(event.body)))
                log.append(replace(event, masked=_sum(event, counts)), call.body)
            case End():
                body = bodies.pop(event.step, None)
                end = replace(
                    event,
                    detail=masker.text(event.detail),
                    trailers=masker.headers(event.trailers),
                    masked=_sum(event, body.finish() if body else {}),
                )
                if body and body.changed:
                    log.append(replace(end, wire_sizes=()))
                else:
                    log.append(end, run.body(event.wire))
    masked = log.run(replace(run.info, command=mask_command(masker, command)), attachments(run, masker))
    if count_tokens(masked_counts(masked)) > count_tokens(before):
        # With tokens from two keys in it, neither key can verify the run.
        one_key = key and (not count_tokens(before) or run.info.mask_key == fingerprint(key))
        masked.info = replace(masked.info, mask_key=fingerprint(key) if one_key else "", mask_scheme=scheme)
    return masked


def _sum(event: Request | Head | Message | End, more: Mapping[str, int]) -> dict[str, int]:
    counts = Counter(event.masked) + Counter(more)
    return {kind: 1 if kind in (UNINSPECTED, DROPPED) else number for kind, number in counts.items()}


def tokens_in(run: Run) -> set[str]:
    collector = _Collector()
    for step in run.steps:
        collector.add(step.request.url, step.request.headers, run.body(step.request.body))
        if step.is_duplex:
            for data in (*run.chunks(step), *(run.body(message.body) for message in step.messages)):
                collector.add("", (), data)
        elif step.head:
            collector.add("", step.head.headers, run.body(step.end.body))
    return collector.tokens


def _token_at(text: bytes, at: int) -> Iterator[Hit]:
    if found := _TOKEN.match(text, at):
        yield Hit(*found.span(), "token")


class _Collector(Rules):
    """Finds tokens under any escapes and in any framing, by rewriting each to itself."""

    def __init__(self) -> None:
        super().__init__([Detector(_TOKEN_SIGN, _token_at)])
        self.tokens: set[str] = set()

    def add(self, url: str, headers: Headers, body: bytes) -> None:
        rewrite(["\n".join([url, *(value for _, value in headers)]).encode()], self, "text/plain")
        rewrite([body], self, header(headers, "content-type"))

    def replacement(self, kind: str, value: str) -> str:
        self.tokens.add(value)
        return value
