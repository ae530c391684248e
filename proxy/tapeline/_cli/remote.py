"""`push` and `pull`, and how the other commands find object storage."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapeline_addons._units import count, size
from tapeline_store._errors import TapelineError

from .._words import say
from .common import is_tape, load_run, load_settings, open_store, store_folder, store_option

if TYPE_CHECKING:
    from tapeline_store._remote.archive import Archive

_DEFAULT = "Default: $TAPELINE_REMOTE, else the setting `remote`."


def remote_option[F: Callable[..., Any]](meaning: str) -> Callable[[F], F]:
    return click.option("--remote", metavar="URL", help=f"{meaning} {_DEFAULT}")


def remote_switch[F: Callable[..., Any]](meaning: str) -> Callable[[F], F]:
    """For a command that works on the store unless it is told otherwise. With no URL the value is empty."""
    return click.option(
        "--remote", metavar="[URL]", is_flag=False, flag_value="", help=f"{meaning} {_DEFAULT}"
    )


def find_remote(url: str | None, *, create: bool = False) -> "Archive | None":
    from .. import _config

    if not (url := url or os.environ.get("TAPELINE_REMOTE")):
        path = _config.find(Path.cwd())
        url = _config.load(path).remote
        url = str(path.parent / Path(url).expanduser()) if path and url and "://" not in url else url
    if not url:
        return None
    from tapeline_store._remote.archive import Archive

    return Archive(url, create=create)


def need_remote(url: str | None, *, create: bool = False) -> "Archive":
    if archive := find_remote(url, create=create):
        return archive
    raise TapelineError(
        "no object storage is named: give --remote s3://BUCKET/PREFIX or a folder, or set TAPELINE_REMOTE"
    )


@click.command()
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every run in the store that has ended.")
@remote_option("Where to.")
@store_option
def push(references: tuple[str, ...], everything: bool, remote: str | None) -> None:
    """Copy runs to object storage. With no RUN, those that `serve` has yet to ship."""
    from tapeline_store._lmdb.store import Store

    from .. import _shipping

    if everything and references:
        raise click.UsageError("give either RUN or --all")
    archive, names = need_remote(remote, create=True), load_settings().agents
    if not references:
        store = open_store(writable=Store.exists(store_folder()))
        infos = store.runs() if everything else map(store.info, store.outbox())
        if not (references := tuple(info.id for info in infos if info.state != "recording")):
            say("no run is waiting to be shipped" + ("" if everything else ": name one, or give --all"))
    for reference in references:
        if is_tape(reference):
            info = (run := load_run(reference)).info
            sent = None if archive.manifest(info) else _shipping.send(archive, run, names)
        else:
            store = open_store(writable=Store.exists(store_folder()))
            sent = _shipping.push(store, archive, info := store.info(reference), names)
        label = f"run {info.id[:8]}" + (f" ({info.name})" if info.name else "")
        say(
            f"pushed {label} to {archive.name}: {size(sent.size)}"
            if sent
            else f"{archive.name} has {label} already"
        )


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@remote_option("Where from.")
@store_option
def pull(references: tuple[str, ...], remote: str | None) -> None:
    """Copy runs from object storage into the store, checking every hash."""
    from .. import _shipping

    archive = need_remote(remote)
    for manifest in map(archive.find, references):
        info = manifest.run
        label = f"run {info.id[:8]}" + (f" ({info.name})" if info.name else "")
        if _shipping.pull(open_store(writable=True), archive, manifest):
            say(f"pulled {label}: {count(info.steps, 'step')}")
        else:
            say(f"the store has {label} already")
        if info.continues:
            say(f"note: it took over from run {info.continues[:8]}, which holds what came before")
