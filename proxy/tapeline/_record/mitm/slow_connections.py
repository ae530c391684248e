"""The mitmproxy addon that says when a slow connection to a server is at odds with a client's time limits.

A client is connected to the proxy at once. So its limit for connecting never runs out, and the time that the
real connection takes counts against its limit for reading.
"""

import asyncio
import time
from collections.abc import Callable

from mitmproxy import http

from .addon import INBOUND, RECORDER, was_sent

#: Connecting may be why a client gave up if it took this many seconds, and this share of the client's wait.
_SLOW, _LEAST_SHARE = 0.1, 1 / 3
#: Seconds after which a client that still waits is told why. OpenAI's and Anthropic's SDKs allow this long.
_VERY_SLOW = 5.0
_TIMER = "tapeline.connecting"


class SlowConnections:
    """Names the server, the cause and the remedy."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn

    def request(self, flow: http.HTTPFlow) -> None:
        if RECORDER in flow.metadata and not (flow.response or INBOUND in flow.metadata):
            timer = asyncio.get_running_loop().call_later(_VERY_SLOW, self._check, flow)
            flow.metadata[_TIMER] = timer, time.time()  # mitmproxy's stamps are on this clock

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        _stop_timer(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        if not (began := _stop_timer(flow)) or flow.client_conn.connected:
            return
        server = flow.server_conn
        ready = (
            (server.timestamp_tls_setup or server.timestamp_tcp_setup or 0) if was_sent(flow) else time.time()
        )
        if ready - began > max(_SLOW, _LEAST_SHARE * (time.time() - began)):
            self._warn(
                f"the program gave up on a call to {_server(flow)}, which was slow to connect. Through a "
                "proxy that time counts against its time limit for reading. If the call timed out, raise "
                "that limit."
            )

    def _check(self, flow: http.HTTPFlow) -> None:
        if flow.live and not was_sent(flow):
            self._warn(
                f"still connecting to {_server(flow)} after {_VERY_SLOW:g} s. Through a proxy the program's "
                "time limit for connecting does not apply. Check that the server can be reached, or set a "
                "limit for reading."
            )


def _stop_timer(flow: http.HTTPFlow) -> float:
    """When it was started, or 0 if none is running."""
    timer, began = flow.metadata.pop(_TIMER, (None, 0))
    if timer:
        timer.cancel()
    return float(began)


def _server(flow: http.HTTPFlow) -> str:
    return f"{flow.request.host} on port {flow.request.port}"
