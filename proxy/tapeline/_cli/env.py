"""`env`."""

import shlex
from pathlib import Path
from typing import Literal
from urllib.parse import quote, urlsplit

import click

from tapeline_store._errors import TapelineError

from .._terminal import say
from .common import print_json, project, store_option
from .serve import DEFAULT_LISTEN, users_option

#: A proxy on another machine cannot reach these for the client.
_OWN = "localhost,127.0.0.1,::1"
_METADATA = "169.254.169.254,169.254.170.2,169.254.170.23,metadata.google.internal"


@click.command()
@click.option("--run", metavar="NAME", help="Name the client's run, or in replay the run that it is to play.")
@click.option("--user", metavar="NAME", help="The proxy user.")
@click.option(
    "--replay",
    is_flag=True,
    help="For `serve replay`, and never a recorder. Default: the last server started.",
)
@click.option("--url", metavar="URL", help="The proxy as the client reaches it. Default: the store's server.")
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the client's roots here. Default: in the store.",
)
@click.option(
    "--format", "form", type=click.Choice(["sh", "dotenv", "json"]), default="sh", show_default=True
)
@users_option
@store_option
def env(
    run: str | None,
    replay: bool,
    user: str | None,
    url: str | None,
    bundle: Path | None,
    form: str,
    users: Path | None,
) -> None:
    """Print the variables that point a client at `serve`.

    \b
      eval "$(tapeline env)"
    """
    from tapeline_addons._protocols.endpoints import is_loopback

    from .._program.environment import for_wget_and_java, pointing_at
    from .._serve.credentials import load_users
    from .._serve.notice import Notice
    from .._serve.roots import kept_root

    store, known = project().store_folder, load_users(users)
    mode: Literal["record", "replay"] = "replay" if replay else "record"
    notice = Notice.read(store, "replay" if replay else "*") or Notice(
        mode, f"http://{DEFAULT_LISTEN[mode]}", "", bool(known), kept_root(store, mode).pem.decode()
    )
    try:
        proxy = urlsplit(url if url and "://" in url else f"http://{url}" if url else notice.proxy)
        if proxy.scheme != "http" or not (proxy.hostname and proxy.port) or proxy.username:
            raise ValueError
    except ValueError:
        raise click.BadParameter("write it as http://HOST:PORT", param_hint="--url") from None
    login = ""
    if notice.needs_login:
        if not known:
            raise TapelineError(
                "the server asks for a password: give its --users FILE, or set TAPELINE_USERS"
            )
        user = user or (next(iter(known.passwords)) if len(known.passwords) == 1 else "")
        if user not in known.passwords:
            raise TapelineError(f"name one of the server's users with --user: {', '.join(known.passwords)}")
    if name := "+".join(filter(None, [user, run])) if notice.needs_login else run or user:
        login = f"{quote(name, safe='+')}:{quote(known.passwords.get(user or '', 'none'), safe='')}@"
    records = notice.mode == "record"
    notice.write_bundle(bundle := (bundle or store / f"{notice.mode}-roots.pem").absolute())
    around = "" if is_loopback(proxy.hostname) else f"{_OWN},{_METADATA}" if records else _OWN
    variables = pointing_at(f"http://{login}{proxy.netloc}", bundle, around)
    if is_loopback(proxy.hostname):  # another machine would lack their files, and wget would then not start
        # Java cannot log in to a proxy by its properties, and prints them all when it starts.
        variables |= for_wget_and_java("" if notice.needs_login else proxy.geturl(), bundle)
    server = "the recorder, whose calls are live," if records else "the player"
    say(f"these variables are for {server} at {proxy.netloc}")
    if form == "json":
        print_json(variables)
    for name, value in variables.items() if form != "json" else ():
        click.echo(f"export {name}={shlex.quote(value)}" if form == "sh" else f"{name}={value}")
