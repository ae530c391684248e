"""The ways in which a body divides into units, such as events or frames, that are cleared one by one."""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from .._patterns import lazily
from .._protocols import aws_frames, jsonrpc, sse, statements
from . import multipart
from .channels import LONGEST_VALUE
from .deltas import Delta, DeltaFinder
from .edits import Edit, apply
from .rules import Found, Rules
from .search import search, search_binary, search_field, search_form
from .strings import is_json

_SAMPLE = 512
#: The end of an event where there is no CR, and found several times as fast.
_BLANK_LINE = lazily(rb"\n\n")
_SSE_JSON = lazily(rb'data: ?(?:\{\s*["}]|\[\s*[\[{"]|"(?:[^"\\\n]|\\.)*+"\s*\Z)')
_SSE_DATA = lazily(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])data: ?([^\r\n]+)")
_LINE_END = lazily(rb"\n")
#: A whole object or array, or a short label and any JSON, as in Vercel's data streams.
_JSON_LINE = lazily(rb'(?:\xef\xbb\xbf|\x1e|\w{1,2}:(?=["{\[]))?(?:\{.*\}|\[.*\]|".*"|)\r?\n')
_LABELLED_LINE = lazily(rb'\w{1,2}:["{\[]|\x1e\{')
#: A whole object or array. Socket.IO puts a number before it.
_JSON_MESSAGE = lazily(rb'\s*+(?:\{\s*+".*\}|\d{0,8}\[\s*+[\[{"\d].*\])\s*+', re.DOTALL)
_FORM = lazily(rb"[\w.%\[\]-]+=[^\s&]*(&[^\s&]*)*")
_WRAPPED = lazily(rb'"bytes": ?"([A-Za-z0-9+/=]+)"')
_NEXT_ANSWER = lazily(rb',\s*(?=\{\s*"candidates")')
_CONTROL = lazily(r"[\x00-\x08\x0e-\x1a\udc80-\udcff]")


class Unit(NamedTuple):
    """A piece of a body that is searched and cleared whole, such as an event, a series of them or a frame."""

    raw: bytes
    text: bytes
    deltas: Sequence[Delta] = ()
    #: Without one, it is searched as text, together with its neighbours.
    search: Callable[[Rules], list[Found]] | None = None
    #: Makes the unit's bytes from its changed text, where the text is not simply its bytes.
    rebuild: Callable[[bytes], bytes] | None = None
    binary: bool = False


#: Yields the whole units at the start of the bytes. The flag says that no more will come.
type Layout = Callable[[bytes, bool, DeltaFinder], Iterator[Unit]]


def choose(content_type: str, data: bytes, final: bool) -> Layout | None:
    """None until there is enough to tell. The label is only a hint: curl calls JSON a form."""
    kind, sample = content_type.lower(), data[:_SAMPLE]
    text = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape").decode(sample)
    if sse.MEDIA_TYPE in kind or sse.begins(sample):
        return events
    if kind == statements.MEDIA_TYPE:
        return lines
    if kind.startswith("multipart/"):
        return partial(parts, content_type)
    if len(data) < 16 and not final:
        return None
    if aws_frames.begins(sample):
        return framed
    if "\0" in text or len(_CONTROL.findall(text)) > len(text) / 8 or sample.startswith(b"%PDF-"):
        return binary
    if is_json(sample) or _LABELLED_LINE.match(sample):
        return json_documents
    if "x-www-form-urlencoded" in kind or (not kind and final and _FORM.fullmatch(data)):
        return form
    return plain


def events(data: bytes, final: bool, deltas_in: DeltaFinder) -> Iterator[Unit]:
    start, end = 0, sse.EVENT_END if b"\r" in data else _BLANK_LINE
    while raw := _next(data, start, end, final):
        if _SSE_JSON.search(raw, 0, _SAMPLE):
            raw, deltas = deltas_in.series(raw, data, start)
        else:
            found = (line for line in _SSE_DATA.finditer(raw) if line[1] != b"[DONE]")
            deltas = [Delta.plain("data", line.start(1), line[1]) for line in found]
        start += len(raw)
        yield Unit(raw, raw, deltas)


def json_documents(data: bytes, final: bool, deltas_in: DeltaFinder) -> Iterator[Unit]:
    """One document, or one to a line."""
    used, is_one = 0, final and data.find(b"\n") in (-1, len(data) - 1) and len(data) > LONGEST_VALUE
    while not is_one and _JSON_LINE.fullmatch(raw := _next(data, used, _LINE_END, False)):
        if _NEXT_ANSWER.search(raw):
            break
        raw, deltas = deltas_in.series(raw, data, used)
        used += len(raw)
        yield Unit(raw, raw, deltas)
    if final and (rest := data[used:]):
        # Gemini streams an array of whole answers, unless it is asked for events.
        cuts = (
            [found.end() for found in _NEXT_ANSWER.finditer(rest)]
            if b'"candidates"' in rest[:_SAMPLE]
            else []
        )
        for start, end in pairwise([0, *cuts, len(rest)]):
            skipped = rest.index(b"{") if cuts and not start else 0
            yield Unit(rest[start : start + skipped], rest[start : start + skipped])
            raw = rest[start + skipped : end]
            is_event = cuts or (deltas_in.has_begun and _JSON_LINE.fullmatch(raw[:LONGEST_VALUE] + b"\n"))
            yield Unit(raw, raw, deltas_in(raw) if is_event else ())


