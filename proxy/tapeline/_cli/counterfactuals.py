"""`fork`, `reask` and `explore`."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapeline_addons._units import count

from .._terminal import inert, say
from .common import DIVERGED, command_argument, json_option, print_json, project, store_option, to_json
from .explaining import brief, print_differences
from .gate import fail_on_option, judge_option, with_gate
from .vault import key_option, reason_option
from .wrappers import clock_option, clone_option, keep_option, replay_settings

if TYPE_CHECKING:
    from tapeline_addons._settings import Clock, FailOn

    from .._workflows.fork.reask import Reasked

_seal_option = click.option("--seal/--no-seal", default=None, help="By default a seal is required.")
_report_option = click.option(
    "--report", type=click.Path(path_type=Path), metavar="FILE", help="Write the result as JSON."
)
_budget_option = click.option(
    "--budget", type=click.IntRange(0), metavar="N", help="The most live calls. Default: live.budget, or 50."
)
_MOST_HUNKS = 12
_VERDICTS = ("same", "reworded", "moved", "noisy", "skipped", "error")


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
@_budget_option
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
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("--model", required=True, metavar="NAME", help="A model of the same API.")
@click.option("--live", is_flag=True, help="Required, since every call goes to the provider.")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Ask each N times.")
@click.option("--base-url", metavar="URL", help="Send the calls, and the key, here and not to the provider.")
@_budget_option
@fail_on_option
@judge_option
@json_option
@store_option
def reask(
    references: tuple[str, ...],
    model: str,
    live: bool,
    repeat: int,
    base_url: str | None,
    budget: int | None,
    fail_on: "FailOn | None",
    judge_command: str | None,
    as_json: bool,
) -> int:
    """Send each recorded context to another model, and count the answers that move or are reworded.

    Exits with 1 if one fails the gate, and with 2 if a call failed or none could be made.
    """
    from tapeline_addons._providers.reading import Usage

    from .._project import settings_file
    from .._workflows.fork.reask import reask
    from .views import print_table

    if not live:
        raise click.UsageError("reask sends every recorded context to the provider, so it needs --live")
    if base_url and not re.match(r"https?://[\w\[]", base_url):
        raise click.UsageError("--base-url must begin with http:// or https://")
    settings = with_gate(project().load_settings(), fail_on, judge_command)
    runs = [project().load_run(reference, whole=True) for reference in references]
    path = settings_file.find(Path.cwd())
    rows = reask(
        runs,
        settings,
        model,
        path.parent if path else Path.cwd(),
        times=repeat,
        budget=settings.live.budget if budget is None else budget,
        base_url=base_url,
    )
    agents = {
        agent: Counter[str](row.verdict for row in rows if row.agent == agent)
        for agent in dict.fromkeys(row.agent for row in rows)
    }
    if as_json:
        print_json(
            {
                "model": model,
                "agents": {
                    agent: {one: counts[one] for one in _VERDICTS} for agent, counts in agents.items()
                },
                "calls": rows,
            }
        )
    else:
        print_table(
            ("AGENT", *map(str.upper, _VERDICTS)),
            ((agent, *(str(counts[one]) for one in _VERDICTS)) for agent, counts in agents.items()),
        )
        for row in (row for row in rows if row.verdict != "same"):
            click.echo(inert("\n".join(_describe(row))))
    made, used = sum(row.live_calls for row in rows), sum((row.usage for row in rows), Usage(0, 0))
    say(f"{count(made, 'live call')} ({used})")
    verdicts = {row.verdict for row in rows}
    return 2 if "error" in verdicts or not made else int(any(row.fails for row in rows))


def _describe(row: "Reasked") -> Iterator[str]:
    from tapeline_addons._text.hunks import cut, hunks, visible

    yield f"\n{row.verdict}: {row.agent}, step {row.seq} of {row.run[:8]}"
    was = row.recorded.in_full
    if not row.answers:
        yield f"  was  {brief(was)}"
    for now in dict.fromkeys(answer.in_full if answer else "nothing" for answer in row.answers):
        found = hunks(was, now) if (cut(was), cut(now)) != (was, now) else [(was, now)]
        for before, after in found[:_MOST_HUNKS]:
            yield from (f"  was  {visible(before)}", f"  now  {visible(after)}")
        if len(found) > _MOST_HUNKS:
            yield f"  and {count(len(found) - _MOST_HUNKS, 'more change')}"
    if row.reason:
        yield f"  {brief(row.reason, 400)}"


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
        pairs = " and ".join(f"steps {one} and {other}" for one, other in finding.swaps)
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
