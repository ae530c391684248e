"""Sends recorded contexts to another model, with no agent code, and sees which decisions move."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import httpx
import msgspec

from tapeline_addons._experiments.reasking import question
from tapeline_addons._explaining.decisions import Decision, decide
from tapeline_addons._explaining.envelopes import explain
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.runs import count_tokens, masked_counts
from tapeline_addons._policy.live_gate import Gate, inference
from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.documents import documents, parse
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._providers import read
from tapeline_addons._providers.reading import Traffic, Usage
from tapeline_addons._settings import Settings
from tapeline_store._errors import TapelineError
from tapeline_store._run import Run

from ..judge import Pair, rule
from . import live

_AT_ONCE = 4


class Reasked(msgspec.Struct, kw_only=True):
    """One recorded decision, and what the other model decided in its place."""

    run: str
    seq: int
    agent: str
    #: `moved`: no answer agreed with the recording. `noisy`: some did. `reworded`: all did, in other words.
    verdict: Literal["same", "reworded", "moved", "noisy", "skipped", "error"] = "skipped"
    recorded: Decision
    answers: list[Decision | None] = []
    reason: str = ""
    #: It moved, or the judge or `fail_on` rules against a lesser change.
    fails: bool = False
    #: The last thing that the model was told.
    question: str = ""
    live_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    #: These three are counted in the two totals too.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    thinking_tokens: int = 0

    @property
    def usage(self) -> Usage:
        return Usage(*(getattr(self, name) for name in Usage.__struct_fields__))

    def spend(self, usage: Usage) -> None:
        for name, tokens in msgspec.structs.asdict(self.usage + usage).items():
            setattr(self, name, tokens)


def reask(
    runs: Sequence[Run],
    settings: Settings,
    model: str,
    folder: Path,
    *,
    times: int,
    budget: int,
    base_url: str | None,
) -> list[Reasked]:
    """Nothing is sent unless every key is there and the budget is enough. A judge runs in `folder`."""
    rows = [row for run in runs for row in _questions(run, settings, model, base_url)]
    if (needed := times * sum(call is not None for _, call in rows)) > budget:
        raise TapelineError(
            f"this takes {needed:,} live calls, and the budget is {budget:,}. --budget raises it"
        )
    masker = Masker(settings.mask, variables=os.environ)

    async def main() -> None:
        room = asyncio.Semaphore(_AT_ONCE)
        async with live.client(settings.tls) as client:

            async def ask(row: Reasked, call: Call) -> None:
                async with room:
                    await _ask(client, row, call, times, masker)

            await asyncio.gather(*(ask(row, call) for row, call in rows if call))

    asyncio.run(main())
    for row, _ in rows:
        _judge(row, settings, folder)
    return [row for row, _ in rows]


def _judge(row: Reasked, settings: Settings, folder: Path) -> None:
    row.fails = row.verdict == "moved" or (row.verdict == "noisy" and settings.live.fail_on == "reworded")
    for text in _rewordings(row) if row.verdict in ("reworded", "noisy") and not row.fails else ():
        try:
            row.fails, row.reason = rule(
                Pair(row.agent, row.question, row.recorded.text, text), settings.live, folder
            )
        except TapelineError as error:
            row.verdict, row.reason = "error", str(error)
        if row.fails or row.verdict == "error":
            break


def _rewordings(row: Reasked) -> list[str]:
    agreeing = (one.text for one in row.answers if one and one.key == row.recorded.key)
    return list(dict.fromkeys(text for text in agreeing if text != row.recorded.text))


def _questions(
    run: Run, settings: Settings, model: str, base_url: str | None
) -> Iterator[tuple[Reasked, Call | None]]:
    gate = Gate((), settings.live, has_tokens=bool(count_tokens(masked_counts(run))))
    for explained in explain(run, settings.agents):
        if (one := explained.envelope).decision is None:
            continue
        row = Reasked(
            run=run.info.id,
            seq=one.seq,
            agent=one.agent_id,
            recorded=one.decision,
            question=explained.question,
        )
        recorded = Call.recorded(run, run.by_seq[one.step].request)
        call = question(recorded, model, os.environ, base_url) if inference(recorded) else None
        try:
            if call is None:
                raise TapelineError("its API cannot be asked again")
            gate.check_content(call)
        except TapelineError as error:
            row.reason, call = str(error), None
        yield row, call


async def _ask(client: httpx.AsyncClient, row: Reasked, call: Call, times: int, masker: Masker) -> None:
    target = Target.of(call.url)
    for _ in range(times):
        row.live_calls += 1
        try:
            async with live.send(client, call) as response:
                body = masker.call(Call("POST", call.url, (), await response.aread())).body
        except live.FAILURES as error:
            row.verdict, row.reason = "error", f"the call to {target.host} failed: {live.cause(error)}"
            return
        reading = read(Traffic(target.host, target.path, parse(call.body), documents(body)))
        if response.status_code != 200 or reading is None or not documents(body):
            said = body[:300].decode(errors="replace")
            row.verdict, row.reason = "error", f"{target.host} answered {response.status_code}: {said}"
            return
        row.spend(reading.usage or Usage(0, 0))
        if reading.error:
            row.verdict, row.reason = "error", f"{target.host} answered with an error: {reading.error[:300]}"
            return
        row.answers.append(decide(reading))
    agreed = [answer is not None and answer.key == row.recorded.key for answer in row.answers]
    if all(agreed):
        row.verdict = "reworded" if _rewordings(row) else "same"
    else:
        row.verdict = "noisy" if any(agreed) else "moved"
