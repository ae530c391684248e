"""How a step ended, as its client would tell it."""

import re

from tapeline_store._events import Ending, header
from tapeline_store._run import Run, Step

_FINAL_EVENT = re.compile(
    rb'^data: ?\[DONE\]|"type": ?"(message_stop|response\.(completed|failed|incomplete))"|"finishReason":',
    re.MULTILINE,
)
_RPC_ANSWER = re.compile(
    rb'^data: ?\{(\s*"(jsonrpc|id)": ?("[^"]*"|\d+),)*\s*"(result|error)":', re.MULTILINE
)


def ending(run: Run, step: Step) -> Ending:
    """A client that hangs up once it has the stream's final event has had a complete call."""
    if step.end.how in ("left", "open") and is_event_stream(step) and not step.end.opaque:
        body = run.body(step.end.body).replace(b"\r\n", b"\n")
        last = body.removesuffix(b"\n\n").rpartition(b"\n\n")[2]
        answered = step.request.method == "POST" and _RPC_ANSWER.search(last)
        if body.endswith(b"\n\n") and (answered or _FINAL_EVENT.search(last)):
            return "complete"
    return step.end.how


def is_event_stream(step: Step) -> bool:
    return step.head is not None and "text/event-stream" in header(step.head.headers, "content-type").lower()
