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

from .._launcher.environment import upstream_roots
from .._launcher.stage import Stage
from .._settling.turns import Turns
from .._sockets import BACKLOG
from . import interim
from .connection import ClientConnection, Shared
from .routing import Routing
from .stdio import FIRST_LINE, Stdio
from .steps import Steps
from .tls import Tls

#: Servers are not read while this many bytes wait for the store.
_MOST_BACKLOG = 16 * 2**20
#: Seconds given to connections to notice that the program has exited.
_LAST_WORDS = 0.5
_CLEAR_INTERVAL = 0.05
_TEN_YEARS = 10 * 365 * 86400


class Recorder:
    def __init__(
        self,
        stage: Stage,
        writer: RunWriter,
        masker: Masker,
        routing: Routing,
        destination: Callable[[asyncio.BaseTransport], tuple[str, int] | None],
        warn: Callable[[str], None],
    ) -> None:
        #: The first thing that could not be recorded.
        self.failure = ""
        self._listener = stage.listener
        self._destination = destination
        self._writer = writer
        self._warn = warn
        self._connections: dict[asyncio.Task[object], asyncio.WriteTransport] = {}
        self._numbers = count(1)
        started = monotonic()
        self._capture = Capture(writer, masker, lambda: monotonic() - started)
        interim.install()
        tls = Tls(stage.authority, warn)
        # The master is here for the options that the layers read. It never runs.
        master = Master(None)
        master.addons.add(Proxyserver(), tls)
        roots_file, roots_folder = upstream_roots()
        master.options.update(
            connection_strategy="lazy",
            rawtcp=False,
            validate_inbound_headers=False,  # it is for the client to judge what its server sends
            tcp_timeout=_TEN_YEARS,
            ssl_verify_upstream_trusted_ca=roots_file,
            ssl_verify_upstream_trusted_confdir=roots_folder,
        )
        turns = Turns(stage.watch, lambda: len(self._capture.open))
        steps = Steps(stage.port, self._capture, turns, self._on_disk, self.fail)
        addons = (tls, steps, routing, RecordAddon(self._capture, self._on_disk, self.fail))
        self._stdio = Stdio(self._capture, turns, self._on_disk)
        self._shared = Shared(master.options, addons, turns, self._keep_up, self.fail)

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
            self.fail(error)
        for transport in self._connections.values():
            transport.abort()
        if self._connections:
            await asyncio.wait(self._connections, timeout=_LAST_WORDS)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._connections[task], number = writer.transport, next(self._numbers)
        destination = self._destination(writer.transport)
        try:
            # A caught connection may be to a server that speaks first, so it is not waited for.
            first = b"" if destination else await reader.read(65536)
            if first.startswith(FIRST_LINE):
                await self._stdio.serve(first, reader, writer, number)
            else:
                await ClientConnection(
                    reader, writer, self._shared, number, destination, first
                ).handle_client()
        except OSError:
            writer.close()
        except Exception as error:
            self.fail(error)
        finally:
            del self._connections[task]

    async def _clear(self) -> None:
        while True:
            await asyncio.sleep(_CLEAR_INTERVAL)
            try:
                self._capture.clear()
            except Exception as error:
                self.fail(error)

    async def _on_disk(self) -> None:
        await asyncio.wrap_future(self._writer.flush())

    async def _keep_up(self) -> None:
        try:
            if self._writer.backlog > _MOST_BACKLOG:
                await self._on_disk()
        except StoreError as error:
            self.fail(error)

    def fail(self, error: Exception) -> str:
        cause = str(error) if isinstance(error, TapelineError) else f"{type(error).__name__}: {error}"
        if not self.failure:
            self.failure = cause
            self._warn(f"{cause.rstrip('.')}. A request that cannot be recorded is refused.")
        return cause
