"""`reask`."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapeline_addons._units import count

from .._terminal import inert, say
from .common import json_option, print_json, project, store_option
from .counterfactuals import budget_option
from .explaining import brief
from .gate import fail_on_option, judge_option, with_gate

if TYPE_CHECKING:
    from tapeline_addons._settings import FailOn

    from .._workflows.fork.reask import Reasked

_MOST_HUNKS = 12
_VERDICTS = ("same", "reworded", "moved", "noisy", "skipped", "error")


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("--model", required=True, metavar="NAME", help="A model of the same API.")
@click.option("--live", is_flag=True, help="Required, since every call goes to the provider.")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Ask each N times.")
@click.option("--base-url", metavar="URL", help="Send the calls, and the key, here and not to the provider.")
@budget_option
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
