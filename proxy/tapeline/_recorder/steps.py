"""The recorder's side of the step API. docs/local-steps.md describes it."""

from collections.abc import Awaitable, Callable

from mitmproxy import http

from tapeline_addons import _local as local
from tapeline_addons._call import Call
from tapeline_addons._capture import Capture, Exchange
from tapeline_addons._endpoints import is_loopback
from tapeline_addons._mitmproxy import CONNECTION, pairs, refuse
from tapeline_store._events import without

from .._settling.turns import Turns

_RESULTS = f"{local.PREFIX}results/"


class Steps:
    def __init__(
        self,
        port: int,
        capture: Capture,
        turns: Turns,
        on_disk: Callable[[], Awaitable[None]],
        fail: Callable[[Exception], str],
    ) -> None:
        self._port = port
        self._capture = capture
        self._turns = turns
        self._on_disk = on_disk
        self._fail = fail
        self._running: dict[str, Exchange] = {}

    async def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if is_loopback(request.host) and request.port == self._port and request.path.startswith(local.PREFIX):
            try:
                await self._serve(flow, request.path, request.raw_content or b"")
            except Exception as error:
                refuse(flow, f"this step cannot be recorded: {self._fail(error)}")

    async def _serve(self, flow: http.HTTPFlow, path: str, body: bytes) -> None:
        if exchange := self._running.pop(path, None):
            await self._answer(flow, exchange, body)
        elif flow.request.method != "POST" or not path.startswith(
            (f"{local.PREFIX}steps/", f"{local.PREFIX}messages")
        ):
            refuse(flow, f"there is nothing at {flow.request.method} {path}")
        else:
            call = Call.from_wire("POST", local.url(path), without(pairs(flow.request.headers), "host"), body)
            exchange = self._capture.request(call, flow.metadata[CONNECTION])
            await self._on_disk()
            if path.startswith(f"{local.PREFIX}messages"):
                await self._answer(flow, exchange, b"{}")
            else:
                self._running[result := f"{_RESULTS}{exchange.step}"] = exchange
                flow.response = http.Response.make(202, b"", {"Location": result})

    async def _answer(self, flow: http.HTTPFlow, exchange: Exchange, body: bytes) -> None:
        """No body means that the step was cancelled."""
        headers = (("content-type", "application/json"), ("content-length", str(len(body))))
        if body:
            await self._turns.take(exchange)
            exchange.head(200, "OK", headers)
            exchange.chunk(body)
        exchange.end("complete" if body else "left")
        flow.response = http.Response.make(200, body, dict(headers))
