"""Runs a program against a changed run, and keeps what happened as a new one."""

from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic

from msgspec.structs import asdict, replace

from tapeline_addons._capture.capture import Capture
from tapeline_addons._capture.new_run import Keys, new_run
from tapeline_addons._experiments import variation
from tapeline_addons._experiments.outcome import Forked
from tapeline_addons._explaining.diff import compare
from tapeline_addons._explaining.envelopes import explain
from tapeline_addons._masking.runs import count_tokens, masked_counts
from tapeline_addons._matching.masks import Secrets
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._order.calibrated import Plan
from tapeline_addons._order.chooser import swapped
from tapeline_addons._policy.live_gate import Gate
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._providers.reading import Usage
from tapeline_addons._settings import Settings
from tapeline_addons._workspace import attachments
from tapeline_store._events import header
from tapeline_store._lmdb.store import Store
from tapeline_store._run import Run

from ..._replay.chosen_order import ChosenOrder
from ..._replay.conductor import Conductor
from ..._replay.program import ReplayedProgram, ReplayOptions
from ..._replay.restoration import FileOptions
from .policy import ForkPolicy


def fork(
    store: Store,
    run: Run,
    settings: Settings,
    command: Sequence[str],
    change: variation.Variation,
    *,
    name: str,
    seal: bool,
    secrets: Secrets,
    keys: Keys,
    files: FileOptions,
    for_parent: bool = False,
) -> Forked:
    before, counts = explain(run, settings.agents), masked_counts(run)
    envelopes = {one.envelope.seq: one.envelope for one in before}
    matcher = Matcher(run, settings, secrets, drives=not for_parent)
    plan = Plan.of(matcher, settings)
    change.check(run, plan.answers, envelopes)
    order = swapped(plan.answers, change.swaps)
    edits = {seq: variation.edit(run, seq, answer) for seq, answer in change.edits}
    origins = {Target.of(run.by_seq[one.step].request.url)[:2] for one in envelopes.values() if one.model}
    gate = Gate(origins, settings.live, has_tokens=bool(count_tokens(counts)))
    masking = variation.mask_settings(settings.mask, counts)
    masker, info = new_run(masking, keys, secrets.variables, command, parent=run, originals=secrets.originals)
    info = replace(
        info,
        name=name,
        hash_seed=run.info.hash_seed,
        change=str(change),
        model=change.model or "",
        forwards=run.info.forwards,
    )
    notes = []
    if change.budget is not None and settings.replay.clock == "recorded" and _is_signed(run):
        settings = replace(settings, replay=replace(settings.replay, clock="live"))
        notes.append("the program saw the live clock, since AWS refuses a signature that is not fresh")
    with ExitStack() as stack:
        options = ReplayOptions(seal, for_parent=for_parent, refusals="expect", files=files)
        program = ReplayedProgram(stack, matcher, settings, command, options)
        session = program.session
        session.edits = edits
        ordering = ChosenOrder(session, plan, order, program.driver)
        policy = ForkPolicy(session, ordering, change, gate, settings)
        writer, started = store.start(info), monotonic()
        try:
            capture = Capture(writer, masker, lambda: monotonic() - started)
            if program.driver:
                program.driver.capture = capture
            outcome = program.run(Conductor(session, ordering, policy, capture), plan)
            capture.close()
        except BaseException:
            writer.close(exit_code=None, whole=False)
            raise
    report = outcome.report
    if outcome.changes and (tree := attachments.start_of(run)):
        changes = attachments.masked_changes(outcome.changes, masker)
        writer.add_attachments(attachments.encode(attachments.masked_tree(tree, masker), changes))
    writer.close(exit_code=report.exit_code, own_ports=outcome.own_ports, surroundings=outcome.surroundings)
    change.check_followed(order, [choice.chosen for choice in ordering.chooser.choices])
    new = store.load(info.id)
    after = explain(new, settings.agents)
    live = [one.envelope for one in after if one.envelope.seq in policy.live_steps]
    used = sum((one.usage for one in live if one.usage), Usage(0, 0))
    # An error inside a 200 shows only once the answer has been read.
    errors = [
        f"the live call at step {one.seq} was answered with an error: {one.error[:300]}"
        for one in live
        if one.error and one.seq not in policy.failed_steps
    ]
    notes += [f"{ordering.overtaken.message}. {ordering.overtaken.hint}"] if ordering.overtaken else []
    unused = [
        f"step {seq} was never asked for, so its edit had no effect" for seq in edits.keys() - session.edited
    ]
    return Forked(
        run=info.id,
        parent=run.info.id,
        change=info.change,
        exit_code=report.exit_code,
        sealed=report.sealed,
        live_calls=len(policy.live_steps),
        failed_calls=len(policy.failed_steps) + len(errors),
        **asdict(used),
        refused=tuple(one for one in report.divergences if one.kind != "unplayed"),
        differences=tuple(compare(run, new, settings)),
        notes=(*notes, *report.notes, *errors, *unused),
    )


def _is_signed(run: Run) -> bool:
    return any(header(step.request.headers, "x-amz-date") for step in run.steps)
