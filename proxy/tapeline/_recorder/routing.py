"""The mitmproxy addon that sends a connection to the world, a parent proxy, or the program itself."""

from collections.abc import Callable

from mitmproxy import http
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.layers.http import HTTPMode

from tapeline_addons._endpoints import is_loopback
from tapeline_addons._mitmproxy import EXCHANGE, UNRECORDED, cause_of, refuse, was_sent

from .._launcher.listeners import OwnServers
from .parent import Parent, Parents

_PARENT = "tapeline.parent"


class Routing:
    def __init__(self, port: int, servers: OwnServers, warn: Callable[[str], None]) -> None:
        self._port = port
        self._servers = servers
        self._parents = Parents(port)
        self._warn = warn

    def next_layer(self, choice: layer.NextLayer) -> None:
        """Whatever is not the program's own is read as HTTP, so that nothing passes through unseen."""
        context, data = choice.context, choice.data_client()
        if context.server.address is None:
            choice.layer = layers.HttpLayer(context, HTTPMode.regular)
        elif address := self._servers.address(*context.server.address):
            context.server.address = address, context.server.address[1]
            choice.layer = layers.TCPLayer(context, ignore=True)
        elif starts_like_tls_record(data):
            choice.layer = layers.ServerTLSLayer(context)
            choice.layer.child_layer = layers.ClientTLSLayer(context)
        elif len(data) >= 3:
            choice.layer = layers.HttpLayer(context, HTTPMode.transparent)

    def request(self, flow: http.HTTPFlow) -> None:
        """Runs before the request is recorded."""
        request = flow.request
        if is_loopback(request.host) and request.port == self._port:
            refuse(flow, "this request is addressed to the recorder itself, which would be a loop")
        elif self._servers.address(request.host, request.port):
            flow.metadata[UNRECORDED] = True
        else:
            flow.metadata[_PARENT] = self._parents.of(request.scheme, request.host, request.port)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        # A server of the program's may have come up between the look above and the connection.
        if EXCHANGE in flow.metadata and not flow.metadata[_PARENT]:
            self._servers.address(flow.request.host, flow.request.port)

    def error(self, flow: http.HTTPFlow) -> None:
        if cause_of(flow).startswith(("Cannot parse", "HTTP/1 protocol error: illegal")):
            self._warn(f"{flow.request.host} did not speak valid HTTP: {cause_of(flow)}")
        elif flow.error and flow.client_conn.connected and not was_sent(flow):
            if "certificate verify failed" in flow.error.msg.lower():
                self._warn(
                    f"the certificate of {flow.request.host} was not accepted ({flow.error.msg}). If a "
                    "private authority signed it, set SSL_CERT_FILE to that authority's PEM file."
                )
            elif parent := flow.metadata.get(_PARENT):
                self._warn(f"cannot go through the proxy {parent.host}:{parent.port}: {flow.error.msg}")


class Forwarding:
    """Runs after the request is recorded, since it changes the request."""

    def __init__(self) -> None:
        self._parent: Parent | None = None

    def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        parent = self._parent = flow.metadata.get(_PARENT)
        # Many proxies allow CONNECT to port 443 only, so plain requests are handed over whole.
        if parent and request.scheme == parent.scheme == "http":
            host = f"[{request.host}]" if ":" in request.host else request.host
            request.authority = host if request.port == 80 else f"{host}:{request.port}"
            request.data.host, request.data.port = parent.host, parent.port
            self.http_connect_upstream(flow)
            parent = None
        if not flow.server_conn.connected:
            flow.server_conn.via = (parent.scheme, (parent.host, parent.port)) if parent else None

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if self._parent and self._parent.authorization:
            flow.request.headers["Proxy-Authorization"] = self._parent.authorization
