"""Conducts a fork: the tape first, then a live model or a stub, and otherwise the refusal."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from msgspec.structs import replace

from tapeline_addons._call import Call
from tapeline_addons._capture import CLEAR_INTERVAL, Capture
from tapeline_addons._divergence import Divergence
from tapeline_addons._endpoints import Target
from tapeline_addons._forking.changes import stub
from tapeline_addons._forking.chooser import Unit
from tapeline_addons._forking.liveness import Gate, inference, with_model
from tapeline_addons._matching.matcher import Match, Matcher
from tapeline_addons._order.plan import Delivery
from tapeline_addons._refusal import Reply
from tapeline_addons._settings import Stub
from tapeline_addons._verdict import Verdict
from tapeline_store._errors import TapelineError
from tapeline_store._events import Form

from .._player.conductor import Line
from .._player.improviser import Improviser
from .._player.patience import Patience
from .._player.playing import Playing
from .._player.response import Outlet, reply
from .._settling.watch import Watch
from . import live
from .tee import Tee

_TOOLS = "Tools never go live in a fork. Give this one an answer with a [[stubs]] table in tapeline.toml."


@dataclass(frozen=True)
class Plan:
    units: Sequence[Unit]
    order: Sequence[int]
    gate: Gate
    stubs: Sequence[Stub] = ()
    edits: Mapping[int, Reply] = field(default_factory=dict)
    #: How many calls may go live. None without --live.
    budget: int | None = None
    model: str | None = None
    #: Model calls from this step on go live even if they match.
    live_from: int | None = None


class ForkConductor(Improviser):
    def __init__(
        self,
        matcher: Matcher,
        verdict: Verdict,
        watch: Watch,
        patience: Patience,
        plan: Plan,
        capture: Capture,
    ) -> None:
        super().__init__(matcher, verdict, watch, patience, plan.units, plan.order)
        #: In the new run.
        self.live_steps: list[int] = []
        self.failed_calls = 0
        self.edited: set[int] = set()
        self._plan = plan
        self._capture = capture
        self._client = None if plan.budget is None else live.client()
        self._calling = 0
        self._last_live: Tee | None = None

    def start(self) -> None:
        super().start()
        self._spawn(self._clear())

    def request(self, call: Call, connection: int, outlet: Outlet) -> Line:
        exchange = self._capture.request(call, connection)
        line = super().request(call, connection, Tee(outlet, exchange))

        def left() -> None:
            exchange.end("left")
            line.left()

        def message(form: Form, data: bytes) -> None:
            if not exchange.ended:
                exchange.message(form, data)
                line.message(form, data)

        return Line(left, message)

    def _hit(self, call: Call, outlet: Outlet, match: Match) -> Line:
        first, seq = self._plan.live_from, match.step.seq
        reading = (
            inference(call) if first is not None and seq >= first and seq not in self._plan.edits else None
        )
        if reading is None or reading.operation == "embeddings":
            return super()._hit(call, outlet, match)
        self._matcher.withdraw(match)
        self.chooser.gone(seq)
        asked = match.call
        miss = Divergence(
            kind="changed",
            method=asked.method,
            url=asked.url,
            step=seq,
            message=f"{asked.method} {asked.url} was to go live",
        )
        return self._go_live(call, outlet, miss)

    def _miss(self, call: Call, outlet: Outlet, miss: Divergence) -> Line:
        if inference(call):
            return self._go_live(call, outlet, miss)
        if answer := stub(self._plan.stubs, call):
            self._spawn(self._in_turn(partial(reply, outlet, answer)))
            return Line()
        return super()._miss(call, outlet, replace(miss, rule=None, hint=_TOOLS))

    def _miss_message(self, playing: Playing, call: Call, miss: Divergence) -> None:
        if answer := stub([one for one in self._plan.stubs if one.tool], call):
            self._spawn(self._in_turn(partial(playing.tell, answer.body)))
        else:
            super()._miss_message(playing, call, replace(miss, rule=None, hint=_TOOLS))

    def _give(self, playing: Playing, delivery: Delivery) -> None:
        self._last_live = None
        if answer := self._plan.edits.get(playing.seq):
            self.edited.add(playing.seq)
            playing.replace(answer)
            self._written = monotonic()
        else:
            super()._give(playing, delivery)

    def _go_live(self, call: Call, outlet: Outlet, miss: Divergence) -> Line:
        plan, reading = self._plan, inference(call)
        if plan.budget is None:
            return super()._miss(
                call,
                outlet,
                replace(miss, rule=None, hint="With --live this model call goes to the provider."),
            )
        try:
            plan.gate.check_host(call)
            if len(self.live_steps) >= plan.budget:
                raise TapelineError(f"the budget of {plan.budget:,} live calls is spent. --budget raises it")
            if plan.model and reading and reading.operation != "embeddings":
                call = with_model(call, plan.model)
            plan.gate.check_content(call)
        except TapelineError as error:
            message = f"{miss.method} {miss.url} was not sent: {error}"
            return super()._miss(
                call,
                outlet,
                Divergence(kind=miss.kind, method=miss.method, url=miss.url, step=miss.step, message=message),
            )
        assert isinstance(outlet, Tee)
        self.live_steps.append(outlet.exchange.step)
        task = self._spawn(self._relay(call, outlet))
        return Line(task.cancel)

    async def _relay(self, call: Call, tee: Tee) -> None:
        assert self._client
        host = Target.of(call.url).host
        self._calling += 1
        try:
            async with live.send(self._client, call) as response:
                status = response.status_code
                if status >= 400:
                    self.failed_calls += 1
                    cause = ": check the key that the program has" if status in (401, 403) else ""
                    self._verdict.note(f"{host} answered a live call with {status}{cause}")
                await self._in_turn(
                    partial(tee.head, status, response.reason_phrase, live.headers_of(response)), tee
                )
                async for data in response.aiter_raw():
                    await self._in_turn(partial(tee.data, [data]), tee)
            await self._in_turn(tee.end, tee)
        except live.FAILURES as error:
            self.failed_calls += 1
            self._verdict.note(f"a live call to {host} failed: {type(error).__name__}")
            await self._in_turn(tee.cut, tee)
        finally:
            self._calling -= 1

    async def _in_turn(self, write: Callable[[], None], tee: Tee | None = None) -> None:
        """So that the new run's order is the one that the program heard."""
        async with self._turn:
            if tee is None or tee is not self._last_live:
                await self._watch.settle(self._written)
            write()
            if tee:
                tee.flush()
            self._last_live, self._written = tee, monotonic()

    def _waits_elsewhere(self) -> bool:
        return bool(self._calling)

    async def _clear(self) -> None:
        while True:
            await asyncio.sleep(CLEAR_INTERVAL)
            self._capture.clear()
