"""The part that a request plays in a replay, which follows from its endpoint."""

from collections.abc import Collection
from enum import Enum, auto
from functools import lru_cache

from tapeline_store._events import Headers, header
from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._profiles.agents import profiles_of
from .._profiles.builtin import BACKGROUND, CACHED_DOWNLOADS, HEALTH_AGENT, HEALTH_PATH, OTLP
from .._protocols import databases
from .._protocols.endpoints import Endpoints, Target, is_loopback
from .._settings import MatchSettings, Settings

#: In a form or at the top of a JSON body: OAuth's own grants, and the variants that providers have added.
_GRANT = lazily(
    rb'(?:(?:\A|&)grant_type=|\A\s*\{[^{\[]*"grant_type"\s*:\s*")'
    rb'(?:(?:urn|https?)(?::|%3[Aa])|[\w-]*(?:code|credentials?|password|token|bearer)(?:[&"]|\Z))'
)
#: A token, or what a device hears while it polls for one.
_GRANTED = lazily(rb'(?i)\b(?:(?:access|id)_?token"?\s*[:=]|authorization_pending|slow_down)')
_ASSUME_ROLE = lazily(rb"(?:\A|&)Action=AssumeRole(?:WithWebIdentity|WithSAML)?(?:&|\Z)")
_LONGEST_EXCHANGE = 2**16


class Role(Enum):
    """How a replay treats a request: whether it must come, may repeat, and keeps its order."""

    #: Answered once, in its recorded order.
    STEP = auto()
    #: Asked for once or more. Its last answer repeats, and it is outside the order.
    REPEATABLE = auto()
    #: Repeatable, and need not be asked for at all.
    OPTIONAL = auto()
    #: Answered locally, outside matching and order.
    BACKGROUND = auto()


class Roles:
    """Gives each request or step its `Role`, from the settings and the built-in lists of endpoints."""

    def __init__(
        self, settings: MatchSettings, allowed_ports: Collection[int] = (), cached: Collection[str] = ()
    ) -> None:
        """`cached` are endpoints that the run's client asks only while a cache is cold."""
        self._cached = Endpoints(cached)
        self._allowed_ports = allowed_ports
        self._of_endpoint = lru_cache(1024)(self._look_up)
        self._otlp = Endpoints(OTLP)
        self._endpoints = (
            (Role.BACKGROUND, Endpoints(settings.background)),
            (Role.REPEATABLE, Endpoints(settings.repeat)),
            (Role.OPTIONAL, Endpoints(settings.optional)),
            (Role.BACKGROUND, Endpoints(BACKGROUND)),
            (Role.OPTIONAL, self._cached),
            (Role.OPTIONAL, Endpoints(CACHED_DOWNLOADS)),
        )

    def of_request(self, method: str, url: str, headers: Headers) -> Role:
        may_be_otlp, role = self._of_endpoint(method, url)
        if may_be_otlp and (
            "otlp" in header(headers, "user-agent").lower() or "protobuf" in header(headers, "content-type")
        ):
            return Role.BACKGROUND
        return role

    def is_cached(self, method: str, url: str) -> bool:
        """Whether the recording may lack this request only because its cache was warm."""
        return self._cached.match(method, Target.of(url))

    def _look_up(self, method: str, url: str) -> tuple[bool, Role]:
        target = Target.of(url)
        roles = (role for role, endpoints in self._endpoints if endpoints.match(method, target))
        role = next(roles, Role.STEP)
        if databases.is_statement(url):  # no answer to one can be made up
            return False, Role.OPTIONAL if role is Role.BACKGROUND else role
        return self._otlp.match(method, target), role

    def of_step(self, run: Run, step: Step) -> Role:
        target = Target.of(step.request.url)
        if step.request.inbound:
            return Role.BACKGROUND if self._is_of_no_account(step, target) else Role.STEP
        if step.request.optional:
            return Role.OPTIONAL
        # The program was knocking at a server of its own that had not started yet, or at one let through.
        if target.port in (*run.info.own_ports, *self._allowed_ports) and is_loopback(target.host):
            return Role.BACKGROUND
        if databases.is_last_wait(step):
            return Role.OPTIONAL
        if (upkeep := databases.upkeep_of(run, step)) is not None:
            return Role.REPEATABLE if upkeep == "setting" else Role.OPTIONAL
        return self.of_request(step.request.method, step.request.url, step.request.headers)

    def is_background(self, run: Run, step: Step) -> bool:
        return self.of_step(run, step) is Role.BACKGROUND

    def _is_of_no_account(self, step: Step, target: Target) -> bool:
        """For an inbound step: it is a health check, or it never reached the service."""
        request = step.request
        is_probe = HEALTH_PATH.fullmatch(target.path) or HEALTH_AGENT.match(
            header(request.headers, "user-agent")
        )
        return bool(
            (is_probe and request.method in ("GET", "HEAD"))
            or step.end.how == "failed"
            or self._endpoints[0][1].match(request.method, target)
        )


def roles_for(run: Run, settings: Settings) -> Roles:
    cached = [endpoint for one in profiles_of(run) for endpoint in one.cached]
    return Roles(settings.match, settings.seal.allow_ports, cached)


def background_steps(run: Run, settings: Settings) -> set[int]:
    """What a reader seldom wants: telemetry, health checks, and what a client fetches for its own cache."""
    roles = roles_for(run, settings)
    return {
        step.seq
        for step in run.steps
        if roles.is_background(run, step) or roles.is_cached(step.request.method, step.request.url)
    }


def is_token_exchange(run: Run, step: Step, body: bytes) -> bool:
    """An OAuth client asks as often as its clock and its cache say, and recorded tokens have long expired.

    So does an AWS client that assumes a role.
    """
    is_small = step.size < _LONGEST_EXCHANGE
    if is_small and len(body) < _LONGEST_EXCHANGE and b"AssumeRole" in body and _ASSUME_ROLE.search(body):
        return b"<Credentials>" in run.body(step.end.body)
    return (
        is_small
        and asks_for_token(step.request.method, body)
        and bool(_GRANTED.search(run.body(step.end.body)))
    )


def asks_for_token(method: str, body: bytes) -> bool:
    may_be_one = method == "POST" and len(body) < _LONGEST_EXCHANGE and b"grant_type" in body
    return may_be_one and bool(_GRANT.search(body))


def start_up_reads(run: Run, roles: Roles) -> set[int]:
    """The GETs before a workspace run's first other request. Their answers may be cached in HOME by now."""
    if not (run.info.surroundings and run.info.surroundings.workspace):
        return set()
    # A run with nothing else in it has no start-up.
    steps = (one for one in run.steps if roles.of_step(run, one) is Role.STEP)
    first = next((one for one in steps if one.is_duplex or one.request.method != "GET"), None)
    return {step.seq for step in run.steps if first and step.seq < first.seq and step.request.method == "GET"}
