"""The part that a request plays in a replay, which follows from its endpoint."""

from enum import Enum, auto

from tapeline_store._run import Run, Step

from .._endpoints import Endpoints, Target, is_loopback
from .._settings import MatchSettings
from .builtin import BACKGROUND, CACHED_DOWNLOADS


class Role(Enum):
    #: Answered once, in its recorded order.
    STEP = auto()
    #: Asked for once or more. Its last answer repeats, and it is outside the order.
    REPEATABLE = auto()
    #: Repeatable, and need not be asked for at all.
    OPTIONAL = auto()
    #: Answered locally, outside matching and order.
    BACKGROUND = auto()


class Roles:
    def __init__(self, settings: MatchSettings) -> None:
        self._endpoints = (
            (Role.BACKGROUND, Endpoints(settings.background)),
            (Role.REPEATABLE, Endpoints(settings.repeat)),
            (Role.BACKGROUND, Endpoints(BACKGROUND)),
            (Role.OPTIONAL, Endpoints(CACHED_DOWNLOADS)),
        )

    def of_request(self, method: str, url: str) -> Role:
        target = Target.of(url)
        return next(
            (role for role, endpoints in self._endpoints if endpoints.match(method, target)), Role.STEP
        )

    def of_step(self, run: Run, step: Step) -> Role:
        target = Target.of(step.request.url)
        # The program was knocking at a server of its own that had not started yet.
        if target.port in run.info.own_ports and is_loopback(target.host):
            return Role.BACKGROUND
        return self.of_request(step.request.method, step.request.url)
