"""Stands in front of a service, as a reverse proxy whose requests are recorded as inbound steps."""

from collections.abc import Callable, Sequence

from mitmproxy import http
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.layers.http import HTTPMode

from tapeline_addons._protocols.endpoints import bracketed

from ..._network.sockets import Address, Client
from ..._program.destinations import Destination
from .addon import INBOUND, cause_of, was_sent
from .connection import ClientConnection, Shared


class Inbound:
    """The mitmproxy addon for one caller's connection. It runs before the request is recorded."""

    def __init__(
        self, shared: Shared, service: Address, unreachable: Callable[[str, int, str], None]
    ) -> None:
        """`unreachable` is given the host, the port and the cause, if the service takes no connection."""
        #: It takes no more requests.
        self.is_draining = False
        self._shared = shared
        self._service = service
        self._unreachable = unreachable
        self._flows: list[http.HTTPFlow] = []

    @property
    def is_busy(self) -> bool:
        return any(flow.live for flow in self._flows)

    async def serve(
        self, client: Client, addons: Sequence[object], by_way_of: tuple[str, int] | None = None
    ) -> None:
        """`by_way_of` leads to the service, where its own address cannot be reached."""
        first = await client.reader.read(65536)
        if starts_like_tls_record(first):
            self._shared.warn(
                "a caller spoke TLS to an inbound port, which takes plain HTTP. End TLS before it"
            )
        elif first:
            address = Destination(*(by_way_of or (self._service.host, self._service.port)))
            await ClientConnection(client, self._shared, (self, *addons), address, first).handle_client()

    def next_layer(self, choice: layer.NextLayer) -> None:
        if choice.data_client().startswith(b"PRI "):
            choice.context.client.alpn = b"h2"
        choice.layer = layers.HttpLayer(choice.context, HTTPMode.transparent)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        flow.metadata[INBOUND] = self._service.port
        self._flows = [*(one for one in self._flows if one.live), flow]
        if self.is_draining:
            flow.kill()

    async def request(self, flow: http.HTTPFlow) -> None:
        try:
            # Anyone may be calling. If the service read a length otherwise, one request would hide another.
            validate_headers(flow.request)
        except ValueError:
            flow.response = http.Response.make(400, b"Bad Request\n", {"connection": "close"})
            return
        headers, caller = flow.request.headers, flow.client_conn.peername[0].removeprefix("::ffff:")
        headers["X-Forwarded-For"] = ", ".join([*headers.get_all("x-forwarded-for"), caller])
        headers.setdefault("X-Forwarded-Proto", "http")
        if host := flow.request.host_header:
            headers.setdefault("X-Forwarded-Host", host)
        if "forwarded" in headers:
            headers["Forwarded"] += f', for="{bracketed(caller)}"'
        await self._shared.turns.take(flow)

    async def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and flow.websocket.messages[-1].from_client:
            await self._shared.turns.take(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        if flow.client_conn.connected and not (was_sent(flow) or self.is_draining):
            self._unreachable(*self._service, cause_of(flow))
