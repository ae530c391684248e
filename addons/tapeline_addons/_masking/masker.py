"""The one function that traffic passes through before it is hashed or written, in both modes."""

from msgspec.structs import replace

from tapeline_store._events import Chunk, End, Head, Headers, Request
from tapeline_store._log import MemoryLog
from tapeline_store._run import Run

from .._call import Call
from .._settings import MaskSettings
from .credentials import Credentials


class Masker:
    """One for each run. Masking what it has already masked changes nothing."""

    def __init__(self, settings: MaskSettings, *, first_number: int = 1) -> None:
        self._credentials = Credentials(settings, first_number)

    def call(self, call: Call) -> Call:
        return replace(call, url=self.text(call.url), headers=self.headers(call.headers))

    def headers(self, headers: Headers) -> Headers:
        return self._credentials.headers(headers)

    def text(self, text: str) -> str:
        return self._credentials.urls(text)

    def command(self, command: tuple[str, ...]) -> tuple[str, ...]:
        def word(text: str) -> str:
            name, colon, value = text.partition(": ")
            return colon.join(self.headers(((name, value),))[0]) if colon else self.text(text)

        return tuple(word(text.encode(errors="backslashreplace").decode()) for text in command)

    def run(self, run: Run) -> Run:
        """A copy of a run that came from elsewhere, or was recorded under older rules."""
        log = MemoryLog()
        chunks = {step.seq: run.chunks(step) for step in run.steps}
        for event in run.events:
            match event:
                case Request():
                    call = self.call(Call.recorded(run, event))
                    log.append(replace(event, url=call.url, headers=call.headers), call.body)
                case Head():
                    log.append(replace(event, headers=self.headers(event.headers)))
                case Chunk():
                    log.append(event)
                    log.attach(event, next(chunks[event.step]))
                case End():
                    log.append(event, run.body(event.wire))
        return log.run(replace(run.info, command=self.command(run.info.command)))
