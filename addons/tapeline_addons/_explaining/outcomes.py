"""How a call came out, whatever its status says."""

from typing import Literal

from tapeline_store._run import Run

from .._providers.endings import ending
from .calls import ReadCall

#: `waiting`: its run is being recorded, and it has not ended. `unanswered`: the recording stopped first.
#: `abandoned`: the client hung up. `cut_off` and `refusal` are the model's own.
type Outcome = Literal["ok", "waiting", "unanswered", "abandoned", "failed", "cut_off", "refusal"]


def outcome_of(run: Run, call: ReadCall) -> Outcome:
    step, reading = call.step, call.reading
    if (reading and reading.error) or (step.head and step.head.status >= 400 and not call.is_upkeep):
        return "failed"
    how = ending(run, step)
    if call.seq != step.seq:  # the connection's end is this call's only if it had no whole answer
        is_unfinished = reading and reading.stop == "cut_off" and not reading.usage
        is_unanswered = call.delivered_seq == step.end.seq
        how = how if is_unfinished or is_unanswered else "complete"
        how = "reset" if (is_unanswered or is_unfinished) and how == "complete" else how
    elif step.is_duplex and how in ("left", "open"):
        how = "complete"
    if how == "open":
        return "waiting" if run.info.state == "recording" else "unanswered"
    if how == "left":
        return "abandoned"
    return "failed" if how != "complete" else (reading and reading.stop) or "ok"
