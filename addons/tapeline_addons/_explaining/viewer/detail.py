"""One call in full: its conversation, its envelope, and its bytes."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from tapeline_store._events import Chunk, Headers, Message
from tapeline_store._run import Run

from ..._masking.runs import masked_in
from ..calls import message_answers
from ..envelopes import Explained
from .conversation import conversation
from .overview import Viewed, decided
from .replays import as_text

#: Bytes that are shown of a body that is text, of one that is not, and of each chunk.
_MOST_TEXT, _MOST_BINARY, _MOST_OF_CHUNK = 2**20, 4096, 2000
_MOST_CHUNKS = 2000


def detail(viewed: Viewed, seq: int) -> dict[str, Any]:
    run, call = viewed.run, viewed.calls[seq]
    one = call.envelope
    step = run.by_seq[one.step]
    own = _own_events(run, call)
    chunks = [_chunk(run, seq, event, data) for event, data in islice(own, _MOST_CHUNKS)]
    return {
        **_exchange(run, call),
        "conversation": conversation(run, call),
        "trailers": step.end.trailers,
        "detail": step.end.detail,
        "error": one.error,
        "chunks": chunks,
        "chunkCount": len(chunks) + sum(1 for _ in own) if step.is_duplex else len(step.chunks),
        "masked": masked_in(step),
        "inbound": one.inbound,
        "model": one.model,
        "usage": one.usage,
        "decision": decided(one.decision)
        if one.decision and call.outcome in ("ok", "cut_off", "refusal")
        else None,
        "envelope": as_text(one),
    }


def _exchange(run: Run, call: Explained) -> dict[str, Any]:
    """A call on a connection has only its own messages, and the connection only its handshake."""
    one, step = call.envelope, run.by_seq[call.envelope.step]
    request, head = step.request, step.head
    if one.seq != step.seq:
        answers = [data + b"\n" for event, data in _own_events(run, call) if isinstance(event, Chunk)]
        return {
            "request": _message(run, f"A message on step {step.seq}", (), one.context_ref or ""),
            "response": {"line": "", "headers": (), "digest": "", **_shown(answers, _MOST_TEXT)}
            if answers
            else None,
        }
    body = "" if step.is_duplex else step.end.body
    return {
        "request": _message(run, f"{request.method} {request.url}", request.headers, request.body),
        "response": head and _message(run, f"{head.status} {head.reason}", head.headers, body),
    }


def _own_events(run: Run, call: Explained) -> Iterator[tuple[Chunk | Message, bytes]]:
    seq, step = call.envelope.seq, run.by_seq[call.envelope.step]
    if seq == step.seq:
        return run.exchanged(step)
    own = {seq, *(chunk.seq for chunk, _ in message_answers(run, step)[seq])}
    return islice((pair for pair in run.exchanged(step) if pair[0].seq in own), len(own))


def _message(run: Run, first_line: str, headers: Headers, digest: str) -> dict[str, Any]:
    body = _shown(run.bodies.read(digest) if digest else (), _MOST_TEXT)
    return {"line": first_line, "headers": headers, "digest": digest, **body}


def _shown(parts: Iterable[bytes], most: int) -> dict[str, Any]:
    data = bytearray()
    for part in parts:
        data += part
        if len(data) > most:
            break
    if b"\0" in data:
        shown = data[: min(most, _MOST_BINARY)]
        rows = (f"{at:08x}  {shown[at : at + 16].hex(' ')}" for at in range(0, len(shown), 16))
        return {"text": "\n".join(rows), "cut": len(shown) < len(data)}
    text = codecs.utf_8_decode(data[:most], "backslashreplace", len(data) <= most)[0]
    return {"text": text, "cut": len(data) > most}


def _chunk(run: Run, seq: int, event: Chunk | Message, data: bytes) -> dict[str, Any]:
    """Its time is from the call's own start, which on a WebSocket may be well into the step."""
    return {
        "seq": event.seq,
        "after": round(event.t - run.events[seq - 1].t, 4),
        "size": len(data),
        "sent": isinstance(event, Message),
        **_shown([data], _MOST_OF_CHUNK),
    }
