"""The root certificates that the program was given, and would have trusted without us."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tapeline_store._errors import TapelineError

from . import wget

#: Each names a file of roots, and is always set to ours.
CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
)
#: These are set to ours where the user has set them, since their programs would prefer them to those above.
RARER_CA_VARIABLES = (
    "PIP_CERT",
    "NIX_SSL_CERT_FILE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "NPM_CONFIG_CAFILE",
    "npm_config_cafile",
)
_FOLDER_VARIABLES = ("SSL_CERT_DIR", "GIT_SSL_CAPATH")
#: The names under which OpenSSL looks a root up in a folder.
_HASHED = "????????.[0-9]"
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]*")


class Roots(NamedTuple):
    """Where OpenSSL is to find roots. A file may still prove unusable, and is then passed over."""

    files: list[str]
    folders: list[str]


def named_roots() -> list[str]:
    """The paths in the variables for a file of roots, and in the user's wgetrc."""
    return [*filter(None, map(os.environ.get, (*CA_VARIABLES, *RARER_CA_VARIABLES))), *wget.own_roots()]


def given_roots() -> Roots:
    """The system's roots, and those in any of the usual variables: each client reads only some of them."""
    import certifi

    system = ssl.get_default_verify_paths()
    named = [system.cafile, *named_roots()]
    for variable in _FOLDER_VARIABLES:
        named += os.environ.get(variable, "").split(os.pathsep)
    named.append(system.openssl_capath)
    if not (_is_hashed(system.openssl_capath) or system.cafile == system.openssl_cafile):
        named += [system.openssl_cafile, certifi.where()]
    return roots_in([*dict.fromkeys(filter(None, named))])


def roots_in(paths: list[str]) -> Roots:
    """Loading a bundle takes tens of milliseconds, so one that adds nothing is left out."""
    roots, seen = Roots([], [path for path in paths if _is_hashed(path)]), set[bytes]()
    for file in (file for path in paths if path not in roots.folders for file in _files(Path(path))):
        with suppress(OSError):
            if new := set(_CERTIFICATE.findall(file.read_bytes())) - seen:
                seen |= new
                roots.files.append(str(file))
    return roots


def check_roots(path: str, source: str) -> None:
    """Raises TapelineError unless the file or folder has roots. `source` is how the user named it."""
    try:
        if not os.path.isdir(path):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        elif not any(roots_in([path])):
            raise ssl.SSLError
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise TapelineError(f"cannot use {source}: {cause}") from None


def _is_hashed(folder: str) -> bool:
    return any(Path(folder).glob(_HASHED))


def _files(path: Path) -> Iterator[Path]:
    """Go and wget read a folder's files whatever their names."""
    return (one for one in (path, *sorted(path.glob("*"))) if os.path.isfile(one))
