"""Says which of a replay's TLS handshakes is to fail as a recorded one did. It has no request to go by."""

from collections.abc import Container, Iterable
from itertools import takewhile

from tapeline_store._run import Step

from .._protocols.call import ABANDONED, NOT_YET_SENT, REFUSED, Call, is_failed_handshake
from .._protocols.endpoints import Target


class Handshakes:
    """It is given the matcher's own table of unplayed steps, and so sees it change."""

    def __init__(self, steps: Iterable[Step], unplayed: Container[int]) -> None:
        self._unplayed = unplayed
        steps = list(steps)
        #: For each server with which a handshake failed: its steps, in the order of their connections.
        self._by_server: dict[tuple[str, int], list[Step]] = {
            _server(step): [] for step in steps if is_failed_handshake(step)
        }
        for step in sorted(steps, key=lambda step: step.request.connection) if self._by_server else ():
            self._by_server.get(_server(step), []).append(step)

    def expects(self, call: Call) -> bool:
        steps = self._by_server.get(Target.of(call.url)[:2], ())
        methods = (step.request.method for step in steps if step.seq in self._unplayed)
        if call.method == ABANDONED:  # a wait would harm any other client, so it must be due
            return next(methods, "") == ABANDONED
        # An untrusted certificate does no harm to a client that takes any, so it may come early. But not
        # before the first calls, if they may have been shown a trusted one.
        early = takewhile(_may_be_early, steps)
        return REFUSED in methods and not any(step.seq in self._unplayed for step in early)


def _may_be_early(step: Step) -> bool:
    """It was neither sent nor refused, so the recorder may not yet have seen the server's certificate."""
    if is_failed_handshake(step):
        return step.request.method == ABANDONED
    return step.end.how == "failed" or step.end.detail == NOT_YET_SENT


def _server(step: Step) -> tuple[str, int]:
    return Target.of(step.request.url)[:2]