def lines(data: bytes, final: bool, _: DeltaFinder) -> Iterator[Unit]:
    """A statement's answer, in which no value goes on from one line to the next."""
    start = 0
    while raw := _next(data, start, _LINE_END, final):
        start += len(raw)
        yield Unit(raw, raw)


def framed(data: bytes, final: bool, deltas_in: DeltaFinder) -> Iterator[Unit]:
    start = 0
    try:
        while frame := aws_frames.read(data, start):
            raw = data[start : start + frame.size]
            yield _frame(raw, frame, deltas_in) if frame.encode() == raw else _unreadable(raw)
            start += frame.size
    except ValueError:
        yield from binary(data[start:], final, deltas_in)
        return
    if final and start < len(data):
        yield _unreadable(data[start:])


def form(data: bytes, final: bool, _: DeltaFinder) -> Iterator[Unit]:
    if final:
        yield Unit(data, data, search=partial(search_form, data))


def parts(content_type: str, data: bytes, final: bool, deltas_in: DeltaFinder) -> Iterator[Unit]:
    if not final:
        return
    try:
        found = multipart.parts(content_type, data)
    except ValueError:
        yield from binary(data, final, deltas_in)
        return
    at = 0
    around = " ".join(f"{one.name}={data[one.start : one.end][:64]!r}" for one in found[:64])
    for part in found:
        yield Unit(data[at : part.start], data[at : part.start])
        content, at = data[part.start : part.end], part.end
        if choose(part.content_type or "text/plain", content, True) is binary:
            yield Unit(content, content, search=partial(search_binary, content), binary=True)
        elif part.filename is None:
            yield Unit(content, content, search=partial(search_field, part.name, content, around))
        else:
            pieces = content.splitlines(keepends=True) if _JSON_LINE.match(content) else [content]
            yield from (Unit(line, line) for line in pieces)
    yield Unit(data[at:], data[at:])


def plain(data: bytes, final: bool, _: DeltaFinder, *, is_binary: bool = False) -> Iterator[Unit]:
    """All of it is one channel.

    It is cut before what a value could begin in, so that the rest can be cleared.
    """
    last_word = max(data.rfind(b" "), data.rfind(b"\n")) + 1
    cuts = [] if final else sorted({max(len(data) - 2 * LONGEST_VALUE, 0), last_word})
    for start, end in pairwise([0, *cuts, len(data)]):
        if raw := data[start:end]:
            yield Unit(raw, raw, [Delta.plain("", 0, raw)], _nothing, binary=is_binary)


def binary(data: bytes, final: bool, deltas_in: DeltaFinder) -> Iterator[Unit]:
    return plain(data, final, deltas_in, is_binary=True)


def message(raw: bytes, deltas_in: DeltaFinder, *, is_binary: bool) -> Unit:
    """One that came whole, on a WebSocket. Gemini sends its JSON in binary ones."""
    if is_binary and (b"\0" in raw or not is_json(raw)):
        return Unit(raw, raw, search=partial(search_binary, raw), binary=True)
    if _JSON_MESSAGE.fullmatch(raw):
        # A JSON-RPC answer is complete in itself, though a notification may continue another.
        return Unit(
            raw, raw, () if jsonrpc.is_mentioned(raw) and jsonrpc.ANSWER_START.match(raw) else deltas_in(raw)
        )
    # A piece of plain text may begin as JSON does, so it is read both ways.
    as_json = deltas_in(raw) if is_json(raw) else []
    return Unit(raw, raw, [Delta.plain("", 0, raw), *as_json] if raw else ())


def _next(data: bytes, start: int, end: re.Pattern[bytes], final: bool) -> bytes:
    """Up to the next end and with it. Empty if that has yet to come."""
    found = end.search(data, start)
    return data[start : found.end() if found else len(data) if final else start]


def _frame(raw: bytes, frame: aws_frames.Frame, deltas_in: DeltaFinder) -> Unit:
    payload, wrapped = frame.payload, _WRAPPED.search(frame.payload)
    if wrapped:  # Bedrock's Invoke wraps the model's own event in base64
        with suppress(binascii.Error):
            payload = base64.b64decode(wrapped[1])
    in_headers: list[Found] = []

    def look(rules: Rules) -> list[Found]:
        """A mark after the text stands for the headers, which may hold an error's message."""
        in_headers[:] = search_binary(frame.headers, rules)
        return search(payload, rules) + [Found(len(payload), len(payload) + 1, "", "")] * bool(in_headers)

    def rebuild(changed: bytes) -> bytes:
        data = changed if in_headers else changed[:-1]
        if wrapped and payload is not frame.payload:
            data = apply(frame.payload, [Edit(*wrapped.span(1), base64.b64encode(data))])
        # A header's length is written before it.
        blanks = (Edit(start, end, b"*" * (end - start)) for start, end, *_ in in_headers)
        return aws_frames.Frame(apply(frame.headers, blanks), data).encode()

    return Unit(raw, payload + b"-", deltas_in(payload) if is_json(payload) else (), look, rebuild)


def _unreadable(frame: bytes) -> Unit:
    """No client reads a frame that is cut short or fails its checksum, so nothing of it need be kept."""
    blank = frame[: aws_frames.PRELUDE].ljust(len(frame), b"\0")
    return Unit(frame, b"-", search=lambda _: [Found(0, 1, "", "")], rebuild=lambda _: blank)


def _nothing(_: Rules) -> list[Found]:
    return []
