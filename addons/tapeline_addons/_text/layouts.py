"""The ways in which a body divides into units that can be searched by themselves."""

import base64
import binascii
import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from . import frames, multipart
from .deltas import Delta, deltas_in
from .edits import Edit, apply
from .rules import Found, Rules
from .search import is_json, search, search_binary, search_field, search_form

_SAMPLE = 512
_SSE_START = re.compile(rb"(\xef\xbb\xbf)?(data|event|id|retry):")
_SSE_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_SSE_DATA = re.compile(r"data:(?:(?<=\Adata:)|(?<=\A\ufeffdata:)|(?<=[\r\n]data:))([^\r\n]*)")
_LINE_END = re.compile(rb"\n")
_FORM = re.compile(rb"[\w.%\[\]-]+=[^\s&]*(&[^\s&]*)*")
_WRAPPED = re.compile(rb'"bytes": ?"([A-Za-z0-9+/=]+)"')
#: Lines of JSON that are a model's deltas, and not the rows of a file.
_DELTA_LINE = re.compile(r'"(done|delta|event_type)":')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\udc80-\udcff]")


@dataclass
class Unit:
    raw: bytes
    text: str
    search: Callable[[Rules], list[Found]]
    deltas: Sequence[Delta] = ()
    #: Makes the unit's bytes from its changed text, where the text is not simply its bytes.
    rebuild: Callable[[str], bytes] | None = None
    binary: bool = False


#: Yields the whole units at the start of the bytes. The flag says that no more will come.
type Layout = Callable[[bytes, bool], Iterator[Unit]]


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a pair, out of a JSON escape
        return text.encode(errors="backslashreplace")


def choose(content_type: str, data: bytes, final: bool) -> Layout | None:
    """None until there is enough to tell. The label is only a hint: curl calls JSON a form."""
    kind, sample = content_type.lower(), data[:_SAMPLE]
    text = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape").decode(sample)
    if "text/event-stream" in kind or _SSE_START.match(sample):
        return events
    if kind.startswith("multipart/"):
        return partial(parts, content_type)
    if len(data) < 16 and not final:
        return None
    if frames.begins(sample):
        return aws_frames
    if "\0" in text or len(_CONTROL.findall(text)) > len(text) / 8 or sample.startswith(b"%PDF-"):
        return binary
    if is_json(text):
        return json_documents
    if "x-www-form-urlencoded" in kind or (not kind and final and _FORM.fullmatch(data)):
        return form
    return plain


def events(data: bytes, final: bool) -> Iterator[Unit]:
    for raw in _split(data, _SSE_END, final):
        text = decode(raw)
        # Each of the two keeps the event's offsets, with blanks where the other has its text.
        spans, others, payload = [found.span(1) for found in _SSE_DATA.finditer(text)], "", ""
        for start, end in spans:
            others += text[len(others) : start] + "\n" * (end - start)
            payload += " " * (start - len(payload)) + text[start:end]
        others, payload = others + text[len(others) :], payload.ljust(len(text))
        if is_json(payload):
            deltas = list(deltas_in(payload))
        else:
            starts = ((start + text.startswith(" ", start), end) for start, end in spans)
            deltas = [
                Delta("data", start, text[start:end]) for start, end in starts if _is_delta(text[start:end])
            ]
        yield Unit(raw, text, partial(_search_all, (payload, others)), deltas)


def json_documents(data: bytes, final: bool) -> Iterator[Unit]:
    """One document, or one to a line."""
    if data.find(b"\n") in (-1, len(data) - 1) and final:
        yield _document(data)
        return
    used = 0
    for raw in _split(data, _LINE_END, False):
        try:
            json.loads(decode(raw).removeprefix("\ufeff").strip() or "0")
        except (ValueError, RecursionError):
            break
        used += len(raw)
        yield _document(raw)
    if final and used < len(data):
        yield _document(data[used:])


def aws_frames(data: bytes, final: bool) -> Iterator[Unit]:
    start = 0
    try:
        while frame := frames.read(data, start):
            raw = data[start : start + frame.size]
            yield _frame(raw, frame) if frame.encode() == raw else _unreadable(raw)
            start += frame.size
    except ValueError:
        yield from binary(data[start:], final)
        return
    if final and start < len(data):
        yield _unreadable(data[start:])


def form(data: bytes, final: bool) -> Iterator[Unit]:
    if final:
        yield Unit(data, text := decode(data), partial(search_form, text))


