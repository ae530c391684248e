"""What other tools' files have in common: whole exchanges, with no order of delivery."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from ..._codings import CodingError, OverLimit, codings, decode
from ..._errors import FormatError
from ..._events import Chunk, End, Ending, Head, Headers, Request, header, with_header, without
from ..._limits import MAX_FILE, over
from ..._log import MemoryLog
from ..._run import Run, RunInfo, new_id, now

_SSE_EVENT = re.compile(rb".+?(?:\r\n\r\n|\n\n|\r\r|\Z)", re.DOTALL)
_HEADER_NAME = re.compile(r"[!-9;-~]+")
_SIGNATURES = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
#: The most bytes that an empty body takes on the wire, compressed or in chunks.
EMPTY_ON_THE_WIRE = 32


class Lacking(NamedTuple):
    """Stands for a body that the file does not hold. `why` goes on from "its response body"."""

    why: str


NOT_SAVED = Lacking("was not saved")

type Body = bytes | Lacking


class Exchange(msgspec.Struct, frozen=True, kw_only=True):
    """One whole request and its response, as read from another tool's file."""

    method: str
    url: str
    request_headers: Headers
    request_body: Body
    #: 0 when no response came.
    status: int = 0
    reason: str = ""
    headers: Headers = ()
    body: Body = b""
    trailers: Headers = ()
    how: Ending = "complete"
    #: The tool keeps a body as it came. Others often keep Content-Encoding over one that they have decoded.
    is_verbatim: bool = False


class LeftOut(NamedTuple):
    """Something in the file that cannot be a step: which one, and why not."""

    what: str
    why: str


type Entry = Exchange | LeftOut


class Imported(NamedTuple):
    """A file as a run, and what the run does not hold of it."""

    run: Run
    left_out: list[LeftOut]


def headers_from(pairs: Iterable[tuple[str | bytes, str | bytes]]) -> Headers:
    """Headers as they would have been on the wire. Browsers join a repeated one with line breaks."""
    return tuple(
        (_wire(name).strip().decode("latin-1"), line.strip().decode("latin-1"))
        for name, value in pairs
        for line in re.sub(rb"\r?\n[ \t]+", b" ", _wire(value).strip()).split(b"\n")
    )


def _wire(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="replace")


def declared_length(headers: Headers) -> int | None:
    length = header(headers, "content-length").partition(",")[0]
    is_stated = re.fullmatch(r"[0-9]{1,18}", length) and not header(headers, "transfer-encoding")
    return int(length) if is_stated else None


def has_body(method: str, status: int) -> bool:
    return method.upper() != "HEAD" and status >= 200 and status not in (204, 205, 304)


def is_event_stream(headers: Headers) -> bool:
    return header(headers, "content-type").lower().startswith("text/event-stream")


def unless_emptied(body: Body, headers: Headers) -> Body:
    """An empty body is lacking if its headers say that there was more."""
    most = EMPTY_ON_THE_WIRE if codings(headers) else 0
    return NOT_SAVED if body == b"" and (declared_length(headers) or 0) > most else body


def times(texts: Sequence[str | None], item: str) -> list[datetime]:
    """ISO 8601 times to sort by. An `item` with none stays after the one before it."""
    found, time = [], datetime.min.replace(tzinfo=UTC)
    for number, text in enumerate(texts, 1):
        try:
            time = datetime.fromisoformat(text.strip().upper()) if text else time
        except ValueError:
            raise FormatError(
                f"{item} {number} has the time {str(text)[:40]!r}: write it as in 2026-01-31T09:30:00Z"
            ) from None
        found.append(time := time if time.tzinfo else time.replace(tzinfo=UTC))
    return found


def numbered(exchange: Exchange, what: str) -> Entry:
    """The exchange, or why it can be no step. `what` says where the file has it."""
    scheme = re.match(r"[a-z][a-z0-9+.-]{0,20}(?=:)|", exchange.url.lower())
    assert scheme
    if scheme[0] in ("ws", "wss") or exchange.status == 101:
        return LeftOut(what, "it is a WebSocket or another upgraded connection")
    if exchange.method.upper() == "CONNECT":
        return LeftOut(what, "it only opens a tunnel")
    if scheme[0] not in ("http", "https"):
        return LeftOut(what, f"its URL begins with {scheme[0]}:" if scheme[0] else "its URL was not saved")
    return exchange


