"""`serve record`, `serve replay` and `serve verdict`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapeline_store._errors import TapelineError

from .._project.remote import find_remote
from .._terminal import say
from .common import DIVERGED, json_option, print_json, project, store_option
from .remote import remote_option
from .wrappers import forward, inbound_option, order_option, speed_option

if TYPE_CHECKING:
    from tapeline_addons._policy.bases import Upstream
    from tapeline_addons._settings import OnFailure, Order

    from .._network.sockets import Address
    from .._serve.site import Options

DEFAULT_LISTEN = {"record": "127.0.0.1:7410", "replay": "127.0.0.1:7420"}

users_option = click.option(
    "--users",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The proxy's users, as NAME:PASSWORD on each line. Default: the lines of $TAPELINE_USERS.",
)


def _address(text: str) -> "Address":
    from .._network.sockets import Address

    return Address.parse(text)


def _base(text: str) -> "tuple[Address, Upstream]":
    from tapeline_addons._policy.bases import Upstream

    address, mark, url = text.partition("=")
    if not mark:
        raise ValueError("write it as PORT=URL, such as 7412=https://api.openai.com")
    return _address(address), Upstream.parse(url)


def _server_options[F: Callable[..., Any]](command: F) -> F:
    file = click.Path(path_type=Path)
    options = (
        click.option(
            "--listen",
            type=_address,
            default=DEFAULT_LISTEN[command.__name__],
            metavar="HOST:PORT",
            show_default=True,
            help="The proxy.",
        ),
        click.option(
            "--admin",
            type=_address,
            metavar="HOST:PORT",
            help="Health and metrics. Default: the next port, on loopback.",
        ),
        click.option(
            "--base-url",
            "bases",
            type=_base,
            multiple=True,
            metavar="[HOST:]PORT=URL",
            help="Also listen in plain HTTP, as a base URL for this server.",
        ),
        click.option(
            "--forward",
            "forwards",
            type=forward,
            multiple=True,
            metavar="[HOST:]PORT=URL",
            help="Also listen as this Postgres or Redis server. ?run=NAME in the URL names its run.",
        ),
        users_option,
        click.option(
            "--ca",
            type=file,
            metavar="FILE",
            help="An authority's PEM certificate. Default: the store's own.",
        ),
        click.option(
            "--ca-key", type=file, metavar="FILE", help="Its private key, if that is not in the same file."
        ),
        click.option(
            "--bundle", type=file, metavar="FILE", help="Write the roots that clients are to trust."
        ),
        store_option,
    )
    return reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _options(
    mode: str, users: Path | None, ca: Path | None, ca_key: Path | None, **as_given: Any
) -> "Options":
    from .._serve.credentials import load_users
    from .._serve.roots import given_root, kept_root
    from .._serve.site import Options

    if ca_key and not ca:
        raise click.UsageError("--ca-key goes with --ca")
    root = given_root(ca, ca_key or ca) if ca else kept_root(project().store_folder, mode)
    return Options(users=load_users(users), root=root, store=project().store_folder, **as_given)


@click.group()
@store_option
def serve() -> None:
    """Run the proxy as a server, for many clients at once."""


@serve.command()
@_server_options
@inbound_option
@remote_option("Ship closed runs to this object storage.")
@click.option(
    "--idle",
    type=click.FloatRange(0.01, 1e6),
    metavar="SECONDS",
    help="Close a run that has been quiet this long. Default: 300.",
)
@click.option(
    "--on-store-failure",
    type=click.Choice(["forward", "refuse"]),
    help="For what cannot be recorded. Default: forward.",
)
@click.option(
    "--secrets",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The agents' variables, as a .env file. The credentials in it are masked on sight.",
)
@click.option("--enforce-trust", is_flag=True, help="Refuse the writes of agents that are read-only.")
@click.option("--gc", "collects", is_flag=True, help="Delete the store's expired runs, now and every hour.")
def record(
    remote: str | None,
    idle: float | None,
    on_store_failure: "OnFailure | None",
    secrets: Path | None,
    enforce_trust: bool,
    collects: bool,
    **where: Any,
) -> None:
    """Record every client's traffic, each run by itself, until stopped."""
    import asyncio

    from msgspec.structs import replace

    from tapeline_addons._masking.masker import Masker
    from tapeline_addons._masking.names import Names

    from .._project.keys import writing_keys
    from .._serve.credentials import load_variables
    from .._serve.logs import warn
    from .._serve.recording import Recording
    from .._serve.runs import OpenRuns
    from .._serve.shipper import Shipper
    from .._serve.site import Site

    settings, options = project().load_settings(), _options("record", **where)
    flags = {"idle": idle, "on_store_failure": on_store_failure}
    settings = replace(
        settings, serve=replace(settings.serve, **{name: one for name, one in flags.items() if one})
    )
    if enforce_trust and not options.users:
        raise TapelineError(
            "--enforce-trust needs to know who is calling: give --users FILE or set TAPELINE_USERS"
        )
    store, archive = project().open_store(writable=True), find_remote(remote, create=True)
    variables = load_variables(secrets) if secrets else {}
    known = Names(settings.mask).in_variables(variables)
    keys = writing_keys(project().store_folder, settings.mask)._replace(
        credentials=(*options.users.passwords.values(), *known)
    )

    async def main() -> None:
        with ExitStack() as stack:
            site = Site(stack, options, "record")
            shipper = Shipper(store, archive, settings, site.metrics, collects=collects)
            runs = OpenRuns(site, shipper, store, settings, keys)
            recording = Recording(site, runs, enforces_trust=enforce_trust)
            masker = Masker(settings.mask, variables=variables)
            if plain := [name for name, value in variables.items() if masker.text(value) == value]:
                warn("not_masked", variables=" ".join(plain))
            await recording.run()

    asyncio.run(main())


