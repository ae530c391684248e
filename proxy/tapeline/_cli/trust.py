"""`trust`."""

from datetime import timedelta

import click

from tapeline_addons._units import count, duration

from .._terminal import say
from .common import json_option, print_json, project, store_option
from .vault import reason_option


@click.command()
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@click.option("--grant", type=duration, metavar="TIME", help="Let these agents write for a time, such as 2h.")
@click.option("--revoke", is_flag=True, help="End their grants.")
@reason_option("--reason", help="Why, to be kept with the grant.")
@json_option
@store_option
def trust(
    agents: tuple[str, ...], grant: timedelta | None, revoke: bool, reason: str | None, as_json: bool
) -> int:
    """Show each agent's streak of runs that `check` or pytest replayed cleanly, and its level.

    Exits with 1 if one is still read-only, or if there is no history.
    """
    from tapeline_store._errors import StoreError, TapelineError
    from tapeline_store._history import recall, remember
    from tapeline_store._run import AgentNote, Grant, now

    from .._project.history import read_ledger
    from .._project.keys import user_name
    from .views import print_table

    store, changes = project().store_folder, revoke or grant is not None
    if changes and (not agents or (revoke and grant is not None)):
        raise click.UsageError("name the agents, and give one of --grant and --revoke")
    if changes and not store.is_dir():
        raise StoreError(f"there is no store at {store}: name the recorder's with --store")
    granted = {one.agent for one in recall(store, Grant)}
    granted |= {note.agent for note in recall(store, AgentNote) if granted.intersection(note.aliases)}
    if revoke and (strangers := set(agents) - granted):
        raise TapelineError(
            f"{min(strangers)} has never had a grant. These have: {', '.join(sorted(granted)) or 'none'}"
        )
    for agent in agents if changes else ():
        remember(store, Grant(now(), agent, now() + (grant or timedelta()), user_name(), reason or ""))
    ledger = read_ledger(store, project().load_settings().trust.streak)
    levels = [ledger.trust(agent, now()) for agent in agents or ledger.agents]
    if as_json:
        print_json(levels)
    elif levels:
        rows = []
        for one in levels:
            until = one.granted_until
            granted_until = f", granted until {until.astimezone():%Y-%m-%d %H:%M}" if until else ""
            fate = f" (now {', '.join(one.now)})" if one.now else " (in no tape any more)" * one.retired
            streak = f"{one.streak} of {count(one.needed, 'run')}"
            rows.append((one.agent, streak, one.level + granted_until + fate))
        print_table(("AGENT", "STREAK", "LEVEL"), rows)
    else:
        say(f"{store} has no history of `tapeline check` or of pytest's replays")
    return int(not changes and (not levels or any(one.level != "write" for one in levels)))
