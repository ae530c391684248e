"""The tape: one run as text that a person can review. docs/formats.md gives the grammar."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from .._errors import FormatError
from .._events import Chunk, End, Event, Head, Headers, Message, Request
from .._limits import MAX_TAPE_CONTENT, over
from .._log import MemoryLog
from .._run import FORMAT_VERSION, Run, RunInfo
from .repeats import Repeat, RepeatFinder, lines

_MAGIC = "tapeline-tape "
_SEAL = "sha256 "
_ATTACHMENT = "attachment "
_SUSPECT = re.compile(r"[^ -$&-~]|\s\Z")


def write(run: Run) -> Iterator[bytes]:
    checksum = hashlib.sha256()
    for line in _lines(run):
        data = f"{line}\n".encode()
        checksum.update(data)
        yield data
    yield f"{_SEAL}{checksum.hexdigest()}\n".encode()


def _lines(run: Run) -> Iterator[str]:
    yield f"{_MAGIC}{run.info.version}"
    yield f"run {_json(replace(run.info, attachments={}))}"
    repeats = RepeatFinder(lambda seq: run.body(run.by_seq[seq].request.body))
    chunks = {step.seq: run.chunks(step) for step in run.steps}
    previous: dict[str, Headers] = {"request": (), "head": ()}
    for event in run.events:
        fields = msgspec.to_builtins(event)
        kind = fields.pop("kind")
        for derived in ("seq", "headers", "body", "size", "wire"):
            fields.pop(derived, None)
        if isinstance(event, Request):
            yield ""
        yield f"{event.seq} {kind} {_json(fields)}"
        if isinstance(event, Request | Head):
            yield from _header_lines(event.headers, previous[kind])
            previous[kind] = event.headers
        if isinstance(event, Request):
            for part in repeats.split(event.seq, run.body(event.body)):
                if isinstance(part, Repeat):
                    yield f"  = {part.step} {part.start} {part.end}"
                else:
                    yield from _content_lines(part)
        elif isinstance(event, Chunk):
            yield from _content_lines(next(chunks[event.step]))
        elif isinstance(event, Message):
            yield from _content_lines(run.body(event.body))
        elif isinstance(event, End):
            next(chunks.pop(event.step), None)
            yield from _content_lines(run.body(event.wire))
    for name in run.info.attachments:
        yield from ("", f"{_ATTACHMENT}{_json(name)}")
        yield from _content_lines(run.attachment(name))
    yield ""


def _json(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if text.isprintable() else json.dumps(json.loads(text), separators=(",", ":"))


def _header_lines(headers: Headers, previous: Headers) -> Iterator[str]:
    same = 0
    for place, pair in enumerate(headers):
        if previous[place : place + 1] == (pair,):
            same += 1
            continue
        if same:
            yield f"  ^ {same}"
        same = 0
        name, value = (_escape(text.encode("latin-1")) for text in pair)
        yield f"  : {name.replace(' ', '%20')} {value}".rstrip()
    if same:
        yield f"  ^ {same}"


def _content_lines(data: bytes) -> Iterator[str]:
    sample = data[:4096]
    if len(_escape(sample)) > 2 * len(sample) + 16:
        for start in range(0, len(data), 3000):
            yield f"  b {base64.b64encode(data[start : start + 3000]).decode()}"
    else:
        yield from (f"  | {_escape(line)}" for line in lines(data))


def _escape(data: bytes) -> str:
    """Percent-escape `%`, whatever is not printable UTF-8, and a last space, which editors strip."""

    def escape(found: re.Match[str]) -> str:
        character = found[0]
        if character.isprintable() and character not in "% ":
            return character
        return quote(character, errors="surrogateescape")

    return _SUSPECT.sub(escape, data.decode(errors="surrogateescape"))


@dataclass
class _Entry:
    """One entry of a tape while it is being parsed: its fields, headers and body parts."""

    line: int
    fields: dict[str, object]
    headers: list[tuple[str, str]] = field(default_factory=list)
    parts: list[bytes | Repeat] = field(default_factory=list)


def begins(text: str) -> bool:
    return text.lstrip().startswith(_MAGIC)


def read(text: str) -> Run | None:
    if not begins(text):
        return None
    rows = _verified(text)
    number = 2
    try:
        info = msgspec.json.decode(rows[1].removeprefix("run "), type=RunInfo)
        entries: list[_Entry] = []
        attached: dict[str, _Entry] = {}
        entry = None
        previous: dict[object, list[tuple[str, str]]] = {}
        earlier: list[tuple[str, str]] = []
        for number, row in enumerate(rows[2:], 3):
            if row.startswith("  "):
                if entry is None:
                    raise ValueError("it belongs to no event")
                _add_detail(entry, row[2:3], row[4:], earlier)
            elif row.startswith(_ATTACHMENT):
                name = msgspec.json.decode(row.removeprefix(_ATTACHMENT), type=str)
                entry = attached[name] = _Entry(number, {})
            elif row:
                seq, kind, fields = row.split(" ", 2)
                if int(seq) != len(entries) + 1:
                    raise ValueError(f"event {len(entries) + 1} should come here")
                entry = _Entry(
                    number, {**msgspec.json.decode(fields, type=dict), "seq": int(seq), "kind": kind}
                )
                entries.append(entry)
                earlier, previous[kind] = previous.get(kind, []), entry.headers
    except (ValueError, IndexError, RecursionError, msgspec.DecodeError) as error:
        raise FormatError(f"line {number} is malformed: {error}") from None
    return _build(info, entries, attached)


def _verified(text: str) -> list[str]:
    """The lines above the seal, whatever git or an editor has done to their endings."""
    rows = [row.rstrip("\r \t") for row in re.split(r"\r{0,2}\n|\r", text.strip())]
    version = rows[0].removeprefix(_MAGIC).strip()
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise FormatError(
            f"it has format version {version[:20]}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade Tapeline"
        )
    if any(row.startswith("<<<<<<< ") for row in rows):
        raise FormatError("it holds a merge conflict: take one side whole, or record it again")
    seal = rows.pop()
    if not seal.startswith(_SEAL):
        raise FormatError("it is cut short or added to: its last line is not its checksum")
    if hashlib.sha256("\n".join([*rows, ""]).encode()).hexdigest() != seal.removeprefix(_SEAL):
        raise FormatError("it was edited or damaged: its checksum is wrong. Restore it, or record it again")
    return rows


def _add_detail(entry: _Entry, mark: str, rest: str, earlier: list[tuple[str, str]]) -> None:
    if mark == "|":
        entry.parts.append(unquote_to_bytes(rest))
    elif mark == "b":
        entry.parts.append(base64.b64decode(rest, validate=True))
    elif mark == "=":
        step, start, end = map(int, rest.split())
        if not 0 <= start < end:
            raise ValueError("the range is empty")
        entry.parts.append(Repeat(step, start, end))
    elif mark == ":":
        name, _, value = rest.partition(" ")
        entry.headers.append(
            (unquote_to_bytes(name).decode("latin-1"), unquote_to_bytes(value).decode("latin-1"))
        )
    elif mark == "^":
        entry.headers += earlier[len(entry.headers) : len(entry.headers) + int(rest)]
    else:
        raise ValueError(f"{mark!r} begins no kind of line")


def _build(info: RunInfo, entries: list[_Entry], attached: dict[str, _Entry]) -> Run:
    parts = (part for entry in entries for part in entry.parts)
    size = sum(part.end - part.start if isinstance(part, Repeat) else len(part) for part in parts)
    if size > MAX_TAPE_CONTENT:
        raise FormatError(f"the content that it stands for is {over(MAX_TAPE_CONTENT)}")
    log = MemoryLog()
    requests: dict[int, bytes] = {}
    for entry in entries:
        try:
            event: Event = msgspec.convert(
                {**entry.fields, "headers": entry.headers}, Request | Head | Chunk | Message | End
            )
            content = b"".join(
                part.take(requests) if isinstance(part, Repeat) else part for part in entry.parts
            )
        except (msgspec.ValidationError, ValueError) as error:
            raise FormatError(f"the event at line {entry.line} is malformed: {error}") from None
        log.append(event, content)
        if isinstance(event, Request):
            requests[event.seq] = content
        elif isinstance(event, Chunk):
            log.attach(event, content)
    files = {
        name: b"".join(part for part in entry.parts if isinstance(part, bytes))
        for name, entry in attached.items()
    }
    return log.run(info, files)
