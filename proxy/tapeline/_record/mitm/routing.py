"""The mitmproxy addon that sends a connection to the world, a parent proxy, or the program itself."""

import re
from collections.abc import Callable
from copy import copy
from typing import Self

from mitmproxy import connection, http
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from tapeline_addons._protocols import databases
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import bracketed, is_loopback

from ..._program.destinations import Destination
from ..parent import Parent, Parents
from .addon import EXCHANGE, EXPLAINED, LARGE_UPLOAD, UNRECORDED, cause_of, refuse, was_sent

REMEDY = (
    "Of databases and buses, only Postgres and Redis can be recorded. Mark the calls to another with @step, "
    "or run its server on a local port in seal.allow_ports."
)
_PARENT, _IS_LOCAL = "tapeline.parent", "tapeline.is_local"
_HTTP_START = re.compile(rb"[A-Za-z-]{3,20} (/|\*|https?:)")
_MAY_BE_HTTP = re.compile(rb"[A-Za-z-]{0,20}( [htps]{0,5})?")


class _HangUp(layer.Layer):
    """A mitmproxy layer that closes the client's connection at once."""

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)


class Routing:
    """The mitmproxy addon that decides where each connection and request goes."""

    def __init__(self, own_port: int, parents: Parents, warn: Callable[[str], None]) -> None:
        self._own_port = own_port
        self.parents = parents
        self._warn = warn
        self._hand_over: Callable[[Server], tuple[str, int]] | None = None

    def handing_over(self, hand_over: Callable[[Server], tuple[str, int]]) -> Self:
        """A copy for one connection. `hand_over` gives an address that records a database's client."""
        own = copy(self)
        own._hand_over = hand_over
        return own

    def own_server(self, host: str, port: int) -> tuple[str, int] | None:
        """Where to connect, if this server is part of the program."""
        return None

    def reached(self, host: str, port: int) -> None:
        """A recorded request has been answered by this server, and not through a parent."""

    def unrecorded(self, first: bytes, host: str, port: int) -> None:
        """Something that is neither HTTP nor statements has been passed on. It began with `first`."""
        name = databases.other_protocol(first, port)
        self._warn(
            f"the program spoke {name or 'something other than HTTP'} to {host}:{port}. It was passed on "
            f"and is not recorded, so replay will refuse it. {REMEDY}"
        )

    def may_pass(self) -> bool:
        """Whether a tunnel may carry what is not HTTP."""
        return True

    def next_layer(self, choice: layer.NextLayer) -> None:
        context, data = choice.context, choice.data_client()
        if context.server.address is None:
            choice.layer = layers.HttpLayer(context, HTTPMode.regular)
            return
        host, port = context.server.address
        if not context.client.tls and (address := self.own_server(host, port)):
            context.server.address = address
            choice.layer = layers.TCPLayer(context, ignore=True)
        elif starts_like_tls_record(data):
            choice.layer = layers.ServerTLSLayer(context)
            choice.layer.child_layer = layers.ClientTLSLayer(context)
        elif context.client.alpn == b"h2" or _HTTP_START.match(data):
            if data.startswith(b"PRI "):
                context.client.alpn = b"h2"
            choice.layer = layers.HttpLayer(context, HTTPMode.transparent)
        elif self._hand_over and (scheme := databases.scheme_of(data)):
            tls = "" if not context.client.tls else "require" if is_loopback(host) else "verify-full"
            context.server = connection.Server(address=self._hand_over(Server(scheme, host, port, tls)))
            choice.layer = layers.TCPLayer(context, ignore=True)
        elif _MAY_BE_HTTP.fullmatch(data):
            return
        elif context.client.tls or self.parents.of("https", host, port) or not self.may_pass():
            # It would be sent with no record of it, around the user's own proxy or rules.
            name = databases.scheme_of(data).title() or databases.other_protocol(data, port)
            remedy = f". {REMEDY}" if name else ""
            self._warn(f"the program spoke {name or 'something other than HTTP'} to {host}: refused{remedy}")
            choice.layer = _HangUp(context)
        else:
            self.unrecorded(data, host, port)
            choice.layer = layers.TCPLayer(context, ignore=True)

    def request(self, flow: http.HTTPFlow) -> None:
        """Runs before the request is recorded."""
        request = flow.request
        if flow.response:
            return
        if is_loopback(request.host) and request.port == self._own_port:
            refuse(flow, "this request is addressed to the recorder itself, which would be a loop")
        elif address := self.own_server(request.host, request.port):
            flow.metadata[UNRECORDED] = True
            request.data.host, request.data.port = address
        elif _IS_LOCAL not in flow.metadata:
            flow.metadata[_PARENT] = self.parents.of(request.scheme, request.host, request.port)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if EXCHANGE in flow.metadata and not flow.metadata.get(_PARENT):
            self.reached(flow.request.host, flow.request.port)

    def error(self, flow: http.HTTPFlow) -> None:
        is_waiting = flow.client_conn.connected and not flow.response
        is_large = len(flow.request.raw_content or b"") > LARGE_UPLOAD
        if cause_of(flow).startswith(("Cannot parse", "HTTP/1 protocol error: illegal")):
            self._warn(f"{flow.request.host} did not speak valid HTTP: {cause_of(flow)}")
        elif flow.error and flow.client_conn.connected and not was_sent(flow):
            parent = flow.metadata.get(_PARENT)
            if parent and EXPLAINED not in flow.metadata:
                self._warn(
                    f"cannot go through the proxy {parent.host}:{parent.port}: {flow.error.msg.rstrip('.')}. "
                    "It is the one in your HTTPS_PROXY, HTTP_PROXY or ALL_PROXY. NO_PROXY goes around it."
                )
        elif is_waiting and is_large and EXPLAINED not in flow.metadata:
            self._warn(
                f"{flow.request.host} hung up on a large upload, and no answer came. "
                "See whether it limits the size of a request."
            )