@serve.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@_server_options
@order_option
@speed_option
def replay(references: tuple[str, ...], order: "Order | None", speed: float | None, **where: Any) -> None:
    """Answer many clients from recorded runs, each from its own position, until stopped."""
    import asyncio

    from .._project.keys import replay_secrets
    from .._serve.positions import Positions
    from .._serve.replaying import Replaying
    from .._serve.site import Site

    runs = {
        run.info.id: (run, replay_secrets(project().store_folder, run))
        for run in (project().load_run(one, whole=True) for one in references)
    }
    options, settings = _options("replay", **where), project().load_settings()
    with ExitStack() as stack:
        site = Site(stack, options, "replay")
        positions = Positions(list(runs.values()), settings, site.metrics, order, speed)
        asyncio.run(Replaying(site, positions).run())


@serve.command()
@click.option("--client", metavar="NAME", help="Only this client. Default: all of them.")
@click.option("--reset", is_flag=True, help="Then start over.")
@click.option(
    "--admin", metavar="URL", help="The server's admin address. Default: the last to use this store."
)
@users_option
@json_option
@store_option
def verdict(client: str | None, reset: bool, admin: str | None, users: Path | None, as_json: bool) -> int:
    """Ask a running `serve replay` how its clients have done. Exits with 65 if one diverged."""
    from .._serve.admin_client import ask_verdict
    from .._serve.credentials import load_users
    from .verdict import describe

    standing = ask_verdict(project().store_folder, admin, load_users(users), client, reset=reset)
    if as_json:
        print_json(standing)
    else:
        for name, report in standing.clients.items():
            for paragraph in describe(report):
                say(f"{name}: {paragraph}")
        for name, message in standing.errors.items():
            say(f"{name}: {message}" if name else message)
        if standing.unused and standing.clients:
            say(f"note: no client played {', '.join(standing.unused)}")
    return 0 if standing.verdict == "clean" else DIVERGED
