"""The mitmproxy addon for TLS towards the client, which is shown certificates from our own authority."""

import re
from collections.abc import Callable, Sequence
from typing import cast
from weakref import WeakKeyDictionary, WeakSet

from cachetools import LRUCache
from mitmproxy import connection, http, tls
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
        #: Those that have given up on a call to that host.
        self._gave_up: LRUCache[tuple[str, str], bool] = LRUCache(4096)
        self._on_refusal: WeakKeyDictionary[connection.Connection, Callable[[], None]] = WeakKeyDictionary()
        self._prefers_h2: WeakSet[connection.Connection] = WeakSet()
        self._context = _new_context()
        for certificate in authority.root.intermediates:
            self._context.add_extra_chain_cert(certificate)

    def show_untrusted(self, client: connection.Client, on_refusal: Callable[[], None]) -> None:
        """This client is to be shown a certificate that nobody trusts."""
        self._on_refusal[client] = on_refusal

    def excuse(self, client: connection.Client) -> None:
        """This client is leaving for a reason that is known, and not for our certificate."""
        self._on_refusal[client] = lambda: None

    def prefer_h2(self, client: connection.Client) -> None:
        self._prefers_h2.add(client)

    def tls_start_client(self, data: tls.TlsData) -> None:
        host, address = _host(data), data.context.client.peername[0]
        is_untrusted = data.conn in self._on_refusal
        # In a context of its own no session can be resumed, which would pass the certificate by.
        ours = _ToClient(_new_context() if is_untrusted else self._context)
        data.ssl_conn = self._connections[data.conn] = ours
        ours.host, ours.on_first_bytes = host, lambda: self._heard.update({(address, host): True})
        ours.protocol = b"h2" if data.conn in self._prefers_h2 else protocol_among(data.conn.alpn_offers)
        issue = self._authority.self_signed if is_untrusted else self._authority.leaf
        ours.use_certificate(issue(host))
        ours.use_privatekey(self._authority.leaf_key)
        ours.set_accept_state()

    def server_connected(self, data: ServerConnectionHookData) -> None:
        if data.client.alpn == b"h2" and not data.client.tls:
            data.server.alpn = b"h2"

    def error(self, flow: http.HTTPFlow) -> None:
        client = flow.client_conn
        if client.tls and not client.connected:
            self._gave_up[client.peername[0], client.sni or flow.request.host] = True

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._connections.pop(data.conn, None)
        if on_refusal := self._on_refusal.pop(data.conn, None):
            on_refusal()
        elif re.search("no shared cipher|agree on a TLS version|unsupported protocol", data.conn.error or ""):
            self._warn(
                f"a client of {_host(data)} shares no TLS version or cipher with Tapeline. "
                "Let it use TLS 1.3, or TLS 1.2 with an ECDSA certificate."
            )
        elif not self._is_after_giving_up(data):
            self._warn(distrust(_host(data)))

    def _is_after_giving_up(self, data: tls.TlsData) -> bool:
        """Node connects again for a call that it has given up on, and then hangs up with no alert."""
        has_hung_up = re.search("disconnected during the handshake|closed early", data.conn.error or "")
        return bool(has_hung_up) and (data.context.client.peername[0], _host(data)) in self._gave_up

    def client_disconnected(self, client: connection.Client) -> None:
        """Some clients, such as wget, judge a certificate only after the handshake, and then just leave."""
        ours, on_refusal = self._connections.pop(client, None), self._on_refusal.pop(client, None)
        if not (ours and ours.on_first_bytes):
            return
        if on_refusal:
            on_refusal()
        elif (client.peername[0], ours.host) not in self._heard:
            self._warn(distrust(ours.host))


class _ToClient(SSL.Connection):
    """Holds TLS 1.3's session tickets back until the first answer, since pyOpenSSL cannot switch them off.

    A Python client that reads one on one thread while it writes on another, as the websockets library does,
    can lose its connection.
    """

    host = ""
    protocol = b""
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


def protocol_among(offers: Sequence[bytes]) -> bytes:
    """The one that is spoken with a client that offers these, or nothing."""
    return next((one for one in (b"http/1.1", b"h2", b"postgresql") if one in offers), b"")


def _new_context() -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_alpn_select_callback(
        lambda ours, _: cast("_ToClient", ours).protocol or SSL.NO_OVERLAPPING_PROTOCOLS
    )
    return context


def _host(data: tls.TlsData) -> str:
    return data.conn.sni or (data.context.server.address or ("localhost",))[0]
