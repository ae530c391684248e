"""The variables that point a program at the proxy, and the roots that it is to trust."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from tapeline_store._errors import TapelineError
from tapeline_store._files import read_file

from .._network.sockets import proxy_url
from . import wget
from .given_roots import CA_VARIABLES, RARER_CA_VARIABLES, named_roots

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy", "grpc_proxy")


def pointing_at(url: str, bundle: Path, no_proxy: str = "") -> dict[str, str]:
    proxies = {**dict.fromkeys(_PROXY_VARIABLES, url), "no_proxy": no_proxy}
    return {
        **{spelled: value for name, value in proxies.items() for spelled in (name.upper(), name)},
        **dict.fromkeys([*CA_VARIABLES, *filter(os.environ.get, RARER_CA_VARIABLES)], str(bundle)),
        "NODE_USE_ENV_PROXY": "1",
        "TAPELINE_URL": url,
    }


def for_wget_and_java(url: str, bundle: Path) -> dict[str, str]:
    """Writes the files that these two need beside the bundle. With no `url`, Java is given no proxy."""
    from . import java

    if not bundle.is_file():
        return {}
    startup, store = Path(f"{bundle}.wgetrc"), Path(f"{bundle}.p12")
    try:
        startup.touch(0o600)  # the user's own may hold a password
        startup.write_bytes(wget.startup_file(bundle))
        store.write_bytes(java.trust_store(bundle.read_bytes()))
    except OSError as error:
        raise TapelineError(f"cannot write beside {bundle}: {error.strerror}") from None
    return {"WGETRC": str(startup), "JAVA_TOOL_OPTIONS": java.tool_options(store, url)}


def environment(port: int, bundle: Path, hash_seed: int | None) -> dict[str, str]:
    seed = {} if hash_seed is None else {"PYTHONHASHSEED": str(hash_seed)}
    url = proxy_url(port)
    return {**os.environ, **pointing_at(url, bundle), **for_wget_and_java(url, bundle), **seed}


def for_postgres(bundle: Path, *, verifies: bool) -> dict[str, str]:
    """SCRAM's channel binding fails through any TLS proxy. A root file makes libpq check every server."""
    return {"PGCHANNELBINDING": "disable", **({"PGSSLROOTCERT": str(bundle)} if verifies else {})}


def postgres_roots() -> Path | None:
    """The file of roots that libpq and asyncpg use, if there is one."""
    path = Path(os.environ.get("PGSSLROOTCERT") or os.path.expanduser("~/.postgresql/root.crt"))
    return path if os.path.isfile(path) else None


def own_hash_seed(variables: Mapping[str, str]) -> int | None:
    seed = variables.get("PYTHONHASHSEED", "")
    return int(seed) if seed.isdecimal() and int(seed) < 2**32 else None


def inherited_roots() -> bytes:
    """What the program would trust without us, for the connections that it makes around the proxy."""
    import certifi

    files = [ssl.get_default_verify_paths().cafile or certifi.where(), *named_roots()]
    files += map(str, filter(None, [postgres_roots()]))
    return b"\n".join(read_file(path) for path in dict.fromkeys(map(Path, files)) if path.is_file())


def private_folder(stack: ExitStack) -> Path:
    """A temporary folder for the root certificates and the seal's files."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="tapeline-", ignore_cleanup_errors=True)
    except OSError as error:
        raise TapelineError(f"cannot create a temporary folder: {error.strerror}") from None
    return Path(stack.enter_context(folder))
