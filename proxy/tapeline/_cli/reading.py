"""`runs`, `show` and `verify`."""

from pathlib import Path

import click

from tapeline_store._errors import FormatError

from .._words import count, inert
from .common import is_tape, json_option, load_run, open_store, print_json, store_folder, store_option
from .explaining import explained, pick


@click.command()
@json_option
@store_option
def runs(as_json: bool) -> None:
    """List the store's runs, oldest first."""
    from tapeline_store._lmdb.store import Store

    from . import views

    infos = open_store().runs() if Store.exists(store_folder()) or store_folder().is_file() else []
    if as_json:
        print_json([views.run_fields(info) for info in infos])
    elif infos:
        views.print_runs(infos)
    else:
        click.echo(f"No runs in {store_folder()}. Record one: tapeline record --name NAME -- CMD", err=True)


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("seq", type=int, required=False)
@click.option("--raw", is_flag=True, help="Show a step's headers and bodies, and not its conversation.")
@json_option
@store_option
def show(reference: str, seq: int | None, raw: bool, as_json: bool) -> None:
    """Show a run as a timeline, or one step as a conversation."""
    from . import views
    from .conversation import print_conversation

    run = load_run(reference)
    calls = explained(run)
    if seq is None and as_json:
        steps = [views.call_fields(run, call) for call in calls.values()]
        print_json({"run": views.run_fields(run.info), "steps": steps})
    elif seq is None:
        views.print_run(run, list(calls.values()))
    else:
        call = pick(calls, seq, run)
        step = run.by_seq[call.envelope.step]
        if as_json:
            print_json({**views.call_fields(run, call), **views.step_in_full(run, step)})
        elif call.reading and not raw:
            print_conversation(run, call)
        else:
            views.print_step(run, step)


@click.command()
@click.argument("references", metavar="[RUN]...", nargs=-1)
@store_option
def verify(references: tuple[str, ...]) -> int:
    """Check that runs are whole: all of the store's, or those named.

    Exits with 0 if they are, and with 1 if one is damaged.
    """
    from tapeline_store._formats import load_tape

    try:
        store = None if references and all(map(is_tape, references)) else open_store()
        references = references or tuple(info.id for info in (store.runs() if store else ()))
    except FormatError as error:
        click.echo(inert(f"damaged  {error}"))
        return 1
    damaged = 0
    for reference in references:
        try:
            run = store.load(reference) if store and not is_tape(reference) else load_tape(Path(reference))
            run.verify()
        except FormatError as error:
            damaged += 1
            click.echo(
                inert(f"damaged  {error}" if reference in str(error) else f"damaged  {reference}: {error}")
            )
        else:
            state = "" if run.info.state == "closed" else f", {run.info.state}"
            label = reference if is_tape(reference) else f"{run.info.id[:8]} {run.info.name}".rstrip()
            click.echo(inert(f"ok       {label} ({count(len(run.steps), 'step')}{state})"))
    return 1 if damaged else 0
