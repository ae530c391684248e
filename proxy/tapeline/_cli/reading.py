"""`runs`, `show` and `verify`."""

from pathlib import Path

import click

from tapeline_store._errors import FormatError, TapelineError

from .._words import count, inert
from .common import is_tape, json_option, load_run, open_store, print_json, store_folder, store_option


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
@json_option
@store_option
def show(reference: str, seq: int | None, as_json: bool) -> None:
    """Show a run's steps, or one step in full."""
    from . import views

    run = load_run(reference)
    if seq is None and as_json:
        print_json(
            {"run": views.run_fields(run.info), "steps": [views.step_fields(run, step) for step in run.steps]}
        )
    elif seq is None:
        views.print_run(run)
    elif seq not in run.by_seq:
        raise TapelineError(f"run {run.info.label} has no step {seq}: `tapeline show {reference}` lists them")
    elif as_json:
        print_json(views.step_in_full(run, run.by_seq[seq]))
    else:
        views.print_step(run, run.by_seq[seq])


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
