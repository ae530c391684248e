"""The terms on which real servers are spoken to over TLS: whose roots, which client certificate, any check.

A client's own choices end at the proxy, which cannot see them and has none of its keys. So every server is
verified, and none is shown a certificate, unless the `[tls]` settings name it. `mitm/preflight.py` finds out
whether a program verifies at all.
"""

import os
import ssl
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NoReturn

from tapeline_addons._protocols.endpoints import Endpoints, bracketed
from tapeline_addons._settings import ClientCertificate, TlsSettings
from tapeline_store._errors import TapelineError
from tapeline_store._files import read_file

from .._program.given_roots import Roots, check_roots, given_roots, roots_in


class Terms(NamedTuple):
    """How one server is spoken to."""

    verifies: bool
    client: ClientCertificate | None


class ServerTls:
    """The `[tls]` settings and the program's roots, for the recorder and for a fork's live calls."""

    def __init__(self, settings: TlsSettings) -> None:
        """Raises TapelineError if a file cannot be used."""
        if named := os.environ.get("SSL_CERT_FILE"):
            check_roots(named, f"SSL_CERT_FILE={named}")
        for path in settings.roots:
            check_roots(path, f"{path} in tls.roots")
        for client in settings.clients:
            _load(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), client)
        self._more_roots = list(settings.roots)
        self._unverified = Endpoints(settings.unverified)
        self._clients = [(Endpoints([one.host]), one) for one in settings.clients]

    @cached_property
    def roots(self) -> Roots:
        given, more = given_roots(), roots_in(self._more_roots)
        return Roots(given.files + more.files, given.folders + more.folders)

    def terms(self, host: str, port: int) -> Terms:
        """`host` is the one that is dialled, and never a name that a client only claims for it."""
        host = host.lower().removesuffix(".")
        client = next((one for hosts, one in self._clients if hosts.covers(host, port)), None)
        return Terms(not self._unverified.covers(host, port), client)

    def context(self, terms: Terms, more_files: Iterable[str] = ()) -> ssl.SSLContext:
        """A new context for Python's own TLS."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if terms.verifies:
            for file in (*self.roots.files, *more_files):
                with suppress(OSError):
                    context.load_verify_locations(file)
            for folder in self.roots.folders:
                context.load_verify_locations(capath=folder)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if terms.client:
            _load(context, terms.client)
        return context


def not_accepted(host: str, port: int, cause: str, subject: str = "") -> str:
    """`subject` is what to call the certificate, in a message that has named the server already."""
    return (
        f"{subject or f'the certificate of {host}'} was not accepted ({cause}), so nothing was sent. If a "
        "private authority signed it, name that authority's PEM file in SSL_CERT_FILE, or in roots under "
        f'[tls] in tapeline.toml. To call it with no check, set unverified = ["{bracketed(host)}:{port}"] '
        "there."
    )


def wants_certificate(host: str, port: int, terms: Terms, outcome: str) -> str:
    """For a server that asked for a client certificate. `outcome` is what it did next."""
    if terms.client:
        return (
            f"{host} was shown the client certificate {terms.client.certificate}, and {outcome}. "
            "Check that it takes that one, which [[tls.clients]] in tapeline.toml names."
        )
    return (
        f"{host} asked for a client certificate, got none, and {outcome}. The program's own cannot pass a "
        f'proxy: give it in tapeline.toml, as [[tls.clients]] with host = "{bracketed(host)}:{port}", '
        "certificate and key."
    )


def _load(context: ssl.SSLContext, client: ClientCertificate) -> None:
    key = client.key or client.certificate

    def refuse(cause: str) -> NoReturn:
        raise TapelineError(f"cannot use the client certificate for {client.host} in tls.clients: {cause}")

    try:
        certificate_text, key_text = read_file(Path(client.certificate)), read_file(Path(key))
    except TapelineError as error:
        refuse(str(error))
    if b"-----BEGIN CERTIFICATE" not in certificate_text:
        refuse(f"{client.certificate} holds no PEM certificate")
    if b"PRIVATE KEY-----" not in key_text:
        refuse(f"{key} holds no PEM private key" + ("" if client.key else ". Name its file in `key`"))
    has_passphrase = f"the key in {key} has a passphrase. Give a copy with none"
    try:
        # With no callback, OpenSSL would ask for a passphrase on the terminal.
        context.load_cert_chain(client.certificate, key, lambda: refuse(has_passphrase))
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            refuse(f"the key in {key} does not belong to {client.certificate}")
        refuse(f"{client.certificate} or its key is damaged or too weak ({error.reason or 'not valid PEM'})")