class CaughtOnLoopback:
    """The mitmproxy addon for a connection that the seal caught on its way to a loopback address.

    Its calls are known by the name that they give. They go to that very address, since a name may have two.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._named: dict[connection.Server, tuple[str, int]] = {}

    def request(self, flow: http.HTTPFlow) -> None:
        flow.metadata[_IS_LOCAL] = True
        flow.request.data.host = self._destination.host_for(flow.client_conn.sni or flow.request.pretty_host)

    def server_connect(self, data: ServerConnectionHookData) -> None:
        server, caught = data.server, self._destination
        if server.address and server.address[0] in caught.aliases and server.address[1] == caught.port:
            self._named[server], server.address = server.address, (caught.host, caught.port)

    def server_connected(self, data: ServerConnectionHookData) -> None:
        if named := self._named.pop(data.server, None):
            vars(data.server)["address"] = named  # mitmproxy lets no open connection's address be set

    server_connect_error = server_connected


class Forwarding:
    """The mitmproxy addon that addresses a request to a parent proxy.

    Runs after the request is recorded, since it changes the request.
    """

    def __init__(self) -> None:
        self._parent: Parent | None = None

    def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        parent = self._parent = flow.metadata.get(_PARENT)
        # Many proxies allow CONNECT to port 443 only, so plain requests are handed over whole.
        if (
            parent
            and request.scheme == parent.scheme == "http"
            and not request.is_http2
            and "upgrade" not in request.headers
        ):
            host = bracketed(request.host)
            request.authority = host if request.port == 80 else f"{host}:{request.port}"
            request.data.host, request.data.port = parent.host, parent.port
            self.http_connect_upstream(flow)
            parent = None
        if not flow.server_conn.connected:
            flow.server_conn.via = (parent.scheme, (parent.host, parent.port)) if parent else None

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        if self._parent:
            authorize(flow, self._parent)


def pass_through(choice: layer.NextLayer, parent: Parent | None) -> None:
    """Makes the connection a plain tunnel, whose bytes are neither decrypted nor recorded."""
    context = choice.context
    if parent:
        context.server.via = parent.scheme, (parent.host, parent.port)
        stack = HttpUpstreamProxy.make(context, True)
        stack /= layers.TCPLayer(context, ignore=True)
        choice.layer = stack[0]
    else:
        choice.layer = layers.TCPLayer(context, ignore=True)


def authorize(flow: http.HTTPFlow, parent: Parent) -> None:
    if parent.authorization:
        flow.request.headers["Proxy-Authorization"] = parent.authorization
