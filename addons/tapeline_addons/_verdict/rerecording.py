"""Whether a new recording is fit to replace an old one.

A program may exit well after its calls have failed, as when a key is missing, so the calls are judged too.
"""

import shlex
from collections import Counter

from tapeline_store._run import Run, Step

from .._protocols.documents import documents, parse
from .._protocols.endpoints import Target
from .._providers import read
from .._providers.reading import Traffic

#: A larger answer is a file, and not a model's.
_MOST_READ = 64 * 2**20


def failures(run: Run) -> Counter[str]:
    """How many calls ended in each way of failing. A call that was tried again counts by its last try."""
    last = {(step.request.method, step.request.url, step.request.body): step for step in run.steps}
    return Counter(f"{step.request.url} {how}" for step in last.values() if (how := _failure(run, step)))


def fault(new: Run, old: Run | None, *, is_first: bool) -> str:
    """Why `check --update` may not write the new run as a case's tape, or nothing if it may.

    `old` is None if there is no tape yet, or if it cannot be read.
    """
    if not new.steps:
        return "the recording saw no traffic"
    # A first recording has no good tape to spoil, and may be of a failure on purpose.
    return "" if is_first else _worse_traffic(new, old)


def reason_to_keep(old: Run | None, new: Run, *, interrupted: bool = False) -> str:
    """Why a tape that exists must not be replaced by the new run, or nothing if it may be.

    `old` is None if the tape cannot be read. It may still be good, so only a faultless run replaces it.
    """
    if interrupted:
        return "the recording was stopped by a signal"
    if worse := _worse_traffic(new, old):
        return worse
    if new.info.exit_code and not (old and old.info.exit_code == new.info.exit_code):
        return f"the program exited with {new.info.exit_code}"
    return ""


def kept_message(tape: str, reason: str, run_id: str, store: str) -> str:
    """Tells the user how to write the new run after all. `store` is empty where the default finds it."""
    export = ["tapeline", "export", run_id[:8], "-o", tape]
    export += ["--format", "tape"] if not tape.endswith(".tape") else []
    export += ["--store", store] if store else []
    return (
        f"{tape} was left as it was: {reason}. The new run is {run_id[:8]} in the store. "
        f"To replace the tape with it: {shlex.join(export)}"
    )


def _worse_traffic(new: Run, old: Run | None) -> str:
    if not new.steps and (old is None or old.steps):
        return "the recording saw no traffic"
    if added := failures(new) - (failures(old) if old else Counter()):
        return min(added)
    # One call that the client gave up on may have lost a race. If all did, the server was not answering.
    if not _has_answers(new) and (old is None or _has_answers(old)):
        return "no call was answered"
    return ""


def _has_answers(run: Run) -> bool:
    return any(step.head for step in run.steps)


def _failure(run: Run, step: Step) -> str:
    if step.head and (step.head.status in (401, 403, 429) or step.head.status >= 500):
        return f"answered {step.head.status}"
    if step.end.how not in ("failed", "reset"):
        return "answered with an error" if _holds_an_error(run, step) else ""
    if not step.head:
        return "answered nothing"
    # Many servers end a WebSocket by dropping it.
    return "" if step.head.status == 101 else "broke off its answer"


def _holds_an_error(run: Run, step: Step) -> bool:
    """A model may refuse a request, or fail after a 200. A tool that fails has still answered."""
    if not step.head or step.request.method != "POST" or step.size > _MOST_READ:
        return False
    target, request = Target.of(step.request.url), parse(run.body(step.request.body))
    if not isinstance(request, dict):
        return False
    is_refused = step.head.status >= 400
    events = [] if is_refused else documents(run.body(step.end.body))
    reading = read(Traffic(target.host, target.path, request, events))
    return bool(reading and reading.type == "model_call" and (is_refused or reading.error))