def parts(content_type: str, data: bytes, final: bool) -> Iterator[Unit]:
    if not final:
        return
    try:
        found = multipart.parts(content_type, data)
    except ValueError:
        yield from binary(data, final)
        return
    at, names = 0, " ".join(part.name for part in found)
    for part in found:
        yield _whole(data[at : part.start])
        content, at = data[part.start : part.end], part.end
        layout = choose(part.content_type or "text/plain", content, True) or plain
        if layout is binary:
            yield message(content, is_binary=True)
        elif part.filename is None:
            yield Unit(content, text := decode(content), partial(search_field, part.name, text, names))
        else:
            yield from (json_documents(content, True) if layout is json_documents else [_whole(content)])
    yield _whole(data[at:])


def plain(data: bytes, final: bool, *, is_binary: bool = False) -> Iterator[Unit]:
    """All of it is one channel. It is cut after its last whole word, which can then be cleared."""
    whole = len(data) if final else len(data) - len(_unfinished(data))
    last_word = max(data.rfind(b" ", 0, whole), data.rfind(b"\n", 0, whole)) + 1
    for raw in filter(None, (data[:last_word], data[last_word:whole])):
        yield Unit(raw, text := decode(raw), _nothing, [Delta("", 0, text)], binary=is_binary)


def binary(data: bytes, final: bool) -> Iterator[Unit]:
    return plain(data, final, is_binary=True)


def message(raw: bytes, *, is_binary: bool) -> Unit:
    """One that came whole, on a WebSocket. Gemini sends its JSON in binary ones."""
    text = decode(raw)
    if is_json(text) and not _CONTROL.search(text):
        return Unit(raw, text, partial(search, text), list(deltas_in(text)))
    return Unit(raw, text, partial(search_binary if is_binary else search, text), binary=is_binary)


def _unfinished(data: bytes) -> bytes:
    """The first bytes of a character whose last have not come."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(data[-3:])
    return decoder.getstate()[0]


def _split(data: bytes, end: re.Pattern[bytes], final: bool) -> Iterator[bytes]:
    start = 0
    for found in end.finditer(data):
        yield data[start : found.end()]
        start = found.end()
    if final and start < len(data):
        yield data[start:]


def _is_delta(payload: str) -> bool:
    return bool(payload) and payload != "[DONE]"


def _whole(raw: bytes) -> Unit:
    return Unit(raw, text := decode(raw), partial(search, text))


def _document(raw: bytes) -> Unit:
    text = decode(raw)
    payload = text.replace("\ufeff", " ", 1) if text.startswith("\ufeff") else text
    # Gemini streams an array of whole answers, unless it is asked for events.
    streamed = payload.startswith("[") and '"candidates"' in payload
    streamed = streamed or (
        raw.endswith(b"\n") and raw.count(b"\n") == 1 and bool(_DELTA_LINE.search(payload))
    )
    return Unit(raw, text, partial(search, payload), list(deltas_in(payload)) if streamed else ())


def _frame(raw: bytes, frame: frames.Frame) -> Unit:
    payload, wrapped = frame.payload, _WRAPPED.search(frame.payload)
    if wrapped:  # Bedrock's Invoke wraps the model's own event in base64
        with suppress(binascii.Error):
            payload = base64.b64decode(wrapped[1])

    text, headers = decode(payload), decode(frame.headers)
    in_headers: list[Found] = []

    def look(rules: Rules) -> list[Found]:
        """A mark after the text stands for the headers, which may hold an error's message."""
        in_headers[:] = search_binary(headers, rules)
        return search(text, rules) + [Found(len(text), len(text) + 1, "", "")] * bool(in_headers)

    def rebuild(changed: str) -> bytes:
        data = encode(changed if in_headers else changed[:-1])
        if wrapped and payload is not frame.payload:
            data = apply(frame.payload, [Edit(*wrapped.span(1), base64.b64encode(data))])
        # A header's length is written before it.
        blanks = (Edit(start, end, "*" * len(encode(headers[start:end]))) for start, end, *_ in in_headers)
        return frames.Frame(encode(apply(headers, blanks)), data).encode()

    return Unit(raw, f"{text}-", look, list(deltas_in(text)) if is_json(text) else (), rebuild)


def _unreadable(frame: bytes) -> Unit:
    """No client reads a frame that is cut short or fails its checksum, so nothing of it need be kept."""
    blank = frame[: frames.PRELUDE].ljust(len(frame), b"\0")
    return Unit(frame, "-", lambda _: [Found(0, 1, "", "")], rebuild=lambda _: blank)


def _search_all(texts: Sequence[str], rules: Rules) -> list[Found]:
    return [found for text in texts for found in search(text, rules)]


def _nothing(_: Rules) -> list[Found]:
    return []
