"""The flags that say what fails `reask` and `check --live`."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tapeline_addons._settings import FailOn, Settings

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["moved", "reworded"]),
    help="Fail on a decision that moved (the default), or also on an answer in other words.",
)
judge_option = click.option(
    "--judge",
    "judge_command",
    metavar="CMD",
    help="Give each reworded pair to this command as JSON. It exits with 0 to accept it, and 1 to fail.",
)


def with_gate(settings: "Settings", fail_on: "FailOn | None", judge: str | None) -> "Settings":
    """The settings, under the flags."""
    from msgspec.structs import replace

    own = settings.live
    try:
        live = replace(own, fail_on=fail_on or own.fail_on, judge=own.judge if judge is None else judge)
        _ = live.judge_words
    except ValueError as error:
        raise click.BadParameter(str(error).lower(), param_hint="--judge") from None
    return replace(settings, live=live)
