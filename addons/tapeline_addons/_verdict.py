"""Gathers what a replay finds, and makes its report."""

from collections.abc import Sequence

from ._divergence import Divergence, Report, Unplayed
from ._endpoints import Target, is_loopback
from ._matching.matcher import Matcher
from ._settings import Order
from ._units import count

#: A program that retries for ever must not fill the memory.
_MOST_KEPT = 100


class Verdict:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._origins = {Target.of(recorded.step.request.url)[:2] for recorded in matcher.steps.values()}
        self._divergences: list[Divergence] = []
        self._notes: dict[str, None] = {}
        self._knocks: dict[int, Divergence] = {}
        self._played_before: int | None = None

    @property
    def diverged(self) -> bool:
        return bool(self._divergences)

    @property
    def reach(self) -> int:
        """How many steps were played before the first divergence."""
        return self._matcher.played if self._played_before is None else self._played_before

    def knows(self, host: str, port: int) -> bool:
        return (host, port) in self._origins

    def diverge(self, divergence: Divergence) -> None:
        self._played_before = self.reach
        if len(self._divergences) < _MOST_KEPT:
            self._divergences.append(divergence)

    def blocked(self, attempt: Divergence, local_port: int | None = None) -> None:
        """On loopback it may be a knock at a server of the program's own that is still starting."""
        if local_port is not None:
            self._knocks.setdefault(local_port, attempt)
        elif attempt not in self._divergences:
            self.diverge(attempt)

    def note(self, text: str) -> None:
        if len(self._notes) < _MOST_KEPT:
            self._notes[text] = None

    def excuses(self, miss: Divergence) -> bool:
        """Whether the miss may be a knock at a server of the program's own that is still starting."""
        target = Target.of(miss.url)
        if not (self._matcher.run.info.own_ports and is_loopback(target.host)) or self.knows(*target[:2]):
            return False
        self._knocks.setdefault(target.port, miss)
        return True

    def report(
        self, exit_code: int, order: Order, own_ports: set[int], *, sealed: bool, allowed_ports: Sequence[int]
    ) -> Report:
        info = self._matcher.run.info
        divergences = self._divergences + [
            miss for port, miss in self._knocks.items() if port not in own_ports
        ]
        unplayed = [
            Unplayed(step.seq, step.request.method, step.request.url) for step in self._matcher.unplayed()
        ]
        unplayed += [Unplayed(message.seq, "MESSAGE", url) for message, url in self._matcher.unsaid()]
        if allowed_ports:
            ports = ", ".join(map(str, allowed_ports))
            self.note(
                f"this replay was not hermetic: the program could reach the real servers on port {ports}"
            )
        if unplayed and not divergences:
            seq, method, url = unplayed[0].seq, unplayed[0].method, unplayed[0].url
            message = f"step {seq}, {method} {url}, was never asked for"
            hint = None if self._matcher.played else _NOTHING_CAME
            divergences = [
                Divergence(kind="unplayed", method=method, url=url, step=seq, message=message, hint=hint)
            ]
        if info.exit_code not in (None, exit_code) and not divergences:
            self.note(f"the program exited with {exit_code}, and with {info.exit_code} when it was recorded")
        if info.state != "closed":
            self.note(f"the run is marked {info.state}, so it may not hold all that the program did")
        if info.continues:
            self.note(
                f"the run took over from run {info.continues[:8]}, which holds what the program did before"
            )
        if alike := self._matcher.alike_but_for_credentials():
            self.note(
                f"steps {alike[0].seq} and {alike[1].seq} differ only in a URL parameter that was masked "
                "as a credential, and so not compared. If it is none, name it in mask.keep and record again."
            )
        if info.unsettled:
            self.note(unsettled_note(info.unsettled))
        if unverified := self._matcher.unverified:
            values = count(unverified, "masked value")
            self.note(f"{values} could not be verified without the run's masking key (TAPELINE_MASK_KEY)")
        return Report(
            run=info.id,
            name=info.name,
            verdict="diverged" if divergences else "clean",
            exit_code=exit_code,
            order=order,
            sealed=sealed,
            hermetic=sealed and not allowed_ports,
            steps=len(self._matcher.steps),
            played=self._matcher.played,
            unverified=unverified,
            divergences=tuple(divergences),
            unplayed=tuple(unplayed),
            notes=tuple(self._notes),
        )


def unsettled_note(times: int) -> str:
    deliveries = count(times, "delivery", "deliveries")
    return f"the program was still busy at {deliveries} when recorded, and may have heard in another order"


_NOTHING_CAME = (
    "No request reached the proxy. The program failed before its first call, or ignores HTTPS_PROXY."
)
