"""Builds runs event by event, through the same capture that the recorder uses."""

import json
import tomllib

import msgspec

from tapeline_addons._capture.capture import Capture
from tapeline_addons._explaining.diff import compare
from tapeline_addons._masking.masker import Masker
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import MaskSettings, Settings
from tapeline_store._log import MemoryLog
from tapeline_store._run import RunInfo, new_id, now

URL = "https://api.example.test/v1/chat"
JSON = (("content-type", "application/json"),)
SSE = (("content-type", "text/event-stream"), ("transfer-encoding", "chunked"))


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def call(body=b"", url=URL, method="POST", headers=()):
    return Call.from_wire(method, url, tuple(headers), encode(body))


def info(**fields):
    return RunInfo(id=new_id(), started=now(), **fields)


class Builder:
    def __init__(self, log=None, mask=None, key=b""):
        self.log = log or MemoryLog()
        self.now = 0.0
        self.capture = Capture(self.log, Masker(mask or MaskSettings(), key), lambda: self.now)

    def ask(self, request, connection=0):
        return self.capture.request(request, connection)

    def answer(self, exchange, *chunks, status=200, headers=JSON, how="complete"):
        exchange.head(status, "OK", tuple(headers))
        for data in chunks:
            exchange.chunk(encode(data))
        exchange.end(how)
        return self

    def step(self, request, *chunks, **options):
        return self.answer(self.ask(request), *chunks, **options)

    def run(self, **fields):
        self.capture.close()
        return self.log.run(info(**fields))


def diff(a, b, settings=""):
    return compare(a, b, msgspec.convert(tomllib.loads(settings), Settings))


def contents(run):
    """All that a run holds, in a form that can be compared."""
    bodies = [(run.body(s.request.body), list(run.chunks(s)), list(run.wire_chunks(s))) for s in run.steps]
    return list(run.events), bodies


def team_run(steps, agents=8, **fields):
    """Agents that call a model four at a time, each quoting the last answer that came."""
    builder, heard = Builder(), "the task is to count the boats in the harbour"
    for first in range(0, steps, 4):
        asked = []
        for number in range(first, min(first + 4, steps)):
            system = {
                "role": "system",
                "content": f"You are the {'abcdefghijklmnop'[number % agents]} agent.",
            }
            body = {"model": "m", "messages": [system, {"role": "user", "content": f"{heard} ({number})"}]}
            asked.append((number, builder.ask(call(body, f"{URL}/completions"))))
            builder.now += 0.01
        for number, exchange in reversed(asked):
            heard = f"boat {number} lies at pier {number * 7919 % 10007} with {number % 89} crates aboard"
            builder.now += 0.2
            builder.answer(exchange, {"choices": [{"message": {"role": "assistant", "content": heard}}]})
    return builder.run(duration=builder.now, **fields)
