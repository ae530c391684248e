"""`record` and `replay`."""

import gc
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tapeline_addons._units import count
from tapeline_store._errors import TapelineError

from .._terminal import say
from .common import DIVERGED, FAILED, command_argument, project, store_option, to_json
from .vault import key_option, reason_option

if TYPE_CHECKING:
    from tapeline_addons._protocols.databases import Server
    from tapeline_addons._settings import Clock, Drift, Order, Settings
    from tapeline_store._run import Run

    from .._network.sockets import Address
    from .._record.session import Recorded

_port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The proxy's loopback port. Default: a free one."
)


def forward(text: str) -> "tuple[Address, Server]":
    from tapeline_addons._protocols.databases import Server

    from .._network.sockets import Address

    address, mark, url = text.partition("=")
    if not mark or "://" in address:
        raise ValueError("write it as PORT=URL, such as 15432=postgres://db.example.com:5432")
    return Address.parse(address), Server.parse(url)


def _forwards(
    _: click.Context, __: click.Parameter, given: "tuple[tuple[Address, Server], ...]"
) -> "dict[int, Server]":
    ports = {address.port: server for address, server in given}
    if len(ports) < len(given) or 0 in ports or any(address.host not in _LOCAL for address, _ in given):
        raise click.BadParameter("each needs a loopback port of its own, written as PORT=URL")
    if any(server.host == "localhost" and server.port in ports for server in ports.values()):
        raise click.BadParameter("a forwarded port cannot be the one that a server is on")
    return ports


_LOCAL = ("127.0.0.1", "localhost")
_forward_option = click.option(
    "--forward",
    "forwards",
    type=forward,
    multiple=True,
    callback=_forwards,
    metavar="PORT=URL",
    help="Let this loopback port stand for a Postgres or Redis server.",
)


def _inbound(text: str) -> "tuple[Address, Address]":
    from .._network.sockets import Address

    ours, mark, theirs = text.partition("=")
    if not mark:
        raise ValueError("write it as PORT=HOST:PORT, such as 8080=127.0.0.1:8000")
    at, service = Address.parse(ours), Address.parse(theirs.removeprefix("http://").removesuffix("/"))
    if not service.port:
        raise ValueError("the service's port cannot be 0")
    if at.port == service.port and service.host in (at.host, *_LOCAL, "::1"):
        raise ValueError("callers need another port than the one on which the service listens")
    return at, service


inbound_option = click.option(
    "--inbound",
    type=_inbound,
    multiple=True,
    metavar="[HOST:]PORT=HOST:PORT",
    help="Listen on the first address for the service at the second, and record its callers too.",
)
# The program is a placeholder, and the clients are in the process that started Tapeline.
_parent_option = click.option("--for-parent", is_flag=True, hidden=True)


@click.command()
@click.option("--name", default="", help="A name for the run. A name used again means its newest run.")
@click.option("--tape", type=click.Path(path_type=Path), metavar="FILE", help="Also write the run as a tape.")
@click.option(
    "--tier", default="routine", show_default=True, help="Its retention tier, such as baseline or incident."
)
@click.option(
    "--transparent",
    is_flag=True,
    help="Also record Postgres, Redis and clients that ignore the proxy. Linux only.",
)
@click.option(
    "--workspace",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The tree that the program works on. It is kept, and replays run in a throwaway copy.",
)
@inbound_option
@_forward_option
@_port_option
@_parent_option
@store_option
@command_argument
def record(
    name: str,
    tape: Path | None,
    tier: str,
    transparent: bool,
    workspace: Path | None,
    inbound: "tuple[tuple[Address, Address], ...]",
    forwards: "dict[int, Server]",
    port: int,
    for_parent: bool,
    command: tuple[str, ...],
) -> int:
    """Run a program, and record what it says to APIs, and with --transparent or --forward to databases.

    A recording that went badly does not replace a tape. It then exits with 125 if the program exited with 0.
    """
    from tapeline_addons._explaining.coding import coding_agent
    from tapeline_addons._verdict.verdict import unsettled_note
    from tapeline_store._files import check_writable
    from tapeline_store._run import check_name, check_tier

    from .._project.keys import writing_keys
    from .._record.session import record

    settings, name, tier = project().load_settings(), check_name(name), check_tier(tier)
    if tape:
        check_writable(tape)
    store = project().open_store(writable=True)
    keys = writing_keys(store.folder, settings.mask)
    recording = record(
        store,
        settings,
        command,
        keys,
        name=name,
        tier=tier,
        transparent=transparent,
        port=port,
        for_parent=for_parent,
        workspace=workspace,
        tape=tape,
        forwards=forwards,
        inbound=inbound,
    )
    info = recording.info
    if recording.failure:
        unwritten = f", and {tape} was not written" if tape else ""
        raise TapelineError(f"run {info.label} is incomplete{unwritten}: {recording.failure}")
    say(f"recorded {count(info.all_steps, 'step')} as run {info.id[:8]}" + (f" ({name})" if name else ""))
    run = store.load(info.id)
    if not workspace and (agent := coding_agent(run)):
        say(
            f"{agent} works on files, which were not kept. A replay will find them changed, and change them "
            "again. Record with --workspace ."
        )
    if inbound and not run.is_service:
        say(f"no caller came to port {inbound[0][0].port}, so a replay will not call the program")
    if info.unsettled:
        say(f"note: {unsettled_note(info.unsettled)}")
    if not info.steps and not recording.warnings:
        say(f"no traffic was seen. {_likely_cause(recording, transparent)}".rstrip())
    if tape and not _write_tape(tape, run, recording.interrupted):
        return recording.exit_code or FAILED
    return recording.exit_code


