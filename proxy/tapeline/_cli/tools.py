"""`stdio` and `doctor`."""

from pathlib import Path

import click

from tapeline_store._errors import TapelineError

from .._words import inert
from .common import json_option, print_json, store_folder, store_option


@click.command()
@click.option("--name", help="What tells this server from the run's others. Default: its script or package.")
@click.argument("command", nargs=-1, required=True, metavar="-- SERVER...")
def stdio(name: str | None, command: tuple[str, ...]) -> int:
    """Put an MCP stdio server's messages in the run. Use it in the MCP client's configuration.

    In replay the server is never started. Outside Tapeline it is simply executed.
    """
    from .. import _stdio

    if (url := _stdio.find_run()) is None:
        _stdio.become(command)
    return _stdio.Bridge(url, name or _stdio.default_name(command), command).run()


@click.command()
@json_option
@store_option
def doctor(as_json: bool) -> int:
    """Check the seal, the runtimes on PATH, the settings and the store. Exits with 1 if one is broken."""
    from .. import _config, _doctor

    checks = [_doctor.seal(), *_doctor.runtimes(), *_doctor.store(store_folder())]
    try:
        _config.load(path := _config.find(Path.cwd()))
        checks.append(_doctor.Check("settings", "ok", str(path or "none, and none are needed")))
    except TapelineError as error:
        checks.append(_doctor.Check("settings", "error", str(error), "Correct that setting."))
    if as_json:
        print_json([check._asdict() for check in checks])
    else:
        for check in checks:
            remedy = f"\n{'':19}{check.remedy}" if check.remedy else ""
            click.echo(inert(f"{check.state:8} {check.subject:9} {check.finding}{remedy}"))
    return int(any(check.state == "error" for check in checks))
