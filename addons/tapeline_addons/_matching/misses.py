"""Words for each way in which a request can miss."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice

import msgspec

from tapeline_store._events import Message
from tapeline_store._run import Step

from .._call import Call
from .._divergence import Change, Divergence, Kind
from .._endpoints import Endpoints, Target, bracketed, is_loopback
from .._settings import SlotRule
from .bindings import Conflict
from .builtin import CACHED_DOWNLOADS
from .changes import describe, differences
from .document import Document, canonical

_MOST_CHANGES = 10


def changed(call: Call, live: Document, candidates: Iterable[tuple[Step | Message, Document]]) -> Divergence:
    """Against the candidate that differs least. Of equals, the earliest."""
    compared = ((step, list(islice(differences(recorded, live), 1000))) for step, recorded in candidates)
    step, found = min(compared, key=lambda pair: len(pair[1]))
    changes = tuple(describe(*difference) for difference in found[:_MOST_CHANGES])
    more = f" (and in {len(found) - 1} more)" if len(found) > 1 else ""
    where = f" at {_summary(changes[0])}{more}" if changes else ""
    slots = list(dict.fromkeys(change.slot for change in changes))
    whole = bool(changes) and len(found) == len(changes) and None not in slots
    return _miss(
        "changed",
        call,
        f"differs from step {step.seq}{where}",
        step=step.seq,
        changes=changes,
        rule="\n".join(slot_toml(slot) for slot in slots if slot) if whole else None,
    )


def conflicting(call: Call, step: Step, conflict: Conflict) -> Divergence:
    change = Change(path=conflict.path, recorded=conflict.recorded, live=conflict.live)
    message = f"differs from step {step.seq} at {_summary(change)}: {conflict.reason}"
    hint = f'Its slot cannot take it: {conflict.reason}. If it does not matter, use scope = "ignored".'
    return _miss("changed", call, message, step=step.seq, changes=(change,), hint=hint)


def repointed(call: Call, step: Step, recorded: bytes, live: bytes) -> Divergence:
    change = Change(path="$.id", recorded=msgspec.Raw(recorded), live=msgspec.Raw(live))
    message = f"differs from step {step.seq} at {_summary(change)}"
    hint = "Its answer came on another stream, where the recorded id cannot be replaced."
    return _miss("changed", call, message, step=step.seq, changes=(change,), hint=hint)


def ambiguous(call: Call, steps: Sequence[Step], lacks_key: bool) -> Divergence:
    listed = " or ".join(str(step.seq) for step in steps)
    message = f"could be step {listed}, which differ only in slot values and got different answers"
    hint = "Send an X-Tapeline-Agent header that tells the callers apart, and record again."
    hint = f"If they differ in masked values, set TAPELINE_MASK_KEY. If not: {hint}" if lacks_key else hint
    return _miss("ambiguous", call, message, step=steps[0].seq, hint=hint)


def one_message_too_many(call: Call, step: Step) -> Divergence:
    return _miss("used_up", call, f"is one more than step {step.seq} recorded", step=step.seq)


def dropped(call: Call, step: Step) -> Divergence:
    message = f"is step {step.seq}, whose answer could not be inspected and was dropped"
    return _miss(
        "never_recorded", call, message, step=step.seq, hint='Record with mask.uninspected = "keep".'
    )


def used_up(call: Call, step: Step, times: int) -> Divergence:
    message = (
        f"was recorded {'once' if times == 1 else f'{times} times'}, last as step {step.seq}, and is used up"
    )
    return _miss("used_up", call, message, step=step.seq, rule=_endpoint_toml("repeat", call))


def never_recorded(call: Call, recorded: Iterable[Step]) -> Divergence:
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
    for step in recorded:
        other = Target.of(step.request.url)
        if other.path == target.path and other[:2] != target[:2]:
            hint = f"Step {step.seq} has this path on {other.host}:{other.port}. Use the recorded address"
            hint += ", even if nothing listens there." if is_loopback(other.host) else "."
            break
    return _miss(
        "never_recorded", call, "was never recorded", rule=_endpoint_toml("background", call), hint=hint
    )


def slot_toml(slot: SlotRule) -> str:
    fields = msgspec.to_builtins(slot).items()
    return "[[match.slots]]\n" + "".join(f"{name} = {_toml_string(value)}\n" for name, value in fields)


def _endpoint_toml(setting: str, call: Call) -> str:
    target = Target.of(call.url)
    return endpoint_rule(setting, f"{call.method} {bracketed(target.host)}{target.path}")


def endpoint_rule(setting: str, endpoint: str) -> str:
    return f"[match]\n{setting} = [{_toml_string(endpoint)}]\n"


def _toml_string(text: str) -> str:
    literal = ("\\" in text or '"' in text) and "'" not in text and text.isprintable()
    return f"'{text}'" if literal else json.dumps(text, ensure_ascii=False)


def shown(value: object) -> str:
    return "nothing" if value is msgspec.UNSET else canonical(value).decode()


def _summary(change: Change) -> str:
    return f"{change.path}: recorded {shown(change.recorded)}, live {shown(change.live)}"


def _miss(
    kind: Kind,
    call: Call,
    message: str,
    *,
    step: int | None = None,
    changes: tuple[Change, ...] = (),
    rule: str | None = None,
    hint: str | None = None,
) -> Divergence:
    message = f"{call.method} {call.url} {message}"
    return Divergence(
        kind=kind,
        method=call.method,
        url=call.url,
        message=message,
        step=step,
        changes=changes,
        rule=rule,
        hint=hint,
    )
