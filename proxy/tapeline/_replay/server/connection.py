"""One client connection: reads it with h11 or another protocol, and hands each call to the conductor."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

import h11

from tapeline_addons._protocols import local
from tapeline_addons._protocols.call import ABANDONED, PROXY_HEADERS, REFUSED, Call
from tapeline_addons._protocols.databases import Server, scheme_of
from tapeline_addons._protocols.endpoints import Origin, absolute_url
from tapeline_addons._protocols.heads import bracketed_target, escaped_target, head_framed_once
from tapeline_addons._protocols.refusal import LOGIN_REQUIRED, refusal
from tapeline_store._events import Headers, from_wire, header, to_wire, without
from tapeline_store._limits import MAX_BODY, MAX_HEAD, over

from ..._network.sockets import LOOPBACK, acknowledge
from ..._program.destinations import Destination
from ..._terminal import distrust
from ..outlet import Line, Outlet, reply
from .heads import Head, KnownHeads
from .response import Response
from .statements import Statements
from .wire import Wire

if TYPE_CHECKING:
    from ..._program.authority import Authority
    from .websocket import WebSocket

_TOO_LARGE = f"its body is {over(MAX_BODY)}"


class Relay(Protocol):
    """Forwards calls to the program's own servers. `_program.relay` implements it."""

    def reaches(self, host: str, port: int) -> bool: ...

    async def tunnel(
        self, host: str, port: int, incoming: asyncio.StreamReader, write: Callable[[bytes], None]
    ) -> None: ...

    def exchange(
        self, host: str, port: int, request: h11.Request, body: bytes
    ) -> AsyncIterator[h11.Response | h11.Data]: ...


class Answerer(Protocol):
    """What a connection hands its requests to: a conductor, or something that finds the right one."""

    def knows(self, host: str, port: int) -> bool: ...

    def request(self, call: Call, connection: int, outlet: Outlet) -> Line: ...

    def expects(self, call: Call) -> bool: ...

    def unreadable(self, origin: str, cause: str) -> str: ...

    def fail(self, error: Exception) -> None: ...


@dataclass(frozen=True)
class Shared:
    """What all of a replay's connections have in common."""

    port: int
    conductor: Answerer
    relay: Relay | None
    authority: "Authority"
    #: Where a connection was going, if the seal caught it.
    destination: Callable[[asyncio.BaseTransport], Destination | None]
    warn: Callable[[str], None]
    open: set["Connection"]
    #: The hosts to which a client has sent something over TLS.
    heard: set[str] = field(default_factory=set)
    #: Those to which a client has given up on a call.
    gave_up: set[str] = field(default_factory=set)
    heads: KnownHeads = field(default_factory=KnownHeads)


