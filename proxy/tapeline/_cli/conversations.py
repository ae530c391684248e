"""`conversations` and `extract`."""

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapeline_addons._units import count, duration
from tapeline_store._errors import TapelineError

from .._project.remote import find_remote, need_remote
from .._terminal import inert, say
from .common import DIVERGED, json_option, print_json, project, store_option
from .reading import grep_option, since_option, until_option
from .remote import remote_switch

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tapeline_addons._conversations.clues import Clues
    from tapeline_addons._conversations.cut import Cut
    from tapeline_addons._conversations.grouping import Conversation

_MOST_LISTED = 5
_gap_option = click.option(
    "--gap",
    type=duration,
    default="1h",
    show_default=True,
    metavar="TIME",
    help="How long a silence a conversation is followed across, into other runs.",
)


@click.command()
@click.argument("references", metavar="[RUN]...", nargs=-1)
@grep_option
@since_option
@until_option
@_gap_option
@remote_switch("Look in object storage, and not in the store.")
@json_option
@store_option
def conversations(
    references: tuple[str, ...],
    grep: str | None,
    since: datetime | None,
    until: datetime | None,
    gap: timedelta,
    remote: str | None,
    as_json: bool,
) -> None:
    """List the conversations in a service's runs, oldest first. With no RUN, those of every run."""
    from tapeline_addons._conversations.text import has_phrase, words
    from tapeline_addons._explaining.selection import Selection
    from tapeline_addons._matching.roles import Roles
    from tapeline_store._parts import parts_of
    from tapeline_store._run import Summary

    from .._workflows.conversations import LONGEST_RUN, Search, is_served
    from .views import print_table

    catalog = project().catalog(None if remote is None else need_remote(remote), with_store=remote is None)
    roles, selection = Roles(project().load_settings().match), Selection(since=since, until=until)
    tapes = [project().load_run(one) for one in references if project().is_tape(one)]
    named = [catalog.find(one) for one in references if not project().is_tape(one)]
    infos = (
        [part for one in named for part in (parts_of(one, catalog.infos()) if one.named_by else [one])]
        if references
        else [
            one for one in catalog.infos(since and since - LONGEST_RUN) if not (one.extract_of or one.parent)
        ]
    )
    infos = [one for one in {one.id: one for one in infos}.values() if selection.takes(one, Summary)]
    runs = [*tapes, *map(catalog.load, catalog.holding(infos, lambda _: [words(grep)]) if grep else infos)]
    served = [run for run in runs if is_served(run.info) and run not in tapes]
    found: dict[Conversation, list[Clues]] = {}
    unplaced: list[Clues] = []
    for group in (served, *([run] for run in runs if run not in served)):
        search = Search(catalog, roles, gap, follows=group is served)
        steps = [
            one
            for run in group
            for one in search.add(run)
            if (not since or one.end[0] >= since.timestamp())
            and (not until or one.start[0] <= until.timestamp())
            and (not grep or has_phrase(run, one.step, grep))
        ]
        grouping = search.around(steps)
        for step in steps:
            if conversation := grouping.conversation_of.get(step):
                found.setdefault(conversation, []).append(step)
            elif grep:
                unplaced.append(step)
    rows = [_fields(one, found[one] if grep else []) for one in sorted(found, key=lambda one: one.span)]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("RUN", ">SEQ", "STARTED", ">TURNS", ">STEPS", ">TIME", "OPENING"), map(_row, rows))
    else:
        why = f" has {grep!r}. --grep looks for whole words, in that order" if grep else " was found"
        click.echo(inert(f"No conversation{why}."), err=True)
    if unplaced:
        say(f"note: the text is also in steps of no conversation: {_listed(unplaced)}")


def _fields(conversation: "Conversation", matching: "Sequence[Clues]") -> dict[str, Any]:
    from tapeline_addons._conversations.splicing import time_of

    first, (start, end) = conversation.steps[0], conversation.span
    return {
        "run": first.run.info.id,
        "seq": first.step.seq,
        "steps": len(conversation.steps),
        "turns": len(conversation.turns),
        "started": time_of(start),
        "duration": round(end - start, 4),
        "opening": conversation.opening,
        "runs": list(dict.fromkeys(one.run.info.id for one in conversation.steps)),
        "matches": [{"run": one.run.info.id, "seq": one.step.seq} for one in matching],
    }