def build_run(source: str, entries: Iterable[Entry]) -> Imported:
    log, left_out, size = MemoryLog(), [], 0
    for entry in entries:
        if isinstance(entry, LeftOut):
            left_out.append(entry)
            continue
        # A client stops reading headers at such a one, and then waits for a body that has no end.
        headers = tuple(pair for pair in entry.headers if _HEADER_NAME.fullmatch(pair[0]))
        if headers != entry.headers:
            left_out.append(LeftOut(f"a header of step {log.next_seq}", "HTTP does not allow its name"))
        size += _append(log, msgspec.structs.replace(entry, headers=headers))
        if size > MAX_FILE:
            raise FormatError(f"its bodies together are {over(MAX_FILE)}")
    run = log.run(RunInfo(id=new_id(), started=now(), source=source))
    if left_out and not run.steps:
        raise FormatError("it holds no HTTP call that can be imported ({}: {})".format(*left_out[0]))
    # A release that reads only version 1 would play a lacking body as an empty one.
    if any(step.lacks for step in run.steps):
        run.info = msgspec.structs.replace(run.info, version=2)
    return Imported(run, left_out)


class _Kept(NamedTuple):
    """A body as the log keeps it."""

    data: bytes = b""
    opaque: bool = False
    lacks: str = ""


def _append(log: MemoryLog, exchange: Exchange) -> int:
    """Returns the size of its bodies."""
    step, method, status = log.next_seq, _wire(exchange.method).decode().upper(), exchange.status
    url = quote(exchange.url.partition("#")[0], safe="".join(map(chr, range(33, 127))), errors="replace")
    headers = exchange.request_headers
    sent = _kept(exchange.request_body, headers, is_verbatim=exchange.is_verbatim)
    log.append(
        Request(seq=step, t=0, method=method, url=url, headers=headers, opaque=sent.opaque, lacks=sent.lacks),
        sent.data,
    )
    if not status:
        lacks = exchange.body.why if isinstance(exchange.body, Lacking) else ""
        log.append(End(seq=log.next_seq, t=0, step=step, how="failed", lacks=lacks))
        return len(sent.data)
    headers, how, body = exchange.headers, exchange.how, _Kept()
    if has_body(method, status):
        body = _kept(exchange.body, headers, is_verbatim=exchange.is_verbatim)
    else:
        how = "complete"
    if header(headers, "transfer-encoding"):
        headers = without(headers, "content-length")
    elif header(headers, "content-length") and method != "HEAD" and status != 304:
        is_whole = how == "complete" and not body.lacks
        headers = with_header(headers, "content-length", str(len(body.data))) if is_whole else headers
    reason = b" ".join(_wire(exchange.reason).split()).decode()
    log.append(Head(seq=log.next_seq, t=0, step=step, status=status, reason=reason, headers=headers))
    for data in _chunks(body, headers):
        chunk = Chunk(seq=log.next_seq, t=0, step=step)
        log.append(chunk)
        log.attach(chunk, data)
    detail = f"its body {body.lacks}" if body.lacks else ""
    end = End(seq=log.next_seq, t=0, step=step, how=how, detail=detail, trailers=exchange.trailers)
    log.append(msgspec.structs.replace(end, opaque=body.opaque, lacks=body.lacks))
    return len(sent.data) + len(body.data)


def _chunks(body: _Kept, headers: Headers) -> Iterator[bytes]:
    is_cut = is_event_stream(headers) and not body.opaque
    return filter(None, _SSE_EVENT.findall(body.data) if is_cut else [body.data])


def _kept(body: Body, headers: Headers, *, is_verbatim: bool) -> _Kept:
    if isinstance(body, Lacking):
        return _Kept(lacks=body.why)
    names = codings(headers)
    try:
        return _Kept(decode(names, body))
    except OverLimit as error:
        raise FormatError(f"it has a compressed body that is too large: {error}") from None
    except CodingError:
        if (signature := _SIGNATURES.get(names[-1])) and body.startswith(signature):
            return _Kept(lacks=f"is {names[-1]} data that is cut short or damaged")
        return _Kept(body, opaque=is_verbatim)
