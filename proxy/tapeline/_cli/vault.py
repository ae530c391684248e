"""`vault`, and what the other commands need of the keys."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapeline_addons._units import count
from tapeline_store._errors import FormatError, TapelineError

from .._words import inert, say
from .common import json_option, open_store, print_json, store_folder, store_option

if TYPE_CHECKING:
    from tapeline_addons._masking.rules import Keeper
    from tapeline_addons._matching.masks import Secrets
    from tapeline_addons._settings import MaskSettings
    from tapeline_store._run import Run
    from tapeline_store._vault.keys import PrivateKey, PublicKey
    from tapeline_store._vault.vault import Vault


def key_option[F: Callable[..., Any]](command: F) -> F:
    return click.option(
        "--private-key",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar="TAPELINE_VAULT_KEY",
        help="The vault's private key. Default: $TAPELINE_VAULT_KEY, else where `vault init` put it.",
    )(command)


def _not_blank(_: click.Context, __: click.Parameter, reason: str | None) -> str | None:
    if reason is not None and not reason.strip():
        raise click.BadParameter("say why, for the audit log")
    return reason and reason.encode(errors="backslashreplace").decode()


def reason_option[F: Callable[..., Any]](*names: str, **more: Any) -> Callable[[F], F]:
    return click.option(*names, metavar="REASON", callback=_not_blank, **more)


@click.group()
@store_option
def vault() -> None:
    """Keep the originals of masked values, where only a private key can read them."""


@vault.command()
@key_option
@store_option
def init(private_key: Path | None) -> None:
    """Give the store a vault. The private key is written outside the store."""
    from tapeline_store._files import create_file
    from tapeline_store._vault.keys import PrivateKey
    from tapeline_store._vault.vault import Vault

    folder = open_store(writable=True).folder
    if Vault.exists(folder):
        raise TapelineError(f"the store {folder} already has a vault")
    key = PrivateKey()
    path = private_key or _usual_place(key.public)
    if path.resolve().is_relative_to(folder.resolve()):
        raise TapelineError(
            "the private key must be outside the store, or whoever has the store could read it"
        )
    if not create_file(path, key.pem()):
        raise TapelineError(f"{path} already exists, and was left as it is")
    Vault.create(folder, key, user_name())
    say(f"made a vault in {folder}. Recording does not need its private key, so put that away: {path}")


@vault.command()
@click.argument("token")
@reason_option("--reason", required=True, help="Why, for the audit log.")
@key_option
@store_option
def reveal(token: str, reason: str, private_key: Path | None) -> None:
    """Print the value that a token stands for."""
    opened, key = _unlock(private_key)
    values = opened.reveal([token], key, user_name(), reason).get(token)
    if not values:
        raise _absent(opened, token)
    if len(values) > 1:
        say(f"{len(values)} values got this token")
    for value in values:
        click.echo(inert(value.encode(errors="backslashreplace").decode()))


@vault.command()
@click.argument("token")
@reason_option("--reason", help="Why, for the audit log.")
@key_option
@store_option
def forget(token: str, reason: str | None, private_key: Path | None) -> None:
    """Erase the value that a token stands for. Runs that hold the token still replay."""
    opened, key = _unlock(private_key)
    if not opened.holds(token):
        raise _absent(opened, token)
    opened.forget(token, key, user_name(), reason or "")
    say(f"forgot {token}")


@vault.command()
@json_option
@store_option
def audit(as_json: bool) -> int:
    """Check the audit log, and list it. Exits with 1 if it has been tampered with."""
    from tapeline_store._vault.vault import Vault

    from .views import print_table

    log = Vault(store_folder()).audit
    try:
        entries, digest = log.read()
    except FormatError as error:
        say(str(error))
        return 1
    if as_json:
        print_json({"entries": entries, "digest": digest})
        return 0
    rows = [
        (f"{one.time.astimezone():%Y-%m-%d %H:%M:%S}", one.user, one.action, one.reason, " ".join(one.tokens))
        for one in entries
    ]
    print_table(("TIME", "USER", "ACTION", "REASON", "TOKENS"), rows)
    say(f"the log is whole: {count(len(entries), 'line')}, digest {digest[:16]}")
    return 0


def writing_keys(settings: "MaskSettings") -> tuple[bytes, "Keeper | None"]:
    """The masking key and the way into the vault, for a command that masks."""
    if not settings.makes_tokens:
        return b"", None
    from tapeline_store._lmdb.store import prepare
    from tapeline_store._vault.keys import mask_key
    from tapeline_store._vault.vault import Vault

    prepare(folder := store_folder())
    return mask_key(folder, create=True), Vault(folder).keep if Vault.exists(folder) else None


def replay_secrets(run: "Run", reason: str | None = None, private_key: Path | None = None) -> "Secrets":
    """With a reason, the vault's originals too."""
    from tapeline_addons._matching.masks import Secrets

    key = b""
    if run.info.mask_key:
        from tapeline_addons._masking.tokens import fingerprint
        from tapeline_store._vault.keys import mask_key

        key = mask_key(store_folder(), create=False)
        if os.environ.get("TAPELINE_MASK_KEY") and fingerprint(key) != run.info.mask_key:
            raise TapelineError(
                f"TAPELINE_MASK_KEY is not the key that run {run.info.label} was masked with. "
                "Unset it to replay without verifying masked values."
            )
    return Secrets(key, os.environ, _originals(run, private_key, reason) if reason else {})


def _originals(run: "Run", private_key: Path | None, reason: str) -> dict[str, str]:
    from tapeline_addons._masking.runs import tokens_in

    opened, key = _unlock(private_key)
    tokens = tokens_in(run)
    values = opened.reveal(tokens, key, user_name(), f"replay of {run.info.id}: {reason}")
    restored = {token: found[0] for token, found in values.items() if len(found) == 1}
    left = (
        f"; {len(tokens) - len(restored):,} are forgotten or not in it" if len(restored) < len(tokens) else ""
    )
    say(f"restored {count(len(restored), 'value')} from the vault{left}")
    return restored


def _unlock(path: Path | None) -> tuple["Vault", "PrivateKey"]:
    from tapeline_store._vault.keys import PrivateKey
    from tapeline_store._vault.vault import Vault

    opened = Vault(store_folder())
    path = path or _usual_place(opened.public)
    if not path.exists():
        raise TapelineError(
            f"this needs the vault's private key, which is not at {path}: give --private-key FILE"
        )
    opened.check(key := PrivateKey.load(path))
    return opened, key


def _absent(opened: "Vault", token: str) -> TapelineError:
    from tapeline_addons._masking.tokens import CREDENTIAL

    if opened.forgot(token):
        return TapelineError(f"{token} was forgotten: its value is erased")
    if CREDENTIAL in token:
        return TapelineError(f"{token} stands for a credential, and credentials never enter the vault")
    return TapelineError(f"the vault has no {token}: it is mistyped, or was recorded without this vault")


def _usual_place(public: "PublicKey") -> Path:
    return Path(click.get_app_dir("tapeline"), f"vault-{public.encrypt[:4].hex()}.pem")


def user_name() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that is run under any id
        return f"uid {os.getuid()}"