def _row(one: dict[str, Any]) -> tuple[str, ...]:
    numbers = (str(one["turns"]), str(one["steps"]), f"{one['duration']:.1f}s")
    return (
        one["run"][:8],
        str(one["seq"]),
        f"{one['started'].astimezone():%Y-%m-%d %H:%M:%S}",
        *numbers,
        one["opening"],
    )


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("seq", type=int)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write it as a tape. Default: add it to the store.",
)
@click.option("--name", default="", help="A name for the new run.")
@_gap_option
@remote_switch("Object storage, for what the store lacks.")
@store_option
@click.argument("command", nargs=-1, metavar="[-- CMD...]")
def extract(
    reference: str,
    seq: int,
    output: Path | None,
    name: str,
    gap: timedelta,
    remote: str | None,
    command: tuple[str, ...],
) -> int:
    """Write the conversation that holds step SEQ as a run of its own, with nobody else's data.

    With CMD, the service is called offline to prove the cut. Exits with 65 if it does not replay.
    """
    from msgspec.structs import replace

    from tapeline_addons._conversations.cut import Cut
    from tapeline_addons._matching.roles import Roles
    from tapeline_store._files import check_writable, write_file
    from tapeline_store._formats import WRITERS
    from tapeline_store._run import check_name

    from .._project.keys import replay_secrets
    from .._workflows.conversations import Search
    from .._workflows.extract import prove
    from .verdict import describe

    settings, name, is_tape = project().load_settings(), check_name(name), project().is_tape(reference)
    if output:
        check_writable(output)
    if name or not output:
        project().open_store(writable=True)
    catalog = project().catalog(
        None if is_tape else find_remote(remote) if remote is None else need_remote(remote)
    )
    run = project().load_run(reference) if is_tape else catalog.load(catalog.find(reference))
    if not is_tape and reference in ("last", run.info.name) and run.info.continues:
        raise TapelineError(f"run {run.info.label} has several parts: give the id that `conversations` lists")
    if not 0 < seq <= len(run.events):
        raise run.no_step(seq)
    search = Search(catalog, Roles(settings.match), gap, follows=not is_tape)
    if not (wanted := [one for one in search.add(run) if one.step.seq == run.events[seq - 1].step]):
        raise TapelineError(
            f"step {seq} is background traffic, such as a health check, and in no conversation"
        )
    if not search.add_origin(run):
        say(f"note: run {run.info.origin[:8]} is gone, so the service's start-up calls are missing")
    grouping = search.around(wanted)
    if not (conversation := grouping.conversation_of.get(wanted[0])):
        raise TapelineError(
            f"step {seq} is in no conversation: nothing shows for which caller the service made it. "
            "Give the step of a caller's request, as `tapeline conversations` lists them"
        )
    cut, report = Cut.of(conversation, grouping), None
    if command:
        cut, report, added = prove(
            cut, grouping, settings, replay_secrets(project().store_folder, run), command
        )
        if added:
            say(
                f"note: the service also needs {_listed(added)}, made for another caller or for none. "
                "Look at what they hold"
            )
    new = cut.run(
        name or (output.stem[:100] if output and output.stem != "last" else ""), f"{run.info.id}:{seq}"
    )
    if output:
        write_file(output, WRITERS["tape"](new))
    if name or not output:
        project().open_store().add(new)
    _tell(cut, f"to {output}" if output else f"as run {new.info.id[:8]}" + (f" ({name})" if name else ""))
    for paragraph in (
        describe(replace(report, name=new.info.label), str(output or new.info.id[:8])) if report else ()
    ):
        say(paragraph)
    return DIVERGED if report and report.verdict != "clean" else 0


def _tell(cut: "Cut", where: str) -> None:
    turns = sum(one.is_inbound for one in cut.own)
    common = f", and {count(len(cut.common), 'optional step')}," if cut.common else ""
    say(
        f"extracted {count(turns, 'turn') + ' with ' if turns else ''}"
        f"{count(len(cut.own) - turns, 'call')}{common} {where}"
    )
    if not turns:
        say(
            "note: no caller's request was recorded, so a replay cannot call a service. Record with --inbound"
        )
    if cut.guessed:
        say(
            f"note: {_listed(cut.guessed)} differed from another caller's only in ids and times, "
            "and may be that one's"
        )
    if cut.unplaced:
        kinds = Counter(one.opening or f"{one.kind[0]} {one.kind[1]}" for one in cut.unplaced)
        listed = "".join(
            f"\n  {times} x {' '.join(kind.split())[:100]}" for kind, times in kinds.most_common(_MOST_LISTED)
        )
        say(
            f"note: {count(len(cut.unplaced), 'call')} of that time could not be placed, and may be this "
            f"caller's or another's. All were left out, such as {_listed(cut.unplaced[:1])}. With `-- CMD`, "
            f"those that the service asks for are kept.{listed}"
        )


def _listed(steps: "Sequence[Clues]") -> str:
    named = [f"step {one.step.seq} of {one.run.info.id[:8]}" for one in steps[:_MOST_LISTED]]
    return ", ".join(named) + (
        f" and {len(steps) - _MOST_LISTED:,} more" if len(steps) > _MOST_LISTED else ""
    )
