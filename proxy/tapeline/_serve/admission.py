"""The mitmproxy addon for one client connection of `serve record`: who it is, and what it may send where."""

import asyncio

from prometheus_client import Counter

from tapeline_addons._policy.bases import Upstream
from tapeline_addons._policy.callers import Caller, Login, run_key, split_login
from tapeline_addons._protocols import local
from tapeline_addons._protocols.endpoints import Endpoints, Target
from tapeline_addons._protocols.refusal import LOGIN_REQUIRED, RefusalKind
from tapeline_store._errors import TapelineError
from tapeline_store._events import Headers, header

from .._record.mitm.addon import (
    BARRED,
    EXCHANGE,
    RECORDER,
    UNRECORDED,
    USER,
    call_of,
    drop_our_headers,
    pairs,
    refuse,
    url_of,
)
from .._record.mitm.hooks import HTTPFlow, NextLayer, ServerConnectionHookData, TlsData
from .._record.mitm.routing import Routing, authorize, pass_through
from .._record.parent import Parent, Parents
from .._record.recorder import RunRecorder
from .failures import UpstreamFailures
from .guard import Permits, Reach
from .logs import warn
from .runs import OpenRuns
from .site import Site

_OUTCOMES = "recorded unrecorded lost record_failed denied read_only unauthorized"


class AdmissionRules:
    """The users, rules and open runs that every connection's `Admission` shares."""

    def __init__(self, site: Site, runs: OpenRuns, *, enforces_trust: bool) -> None:
        self.port = site.address.port
        self.users = site.users
        self.base_at = site.base_at
        self.runs = runs
        self.parents = Parents(self.port)
        self.reach = Reach(site.ports, runs.settings)
        self.permits = Permits(runs.store.folder, runs.settings) if enforces_trust else None
        self.denied = Endpoints.widely(runs.settings.serve.deny)
        self.unrecorded = Endpoints.widely(runs.settings.serve.unrecorded)
        self.unreachable = UpstreamFailures(site.metrics)
        meaning = "Requests, by what became of them."
        self.requests = site.metrics.counter("requests", meaning, "outcome", _OUTCOMES)


