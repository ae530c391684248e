"""`runs`, `show` and `verify`."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapeline_addons._units import count
from tapeline_store._errors import FormatError, NoSuchRun

from .._project.remote import need_remote
from .._terminal import inert, say
from .common import json_option, print_json, project, store_option
from .explaining import explained, pick
from .remote import remote_switch

if TYPE_CHECKING:
    from tapeline_store._remote.archive import Archive
    from tapeline_store._run import Summary


def _moment(text: str) -> datetime:
    from tapeline_addons._units import duration

    with suppress(ValueError):
        return datetime.now(UTC) - duration(text)
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is neither a time ago, such as 2h, nor a date, such as 2026-03-01T14:30"
        ) from None


def _status(text: str) -> str | range:
    from tapeline_addons._units import statuses

    states = ("recording", "closed", "cut", "incomplete")
    try:
        return text if text in states else statuses(text)
    except ValueError as error:
        raise ValueError(f"{error}, nor one of {', '.join(states)}") from None


def _words(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("it must have a word or a number in it")
    return text


since_option = click.option(
    "--since", type=_moment, metavar="TIME", help="A time ago, such as 2h, or a date."
)
until_option = click.option("--until", type=_moment, metavar="TIME", help="Likewise.")
grep_option = click.option(
    "--grep",
    type=_words,
    metavar="TEXT",
    help="Only those with these whole words, whatever their case and punctuation.",
)


@click.command()
@since_option
@until_option
@grep_option
@click.option("--agent", metavar="NAME", help="Runs in which this agent made a call.")
@click.option("--tier", metavar="TIER", help="Runs in this tier.")
@click.option(
    "--status",
    type=_status,
    metavar="STATUS",
    help="A state such as cut, or an HTTP status such as 429 or 5xx.",
)
@remote_switch("List object storage, and not the store.")
@json_option
@store_option
def runs(remote: str | None, grep: str | None, as_json: bool, **filters: Any) -> None:
    """List the store's runs, oldest first."""
    from tapeline_addons._explaining.selection import Selection, summarize
    from tapeline_store._lmdb.store import Store

    from . import views

    selection = Selection(**{name: value for name, value in filters.items() if value})
    archive: Archive | None
    if remote is not None:
        archive = need_remote(remote)
        found = archive.manifests(lambda error: say(f"left out: {error}"), selection.until)
        infos = [one.run for one in found if selection.takes(one.run, partial(getattr, one, "summary"))][::-1]
        where = archive.name
    else:

        @lru_cache(1)
        def summary(run_id: str) -> "Summary":
            return summarize(list(explained(project().open_store().load(run_id)).values()))

        infos = (
            project().open_store().runs()
            if Store.exists(project().store_folder) or project().store_folder.is_file()
            else []
        )
        infos = [info for info in infos if selection.takes(info, partial(summary, info.id))]
        archive, where = None, str(project().store_folder)
    if grep:
        from .._workflows.conversations import runs_with

        infos = runs_with(project().catalog(archive, with_store=not archive), infos, grep)
    if as_json:
        print_json([views.run_fields(info) for info in infos])
    elif infos:
        views.print_runs(infos)
    elif grep or any(filters.values()):
        click.echo(f"No run in {where} matches.", err=True)
    else:
        remedy = (
            "Record one: tapeline record --name NAME -- CMD"
            if remote is None
            else "Push one: tapeline push RUN"
        )
        click.echo(f"No runs in {where}. {remedy}", err=True)


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("seq", type=int, required=False)
@click.option("--raw", is_flag=True, help="Show a step's headers and bodies, and not its conversation.")
@click.option("--all", "every", is_flag=True, help="List background steps too, such as telemetry.")
@json_option
@store_option
def show(reference: str, seq: int | None, raw: bool, every: bool, as_json: bool) -> None:
    """Show a run as a timeline, or one step as a conversation."""
    from tapeline_addons._matching.roles import background_steps

    from . import views
    from .changes import describe_changes, summary_of
    from .transcript import print_conversation

    run = project().load_run(reference)
    calls, background = explained(run), background_steps(run, project().load_settings())
    if seq is None and as_json:
        steps = [
            {**views.call_fields(run, call), "background": call.envelope.step in background}
            for call in calls.values()
        ]
        print_json({"run": views.run_fields(run.info), "steps": steps, "changes": summary_of(run)})
    elif seq is None:
        views.print_run(run, list(calls.values()), set() if every else background)
        if changes := summary_of(run):
            click.echo(inert("\n" + "\n".join(describe_changes(changes))))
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

    named = bool(references)
    try:
        store = None if references and all(map(project().is_tape, references)) else project().open_store()
        references = references or tuple(info.id for info in (store.runs() if store else ()))
    except FormatError as error:
        click.echo(inert(f"damaged  {error}"))
        return 1
    damaged = 0
    for reference in references:
        try:
            run = (
                store.load(reference)
                if store and not project().is_tape(reference)
                else load_tape(Path(reference))
            )
            run.verify()
        except NoSuchRun:
            if named:
                raise
        except FormatError as error:
            if store and not (named or store.has(reference)):
                continue  # `gc` has just deleted it
            damaged += 1
            click.echo(
                inert(f"damaged  {error}" if reference in str(error) else f"damaged  {reference}: {error}")
            )
        else:
            state = "" if run.info.state == "closed" else f", {run.info.state}"
            label = (
                reference if project().is_tape(reference) else f"{run.info.id[:8]} {run.info.name}".rstrip()
            )
            click.echo(
                inert(f"ok       {label} ({count(len(run.steps) + run.info.message_calls, 'step')}{state})")
            )
    return 1 if damaged else 0
