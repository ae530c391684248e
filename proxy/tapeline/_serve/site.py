"""What both servers have: listeners, users, an authority, the admin routes, and a way to be stopped."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from tapeline_addons._policy.bases import Upstream
from tapeline_addons._policy.callers import Users
from tapeline_addons._policy.destinations import is_local
from tapeline_addons._protocols.databases import Server
from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_store._errors import TapelineError

from .. import __version__
from .._network import web
from .._network.sockets import LOOPBACK, Address, Listener, address_of, allow_many_files, listen_at
from .._program.authority import Authority, Root
from .._program.environment import private_folder
from .logs import log, logging_to_stderr, warn
from .metrics import Metrics
from .notice import Notice


@dataclass(frozen=True)
class Options:
    """The command-line options that `serve record` and `serve replay` share."""

    listen: Address
    admin: Address | None
    bases: Sequence[tuple[Address, Upstream]]
    forwards: Sequence[tuple[Address, Server]]
    users: Users
    root: Root
    store: Path
    #: Where to write the roots for clients.
    bundle: Path | None
    #: The addresses that callers come to, each with that of the service.
    inbound: Sequence[tuple[Address, Address]] = ()


class Site:
    """A server's listeners, users, certificate authority, admin routes and stop signals."""

    def __init__(self, stack: ExitStack, options: Options, mode: Literal["record", "replay"]) -> None:
        self.users = options.users
        self.metrics = Metrics()
        self.authority = Authority(private_folder(stack), options.root)
        self.stopping, self.hurry = asyncio.Event(), asyncio.Event()

        def bind(address: Address, *, guarded: bool = True) -> Listener:
            resolved = address.resolved()
            if guarded and not (self.users or is_local(resolved.host)):
                raise TapelineError(
                    f"{address} is not a loopback address, so anyone who can reach it could use the proxy. "
                    "Give --users FILE or set TAPELINE_USERS, with NAME:PASSWORD on each line."
                )
            return stack.enter_context(listen_at(resolved))

        #: The proxy's comes first. The others each stand for one server.
        self.listeners: list[tuple[Listener, Upstream | None]] = [(bind(options.listen), None)]
        self.listeners += [(bind(address), upstream) for address, upstream in options.bases]
        self._bases = {address_of(listener).port: upstream for listener, upstream in self.listeners}
        # A database's client cannot log in to a proxy, so users would not guard these.
        self.forwarded = [(bind(address, guarded=False), server) for address, server in options.forwards]
        # These lead only to the service, which has its own guard.
        self.inbound = [(bind(address, guarded=False), service) for address, service in options.inbound]
        self.address = address_of(self.listeners[0][0])
        beside = Address(LOOPBACK, (options.listen.port + 1) % 65536 if options.listen.port else 0)
        # A recorder's admin routes give out only counts.
        self._admin = bind(options.admin or beside, guarded=mode == "replay")
        others = (one for one, _ in (*self.listeners, *self.forwarded, *self.inbound))
        self.ports = {address_of(one).port for one in (self._admin, *others)}
        if mode == "record" and any(
            server.host == "localhost" and server.port in self.ports for _, server in self.forwarded
        ):
            raise TapelineError("--forward names one of this server's own ports, which would be a loop")
        if any(is_loopback(service.host) and service.port in self.ports for _, service in self.inbound):
            raise TapelineError("--inbound names one of this server's own ports, which would be a loop")
        urls = (_url(self.address), _url(address_of(self._admin)))
        self._notice = Notice(mode, *urls, bool(self.users), options.root.pem.decode())
        self._store = options.store
        if options.bundle:
            self._notice.write_bundle(options.bundle)
        allow_many_files()
        stack.enter_context(logging_to_stderr())

    def base_at(self, host: str, port: int) -> Upstream | None:
        """The server behind the base URL at this address, which a client may be asking the proxy for."""
        return self._bases.get(port) if is_loopback(host) else None

    @asynccontextmanager
    async def running(self, unready: Callable[[], str], routes: Sequence[Route] = ()) -> AsyncIterator[None]:
        """`unready` says why no more clients should be sent here, if that is so."""

        async def health(_: Request) -> Response:
            return PlainTextResponse("ok\n")

        async def ready(_: Request) -> Response:
            why = "draining" if self.stopping.is_set() else unready()
            return PlainTextResponse(f"{why or 'ready'}\n", 503 if why else 200)

        async def metrics(_: Request) -> Response:
            return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

        async def certificates(_: Request) -> Response:
            return Response(self.authority.root.pem, media_type="application/x-pem-file")

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, self._stop)
        own = {"/healthz": health, "/readyz": ready, "/metrics": metrics, "/ca.pem": certificates}
        application = Starlette(routes=[*(Route(path, endpoint) for path, endpoint in own.items()), *routes])
        async with web.serving(application, self._admin):
            self._announce()
            yield
        log("stopped")

    def _stop(self) -> None:
        (self.hurry if self.stopping.is_set() else self.stopping).set()

    def _announce(self) -> None:
        proxy, admin = self.address, address_of(self._admin)
        try:
            self._notice.post(self._store)
        except TapelineError as error:
            warn("notice_not_written", cause=str(error))
        bases = {str(address_of(listener)): str(upstream) for listener, upstream in self.listeners[1:]}
        log(
            "listening",
            mode=self._notice.mode,
            proxy=str(proxy),
            admin=str(admin),
            base_urls=bases or "",
            forwards={str(address_of(listener)): server.url for listener, server in self.forwarded} or "",
            inbound={str(address_of(listener)): str(service) for listener, service in self.inbound} or "",
            version=__version__,
        )
        for address in (address_of(listener) for listener, _ in self.forwarded):
            if not is_local(address.host):
                warn("forward_unguarded", address=str(address))


def _url(address: Address) -> str:
    return (
        f"http://{address._replace(host={'0.0.0.0': LOOPBACK, '::': '::1'}.get(address.host, address.host))}"
    )
