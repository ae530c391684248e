"""`fork` and `explore`."""

import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapeline_addons._units import count

from .._terminal import inert, say
from .common import DIVERGED, command_argument, project, store_option, to_json
from .explaining import print_differences
from .vault import key_option, reason_option
from .wrappers import clock_option, clone_option, keep_option, replay_settings

if TYPE_CHECKING:
    from tapeline_addons._settings import Clock


_seal_option = click.option("--seal/--no-seal", default=None, help="By default a seal is required.")
_report_option = click.option(
    "--report", type=click.Path(path_type=Path), metavar="FILE", help="Write the result as JSON."
)
budget_option = click.option(
    "--budget", type=click.IntRange(0), metavar="N", help="The most live calls. Default: live.budget, or 50."
)


def _answer(text: str) -> bytes | int:
    from tapeline_store._files import read_file

    return (
        int(text) if re.fullmatch(r"[2-5]\d\d", text) and not Path(text).exists() else read_file(Path(text))
    )


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "--swap", "swaps", type=(int, int), multiple=True, metavar="SEQ SEQ", help="Exchange two deliveries."
)
@click.option(
    "--edit",
    "edits",
    type=(int, str),
    multiple=True,
    metavar="SEQ FILE",
    help="Answer a step with a file, or with a status such as 500.",
)
@click.option("--model", metavar="NAME", help="Send model calls live, to this model.")
@click.option(
    "--from",
    "live_from",
    type=click.IntRange(1),
    metavar="SEQ",
    help="Send all model calls from this step on live.",
)
@click.option("--live", is_flag=True, help="Send model calls that no longer match to the provider.")
@budget_option
@click.option("--name", default="", help="A name for the new run.")
@_report_option
@_seal_option
@clock_option
@keep_option
@clone_option
@reason_option("--reveal", help="Give the program the vault's originals. REASON goes in the audit log.")
@key_option
@store_option
@command_argument
def fork(
    reference: str,
    swaps: tuple[tuple[int, int], ...],
    edits: tuple[tuple[int, str], ...],
    model: str | None,
    live_from: int | None,
    live: bool,
    budget: int | None,
    name: str,
    report: Path | None,
    seal: bool | None,
    clock: "Clock | None",
    keep: Path | None,
    clone: Path | None,
    reveal: str | None,
    private_key: Path | None,
    command: tuple[str, ...],
) -> int:
    """Replay a run with one thing changed, and keep the result as a new run. Tools never go live.

    Exits with the program's code, or with 65 if a request had to be refused.
    """
    from tapeline_addons._experiments.variation import Variation
    from tapeline_addons._masking.runs import masked_counts
    from tapeline_addons._matching.masks import as_masked
    from tapeline_store._files import check_writable, write_file
    from tapeline_store._run import check_name

    from .._project.keys import replay_secrets, writing_keys
    from .._replay.restoration import FileOptions
    from .._workflows.fork.session import fork
    from .changes import compare_changes
    from .verdict import explain_divergence

    if (model or live_from) and not live:
        raise click.UsageError("--model and --from make live calls, so they need --live")
    if report:
        check_writable(report)
    settings, name = replay_settings(clock), check_name(name)
    store = project().open_store(writable=True)
    run = project().load_run(reference, whole=True)
    allowed = (settings.live.budget if budget is None else budget) if live else None
    change = Variation(swaps, [(seq, _answer(text)) for seq, text in edits], model, live_from, allowed)
    secrets, keys = (
        replay_secrets(project().store_folder, run, reveal, private_key),
        writing_keys(project().store_folder, as_masked(settings.mask, masked_counts(run))),
    )
    forked = fork(
        store,
        run,
        settings,
        command,
        change,
        name=name,
        seal=settings.seal.insisted_on(seal),
        secrets=secrets,
        keys=keys,
        files=FileOptions(clone, keep),
    )
    for note in forked.notes:
        say(f"note: {note}")
    for refused in forked.refused[:1]:
        say(
            f"refused {count(len(forked.refused), 'request')}. The first:\n"
            + "\n".join(f"  {line}".rstrip() for line in explain_divergence(refused))
        )
    moved, new = sum(one.kind == "decision" for one in forked.differences), store.load(forked.run)
    both = "{} (A) as {} (B)".format(*run.info.labels_beside(new.info))
    say(f"forked {both}, with {forked.usage}: {count(moved, 'decision')} moved")
    print_differences((one for one in forked.differences if one.kind != "workspace"), err=True)
    for text in compare_changes(run, new):
        click.echo(inert(text), err=True)
    if report:
        write_file(report, [to_json(forked)])
    return DIVERGED if forked.refused else forked.exit_code


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "--budget",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    metavar="N",
    help="The most reruns to search with.",
)
@click.option(
    "--seed", type=int, default=0, metavar="N", help="For the orders tried when there are too many."
)
@_report_option
@_seal_option
@clone_option
@store_option
@command_argument
def explore(
    reference: str,
    budget: int,
    seed: int,
    report: Path | None,
    seal: bool | None,
    clone: Path | None,
    command: tuple[str, ...],
) -> int:
    """Look for a race: rerun the program offline under other orders of delivery.

    Exits with 1 if it asks for something else under one of them, or exits differently.
    """
    import msgspec

    from tapeline_store._files import check_writable, write_file

    from .._project.keys import replay_secrets
    from .._workflows.explore import explore
    from .verdict import explain_divergence

    def show(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)

    def progress(rerun: int | None) -> None:
        show(text := "shrinking a finding" if rerun is None else f"rerun {rerun} of at most {budget}")
        if rerun and rerun % 10 == 0 and not sys.stderr.isatty():
            say(text)

    if report:
        check_writable(report)
    settings, run = project().load_settings(), project().load_run(reference, whole=True)
    sealed = settings.seal.insisted_on(seal)
    try:
        done = explore(
            run,
            settings,
            command,
            budget=budget,
            seed=seed,
            seal=sealed,
            secrets=replay_secrets(project().store_folder, run),
            progress=progress,
            clone=clone,
        )
    finally:
        show("")
    total = (
        f"{done.estimated_orders:,}"
        if done.estimated_orders < 10**9
        else f"{done.estimated_orders:.0e} or more"
    )
    covered = (
        f"all {count(done.orders, 'order')}"
        if done.exhaustive
        else f"{done.orders:,} of about {total} orders"
    )
    coverage, again = f"tried {covered} in {count(done.reruns, 'rerun')}, with no live calls", None
    if finding := done.finding:
        flags = [word for swap in finding.swaps for word in ("--swap", *map(str, swap))]
        again = shlex.join(
            ["tapeline", "fork", reference, *flags, *["--no-seal"] * (not sealed), "--", *command]
        )
        pairs = " and ".join(f"steps {one} and {other}" for one, other in map(sorted, finding.swaps))
        lines = [f"found a race, with {pairs} swapped", ""]
        miss = finding.divergence and msgspec.structs.replace(finding.divergence, rule=None)
        lines += (
            (f"  {line}" for line in explain_divergence(miss))
            if miss
            else [f"  it exits with {finding.exit_code}"]
        )
        click.echo(
            inert(
                "\n".join(
                    [
                        *lines,
                        "",
                        "To see it again (add --live to see what the model then decides):",
                        f"  {again}",
                        "",
                        coverage,
                    ]
                )
            )
        )
    else:
        click.echo(f"found nothing: {coverage}")
    if report:
        write_file(report, [to_json({**msgspec.structs.asdict(done), "command": again})])
    return int(done.finding is not None)