class Admission(Routing):
    """Checks one client connection's login, and decides which of its requests may go where."""

    def __init__(
        self, policy: AdmissionRules, writer: asyncio.StreamWriter, upstream: Upstream | None
    ) -> None:
        """`upstream` is the server that a base-URL listener stands for."""
        super().__init__(policy.port, policy.parents, lambda message: warn("warning", message=message))
        self.admitted = False
        self._policy = policy
        self._writer = writer
        self._upstream = upstream
        self._address: str = (writer.get_extra_info("peername") or ["0.0.0.0"])[0]
        self._caller = Caller()
        #: It carries what only an agent that may write can send, with no further request to check.
        self._needs_trust = False
        self._is_draining = False
        #: The headers of the CONNECT, once there has been one.
        self._tunnel: Headers | None = None
        self._is_free = True
        self._passing = False
        self._parent: Parent | None = None
        self._flows: list[HTTPFlow] = []

    @property
    def is_busy(self) -> bool:
        return self._passing or any(flow.live for flow in self._flows)

    def recorder(self, headers: Headers) -> RunRecorder:
        key = run_key((*headers, *(self._tunnel or ())), self._caller.run, self._address)
        return self._policy.runs.recorder(key, self._caller.user or self._address)

    def drain(self) -> None:
        """Take no more requests, and hang up if none is open. The client then knows that it may retry."""
        self._is_draining = True
        if not self.is_busy:
            self._writer.close()

    def check_trust(self) -> None:
        if self._has_lapsed:
            self._writer.transport.abort()

    @property
    def _has_lapsed(self) -> bool:
        permits = self._policy.permits
        return bool(self._needs_trust and permits and not permits.may_write(self._caller.user))

    def admit_stdio(self, headers: Headers) -> tuple[RunRecorder, str] | None:
        if not self._admit(Login.of(header(headers, "proxy-authorization"))):
            return None
        self._passing = True
        return self.recorder(headers), self._caller.user

    def end_steps(self) -> None:
        """Ends this connection's open steps, which a crash in mitmproxy would leave open for ever."""
        for flow in self._flows:
            if exchange := flow.metadata.get(EXCHANGE):
                flow.metadata[RECORDER].abandon(exchange)

    async def http_connect(self, flow: HTTPFlow) -> None:
        policy, host, port = self._policy, flow.request.host.lower().removesuffix("."), flow.request.port
        if not self._admit(Login.of(flow.request.headers.get("proxy-authorization", ""))):
            flow.kill()
        elif self._upstream:
            refuse(flow, f"this listener is a base URL for {self._upstream}, and not a proxy", "denied")
        else:
            # The refusal waits for the request inside, since clients do not show that of a CONNECT.
            self._tunnel = pairs(flow.request.headers)
            self._is_free = not (
                policy.denied.touches(host, port)
                or (policy.permits and not policy.permits.may_write(self._caller.user))
                or await policy.reach.bars(self._address, host, port)
            )
            self._passing = self._is_free and policy.unrecorded.covers(host, port)

    def may_pass(self) -> bool:
        self._needs_trust = True
        return self._is_free

    def next_layer(self, choice: NextLayer) -> None:
        context = choice.context
        if not (self._passing and context.server.address):
            super().next_layer(choice)
            return
        self._needs_trust = True
        self._policy.requests.labels("unrecorded").inc()
        self._parent = self._policy.parents.of("https", *context.server.address)
        pass_through(choice, self._parent)

    def http_connect_upstream(self, flow: HTTPFlow) -> None:
        if self._parent:
            authorize(flow, self._parent)

    def requestheaders(self, flow: HTTPFlow) -> None:
        """A stranger is turned away here, before its body is read."""
        request, login = flow.request, None
        if self._is_draining:
            flow.kill()
            return
        self._flows = [*(one for one in self._flows if one.live), flow]
        upstream = self._upstream
        if not upstream and request.scheme == "http":
            upstream = self._policy.base_at(request.host, request.port)
        if upstream:
            login, request.path = split_login(request.path)
            request.scheme, request.data.host, request.data.port = upstream
            request.host_header = upstream.authority
        if (login or self._tunnel is None) and not self._admit(
            login or Login.of(request.headers.get("proxy-authorization", ""))
        ):
            flow.kill()

    async def request(self, flow: HTTPFlow) -> None:  # type: ignore[override]
        policy, request = self._policy, flow.request
        flow.metadata[USER] = self._caller.user
        if local.is_addressed(request.host, request.port, request.path, policy.port):
            return
        target = Target.of(url_of(flow))
        spellings = [target, target.normal()]
        if any(policy.denied.match(request.method, one) for one in spellings):
            self._bar(flow, "denied", f"requests such as this to {target.host} are denied by serve.deny")
        elif why := await policy.reach.bars(self._address, target.host, target.port):
            self._bar(flow, "denied", why)
        elif policy.permits and (why := policy.permits.bars(self._caller.user, call_of(flow))):
            self._bar(flow, "read_only", why)
        if any(policy.unrecorded.match(request.method, one) for one in spellings):
            flow.metadata[UNRECORDED] = True
            drop_our_headers(flow)
        super().request(flow)

    def websocket_start(self, flow: HTTPFlow) -> None:
        permits = self._policy.permits
        self._needs_trust = bool(permits and call_of(flow) not in permits.reads)

    def websocket_message(self, flow: HTTPFlow) -> None:
        if self._has_lapsed:
            raise TapelineError(
                f"the agent {self._caller.user} has become read-only, so its WebSocket was closed"
            )

    def server_connected(self, data: ServerConnectionHookData) -> None:
        assert data.server.address
        assert data.server.peername
        policy, (host, port) = self._policy, data.server.address
        if not policy.parents.is_one(host, port) and (
            why := policy.reach.destinations.bars(self._address, host, port, [data.server.peername[0]])
        ):
            raise TapelineError(why)

    def server_connect_error(self, data: ServerConnectionHookData) -> None:
        if data.server.address:
            self._policy.unreachable(*data.server.address, data.server.error or "")

    def tls_failed_server(self, data: TlsData) -> None:
        if data.conn is data.context.server and data.context.server.address:
            self._policy.unreachable(*data.context.server.address, "TLS")

    def error(self, flow: HTTPFlow) -> None:
        super().error(flow)
        # Otherwise mitmproxy answers 502, and the client would take that for the server's word.
        if flow.metadata.get(UNRECORDED) and flow.killable:
            flow.kill()

    def _admit(self, login: Login) -> bool:
        caller = self._policy.users.identify(login)
        self.admitted = bool(caller)
        if caller:
            self._caller = caller
        else:
            self._policy.requests.labels("unauthorized").inc()
            warn("refused", why="unauthorized", client=self._address)
            self._writer.write(LOGIN_REQUIRED)
            self._writer.close()
        return self.admitted

    def _bar(self, flow: HTTPFlow, kind: RefusalKind, why: str) -> None:
        refuse(flow, why, kind)
        flow.metadata[BARRED] = kind
        request = flow.request
        warn(
            "refused",
            why=kind,
            client=self._address,
            user=flow.metadata[USER],
            method=request.method[:20],
            host=request.host,
        )


class Counting:
    """The mitmproxy addon that counts requests for the metrics. It runs after the recording addon."""

    def __init__(self, requests: Counter) -> None:
        self._requests = requests

    def request(self, flow: HTTPFlow) -> None:
        if barred := flow.metadata.get(BARRED):
            outcome = barred
        elif flow.metadata.get(UNRECORDED):
            outcome = "unrecorded"
        elif not (recorder := flow.metadata.get(RECORDER)):
            return
        elif flow.response:
            outcome = "record_failed"
        else:
            outcome = "recorded" if EXCHANGE in flow.metadata and not recorder.writer.failure else "lost"
        self._requests.labels(outcome).inc()
