"""`import` and `export`."""

import sys
from pathlib import Path

import click

from tapeline_addons._units import count

from .._terminal import say
from .common import project, store_option, to_json
from .explaining import explained


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="A name for the run. Default: a tape's own, else the file's.")
@store_option
def import_(file: Path, name: str | None) -> None:
    """Add a tape, a HAR file, a cassette or a mitmproxy flow file to the store."""
    from msgspec.structs import replace

    from tapeline_store._formats import import_file
    from tapeline_store._run import check_name, new_id

    from .._project.keys import masked

    settings = project().load_settings().mask
    run, left_out = import_file(file)
    run = masked(project().store_folder, run, settings)
    name = check_name(name or run.info.name or Path(file.name.removesuffix(".gz")).stem[:100])
    store = project().open_store(writable=True)
    state = "cut" if run.info.state == "recording" else run.info.state
    run.info = replace(
        run.info, name=name, state=state, id=new_id() if store.has(run.info.id) else run.info.id
    )
    store.add(run)
    say(f"imported {count(run.info.all_steps, 'step')} as run {run.info.id[:8]} ({name})")
    for step in run.steps:
        if step.lacks:
            call = f"{step.request.method} {step.request.url[:200]}"
            say(f"replay will refuse step {step.seq}, {call}: {step.lacks}")
    for what, why in left_out:
        say(f"left out {what}: {why}")


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "--format",
    "form",
    type=click.Choice(["tape", "har", "otlp", "html"]),
    help="Default: har for FILE.har, html for FILE.html or .htm, else tape.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    metavar="FILE",
    required=True,
    help="The file to write, or - for standard output.",
)
@click.option("--remask", is_flag=True, help="Apply today's masking rules to what is written.")
@click.option("--against", metavar="RUN", help="For html: a second run, to show beside it.")
@store_option
def export(reference: str, form: str | None, output: Path, remask: bool, against: str | None) -> None:
    """Write a run as a tape for git, as a page that needs no server, or as HAR or OpenTelemetry."""
    from tapeline_addons._explaining.otlp import trace
    from tapeline_store._files import write_file
    from tapeline_store._formats import WRITERS

    from .._project.keys import masked

    suffix, settings = output.suffix.lower().lstrip("."), project().load_settings()
    suffix = "html" if suffix == "htm" else suffix
    form = form or (suffix if suffix in (*WRITERS, "html") else "tape")
    if against and form != "html":
        raise click.UsageError("--against goes with --format html")
    runs = [project().load_run(one) for one in (reference, against) if one]
    run, *others = [masked(project().store_folder, one, settings.mask) for one in runs] if remask else runs
    if form == "otlp":
        parts = iter([to_json(trace(run, list(explained(run).values())))])
    elif form == "html":
        from tapeline_addons._explaining.viewer.replays import without_values

        from .._project.reports import last_report
        from .._viewer import offline

        reports = list(filter(None, (last_report(project().store_folder, one.info.id) for one in runs)))
        if remask and reports:
            reports = list(map(without_values, reports))
            say("the page shows where the last replay diverged, but leaves out what was sent, as masked then")
        parts = offline.write([run, *others], settings, reports)
    else:
        parts = WRITERS[form](run)
    if str(output) == "-":
        sys.stdout.buffer.writelines(parts)
    else:
        write_file(output, parts)
        say(f"wrote {count(len(run.steps) + run.info.message_calls, 'step')} to {output}")
