"""Gathers what a replay finds, and makes its report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from .._matching.matcher import Matcher
from .._protocols.call import Call
from .._protocols.databases import is_statement, title
from .._protocols.endpoints import Target, is_loopback
from .._report.divergence import Divergence, Report, Unplayed
from .._report.leniency import Leniency
from .._settings import Order
from .._units import count
from .._workspace.attachments import changes_of
from .._workspace.shapes import Changes

#: A program that retries for ever must not fill the memory.
_MOST_KEPT = 100


class Verdict:
    """Collects a replay's divergences and notes as they happen, and builds its `Report`."""

    def __init__(
        self, matcher: Matcher, refused: Callable[[Divergence, bool], None] = lambda *_: None
    ) -> None:
        """`refused` is told of each refusal, and whether it may be a knock at the program's own server."""
        self._matcher = matcher
        self._refused = refused
        self._sockets: dict[str, None] = {}
        #: Some connection could not be seen, and so may have been to a Unix socket.
        self._is_blind = False
        self._origins = {Target.of(recorded.step.request.url)[:2] for recorded in matcher.steps.values()}
        self._divergences: list[Divergence] = []
        self._was_distrusted = False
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

    @cached_property
    def has_races(self) -> bool:
        """Whether the run has calls that were in flight together."""
        steps = [recorded.step for recorded in self._matcher.steps.values()]
        return any(later.seq < step.end.seq for step, later in pairwise(steps))

    def knows(self, host: str, port: int) -> bool:
        return (host, port) in self._origins

    def diverge(self, divergence: Divergence) -> None:
        self._played_before = self.reach
        if len(self._divergences) < _MOST_KEPT:
            self._divergences.append(divergence)
        self._refused(divergence, False)

    def blocked(self, attempt: Divergence, local_port: int | None = None) -> None:
        """Notes a blocked attempt. On loopback it may be for the program's own server, still starting."""
        if local_port is not None:
            self._knock(local_port, attempt)
        elif attempt in self._divergences:
            self._refused(attempt, False)
        else:
            self.diverge(attempt)

    def compare_workspace(self, changes: Changes) -> None:
        """After a divergence the files differ as a matter of course, and that is no news."""
        if not (self._divergences or self._matcher.unplayed() or self._matcher.unsaid()):
            self._divergences += self._matcher.compare_workspace(changes)[:_MOST_KEPT]

    def lost_workspace(self, cause: str, *, is_compared: bool) -> None:
        if is_compared and changes_of(self._matcher.run):
            message = f"the program left its workspace unreadable, unlike when recorded: {cause}"
            self._divergences.append(Divergence(kind="drift", method="FILE", url=".", message=message))
        else:
            self.note(f"its changes to the workspace were not compared: {cause}")

    def allow(self, kind: Leniency) -> None:
        self._matcher.leniencies[kind] += 1

    def reached_socket(self, path: str) -> bool:
        """The program has connected to a Unix socket that is not its own. Returns whether that is news."""
        is_new = path not in self._sockets and len(self._sockets) < _MOST_KEPT
        if is_new:
            self._sockets[path] = None
        return is_new

    def blind(self, why: str) -> None:
        self._is_blind = True
        self.note(why)

    def note(self, text: str) -> None:
        if len(self._notes) < _MOST_KEPT:
            self._notes[text] = None

    def distrusted(self, text: str) -> None:
        """Notes a client that came to the proxy and would not take its certificate."""
        self._was_distrusted = True
        self.note(text)

    def excuses(self, miss: Divergence) -> bool:
        """Whether the miss may be a knock at a server of the program's own that is still starting."""
        target = Target.of(miss.url)
        if not (self._matcher.run.info.own_ports and is_loopback(target.host)) or self.knows(*target[:2]):
            return False
        self._knock(target.port, miss)
        return True

    def _knock(self, port: int, miss: Divergence) -> None:
        self._knocks.setdefault(port, miss)
        self._refused(miss, True)

    def report(
        self,
        exit_code: int,
        order: Order,
        own_ports: set[int],
        *,
        sealed: bool,
        allowed_ports: Sequence[int],
        is_changed: bool = False,
    ) -> Report:
        """`is_changed`: the program was meant to go another way, as in a fork."""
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
            run = self._matcher.run
            asked = (
                title(Call.recorded(run, run.by_seq[seq].request)) if seq in run.by_seq else f"{method} {url}"
            )
            is_inbound = seq in self._matcher.replies.unanswered
            message = f"step {seq}, {asked}, was never {'answered' if is_inbound else 'asked for'}"
            hint = None if self._matcher.played or is_inbound or self._was_distrusted else _NOTHING_CAME
            divergences = [
                Divergence(kind="unplayed", method=method, url=url, step=seq, message=message, hint=hint)
            ]
        if info.exit_code not in (None, exit_code) and not divergences:
            self.note(f"the program exited with {exit_code}, and with {info.exit_code} when it was recorded")
        if info.state != "closed":
            self.note(f"the run is marked {info.state}, so it may not hold all that the program did")
        if self._matcher.run.is_service and not self._matcher.replies.steps:
            self.note("the run is a service's, but no caller's request was sent and no reply was compared")
        if (
            info.extract_of
            and not is_changed
            and any(
                one.kind == "stalled" or (one.kind != "exited" and not (one.is_reply or one.rule or one.hint))
                for one in divergences[:1]
            )
        ):
            self.note(
                "if the program is unchanged and makes up no id here, this extract may lack a step that "
                "could not be placed. Extract it again with `-- CMD`"
            )
        if info.continues:
            self.note(
                f"the run took over from run {info.continues[:8]}, which holds what the program did before"
            )
        if self._sockets:
            self.note(
                f"this replay was not hermetic: the program used the Unix socket {_some(list(self._sockets))}"
            )
        if info.unsettled:
            self.note(unsettled_note(info.unsettled))
        notes = [*self._notes, *self._leniency_notes(), *self._order_notes(order)]
        leniencies = self._matcher.leniencies + Counter[Leniency]({"skipped": len(self._matcher.skipped)})
        return Report(
            run=info.id,
            name=info.name,
            verdict="diverged" if divergences else "clean",
            exit_code=exit_code,
            order=order,
            sealed=sealed,
            hermetic=sealed and not (allowed_ports or self._sockets or self._is_blind),
            steps=self._matcher.total,
            played=self._matcher.played,
            unverified=self._matcher.unverified,
            divergences=tuple(divergences),
            unplayed=tuple(unplayed),
            notes=tuple(notes),
            leniencies=dict(leniencies),
            placeholders=self._matcher.placeholders,
            sockets=tuple(self._sockets),
            drifts=tuple(self._matcher.likeness.drifts),
        )

    def _leniency_notes(self) -> Iterator[str]:
        """For the leniencies that need no rule, and could hide a real change."""
        matcher = self._matcher
        if matcher.unverified:
            values = count(matcher.unverified, "masked value")
            yield f"{values} could not be verified without the run's masking key (TAPELINE_MASK_KEY)"
        if matcher.allowances.clock.date_moved:
            yield "the program sent today's date, which was taken for the date of the recording"
        if matcher.placeholders:
            served = count(matcher.placeholders, "placeholder")
            yield f"the program was served {served} where the recorded answers had a credential"
        if places := matcher.doubtful_credentials:
            yield (
                f"the value at {_some(places)} was masked as a credential, and so not compared. "
                "If it is none, name it in mask.keep and record again."
            )
        if headers := list(matcher.changed_headers):
            yield (
                f"the header {_some(headers)} differed from the recording, and is not compared. "
                "If it changes the answer, name it in match.headers."
            )
        if steps := matcher.uncompared_objects:
            yield (
                f"an argument of local step {_some(steps)} is an object whose state was not compared, or "
                "only in part: `tapeline show` lists what was unread. Plain data is compared whole."
            )

    def _order_notes(self, order: Order) -> Iterator[str]:
        if (twins := self._matcher.twins) and is_statement(self._matcher.steps[twins[0]].step.request.url):
            yield (
                "steps {} and {} were identical statements in flight together, so each may have got the "
                "other's answer. application_name or CLIENT SETNAME would tell their callers apart."
            ).format(*twins)
        elif twins:
            yield (
                "steps {} and {} were identical requests in flight together, or differed only in a slot, so "
                "each may have got the other's answer. --inbound or an X-Tapeline-Agent header would tell "
                "their callers apart."
            ).format(*twins)
        if order == "any" and self._matcher.places.callers:
            yield "the order is `any`, so statements may have been sent in another, to another effect"
        elif self.has_races and order == "any":
            yield "the order is `any`, so calls that were in flight together may have been heard in another"
        elif self.has_races and self._matcher.run.info.named_by:
            yield "a server recorded this run, and could not see in which order close answers were heard"


def _some(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:3])) + (f" and {len(items) - 3:,} more" if len(items) > 3 else "")


def unsettled_note(times: int) -> str:
    deliveries = count(times, "delivery", "deliveries")
    return f"the program was still busy at {deliveries} when recorded, and may have heard in another order"


_NOTHING_CAME = (
    "No request reached the proxy. The program failed before its first call, or ignores HTTPS_PROXY."
)
