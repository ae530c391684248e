"""`check`."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapeline_store._errors import TapelineError

from .._terminal import inert, say
from .common import project, store_option
from .gate import fail_on_option, judge_option, with_gate

if TYPE_CHECKING:
    from tapeline_addons._settings import Case, FailOn

    from .._workflows.check.cases import Result, Suite


def _shard(_: click.Context, __: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1)
@click.option(
    "--junit", type=click.Path(path_type=Path), metavar="FILE", help="Write the results as JUnit XML."
)
@click.option(
    "--html",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Write a page for each failure.",
)
@click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Cases at once. Default: one for each core."
)
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Run only the Ith of N parts.")
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Replay each case N times.")
@click.option("--timeout", type=click.FloatRange(0.001, 1e6), metavar="SECONDS", help="For each replay.")
@click.option("--update", is_flag=True, help="Record again, live: the cases named, or else those that fail.")
@click.option("--live", is_flag=True, help="Fork each case, and list the answers that move or are reworded.")
@fail_on_option
@judge_option
@click.option("--seal/--no-seal", default=None, help="By default a seal is required.")
@store_option
def check(
    names: tuple[str, ...],
    junit: Path | None,
    html: Path | None,
    jobs: int | None,
    shard: tuple[int, int],
    repeat: int,
    timeout: float | None,
    update: bool,
    live: bool,
    fail_on: "FailOn | None",
    judge_command: str | None,
    seal: bool | None,
) -> int:
    """Replay the cases in tapeline.toml. Exits with 0 if all pass, 1 if one fails, and 2 for an error."""
    from tapeline_store._files import check_writable, write_file
    from tapeline_store._lmdb.store import prepare

    from .._project import settings_file
    from .._workflows.check import reports
    from .._workflows.check.cases import Suite
    from .._workflows.check.live import MOVES
    from .explaining import brief
    from .views import print_table

    if live and (update or repeat > 1):
        raise click.UsageError("--live goes with neither --update nor --repeat")
    if (fail_on or judge_command) and not live:
        raise click.UsageError("--fail-on and --judge are about live answers, so they need --live")
    path = settings_file.find(Path.cwd())
    settings = with_gate(settings_file.load(path), fail_on, judge_command)
    if not (path and settings.cases):
        say("there are no cases. Add a [[cases]] table with a tape and a command to tapeline.toml.")
        return 1
    if unknown := set(names) - {case.label for case in settings.cases}:
        raise TapelineError(f"there is no case {min(unknown)!r} in {path}")
    for output in filter(None, [junit, html and html / "case.html"]):
        check_writable(output)
    prepare(project().store_folder)
    seal = settings.seal.insisted_on(seal)
    suite = Suite(path.parent, settings, project(), seal=seal, timeout=timeout)
    cases = [case for case in settings.cases if not names or case.label in names][shard[0] - 1 :: shard[1]]

    def judge(case: "Case") -> "Result":
        if live:
            return suite.fork(case)
        result = None if update and names else suite.check(case, repeat)
        return suite.update(case) if result is None or (update and result.state != "passed") else result

    def show(number: int, result: "Result") -> None:
        _show(result, f"[{number}/{len(cases)}]")

    results = suite.run(cases, judge, jobs, show)
    if live and (moved := [(one.case, d) for one in results for d in one.differences if d.kind in MOVES]):
        click.echo()
        print_table(
            ("CASE", "AGENT", "RECORDED", "NOW"),
            ((case.label, d.agent, brief(d.shown[0].a, 60), brief(d.shown[0].b, 60)) for case, d in moved),
        )
    suite.remember(results)
    if html:
        for result in results:
            _write_page(suite, result, html)
    for tape in suite.unused():
        click.echo(inert(f"no case uses {os.path.relpath(tape)}"))
    states = Counter(result.state for result in results)
    verdict = ", ".join(f"{number} {state}" for state, number in states.items()) or "no cases in this shard"
    click.echo(verdict)
    if junit:
        write_file(junit, [reports.junit(results)])
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(reports.summary(results, verdict))
    return 2 if states["error"] else 1 if states["failed"] or states["flaky"] else 0


def _show(result: "Result", progress: str) -> None:
    from textwrap import indent

    from .explaining import print_differences

    reason = f": {result.reason}" if result.reason else ""
    click.echo(inert(f"{progress} {result.state:7} {result.case.label} ({result.seconds:.1f} s){reason}"))
    if result.state in ("failed", "flaky") and result.output:
        click.echo(indent(inert("\n".join(result.output.splitlines()[-40:])), "    | ", lambda _: True))
    print_differences(result.differences)


def _write_page(suite: "Suite", result: "Result", folder: Path) -> None:
    """The case's run with its divergence, or beside its fork. A case that passes has no page."""
    from urllib.parse import quote

    from tapeline_store._files import write_file
    from tapeline_store._formats import load_tape_if_readable

    from .._viewer import offline

    path = folder / f"{quote(result.case.label, safe=' ')[:200]}.html"
    if result.state in ("passed", "updated"):
        path.unlink(missing_ok=True)
        return
    run = load_tape_if_readable(suite.folder / result.case.tape)
    runs = [run, *([suite.load(result.fork)] if result.fork else [])] if run else []
    reports = [result.report] if result.report and result.report.divergences else []
    case = offline.FailedCase(result.case.label, result.state, result.reason, result.output)
    write_file(path, offline.write(runs, suite.settings, reports, case))
    click.echo(inert(f"wrote {path}"))
