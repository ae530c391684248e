"""`why` and `diff`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from tapeline_addons._units import count

from .._terminal import inert
from .common import json_option, print_json, project, store_option

if TYPE_CHECKING:
    from tapeline_addons._explaining.diff import Difference
    from tapeline_addons._explaining.envelopes import Explained
    from tapeline_store._run import Run

_EVIDENCE = {
    "header": "declared",
    "id": "by id",
    "bus": "over the bus",
    "quote": "quoted",
    "timing": "timing only",
}
_LONGEST_CHAIN = 30
_MOST_PARTS, _MOST_HUNKS = 5, 12


def explained(run: "Run") -> "dict[int, Explained]":
    from tapeline_addons._explaining.envelopes import explain

    return {one.envelope.seq: one for one in explain(run, project().load_settings().agents)}


def pick(calls: "dict[int, Explained]", seq: int, run: "Run") -> "Explained":
    if seq not in calls:
        raise run.no_step(seq)
    return calls[seq]


def brief(text: str, width: int = 100) -> str:
    line = " ".join(inert(text[: 4 * width]).split())
    return line if len(line) <= width else f"{line[: width - 1]}\u2026"


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("seq", type=int)
@json_option
@store_option
def why(reference: str, seq: int, as_json: bool) -> None:
    """Show the chain of what led to a step, with what each agent had heard and in which order."""
    run = project().load_run(reference)
    calls = explained(run)
    chain = [pick(calls, seq, run)]
    while (parent := chain[-1].envelope.causal_parent) is not None:
        chain.append(calls[parent])
    if as_json:
        print_json({"run": run.info.id, "seq": seq, "chain": [call.envelope for call in chain]})
        return
    for call in chain[:_LONGEST_CHAIN]:
        one = call.envelope
        click.echo(f"step {one.seq}, {brief(one.agent_id)}: {brief(call.summary)}")
        for number, link in enumerate(one.inbound, 1):
            source = f"step {link.seq}, {brief(link.sender)} ({_EVIDENCE[link.evidence]})"
            click.echo(f"  heard {number}: {source}: {brief(calls[link.seq].summary)}")
        for part in one.context_parts[:_MOST_PARTS]:
            click.echo(f"  was given {brief(str(part))}")
        if len(one.context_parts) > _MOST_PARTS:
            click.echo(f"  and {count(len(one.context_parts) - _MOST_PARTS, 'more part')}, which --json has")
        for turn in call.new_turns:
            if turn.failed:
                click.echo(f"  was told that a tool failed: {brief(turn.text)}")
        if one.parent_evidence and not one.inbound:
            click.echo(f"  came after step {one.causal_parent} ({_EVIDENCE[one.parent_evidence]})")
    if len(chain) > _LONGEST_CHAIN:
        click.echo(f"and {count(len(chain) - _LONGEST_CHAIN, 'earlier step')}, which --json has")


@click.command()
@click.argument("references", metavar="RUN RUN", nargs=2)
@json_option
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@store_option
def diff(references: tuple[str, str], as_json: bool, markdown: bool) -> int:
    """Compare two runs: moved decisions, changed prompts and answers, order, and models.

    Exits with 0 if they agree, and with 1 if not.
    """
    from tapeline_addons._explaining.diff import compare

    from .._workflows.check.reports import differences_table

    a, b = runs = [project().load_run(reference) for reference in references]
    differences = compare(a, b, project().load_settings())
    moved = sum(one.kind == "decision" for one in differences)
    verdict = (
        f"{count(moved, 'decision')} moved, of {count(len(differences), 'difference')}"
        if differences
        else "no differences"
    )
    if as_json:
        first = differences[0] if differences else None
        print_json(
            {
                "a": runs[0].info.id,
                "b": runs[1].info.id,
                "moved": moved,
                "first": first,
                "differences": differences,
            }
        )
    elif markdown:
        click.echo(f"**{verdict}**\n\n{differences_table(differences) if differences else ''}".rstrip())
    else:
        names = a.info.labels_beside(b.info)
        which = f"A and B are both {names[0]}" if a.info == b.info else f"A is {names[0]} and B is {names[1]}"
        click.echo(inert(f"{which}: {verdict}"))
        print_differences(differences)
    return int(bool(differences))


def print_differences(differences: "Iterable[Difference]", *, err: bool = False) -> None:
    for line in describe_differences(differences):
        click.echo(inert(line), err=err)


def describe_differences(differences: "Iterable[Difference]") -> Iterator[str]:
    from tapeline_addons._explaining.diff import TITLES
    from tapeline_addons._text.hunks import visible

    from .changes import side_by_side

    for number, one in enumerate(differences):
        if one.kind == "workspace":
            yield f"\n{TITLES[one.kind]}: {one.agent}\n{side_by_side(one.a, one.b)}"
            continue
        steps = " / ".join(str(seq) for seq in (one.a_seq, one.b_seq) if seq)
        where = "" if one.kind == "order" else f": {brief(one.agent)}, step {steps}"
        again = f", and in {count(one.repeats, 'later call')}" if one.repeats else ""
        yield f"\n{TITLES[one.kind]}{where}{again}{'' if number else ' (first divergence)'}"
        if one.question:
            yield f"  asked  {brief(one.question)}"
        place = ""
        for hunk in one.shown[:_MOST_HUNKS]:
            if hunk.path != place:
                yield f"  at {visible(place := hunk.path)}"
            for side, seq, text in (("A", one.a_seq, hunk.a), ("B", one.b_seq, hunk.b)):
                if seq:
                    yield f"  {side}  {visible(text)}"
        if more := len(one.shown[_MOST_HUNKS:]) + one.more:
            yield f"  and {count(more, 'more change')}, which `diff --json` has"
        if one.ruling:
            yield f"  {one.ruling}"
