"""A local step's arguments that are objects of the program's own classes.

`tapeline.steps` sends each as `{"$object": its repr, "state": ...}`. Format 1 tapes may have the repr alone.
"""

import json
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._protocols.call import Call
from .._protocols.endpoints import Target
from .._protocols.local import HOST

_MARK = "$object"
_UNRECORDED = b'{"unrecorded"'
#: A repr that had only an address, sent by a copy of steps.py that reads no state; or a state with gaps.
_UNCOMPARED = lazily(rb'(?<!"\$object": )"[^"]*<[\w.<>]+ object>|"unread": \[')


def without_state(call: Call) -> Call | None:
    """The call with each object as its repr alone. None if it has no objects."""
    if _MARK.encode() in call.body and Target.of(call.url).host == HOST:
        with suppress(ValueError, RecursionError):
            return replace(call, body=json.dumps(json.loads(call.body, object_hook=_repr_alone)).encode())
    return None


def has_uncompared(call: Call) -> bool:
    return Target.of(call.url).host == HOST and bool(_UNCOMPARED.search(call.body))


def why_unrecorded(run: Run, step: Step) -> str:
    """If an imported file lacked its body, its arguments could not be read, or its result was not kept."""
    if step.lacks:
        return f"in the file that it was imported from, {step.lacks}"
    if Target.of(step.request.url).host == HOST and (body := run.body(step.end.body)).startswith(_UNRECORDED):
        with suppress(ValueError):
            return str(json.loads(body)["unrecorded"])
    return ""


def _repr_alone(fields: dict[str, Any]) -> Any:
    state = fields.get("state")
    return fields[_MARK] if _MARK in fields and isinstance(state, dict) and "$type" in state else fields
