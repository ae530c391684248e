"""The mitmproxy addon for TLS towards the client, which is shown certificates from our own authority."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from mitmproxy import connection, tls
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from OpenSSL import SSL

from ..._program.authority import Authority
from ..._terminal import distrust


class Tls:
    """The mitmproxy addon that starts TLS with each client, and says when one does not trust us."""

    def __init__(self, authority: Authority, warn: Callable[[str], None]) -> None:
        self._authority = authority
        self._warn = warn
        self._connections: WeakKeyDictionary[connection.Connection, _ToClient] = WeakKeyDictionary()
        #: Clients' addresses, each with a host that it has sent something to.
        self._heard: LRUCache[tuple[str, str], bool] = LRUCache(4096)
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        for certificate in authority.root.intermediates:
            self._context.add_extra_chain_cert(certificate)
        self._context.set_alpn_select_callback(
            lambda _, offers: next(
                (one for one in (b"http/1.1", b"h2", b"postgresql") if one in offers),
                SSL.NO_OVERLAPPING_PROTOCOLS,
            )
        )

    def tls_start_client(self, data: tls.TlsData) -> None:
        host, address = _host(data), data.context.client.peername[0]
        ours = data.ssl_conn = self._connections[data.conn] = _ToClient(self._context)
        ours.host, ours.on_first_bytes = host, lambda: self._heard.update({(address, host): True})
        ours.use_certificate(self._authority.leaf(host))
        ours.use_privatekey(self._authority.leaf_key)
        ours.set_accept_state()

    def server_connected(self, data: ServerConnectionHookData) -> None:
        if data.client.alpn == b"h2" and not data.client.tls:
            data.server.alpn = b"h2"

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._connections.pop(data.conn, None)
        self._warn(distrust(_host(data)))

    def client_disconnected(self, client: connection.Client) -> None:
        """Some clients, such as wget, judge a certificate only after the handshake, and then just leave."""
        ours = self._connections.pop(client, None)
        if ours and ours.on_first_bytes and (client.peername[0], ours.host) not in self._heard:
            self._warn(distrust(ours.host))


class _ToClient(SSL.Connection):
    """Holds TLS 1.3's session tickets back until the first answer, since pyOpenSSL cannot switch them off.

    A Python client that reads one on one thread while it writes on another, as the websockets library does,
    can lose its connection.
    """

    host = ""
    #: It is taken away once it has been called.
    on_first_bytes: Callable[[], None] | None = None
    _holding = False

    def recv(self, bufsiz: int, flags: int | None = None) -> bytes:
        data = super().recv(bufsiz, flags)
        if self.on_first_bytes:
            self.on_first_bytes()
            self.on_first_bytes = None
        return data

    def do_handshake(self) -> None:
        super().do_handshake()
        self._holding = self.get_protocol_version_name() == "TLSv1.3"

    def sendall(self, buf: bytes | bytearray | memoryview, flags: int = 0) -> int:
        self._holding = False
        return super().sendall(buf, flags)

    def bio_read(self, bufsiz: int) -> bytes:
        if self._holding:
            raise SSL.WantReadError
        return super().bio_read(bufsiz)


def _host(data: tls.TlsData) -> str:
    return data.conn.sni or (data.context.server.address or ("localhost",))[0]
