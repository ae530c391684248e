"""How a step ended, as its client would tell it."""

from tapeline_store._events import Ending
from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._protocols import sse
from . import PROVIDERS

_FINAL = lazily(b"|".join({one.final_event for one in PROVIDERS} - {b""}))
_LIKELY_FINAL = lazily(b"|".join({one.likely_final_event for one in PROVIDERS} - {b""}))


def ending(run: Run, step: Step) -> Ending:
    """A client that hangs up once it has the stream's final event has had a complete call."""
    return "complete" if step.end.how in ("left", "open") and has_final_event(run, step) else step.end.how


def has_final_event(run: Run, step: Step) -> bool:
    is_readable = is_event_stream(step) and not step.end.opaque
    return is_readable and ends_in_final_event(step.request.method, run.body(step.end.body))


def ends_in_final_event(method: str, stream: bytes, *, surely: bool = False) -> bool:
    """Whether an event stream has said all that it has to say, so that only its end is still to come.

    Some events are mostly the last, but not `surely`. On a stream that is opened with GET they never are.
    """
    last = sse.last_event(stream)
    return bool(_FINAL.search(last) or (method == "POST" and not surely and _LIKELY_FINAL.search(last)))


def is_event_stream(step: Step) -> bool:
    return step.head is not None and sse.is_declared(step.head.headers)
