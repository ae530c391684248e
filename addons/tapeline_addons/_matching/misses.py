"""Words for each way in which a request can miss."""

import json
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from tapeline_store._events import Message, header
from tapeline_store._run import RunInfo, Step

from .._profiles.builtin import CACHED_DOWNLOADS
from .._protocols import jsonrpc
from .._protocols.call import Call
from .._protocols.databases import is_statement, statement, title
from .._protocols.documents import parse
from .._protocols.endpoints import Endpoints, Target, bracketed, is_loopback
from .._protocols.local import HOST
from .._providers import read
from .._providers.reading import Traffic
from .._report.divergence import Change, Divergence, DivergenceKind
from .._settings import SlotRule
from .._text.hunks import visible
from .bindings import Conflict
from .changes import describe, differences, distance
from .document import Document, canonical
from .proposals import propose

_MOST_CHANGES = 10
_MOST_PROPOSED = 200


def changed(
    call: Call,
    live: Document,
    candidates: Iterable[tuple[Step | Message, Document]],
    rules: Collection[SlotRule],
    info: RunInfo,
) -> Divergence:
    """Against the candidate that differs least. Of equals, the earliest. `rules` are those in force."""
    compared = ((step, old, list(islice(differences(old, live), 1000))) for step, old in candidates)
    step, recorded, found = min(compared, key=lambda one: distance(one[2]))
    proposals = propose(recorded, found[:_MOST_PROPOSED], rules, info)
    changes = tuple(
        replace(describe(difference), suspects=suspects, slot=suspects[0].slot if is_safe else None)
        for difference, (suspects, is_safe) in zip(found[:_MOST_CHANGES], proposals, strict=False)
    )
    more = f" (and in {len(found) - 1} more)" if len(found) > 1 else ""
    where = f" at {_summary(changes[0])}{more}" if changes else ""
    slots = dict.fromkeys(suspect.slot for proposal in proposals for suspect in proposal.suspects)
    offered = bool(changes) and len(found) == len(proposals) and all(one.is_safe for one in proposals)
    miss = _miss(
        "changed",
        call,
        f"differs from step {step.seq}{where}",
        step=step.seq,
        changes=changes,
        rule="\n".join(map(slot_toml, slots)) if offered else None,
    )
    if len(found) == len(proposals) and all(one.suspects for one in proposals):
        return replace(miss, suspects=tuple(suspect for one in proposals for suspect in one.suspects))
    return miss


def differing(call: Call, step: Step, change: Change, hint: str | None = None) -> Divergence:
    message = f"differs from step {step.seq} at {_summary(change)}"
    return _miss("changed", call, message, step=step.seq, changes=(change,), hint=hint)


def conflicting(call: Call, step: Step, conflict: Conflict) -> Divergence:
    change = Change(path=conflict.path, recorded=conflict.recorded, live=conflict.live)
    message = f"differs from step {step.seq} at {_summary(change)}: {conflict.reason}"
    hint = f"It cannot stand for the recorded value: {conflict.reason}."
    return _miss("changed", call, message, step=step.seq, changes=(change,), hint=hint)


def unacceptable(call: Call, step: Step) -> Divergence:
    recorded, live = (header(headers, "accept") for headers in (step.request.headers, call.headers))
    change = Change(path="header.accept", recorded=recorded or msgspec.UNSET, live=live)
    return differing(
        call, step, change, "The recorded answer is of a type that this request does not accept."
    )


def repointed(call: Call, step: Step, recorded: bytes, live: bytes) -> Divergence:
    change = Change(path="$.id", recorded=msgspec.Raw(recorded), live=msgspec.Raw(live))
    hint = "Its answer came on another stream, where the recorded id cannot be replaced."
    return differing(call, step, change, hint)


def ambiguous(call: Call, steps: Sequence[Step]) -> Divergence:
    listed = " or ".join(str(step.seq) for step in steps)
    message = f"could be step {listed}, which differ only in masked values and got different answers"
    hint = "Set TAPELINE_MASK_KEY to the key that the run was recorded with."
    return _miss("ambiguous", call, message, step=steps[0].seq, hint=hint)


def naming_callers(step: Step) -> str:
    if is_statement(step.request.url):
        return "Tell the callers apart with application_name or CLIENT SETNAME, and record again."
    return (
        "In later recordings, --inbound for a service or an X-Tapeline-Agent header tells the callers apart."
    )


def in_another_transaction(call: Call, step: Step) -> Divergence:
    message = f"was recorded as step {step.seq}, but not in this transaction"
    return _miss("changed", call, message, step=step.seq)


def overtaken(call: Call, step: Step, by: int) -> Divergence:
    message = f"is step {step.seq}, and was sent after step {by}. When recorded it was sent before"
    hint = "The server might have answered the two otherwise in this order."
    return _miss("changed", call, message, step=step.seq, hint=hint)