class Connection(Wire):
    """One client's connection to the replay server, from proxy handshake to parsed requests."""

    def __init__(self, shared: Shared, number: int, destination: Destination | None = None) -> None:
        """`destination` is for a connection that did not come to the proxy's own port."""
        super().__init__()
        self._destination = destination
        self._shared = shared
        self._number = number
        self._tunnel: Origin | None = None
        self._caught = False
        #: The host for which TLS has begun, until the client sends something over it.
        self._unheard = ""
        #: The step that the client plays if it refuses the certificate, which is then one that nobody trusts.
        self._refusal: Call | None = None
        #: What has taken the connection over from HTTP/1.1.
        self._switched: Callable[[bytes], None] | None = None
        self._relayed: asyncio.StreamReader | None = None
        self._task: asyncio.Task[None] | None = None
        self._on_close: Callable[[], object] | None = None
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD)
        self._request: h11.Request | None = None
        self._body = bytearray()
        #: The parser has been given bytes of the next request.
        self._is_parsing = False
        #: A head that needed no parsing, until its body is whole.
        self._head: Head | None = None
        self._answering = False
        #: The latest that was asked of the tape.
        self._response: Response | None = None
        #: Bytes of later requests that have come while one is being answered.
        self._ahead = 0
        shared.open.add(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if destination := self._destination or self._shared.destination(transport):
            self._caught, self._destination = True, destination
            origin = Origin("http", destination.host, destination.port)
            self._enter(origin, not destination.server and self._is_own(origin))

    def received(self, data: bytes) -> None:
        if self._unheard:
            self._shared.heard.add(self._unheard)
            self._unheard = ""
        if self._relayed:
            self._relayed.feed_data(data)
        elif self._switched:
            self._switched(data)
        elif self._head:
            self._read_body(self._head, data)
        elif self._tunnel and self._is_idle and (head := self._shared.heads.at_start_of(data)):
            self._head, self._request = head, head.request
            self._read_body(head, data[head.size :])
        elif self._tunnel and not self._request and data.startswith(b"PRI * HTTP/2"):
            from .http2 import Http2

            http2 = Http2(self, partial(self._ask, self._tunnel), partial(self._refuse, _TOO_LARGE))
            self._switched, self._on_close = http2.received, http2.closed
            http2.received(data)
        elif self._tunnel and not self._request and (server := self._database(self._tunnel, data)):
            self._play(server, data)
        elif data:
            self._is_parsing = True
            self._parser.receive_data(data if self._request else head_framed_once(escaped_target(data)))
            if self._answering:
                self._ahead += len(data)
                if self._ahead > MAX_HEAD:
                    self.transport.pause_reading()
            self._parse()
        if self._request and not self._answering:
            acknowledge(self.transport)

    def closed(self) -> None:
        self._shared.open.discard(self)
        if self._tunnel and self._response and not self._response.is_over:
            self._shared.gave_up.add(self._tunnel.host)
        is_telling = self._refusal or self._unheard not in self._shared.heard
        if self._unheard and not self._shaking_hands and is_telling:
            self.distrusted()  # wget judges a certificate after the handshake
        if self._relayed:
            self._relayed.feed_eof()
        elif self._task:
            self._task.cancel()
        if self._on_close:
            self._on_close()

    def failed(self, error: Exception) -> None:
        self._shared.conductor.fail(error)

    def distrusted(self) -> None:
        host = self._tunnel.host if self._tunnel else ""
        if self._refusal:
            self._play_handshake(self._refusal)
        # Node connects again for a call that it has given up on, and then hangs up with no alert.
        elif self._has_tls_failed or host not in self._shared.gave_up:
            self._shared.warn(distrust(host))

    def admit(self, request: h11.Request) -> h11.Request | None:
        """A request from outside any tunnel, as it is to be read. None asks the client to log in."""
        return request

    def _database(self, origin: Origin, first: bytes) -> Server | None:
        if self._destination and self._destination.server:
            return self._destination.server
        return Server(scheme, origin.host, origin.port) if (scheme := scheme_of(first)) else None

    def _play(self, server: Server, first: bytes) -> None:
        answerer, process = self._shared.conductor, self._destination.process if self._destination else str
        statements = Statements(
            self,
            server.dialogue(process()),
            ask=lambda call, outlet: answerer.request(call, self._number, outlet),
            expects=answerer.expects,
            unreadable=partial(answerer.unreadable, server.url),
            secure=partial(self.offer_tls, partial(self._context, server.host)),
        )
        self._switched, self._on_close = statements.received, statements.closed
        statements.received(first)

    def _context(self, host: str) -> ssl.SSLContext:
        is_forwarded = self._destination and self._destination.server
        return self._shared.authority.context(LOOPBACK if is_forwarded else host)

    @property
    def _is_idle(self) -> bool:
        is_a_database = self._destination and self._destination.server
        return not (self._request or self._is_parsing or is_a_database)

    def _read_body(self, head: Head, data: bytes) -> None:
        missing = head.body_size - len(self._body)
        if len(data) < missing:
            self._body += data
            return
        body, self._head, self._answering = b"".join([self._body, data[:missing]]), None, True
        if len(data) > missing:
            self.received(data[missing:])
        self._route(head.request, head.headers, body)

    def _parse(self) -> None:
        try:
            while not self._answering and (event := self._parser.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Request):
                    self._request = event if self._tunnel else self.admit(event)
                    if not self._request:
                        self._answering = True
                        self._write_now(LOGIN_REQUIRED)
                        self.close()
                    elif any(name == b"content-length" and int(n) > MAX_BODY for name, n in event.headers):
                        raise h11.RemoteProtocolError(_TOO_LARGE)
                    elif self._parser.they_are_waiting_for_100_continue:
                        self._write_now(b"HTTP/1.1 100 Continue\r\n\r\n")
                elif isinstance(event, h11.Data):
                    self._body += event.data
                    if len(self._body) > MAX_BODY:
                        raise h11.RemoteProtocolError(_TOO_LARGE)
                elif self._request:
                    self._answering = True
                    self._route(self._request, pairs(self._request), bytes(self._body))
        except h11.RemoteProtocolError as error:
            # h11 quotes the offending line, which may hold a credential.
            cause = str(error).partition(": bytearray")[0].partition(": b'")[0]
            self._answering, self._body = True, bytearray()
            self._switched, self.lingers = lambda _: None, True
            cause = f"its headers are {over(MAX_HEAD)}" if error.error_status_hint == 431 else cause
            self._refuse(cause, Response(self, "GET", False, self.close))

    def _refuse(self, cause: str, outlet: Outlet) -> None:
        origin = absolute_url(*self._tunnel, b"/") if self._tunnel else ""
        reply(outlet, refusal(self._shared.conductor.unreadable(origin, cause)).last())

    def _next_request(self) -> None:
        """A new parser for each request, since ours never sees the responses."""
        pipelined = b""
        if self._is_parsing:
            pipelined, _ = self._parser.trailing_data
            self._parser, self._is_parsing = h11.Connection(h11.SERVER, MAX_HEAD), bool(pipelined)
        self._request, self._body, self._answering, self._on_close = None, bytearray(), False, None
        if pipelined:
            self._ahead = 0
            self.transport.resume_reading()
            self._parser.receive_data(pipelined)
            asyncio.get_running_loop().call_soon(self._parse)

    def _route(self, request: h11.Request, headers: Headers, body: bytes) -> None:
        method = request.method.decode()
        origin, path = self._address(method, request.target.decode(), headers)
        # Inside a tunnel, that was decided when it opened.
        own = not self._tunnel and self._is_own(origin)
        if method == "CONNECT":
            self._open_tunnel(origin, own)
            return
        keep_alive = request.http_version == b"1.1" and "close" not in header(headers, "connection").lower()
        response = Response(self, method, keep_alive, self._next_request)
        if own:
            headers = without(headers, "expect", *PROXY_HEADERS)
            forwarded = h11.Request(
                method=method, target=path, headers=to_wire(headers), http_version=request.http_version
            )
            self._start(self._relay(origin, forwarded, body, response))
        elif "websocket" in header(headers, "upgrade").lower():
            from .websocket import WebSocket

            socket = WebSocket(self, response, header(headers, "sec-websocket-key"), self._switch)
            self._on_close, socket.on_message = self._ask(origin, method, path, headers, body, socket)
        else:
            self._response = response
            self._on_close = self._ask(origin, method, path, headers, body, response).left

    def _ask(
        self,
        origin: Origin,
        method: str,
        path: str,
        headers: Headers,
        body: bytes,
        outlet: Outlet,
        authority: str = "",
    ) -> Line:
        """`authority` is what HTTP/2 has in place of a Host header."""
        if self._destination and self._destination.aliases:
            claimed = urlsplit(f"//{authority or header(headers, 'host')}").hostname
            origin = origin._replace(host=self._destination.host_for(claimed or ""))
        url = absolute_url(*origin, path.encode("latin-1"))
        if local.is_addressed(origin.host, origin.port, path, self._shared.port):
            url, headers = local.url(path), without(headers, "host")
        return self._shared.conductor.request(
            Call.from_wire(method, url, headers, body), self._number, outlet
        )

    def _is_own(self, origin: Origin) -> bool:
        relay = self._shared.relay
        return bool(relay and not self._shared.conductor.knows(*origin[1:]) and relay.reaches(*origin[1:]))

    def _switch(self, socket: "WebSocket") -> None:
        self._switched = socket.received

    def _address(self, method: str, target: str, headers: Headers) -> tuple[Origin, str]:
        if self._tunnel and method != "CONNECT" and "://" not in target.partition("?")[0][:8]:
            return self._tunnel, target
        target = bracketed_target(target, header(headers, "host"))
        if method == "CONNECT":
            target = f"http://{target}"
        elif target.startswith(("/", "*")):
            target = f"http://{header(headers, 'host')}{target}"
        try:
            url = urlsplit(target)
            port = url.port or {"http": 80, "https": 443}[url.scheme]
            (url.hostname or ".").encode("idna")
        except (ValueError, KeyError):
            raise h11.RemoteProtocolError("it does not name an http:// or https:// server") from None
        path = target[len(f"{url.scheme}://{url.netloc}") :]
        origin = self._tunnel or Origin(url.scheme, url.hostname or "", port)
        return origin, path if path.startswith("/") else f"/{path}"

    def _open_tunnel(self, origin: Origin, own: bool) -> None:
        early, _ = self._parser.trailing_data
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD)
        self._next_request()
        self._write_now(b"HTTP/1.1 200 Connection established\r\n\r\n")
        self._enter(origin, own)
        if early:
            self.data_received(early)

    def _enter(self, origin: Origin, own: bool) -> None:
        self._tunnel = origin

        if own and self._shared.relay:
            self._relayed = asyncio.StreamReader()
            self._start(
                self._shared.relay.tunnel(origin.host, origin.port, self._relayed, self._write_now), True
            )
        else:
            self.offer_tls(partial(self._secure, origin))

    def _secure(self, origin: Origin) -> ssl.SSLContext | None:
        """None if the client is to be kept waiting, since it gave up here when recorded."""
        answerer, server = self._shared.conductor, origin[1:]
        if answerer.expects(call := Call.handshake(ABANDONED, *server)):
            self._switched, self._on_close = lambda _: None, self._play_handshake(call).left
            return None
        self._tunnel, self._unheard = origin._replace(scheme="https"), origin.host
        if answerer.expects(call := Call.handshake(REFUSED, *server)):
            self._refusal = call
            return self._shared.authority.context(origin.host, is_trusted=False)
        return self._context(origin.host)

    def _play_handshake(self, call: Call) -> Line:
        """Such a step has no answer, and can only end the connection."""
        return self._shared.conductor.request(call, self._number, Response(self, "GET", False, self.close))

    async def _relay(self, origin: Origin, request: h11.Request, body: bytes, response: Response) -> None:
        assert self._shared.relay
        async for event in self._shared.relay.exchange(origin.host, origin.port, request, body):
            if isinstance(event, h11.Response):
                response.head(event.status_code, event.reason.decode("latin-1"), pairs(event))
            else:
                response.data([event.data])
            response.flush()
        response.end()
        response.flush()

    def _start(self, relaying: Coroutine[Any, Any, None], last: bool = False) -> None:
        async def run() -> None:
            # The program's server may break off, as its client will then see.
            with suppress(OSError, h11.ProtocolError):
                await relaying
                if not last:
                    return
            self.then(self.close)
            self.flush()

        self._task = asyncio.create_task(run())

    def _write_now(self, data: bytes) -> None:
        self.send([data])
        self.flush()


def pairs(message: h11.Request | h11.Response) -> Headers:
    return from_wire(message.headers.raw_items())
