"""Says which of a replay's TLS handshakes is to fail as a recorded one did. It has no request to go by."""

from collections.abc import Container, Iterable

from tapeline_store._run import Step

from .._protocols.call import ABANDONED, REFUSED, Call, is_failed_handshake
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
        # An untrusted certificate does no harm to a client that takes any. A wait would, so it must be due.
        return REFUSED in methods if call.method == REFUSED else next(methods, "") == ABANDONED


def _server(step: Step) -> tuple[str, int]:
    return Target.of(step.request.url)[:2]
