"""What a fork does with a request that the tape cannot answer: a live model, a stub, or the refusal."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from tapeline_addons._experiments.variation import Variation, stub
from tapeline_addons._matching.matcher import Match
from tapeline_addons._policy.live_gate import Gate, inference, with_model
from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.databases import is_statement
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._report.divergence import Divergence
from tapeline_addons._settings import Settings
from tapeline_store._errors import TapelineError

from ..._replay.chosen_order import ChosenOrder
from ..._replay.outlet import Line, Outlet, reply
from ..._replay.playing import Playing
from ..._replay.session import Session
from ..._replay.tee import Tee
from . import live

_TOOLS = "Tools never go live in a fork. Give this one an answer with a [[stubs]] table in tapeline.toml."


class ForkPolicy:
    """Sends model calls that pass the gate to their provider, and answers tools from stubs."""

    def __init__(
        self, session: Session, ordering: ChosenOrder, change: Variation, gate: Gate, settings: Settings
    ) -> None:
        #: In the new run.
        self.live_steps: list[int] = []
        #: Those of them that got an error status, or no whole answer.
        self.failed_steps: set[int] = set()
        self._session = session
        self._ordering = ordering
        self._change = change
        self._gate = gate
        self._stubs = settings.stubs
        self._client = None if change.budget is None else live.client(settings.tls)

    def takes_over(self, call: Call, match: Match) -> Divergence | None:
        first, seq = self._change.first_live, match.step.seq
        if first is None or seq < first or seq in self._session.edits:
            return None
        if (reading := inference(call)) is None or reading.operation == "embeddings":
            return None
        self._session.matcher.withdraw(match)
        self._ordering.chooser.gone(seq)
        method, url = match.call.method, match.call.url
        return Divergence(
            kind="changed", method=method, url=url, step=seq, message=f"{method} {url} was to go live"
        )

    def answer(self, call: Call, outlet: Outlet, miss: Divergence) -> Line | Divergence:
        if is_statement(call.url):
            return replace(miss, hint="A database or a bus never goes live in a fork.")
        if inference(call):
            return self._go_live(call, outlet, miss)
        if answer := stub(self._stubs, call):
            self._session.spawn(self._ordering.in_turn(partial(reply, outlet, answer)))
            return Line()
        return replace(miss, rule=None, hint=_TOOLS)

    def answer_message(self, call: Call, playing: Playing, miss: Divergence) -> Divergence | None:
        if answer := stub([one for one in self._stubs if one.tool], call):
            self._session.spawn(self._ordering.in_turn(partial(playing.tell, answer.body)))
            return None
        return replace(miss, rule=None, hint=_TOOLS)

    def _go_live(self, call: Call, outlet: Outlet, miss: Divergence) -> Line | Divergence:
        budget, model, reading = self._change.budget, self._change.model, inference(call)
        if budget is None:
            return replace(miss, rule=None, hint="With --live this model call goes to the provider.")
        try:
            self._gate.check_host(call)
            if len(self.live_steps) >= budget:
                raise TapelineError(f"the budget of {budget:,} live calls is spent. --budget raises it")
            if model and reading and reading.operation != "embeddings":
                call = with_model(call, model)
            self._gate.check_content(call)
        except TapelineError as error:
            message = f"{miss.method} {miss.url} was not sent: {error}"
            return replace(miss, message=message, changes=(), rule=None, hint=None)
        assert isinstance(outlet, Tee)
        self.live_steps.append(outlet.exchange.step)
        return Line(self._session.spawn(self._relay(call, outlet)).cancel)

    async def _relay(self, call: Call, outlet: Tee) -> None:
        async def pass_on(write: Callable[[], None]) -> None:
            def and_flush() -> None:
                write()
                outlet.flush()

            await self._ordering.in_turn(and_flush, outlet)

        assert self._client
        host, note = Target.of(call.url).host, self._session.verdict.note
        self._ordering.awaited_elsewhere += 1
        try:
            async with live.send(self._client, call) as response:
                status = response.status_code
                if status >= 400:
                    self.failed_steps.add(outlet.exchange.step)
                    cause = ": check the key that the program has" if status in (401, 403) else ""
                    note(f"{host} answered a live call with {status}{cause}")
                await pass_on(partial(outlet.head, status, response.reason_phrase, live.headers_of(response)))
                async for data in response.aiter_raw():
                    await pass_on(partial(outlet.data, [data]))
            await pass_on(outlet.end)
        except live.FAILURES as error:
            self.failed_steps.add(outlet.exchange.step)
            note(f"a live call to {host} failed: {live.cause(error)}")
            await pass_on(outlet.cut)
        finally:
            self._ordering.awaited_elsewhere -= 1
