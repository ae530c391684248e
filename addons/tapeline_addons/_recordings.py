"""Whether a new recording is fit to replace an old one."""

from tapeline_store._run import Run


def failures(run: Run) -> set[str]:
    last = {(step.request.url, step.request.body): step for step in run.steps}.values()
    bad = (
        step
        for step in last
        if step.end.how == "failed"
        or (step.head and (step.head.status in (401, 403, 429) or step.head.status >= 500))
    )
    return {f"{step.request.url} answered {step.head.status if step.head else 'nothing'}" for step in bad}


def fault(new: Run, old: Run | None) -> str:
    """A program may exit well after its calls have failed, as when a key is missing."""
    if not new.steps:
        return "the recording saw no traffic"
    # A first recording has no good tape to spoil, and may be of a failure on purpose.
    return min(failures(new) - failures(old), default="") if old else ""
