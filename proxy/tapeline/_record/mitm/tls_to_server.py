"""The mitmproxy addon for TLS towards servers. It follows the `[tls]` settings, and says why TLS failed.

mitmproxy's own has one set of roots and one choice of checking for all servers.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import Any
from weakref import WeakKeyDictionary

from mitmproxy import connection, http, tls
from mitmproxy.net import tls as net_tls
from OpenSSL import SSL, crypto

from ..server_tls import ServerTls, Terms, not_accepted, wants_certificate
from .addon import EXPLAINED

_UNVERIFIED = "Certificate verify failed: "
#: What web servers answer, in place of an alert, to a missing or wrong client certificate.
_REFUSALS = (400, 403, 495, 496)
#: pyOpenSSL has no check of a certificate's names. mitmproxy reaches OpenSSL's by the same way.
_OPENSSL: Any = SSL._lib  # type: ignore[attr-defined]
_FFI: Any = SSL._ffi  # type: ignore[attr-defined]


class ToServer(SSL.Connection):
    """A TLS connection that notes a request for a client certificate, and ends at a fatal alert."""

    def __init__(self, context: SSL.Context, address: tuple[str, int], terms: Terms) -> None:
        super().__init__(context)
        self.address = address
        self.terms = terms
        self.was_asked = self.has_answered = False
        self.alert = ""
        #: The first thing that was wrong with the certificate, after `only_note_faults`.
        self.fault = ""

    def only_note_faults(self) -> None:
        """The handshake is to go on whatever the certificate is like."""

        def note(ours: SSL.Connection, _: object, error: int, __: int, is_good: int) -> bool:
            assert isinstance(ours, ToServer)
            if not (is_good or ours.fault):
                ours.fault = _FFI.string(_OPENSSL.X509_verify_cert_error_string(error)).decode()
            return True

        self.set_verify(SSL.VERIFY_PEER, note)

    def expect(self, name: str) -> None:
        """Names the server, whose certificate must be for that name if it is verified."""
        checks = _OPENSSL.SSL_get0_param(self._ssl)
        try:
            packed = ip_address(name).packed
        except ValueError:
            encoded = name.removesuffix(".").encode("idna")
            self.set_tlsext_host_name(encoded)
            is_set = encoded and _OPENSSL.X509_VERIFY_PARAM_set1_host(checks, encoded, len(encoded))
            _OPENSSL.X509_VERIFY_PARAM_set_hostflags(checks, _OPENSSL.X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS)
        else:
            is_set = _OPENSSL.X509_VERIFY_PARAM_set1_ip(checks, packed, len(packed))
        if is_set != 1:
            raise ValueError(f"a certificate cannot be checked for the name {name!r}")

    def recv(self, bufsiz: int, flags: int | None = None) -> bytes:
        try:
            data = super().recv(bufsiz, flags)
        except (SSL.WantReadError, SSL.ZeroReturnError):
            raise
        except SSL.Error as error:
            if not self.get_shutdown() & SSL.RECEIVED_SHUTDOWN:
                raise
            # TLS 1.3 refuses a client after the handshake. mitmproxy would overlook both that and the close.
            self.alert = self.alert or _reason(str(error))
            raise SSL.ZeroReturnError from None
        self.has_answered = True
        return data

    def sendall(self, buf: bytes | bytearray | memoryview, flags: int = 0) -> int:
        return 0 if self.alert else super().sendall(buf, flags)

    def note_state(self, where: int, _: int) -> None:
        if where == SSL.SSL_CB_CONNECT_LOOP and b"certificate request" in self.get_state_string():
            self.was_asked = True


class TlsToServer:
    """The mitmproxy addon that starts TLS with each server and parent proxy."""

    def __init__(self, servers: ServerTls, warn: Callable[[str], None]) -> None:
        self._servers = servers
        self._warn = warn
        self._context = cache(self._new_context)
        self._connections: WeakKeyDictionary[connection.Connection, ToServer] = WeakKeyDictionary()
        self._waived: WeakKeyDictionary[connection.Client, tuple[str, int]] = WeakKeyDictionary()
        #: By client: mitmproxy's words for the last handshake that failed.
        self._failures: WeakKeyDictionary[connection.Client, str] = WeakKeyDictionary()

    def begin(
        self, address: tuple[str, int], name: str, protocol: bytes | None, *, is_waived: bool = False
    ) -> ToServer:
        """`protocol` is the client's. The server is spoken to in HTTP/2 only for a client that is."""
        terms = self._servers.terms(*address)
        terms = terms._replace(verifies=terms.verifies and not is_waived)
        ours = ToServer(self._context(terms), address, terms)
        ours.expect(name)
        ours.set_alpn_protos([b"h2"] * (protocol == b"h2") + [b"http/1.1"])
        ours.set_connect_state()
        return ours

    def adopt(self, server: connection.Server, ours: ToServer) -> None:
        """For a connection whose handshake is done already."""
        self._connections[server] = ours

    def waive(self, client: connection.Client, address: tuple[str, int]) -> None:
        """Any request that this client sends has come past a certificate that nobody trusts."""
        self._waived[client] = address

    def tls_start_server(self, data: tls.TlsData) -> None:
        server, client = data.conn, data.context.client
        assert isinstance(server, connection.Server)
        assert server.address
        server.sni = server.sni or client.sni or server.address[0]
        if server not in self._connections:
            # mitmproxy has made its own offers for a parent proxy, which is spoken to in HTTP/1.1.
            protocol = b"" if server.alpn_offers else client.alpn
            is_waived = self._waived.get(client) == server.address
            self._connections[server] = self.begin(server.address, server.sni, protocol, is_waived=is_waived)
        data.ssl_conn = self._connections[server]

    def tls_failed_server(self, data: tls.TlsData) -> None:
        ours, cause = self._connections.pop(data.conn, None), data.conn.error or ""
        if not (ours and data.context.client.connected):
            return
        self._failures[data.context.client] = cause
        host, port = ours.address
        if cause.startswith(_UNVERIFIED):
            self._warn(not_accepted(host, port, cause.removeprefix(_UNVERIFIED)))
        elif ours.was_asked:
            self._warn(wants_certificate(host, port, ours.terms, f"hung up ({_reason(cause)})"))
        else:
            self._warn(
                f"the TLS handshake with {host} on port {port} failed: {_reason(cause)}. "
                "The server must take TLS 1.2 or later, and HTTP/1.1 unless the client offers only HTTP/2."
            )

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        status, is_ours = flow.response.status_code, flow.response.raw_content is not None
        ours = self._connections.get(flow.server_conn) if status in _REFUSALS and not is_ours else None
        if ours and ours.was_asked and not ours.terms.client:
            self._warn(wants_certificate(*ours.address, ours.terms, f"answered {status}"))

    def error(self, flow: http.HTTPFlow) -> None:
        ours, failure = self._connections.get(flow.server_conn), self._failures.get(flow.client_conn)
        if failure and flow.error and failure in flow.error.msg:
            flow.metadata[EXPLAINED] = True
        elif ours and flow.client_conn.connected and not flow.server_conn.connected and not flow.response:
            if ours.was_asked and (ours.alert or not ours.has_answered):
                outcome = f"hung up ({ours.alert})" if ours.alert else "hung up"
                self._warn(wants_certificate(*ours.address, ours.terms, outcome))
            elif ours.alert:
                self._warn(f"{ours.address[0]} broke TLS off: {ours.alert}")
            else:
                return
            flow.metadata[EXPLAINED] = True

    def _new_context(self, terms: Terms) -> SSL.Context:
        context = net_tls._create_ssl_context(
            method=net_tls.Method.TLS_CLIENT_METHOD,
            min_version=net_tls.Version.TLS1_2,
            max_version=net_tls.Version.UNBOUNDED,
            cipher_list=None,
            ecdh_curve=None,
        )
        context.set_info_callback(ToServer.note_state)  # type: ignore[arg-type]
        context.set_verify(SSL.VERIFY_PEER if terms.verifies else SSL.VERIFY_NONE)
        if terms.verifies:
            for file in self._servers.roots.files:
                with suppress(SSL.Error):
                    context.load_verify_locations(file)
            for folder in self._servers.roots.folders:
                context.load_verify_locations(None, folder)
            # As in curl and Python, a certificate that was given as a root need not be self-signed.
            store = context.get_cert_store()
            assert store
            store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
        if terms.client:
            context.use_certificate_chain_file(terms.client.certificate)
            context.use_privatekey_file(terms.client.key or terms.client.certificate)
            _OPENSSL.SSL_CTX_set_post_handshake_auth(context._context, 1)
        return context


def _reason(error: str) -> str:
    """The last of OpenSSL's reasons, out of the list that pyOpenSSL prints. Or mitmproxy's first sentence."""
    return error.split("'")[-2] if error.count("'") > 1 else error.partition(". ")[0].removesuffix(".")
