"""What the commands share: options, exit codes, and the project that they work on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .._project.project import Project

DIVERGED = 65
FAILED = 125


def _remember_store(context: click.Context, _: click.Parameter, folder: Path | None) -> None:
    if folder:
        context.find_root().ensure_object(Project).named_store = folder


def store_option[F: Callable[..., Any]](command: F) -> F:
    return click.option(
        "--store",
        type=click.Path(path_type=Path),
        metavar="DIR",
        expose_value=False,
        callback=_remember_store,
        help="The store. Default: $TAPELINE_STORE, else ./.tapeline.",
    )(command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
command_argument = click.argument("command", nargs=-1, required=True, metavar="-- CMD...")


def project() -> Project:
    return click.get_current_context().find_root().ensure_object(Project)


def print_json(value: object) -> None:
    click.echo(to_json(value), nl=False)


def to_json(value: object) -> bytes:
    import json

    import msgspec

    # With only ASCII in it, recorded text cannot act on a terminal.
    return json.dumps(json.loads(msgspec.json.encode(value)), indent=2).encode() + b"\n"
