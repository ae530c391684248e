"""The recorder's side of the step API. docs/local-steps.md describes it."""

import asyncio
import re
import secrets
from collections.abc import Callable
from math import inf

from mitmproxy import http

from tapeline_addons._capture.capture import Exchange
from tapeline_addons._protocols import local
from tapeline_addons._protocols.call import Call
from tapeline_store._events import Headers, without
from tapeline_store._limits import MAX_BODY, over

from ..._program.settling.turns import Turns
from ..recorder import RunRecorder
from .addon import CONNECTION, TOO_LARGE, USER, pairs, refuse

_RESULTS = f"{local.PREFIX}results/"
_RESULT = re.compile(f"{_RESULTS}[0-9a-f]{{24}}")
_MESSAGES = f"{local.PREFIX}messages"


class Running:
    """Steps that have been let run, by the path for their results. An unrecorded one has no exchange."""

    def __init__(self, longest: float = inf) -> None:
        """After `longest` seconds a step is left open, and its result is not kept."""
        self._longest = longest
        self._steps: dict[str, tuple[RunRecorder, Exchange | None, asyncio.TimerHandle]] = {}

    def __bool__(self) -> bool:
        return bool(self._steps)

    def add(self, recorder: RunRecorder, exchange: Exchange | None) -> str:
        path, loop = _RESULTS + secrets.token_hex(12), asyncio.get_running_loop()
        self._steps[path] = recorder, exchange, loop.call_later(self._longest, self._drop, path)
        return path

    def pop(self, path: str) -> tuple[RunRecorder | None, Exchange | None]:
        recorder, exchange, timer = self._steps.pop(path, (None, None, None))
        if timer:
            timer.cancel()
        return recorder, exchange

    def _drop(self, path: str) -> None:
        recorder, exchange = self.pop(path)
        if recorder and exchange:
            recorder.attempt(lambda: exchange.end("open"))


class Steps:
    """The mitmproxy addon that answers and records the calls made by `tapeline.steps`."""

    def __init__(
        self, port: int, recorder_of: Callable[[Headers], RunRecorder], turns: Turns, running: Running
    ) -> None:
        self._port = port
        self._recorder_of = recorder_of
        self._turns = turns
        self._running = running

    async def request(self, flow: http.HTTPFlow) -> None:
        request, path = flow.request, flow.request.path
        if flow.response or not local.is_addressed(request.host, request.port, path, self._port):
            return
        if TOO_LARGE in flow.metadata:
            refuse(flow, f"this step is {over(MAX_BODY)}")
        elif _RESULT.fullmatch(path):  # the step has run, so its program goes on even if it was given up
            await self._answer(flow, *self._running.pop(path), request.raw_content or b"")
        elif request.method == "POST" and path.startswith((f"{local.PREFIX}steps/", _MESSAGES)):
            await self._begin(flow, self._recorder_of(pairs(request.headers)))
        else:
            refuse(flow, f"there is nothing at {request.method} {path}")

    async def _begin(self, flow: http.HTTPFlow, recorder: RunRecorder) -> None:
        request, exchange = flow.request, None
        headers = without(pairs(request.headers), "host")
        try:
            call = Call.from_wire("POST", local.url(request.path), headers, request.raw_content or b"")
            exchange = await recorder.request(call, flow.metadata[CONNECTION], flow.metadata.get(USER, ""))
            await recorder.on_disk()
        except Exception as error:
            if _refuses(flow, recorder, error):
                return
        if request.path.startswith(_MESSAGES):
            await self._answer(flow, recorder, exchange, b"{}")
        else:
            flow.response = http.Response.make(202, b"", {"Location": self._running.add(recorder, exchange)})

    async def _answer(
        self, flow: http.HTTPFlow, recorder: RunRecorder | None, exchange: Exchange | None, body: bytes
    ) -> None:
        """No body means that the step was cancelled."""
        headers = (("content-type", "application/json"), ("content-length", str(len(body))))
        flow.response = http.Response.make(200, body, dict(headers))
        if not (recorder and exchange) or exchange.ended:
            return
        try:
            if body:
                await self._turns.take(exchange)
                exchange.head(200, "OK", headers)
                exchange.chunk(body)
            await recorder.end(exchange, "complete" if body else "left")
        except Exception as error:
            _refuses(flow, recorder, error)


def _refuses(flow: http.HTTPFlow, recorder: RunRecorder, error: Exception) -> bool:
    cause = recorder.fail(error)
    if not recorder.forwards:
        refuse(flow, f"this step cannot be recorded: {cause}")
    return not recorder.forwards
