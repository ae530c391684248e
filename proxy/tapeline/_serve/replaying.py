"""`serve replay`. Like `_replay`, it holds no code that can dial out."""

import asyncio
import re
from functools import partial
from itertools import count

import h11
import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from tapeline_addons._policy.bases import Upstream
from tapeline_addons._policy.callers import Caller, Login, Users, as_run_name, run_key, split_login
from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import Origin
from tapeline_store._events import Headers, header, to_wire, with_header

from .._network.sockets import BACKLOG
from .._network.web import names_loopback
from .._program.destinations import Destination
from .._replay.outlet import Line, Outlet
from .._replay.server.connection import Connection, Shared, pairs
from .logs import cause, warn
from .positions import Positions
from .site import Site

_PLAIN_URL = re.compile(r"http://\[?([^/\]]+)\]?:(\d{1,5})(/.*)")


class _Visit:
    """Hands one connection's requests to the position of whoever sent them."""

    def __init__(self, positions: Positions, users: Users, server: Server | None) -> None:
        """`server` is the database that the connection's port stands for."""
        self.address = ""
        self._positions = positions
        self._users = users
        self._caller = Caller(run=server.run) if server else users.identify(Login())
        self._tunnel: Headers = ()

    def admit(self, login: Login, tunnel: Headers) -> bool:
        self._caller, self._tunnel = self._users.identify(login), tunnel
        if not self._caller:
            warn("refused", why="unauthorized", client=self.address)
        return bool(self._caller)

    def knows(self, host: str, port: int) -> bool:
        return True

    def request(self, call: Call, connection: int, outlet: Outlet) -> Line:
        return self._positions.request(self._client(call.headers), call, connection, outlet)

    def expects(self, call: Call) -> bool:
        return self._positions.expects(self._client(), call)

    def unreadable(self, origin: str, cause: str) -> str:
        message = f"a request cannot be read: {cause}"
        return self._positions.fault(self._client(), message) if self._caller else message

    def fail(self, error: Exception) -> None:
        warn("connection_failed", cause=self._positions.fault(self._client(), cause(error)))

    def _client(self, headers: Headers = ()) -> str:
        named = self._caller.run if self._caller else ""
        key = run_key((*headers, *self._tunnel), named, self.address, by_trace=self._positions.by_trace)
        return as_run_name(key.name)


class _Connection(Connection):
    """A replay connection that also checks logins, and takes requests sent to a base URL."""

    def __init__(
        self,
        site: Site,
        shared: Shared,
        number: int,
        visit: _Visit,
        upstream: Upstream | None,
        server: Server | None,
    ) -> None:
        super().__init__(shared, number, Destination.of(server) if server else None)
        self._site = site
        self._visit = visit
        self._upstream = upstream
        #: A CONNECT to one of our base URLs has logged the client in.
        self._is_admitted = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._visit.address = (transport.get_extra_info("peername") or [""])[0]
        super().connection_made(transport)

    def admit(self, request: h11.Request) -> h11.Request | None:
        headers, login, target, upstream = pairs(request), None, request.target.decode(), self._upstream
        if found := _PLAIN_URL.fullmatch(target):  # a client may ask the proxy for one of our base URLs
            upstream, target = self._site.base_at(found[1], int(found[2])), found[3]
        if upstream and target.startswith("/"):
            login, path = split_login(target)
            renamed = with_header(headers, "host", upstream.authority)
            request = h11.Request(
                method=request.method,
                target=f"{upstream}{path}",
                headers=to_wire(renamed),
                http_version=request.http_version,
            )
        if self._is_admitted and not login:
            return request
        login = login or Login.of(header(headers, "proxy-authorization"))
        return request if self._visit.admit(login, headers if request.method == b"CONNECT" else ()) else None

    def _enter(self, origin: Origin, own: bool) -> None:
        if not self._caught and (upstream := self._site.base_at(origin.host, origin.port)):
            self._upstream, self._is_admitted = upstream, True
        else:
            super()._enter(origin, own)


class Replaying:
    """The `serve replay` server: answers clients from recorded runs, and serves their verdicts."""

    def __init__(self, site: Site, positions: Positions) -> None:
        self._site = site
        self._positions = positions
        self._open: set[Connection] = set()
        self._numbers = count(1)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        doors = [(one, partial(self._connection, upstream, None)) for one, upstream in self._site.listeners]
        doors += [(one, partial(self._connection, None, server)) for one, server in self._site.forwarded]
        servers = [await loop.create_server(make, sock=listener, backlog=BACKLOG) for listener, make in doors]
        routes = [Route("/verdict", self._verdict), Route("/reset", self._verdict, methods=["POST"])]
        async with self._site.running(str, routes):
            await self._site.stopping.wait()
            for server in servers:
                server.close()
            self._positions.reset(None)
            for connection in list(self._open):
                connection.reset()

    def _connection(self, upstream: Upstream | None, server: Server | None) -> Connection:
        site, visit = self._site, _Visit(self._positions, self._site.users, server)
        shared = Shared(
            site.address.port,
            visit,
            None,
            site.authority,
            lambda _: None,
            lambda message: warn("warning", message=message),
            self._open,
        )
        return _Connection(site, shared, next(self._numbers), visit, upstream, server)

    async def _verdict(self, request: Request) -> Response:
        """A reset answers with the verdict that it discards."""
        users = self._site.users
        if not users.identify(Login.of(request.headers.get("authorization", ""))):
            return PlainTextResponse("log in as a proxy user\n", 401, {"WWW-Authenticate": "Basic"})
        if "origin" in request.headers or not (users or names_loopback(request)):
            return PlainTextResponse("this is not for web pages\n", 403)
        client = request.query_params.get("client")
        standing = self._positions.standing(client)
        if request.method == "POST":
            self._positions.reset(client)
        return Response(msgspec.json.encode(standing), media_type="application/json")
