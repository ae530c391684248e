"""The proxy that records one run."""

import asyncio
from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import Self

from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.master import Master

from tapeline_addons._capture import Capture
from tapeline_addons._masking.masker import Masker
from tapeline_addons._mitmproxy import RecordAddon
from tapeline_store._errors import StoreError, TapelineError
from tapeline_store._lmdb.writer import RunWriter

from .._launcher.authority import Authority
from .._launcher.environment import upstream_roots
from .._settling.watch import Watch
from .._sockets import BACKLOG, Listener
from . import interim
from .connection import ClientConnection, Shared
from .routing import Routing
from .tls import Tls
from .turns import Turns

#: Servers are not read while this many bytes wait for the store.
_MOST_BACKLOG = 16 * 2**20
#: Seconds given to connections to notice that the program has exited.
_LAST_WORDS = 0.5
_CLEAR_INTERVAL = 0.05
_TEN_YEARS = 10 * 365 * 86400


class Recorder:
    def __init__(
        self,
        listener: Listener,
        writer: RunWriter,
        masker: Masker,
        authority: Authority,
        routing: Routing,
        watch: Watch,
        warn: Callable[[str], None],
    ) -> None:
        #: The first thing that could not be recorded.
        self.failure = ""
        self._listener = listener
        self._writer = writer
        self._warn = warn
        self._connections: dict[asyncio.Task[object], ClientConnection] = {}
        self._numbers = count(1)
        started = monotonic()
        self._capture = Capture(writer, masker, lambda: monotonic() - started)
        interim.install()
        tls = Tls(authority, warn)
        # The master is here for the options that the layers read. It never runs.
        master = Master(None)
        master.addons.add(Proxyserver(), tls)
        roots_file, roots_folder = upstream_roots()
        master.options.update(
            connection_strategy="lazy",
            http2=False,
            rawtcp=False,
            validate_inbound_headers=False,  # it is for the client to judge what its server sends
            tcp_timeout=_TEN_YEARS,
            ssl_verify_upstream_trusted_ca=roots_file,
            ssl_verify_upstream_trusted_confdir=roots_folder,
        )
        addons = (tls, routing, RecordAddon(self._capture, self._on_disk, self._fail))
        turns = Turns(watch, lambda: len(self._capture.open))
        self._shared = Shared(master.options, addons, turns, self._keep_up, self._fail)

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._serve, sock=self._listener, backlog=BACKLOG)
        self._clearing = asyncio.create_task(self._clear())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self._clearing.cancel()
        if self._connections:
            await asyncio.wait(self._connections, timeout=_LAST_WORDS)
        try:
            self._capture.close()
        except Exception as error:
            self._fail(error)
        for connection in self._connections.values():
            connection.transport.abort()
        if self._connections:
            await asyncio.wait(self._connections, timeout=_LAST_WORDS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._connections[task] = ClientConnection(reader, writer, self._shared, next(self._numbers))
        try:
            await self._connections[task].handle_client()
        finally:
            del self._connections[task]

    async def _clear(self) -> None:
        while True:
            await asyncio.sleep(_CLEAR_INTERVAL)
            try:
                self._capture.clear()
            except Exception as error:
                self._fail(error)

    async def _on_disk(self) -> None:
        await asyncio.wrap_future(self._writer.flush())

    async def _keep_up(self) -> None:
        try:
            if self._writer.backlog > _MOST_BACKLOG:
                await self._on_disk()
        except StoreError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> str:
        cause = str(error) if isinstance(error, TapelineError) else f"{type(error).__name__}: {error}"
        if not self.failure:
            self.failure = cause
            self._warn(f"{cause.rstrip('.')}. A request that cannot be recorded is refused.")
        return cause
