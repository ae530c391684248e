"""`replay --break`: pauses before a delivery and asks the terminal what to do."""

import asyncio
import os
from collections.abc import Sequence
from typing import Self

from tapeline_addons._order.plan import Delivery
from tapeline_store._errors import TapelineError
from tapeline_store._events import Chunk, End, Head
from tapeline_store._run import Run, Step

from .._network.sockets import readable
from .._terminal import inert

_MOST_SHOWN = 2000
_PROMPT = "[s]tep to the next delivery, or [c]ontinue? "


class Breakpoints:
    """Pauses a replay before chosen deliveries, and takes commands from the terminal."""

    def __init__(self, run: Run, seqs: Sequence[int]) -> None:
        self._run = run
        self._stepping = False
        self._one_at_a_time = asyncio.Lock()
        #: The events before which to pause.
        self._marks: set[int] = set()
        for seq in seqs:
            if not 1 <= seq <= len(run.events):
                raise run.no_step(seq)
            self._marks.add(run.by_seq[seq].delivered.seq if seq in run.by_seq else seq)

    def __enter__(self) -> Self:
        try:
            # Standard input is the program's.
            self._terminal = os.open("/dev/tty", os.O_RDWR)
        except OSError:
            raise TapelineError("--break needs a terminal to ask on, and there is none") from None
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._terminal)

    async def pause(self, delivery: Delivery) -> None:
        async with self._one_at_a_time:
            marked = any(event.seq in self._marks for event in delivery.events)
            if marked or (self._stepping and delivery.point):
                self._write(self._describe(self._run.by_seq[delivery.step], delivery))
                while (choice := await self._ask()) not in ("", "s", "step", "c", "continue"):
                    pass
                self._stepping = not choice.startswith("c")

    def _describe(self, step: Step, delivery: Delivery) -> str:
        wanted = {event.seq for event in delivery.events}
        chunks = zip(step.chunks, self._run.chunks(step), strict=True)
        data = b"".join(content for chunk, content in chunks if chunk.seq in wanted)
        parts = [f"status {event.status}" for event in delivery.events if isinstance(event, Head)]
        parts += (
            [f"{len(data):,} bytes"] if any(isinstance(event, Chunk) for event in delivery.events) else []
        )
        parts += [f"end ({event.how})" for event in delivery.events if isinstance(event, End)]
        text = data[:_MOST_SHOWN].decode(errors="replace").rstrip() + (
            "\u2026" if len(data) > _MOST_SHOWN else ""
        )
        title = f"tapeline: paused before step {step.seq}, {step.request.method} {step.request.url}"
        return f"\n{title}\nabout to deliver: {', '.join(parts)}\n{text}\n"

    async def _ask(self) -> str:
        self._write(_PROMPT)
        await readable(self._terminal)
        return (os.read(self._terminal, 1024) or b"continue").decode(errors="replace").strip().lower()

    def _write(self, text: str) -> None:
        os.write(self._terminal, inert(text).encode())
