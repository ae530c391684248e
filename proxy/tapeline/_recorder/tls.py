"""The mitmproxy addon for TLS: our authority towards the client, mitmproxy's checks towards the server."""

from collections.abc import Callable

from mitmproxy import tls
from mitmproxy.addons.tlsconfig import TlsConfig
from OpenSSL import SSL

from .._launcher.authority import Authority
from .._words import distrust


class Tls(TlsConfig):
    def __init__(self, authority: Authority, warn: Callable[[str], None]) -> None:
        self._authority = authority
        self._warn = warn
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.set_alpn_select_callback(
            lambda _, offers: b"http/1.1" if b"http/1.1" in offers else SSL.NO_OVERLAPPING_PROTOCOLS
        )

    def configure(self, updated: object) -> None:
        """mitmproxy's own would create an authority in the user's home."""

    def request(self, flow: object) -> None:
        """mitmproxy's own serves that authority's revocation list."""

    def tls_start_client(self, tls_start: tls.TlsData) -> None:
        connection = tls_start.ssl_conn = SSL.Connection(self._context)
        connection.use_certificate(self._authority.leaf(_host(tls_start)))
        connection.use_privatekey(self._authority.leaf_key)
        connection.set_accept_state()

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._warn(distrust(_host(data)))


def _host(data: tls.TlsData) -> str:
    return data.conn.sni or (data.context.server.address or ("localhost",))[0]