def polled_in_vain(call: Call, step: Step) -> Divergence:
    message = f"is still sent, long after the recording's polls, such as step {step.seq}, have ended"
    return _miss("used_up", call, message, step=step.seq)


def one_message_too_many(call: Call, step: Step) -> Divergence:
    return _miss("used_up", call, f"is one more than step {step.seq} recorded", step=step.seq)


def dropped(call: Call, step: Step) -> Divergence:
    message = f"is step {step.seq}, whose answer could not be inspected and was dropped"
    return _miss(
        "never_recorded", call, message, step=step.seq, hint='Record with mask.uninspected = "keep".'
    )


def unrecorded(call: Call, step: Step, why: str) -> Divergence:
    return _miss(
        "never_recorded", call, f"is step {step.seq}, which cannot be replayed: {why}", step=step.seq
    )


def beside_lacking(miss: Divergence, call: Call, unplayed: Iterable[Step]) -> Divergence:
    """No request can match a step that was imported without its request's body, so a miss may be that one."""
    lacking = (one for one in unplayed if one.request.lacks and one.request.method == call.method)
    step = next((one for one in lacking if Target.of(one.request.url) == Target.of(call.url)), None)
    if step is None:
        return miss
    why = f"step {step.seq}, which cannot be replayed: in the file that it was imported from, {step.lacks}"
    if miss.step == step.seq:
        return _miss("never_recorded", call, f"may be {why}", step=step.seq)
    return replace(miss, message=f"{miss.message}. It may be {why}")


def used_up(call: Call, step: Step, times: int) -> Divergence:
    message = (
        f"was recorded {'once' if times == 1 else f'{times} times'}, last as step {step.seq}, and is used up"
    )
    # A write or a model call that is made once more is a change in what the program does.
    rule = _endpoint_toml("repeat", call) if call.method in ("GET", "HEAD") else None
    return _miss("used_up", call, message, step=step.seq, rule=rule)


def never_recorded(call: Call, unplayed: Iterable[Step], *, is_known_host: bool) -> Divergence:
    target = Target.of(call.url)
    hint = next(
        (
            f"A library downloads this file when its cache is cold: {remedy}, or record with a cold cache."
            for pattern, remedy in CACHED_DOWNLOADS.items()
            if Endpoints([pattern]).match(call.method, target)
        ),
        None,
    )
    if hint:
        return _miss("never_recorded", call, f"was never recorded. {hint.rstrip('.')}")
    for step in unplayed:
        other = Target.of(step.request.url)
        if other.path == target.path and other[:2] != target[:2]:
            hint = f"Step {step.seq} has this path on {other.host}:{other.port}. Use the recorded address"
            hint += ", even if nothing listens there." if is_loopback(other.host) else "."
            break
    # Telemetry goes to a server of its own, and is no call to a model or a tool.
    is_work = (
        is_known_host or target.host == HOST or read(Traffic(target.host, target.path, parse(call.body), []))
    )
    may_be_telemetry = call.method in ("GET", "POST") and not (
        hint or is_work or jsonrpc.is_mentioned(call.body)
    )
    rule = _endpoint_toml("background", call) if may_be_telemetry else None
    return _miss("never_recorded", call, "was never recorded", rule=rule, hint=hint)


def slot_toml(slot: SlotRule) -> str:
    fields = msgspec.to_builtins(slot).items()
    return "[[match.slots]]\n" + "".join(f"{name} = {_toml_string(value)}\n" for name, value in fields)


def _endpoint_toml(setting: str, call: Call) -> str:
    target = Target.of(call.url)
    return endpoint_rule(setting, f"{call.method} {bracketed(target.host)}{target.path}")


def endpoint_rule(setting: str, endpoint: str) -> str:
    return f"[match]\n{setting} = [{_toml_string(endpoint)}]\n"


def _toml_string(text: str | Sequence[str]) -> str:
    if not isinstance(text, str):
        return f"[{', '.join(map(_toml_string, text))}]"
    literal = ("\\" in text or '"' in text) and "'" not in text and text.isprintable()
    return f"'{text}'" if literal else json.dumps(text, ensure_ascii=False)


def shown(value: object) -> str:
    return "nothing" if value is msgspec.UNSET else visible(canonical(value).decode())


def _summary(change: Change) -> str:
    return f"{change.path}: recorded {shown(change.recorded)}, live {shown(change.live)}"


def _miss(
    kind: DivergenceKind,
    call: Call,
    message: str,
    *,
    step: int | None = None,
    changes: tuple[Change, ...] = (),
    rule: str | None = None,
    hint: str | None = None,
) -> Divergence:
    message = f"{title(call)} {message}"
    return Divergence(
        kind=kind,
        method=call.method,
        url=call.url,
        message=message,
        step=step,
        changes=changes,
        rule=rule,
        hint=hint,
        statement=statement(call),
    )