def _write_tape(tape: Path, run: "Run", interrupted: bool) -> bool:
    """Write the run as a tape, unless that would replace a better one. Returns whether it was written."""
    from tapeline_addons._verdict.rerecording import kept_message, reason_to_keep
    from tapeline_store._files import has_content, write_file
    from tapeline_store._formats import WRITERS, load_tape_if_readable

    reason = has_content(tape) and reason_to_keep(load_tape_if_readable(tape), run, interrupted=interrupted)
    if reason:
        say(kept_message(str(tape), reason, run.info.id, str(project().named_store or "")))
        return False
    write_file(tape, WRITERS["tape"](run))
    say(f"wrote {tape}")
    return True


def _likely_cause(recording: "Recorded", transparent: bool) -> str:
    if recording.info.own_ports:
        return "The program called only servers that it runs itself, which are not recorded."
    if recording.exit_code:
        return f"The program exited with {recording.exit_code}, perhaps before its first call."
    if transparent:
        return ""
    return (
        "If the program made calls, its client ignores HTTPS_PROXY, as these do: Node before 22.21, aiohttp "
        "without trust_env=True, bare urllib3, httpx with its own transport, Go's for localhost and other "
        "loopback addresses, and those of databases. Use --transparent."
    )


def _finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and value > 0):
        raise click.BadParameter("it must be a number above 0")
    return value


order_option = click.option(
    "--order",
    type=click.Choice(["recorded", "chunk", "any"]),
    help="What keeps its recorded order: each answer (the default), each chunk, or nothing.",
)
speed_option = click.option(
    "--speed", type=float, metavar="X", callback=_finite, help="Pace to recorded time, X times as fast."
)

clock_option = click.option(
    "--clock",
    type=click.Choice(["recorded", "live"]),
    help="The wall clock and time zone that the program sees. Default: recorded.",
)
clone_option = click.option(
    "--workspace",
    "clone",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The clone to make the run's workspace from. Default: the one here.",
)
keep_option = click.option(
    "--keep", type=click.Path(path_type=Path), metavar="DIR", help="Save what a workspace run writes."
)


def replay_settings(clock: "Clock | None", drift: "Drift | None" = None) -> "Settings":
    """The project's settings, under the flags."""
    from msgspec.structs import replace

    settings = project().load_settings()
    own = settings.replay
    return replace(settings, replay=replace(own, clock=clock or own.clock, drift=drift or own.drift))


@click.command()
@click.argument("reference", metavar="RUN")
@order_option
@speed_option
@click.option(
    "--break", "breaks", type=int, metavar="SEQ", multiple=True, help="Pause before this step's answer."
)
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE", help="Write the verdict as JSON.")
@click.option(
    "--seal/--no-seal", default=None, help="Insist on a seal, or do without. Default: where possible."
)
@click.option("--fail-fast", is_flag=True, help="End the program at the first divergence.")
@clock_option
@click.option(
    "--drift",
    type=click.Choice(["fail", "warn"]),
    help="What to do when a tool's result or the workspace comes out different. Default: fail.",
)
@keep_option
@clone_option
@click.option("--in-place", is_flag=True, help="Run a workspace run on your real files, as they are.")
@reason_option("--reveal", help="Give the program the vault's originals. REASON goes in the audit log.")
@key_option
@_forward_option
@_port_option
@_parent_option
@store_option
@command_argument
def replay(
    reference: str,
    order: "Order | None",
    speed: float | None,
    breaks: tuple[int, ...],
    report: Path | None,
    seal: bool | None,
    fail_fast: bool,
    clock: "Clock | None",
    drift: "Drift | None",
    keep: Path | None,
    clone: Path | None,
    in_place: bool,
    reveal: str | None,
    private_key: Path | None,
    forwards: "dict[int, Server]",
    port: int,
    for_parent: bool,
    command: tuple[str, ...],
) -> int:
    """Run a program against a recorded run, with no network.

    Exits with the program's code, or with 65 if it diverged from the run.
    """
    # Modules, a run and its keys are many objects and no garbage. Looking for it takes a tenth of the start.
    gc.disable()
    from tapeline_addons._matching.matcher import Matcher
    from tapeline_store._files import check_writable, write_file

    from .._project.keys import replay_secrets
    from .._project.reports import keep_report
    from .._replay.program import ReplayOptions, replay
    from .._replay.restoration import FileOptions
    from .verdict import describe

    if report:
        check_writable(report)
    run = project().load_run(reference, whole=True)
    if order not in (None, "any") and not run.info.ordered:
        say(f"a run imported from {run.info.source} holds no order, so it replays as --order any")
    settings = replay_settings(clock, drift)
    secrets = replay_secrets(project().store_folder, run, reveal, private_key)
    files = FileOptions(clone, keep, in_place)
    options = ReplayOptions(
        seal, port, for_parent, refusals="end" if fail_fast else "announce", files=files, forwards=forwards
    )
    matcher = Matcher(run, settings, secrets, drives=not for_parent)
    gc.freeze()
    gc.enable()
    outcome = replay(
        matcher,
        settings,
        command,
        options,
        order=order,
        speed=speed,
        breaks=breaks,
    )
    found = outcome.report
    for paragraph in describe(found, reference):
        say(paragraph)
    if keep:
        say(f"what the program wrote is in {keep}")
    # A tape replays with no store. One is made for a divergence, so that the viewer can show it.
    if (found.divergences or project().store_folder.is_dir()) and not outcome.interrupted:
        keep_report(project().store_folder, found)
    if report:
        write_file(report, [to_json(found)])
    stopped = (
        outcome.interrupted and found.exit_code and all(one.kind == "unplayed" for one in found.divergences)
    )
    return found.exit_code if found.verdict == "clean" or stopped else DIVERGED
