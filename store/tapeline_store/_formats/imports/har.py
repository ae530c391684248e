"""HTTP Archive 1.2, as browsers, Playwright, Polly.js, mitmproxy and Tapeline write it.

Each of them leaves some bodies out or cuts them, and few say so. So a body counts as empty only where the
entry shows that it was, and as whole only where it is as long as the entry says.
"""

import base64
import re
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec

from ..._codings import CodingError, codings, decode
from ..._errors import FormatError
from ..._events import Ending, Headers, header
from . import charsets, polly
from .exchanges import (
    EMPTY_ON_THE_WIRE,
    NOT_SAVED,
    Body,
    Entry,
    Exchange,
    Lacking,
    declared_length,
    has_body,
    headers_from,
    is_event_stream,
    numbered,
    times,
    unless_emptied,
)
from .source import Source, convert

_OURS = "tapeline"
#: Their text is the body itself, as UTF-8.
_EXACT = (_OURS, polly.CREATOR)
#: They read text that declares no charset as Windows-1252. WebInspector is Chrome's name.
_GARBLING = ("webinspector", "playwright", "mitmproxy")
#: They write a `mimeType` where no Content-Type was sent.
_INVENTING_TYPES = ("playwright", polly.CREATOR)
_LOST_AS_TEXT = Lacking("was saved as text, which lost some of its bytes")
_NOT_BASE64 = Lacking("is not the base64 that it is said to be")
_PADDING = "\0" * 64
_TEXTUAL = re.compile(r"(?i)text/|json|xml|script|urlencoded")


class _Pair(msgspec.Struct, rename="camel"):
    """A header or a form's field."""

    name: str
    value: str | int | list[str | int] | None = ""
    file_name: str | None = None

    @property
    def values(self) -> list[str]:
        values = self.value if isinstance(self.value, list) else [self.value]
        return [str(value) for value in values if value is not None]


class _Content(msgspec.Struct, rename="camel"):
    """A request's `postData` or a response's `content`."""

    size: int | None = None
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    params: list[_Pair] | None = None
    #: Firefox says here, in the user's language, that it left the body out.
    comment: str | None = None
    #: Playwright's attached body.
    file: str | None = msgspec.field(default=None, name="_file")
    #: Polly's mark for hex.
    is_binary: bool = msgspec.field(default=False, name="_isBinary")
    #: Ours: why the file that the run came from had no body here.
    lacks: Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*\Z")] = msgspec.field(default="", name="_lacks")


class _Request(msgspec.Struct, rename="camel"):
    """The request of an entry."""

    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Content | None = None
    body_size: int | None = None


class _Response(msgspec.Struct, rename="camel"):
    """The response of an entry."""

    status: Annotated[int, msgspec.Meta(ge=-1, le=999)]
    status_text: str | None = None
    headers: list[_Pair] = []
    content: _Content | None = None
    body_size: int | None = None
    error: str | None = msgspec.field(default=None, name="_error")
    failure: str | None = msgspec.field(default=None, name="_failureText")
    ending: Literal["left", "open"] | None = msgspec.field(default=None, name="_ending")


class _Entry(msgspec.Struct, rename="camel"):
    """One request, and its response."""

    request: _Request
    response: _Response
    started_date_time: str | None = None
    #: Polly's count among equal requests.
    order: int = msgspec.field(default=0, name="_order")


class _Creator(msgspec.Struct):
    """The tool that wrote the file."""

    name: str = ""


class _Log(msgspec.Struct):
    """A HAR file's `log` object."""

    entries: list[_Entry]
    creator: _Creator | None = None


def read(source: Source) -> Iterator[Entry] | None:
    if "log" not in source.document:
        return None
    log = convert(source.document["log"], _Log, "its HAR log")
    return _Reader(source, log.creator.name.lower() if log.creator else "").entries(log.entries)


class _Reader:
    """Reads entries by the habits of the tool that wrote them."""

    def __init__(self, source: Source, creator: str) -> None:
        self._source, self._creator = source, creator

    def entries(self, entries: list[_Entry]) -> Iterator[Entry]:
        started = times([entry.started_date_time for entry in entries], "entry")
        for place in sorted(range(len(entries)), key=lambda at: (started[at], entries[at].order)):
            try:
                exchange = self._exchange(entries[place])
                # In our own export, such a one is a certificate that the program refused.
                is_step = self._creator == _OURS and exchange.method == "CONNECT" and not exchange.status
                yield exchange if is_step else numbered(exchange, f"entry {place + 1}")
            except ValueError as error:
                raise FormatError(f"entry {place + 1} has a body that cannot be read: {error}") from None

    def _exchange(self, entry: _Entry) -> Exchange:
        request, response = entry.request, entry.response
        how: Ending = "reset" if response.error or response.failure else response.ending or "complete"
        request_body, request_headers = self._sent(request)
        content = response.content or _Content()
        headers = self._headers(response.headers, content)
        body: Body = b""
        if content.lacks:
            body = Lacking(content.lacks)
        elif has_body(request.method, response.status):
            body, headers = self._received(response, content, headers, is_whole=how == "complete")
        elif response.status < 0 and how == "complete":  # Playwright closed before the response came
            body = NOT_SAVED
        return Exchange(
            method=request.method,
            url=request.url,
            request_headers=request_headers,
            request_body=request_body,
            status=response.status if response.status >= 100 else 0,
            reason=response.status_text or "",
            headers=headers,
            body=body,
            how=how,
        )

    def _headers(self, pairs: list[_Pair], content: _Content) -> Headers:
        named = [(one.name, value) for one in pairs if not one.name.startswith(":") for value in one.values]
        is_stated = self._creator in _INVENTING_TYPES or any(
            name.lower() == "content-type" for name, _ in named
        )
        if "/" in (content.mime_type or "") and not is_stated:
            named.append(("content-type", content.mime_type or ""))
        return headers_from(named)

    def _sent(self, request: _Request) -> tuple[Body, Headers]:
        content = request.post_data or _Content()
        headers = self._headers(request.headers, content)
        if content.lacks:
            return Lacking(content.lacks), headers
        if content.file:
            return self._source.attached(content.file), headers
        if damage := _damage(content):
            return damage, headers
        if content.text:
            length = None if self._creator == _OURS else declared_length(headers)
            # Browsers read what they send as UTF-8.
            body, headers = self._bytes(content, headers, {length or 0}, garbles=self._creator == "mitmproxy")
            return _unless_spoiled(body, content, headers, length or 0), headers
        if content.params:
            if "multipart" in header(headers, "content-type").lower() or any(
                p.file_name for p in content.params
            ):
                return Lacking("was saved as a list of its parts, and not as bytes"), headers
            return urlencode([(one.name, one.values) for one in content.params], doseq=True).encode(), headers
        # Polly keeps no binary upload. Unlike version 1, it has `params` only where there was a body.
        is_binary = self._creator == polly.CREATOR and content.params is not None and content.text is None
        is_chunked = header(headers, "transfer-encoding") and content.text is None and self._creator != _OURS
        if is_binary or is_chunked or content.comment or (request.body_size or 0) > 0:
            return NOT_SAVED, headers
        return unless_emptied(b"", headers), headers

    def _received(
        self, response: _Response, content: _Content, headers: Headers, *, is_whole: bool
    ) -> tuple[Body, Headers]:
        if content.file:
            return self._attached(content.file, headers)
        if not content.text:
            return b"" if self._was_empty(response, content, headers) else NOT_SAVED, headers
        if self._creator == "firefox" and content.text.endswith(_PADDING):
            return Lacking("is cut short, and Firefox filled the rest with zeros"), headers
        declared, is_coded = declared_length(headers), bool(codings(headers))
        if is_coded and (body := self._chunks(content, headers)) is not None:
            return body, headers
        if damage := _damage(content):
            return damage, headers
        lengths = {0 if is_coded else declared or 0}
        # Some tools give the compressed size here, and Polly that of its own text.
        if self._creator != polly.CREATOR and not (
            is_coded and content.size in (declared, response.body_size)
        ):
            lengths.add(content.size or 0)
        # Playwright's size is that of its own text, so it says nothing of the charset.
        telling = {0 if is_coded else declared or 0} if self._creator == "playwright" else lengths
        body, headers = self._bytes(content, headers, telling, garbles=self._creator in _GARBLING)
        # Our own export leaves the old Content-Length over a body that was masked.
        expected = max(telling) if is_whole and self._creator != _OURS and not _is_coded(body, headers) else 0
        return _unless_spoiled(body, content, headers, expected), headers

    def _was_empty(self, response: _Response, content: _Content, headers: Headers) -> bool:
        if self._creator == _OURS or declared_length(headers) == 0:
            return True
        if unless_emptied(b"", headers) or is_event_stream(headers):
            return False
        if (content.size or 0) > (EMPTY_ON_THE_WIRE if codings(headers) else 0):
            return False
        # Firefox counts the headers in the size on the wire.
        if self._creator != "firefox" and (response.body_size or 0) > EMPTY_ON_THE_WIRE:
            return False
        if content.text is not None or response.status // 100 == 3:
            return True
        return content.size == 0 and not content.comment

    def _attached(self, name: str, headers: Headers) -> tuple[Body, Headers]:
        """People edit these files, so no length is held against them."""
        body = self._source.attached(name)
        is_text = _TEXTUAL.search(header(headers, "content-type"))
        # Playwright writes the text that the browser decoded, as UTF-8.
        if isinstance(body, bytes) and is_text and charsets.is_utf8(body):
            lengths = () if codings(headers) else {declared_length(headers) or 0}
            return charsets.restore(body.decode(), headers, lengths, garbles=self._creator in _GARBLING)
        return body, headers

    def _chunks(self, content: _Content, headers: Headers) -> bytes | None:
        body = polly.chunks(content.text or "", is_base64=_is_base64(content))
        is_marked = content.is_binary or _is_base64(content)
        # Unmarked, it may be a decoded body that happens to be such a list.
        is_packed = body is not None and (_is_coded(body, headers) or body.startswith(b"\x1f\x8b"))
        return body if is_marked or is_packed else None

    def _bytes(
        self, content: _Content, headers: Headers, lengths: set[int], *, garbles: bool
    ) -> tuple[bytes, Headers]:
        text = content.text or ""
        if _is_base64(content):
            return _from_base64(text), headers
        if content.is_binary or (content.encoding or "").lower() == "hex":
            return bytes.fromhex(text), headers
        if content.encoding and charsets.encode("", content.encoding) is None:
            raise ValueError(f"its encoding is {content.encoding[:20]!r}, and not base64")
        if self._creator == polly.CREATOR and (body := polly.unmarked_hex(text, declared_length(headers))):
            return body, headers
        if self._creator in _EXACT:
            return text.encode(), headers
        return charsets.restore(text, headers, lengths, garbles=garbles)


def _is_base64(content: _Content) -> bool:
    return (content.encoding or "").lower() == "base64"


def _from_base64(text: str) -> bytes:
    return base64.b64decode("".join(text.split()), validate=True)


def _damage(content: _Content) -> Lacking | None:
    """Tools that scrub a HAR file write a word such as REDACTED over a body, and leave its encoding."""
    if charsets.encode(content.text or "", "utf-8") is None:  # half of a surrogate pair
        return _LOST_AS_TEXT
    text = (content.text or "") * _is_base64(content)
    try:
        _from_base64(text)
    except ValueError:
        return _NOT_BASE64
    return _NOT_BASE64 if text.upper() in ("REDACTED", "FILTERED", "SCRUBBED") else None


def _is_coded(body: bytes, headers: Headers) -> bool:
    """Whether the body is still in its content coding."""
    try:
        return decode(codings(headers), body) != body
    except CodingError:
        return False


def _unless_spoiled(body: bytes, content: _Content, headers: Headers, expected: int) -> Body:
    """`expected` is the length that the entry gives, or 0."""
    if "\ufffd" in (content.text or "") and len(body) != expected:
        kind = header(headers, "content-type")
        if expected or (kind and not _TEXTUAL.search(kind)):
            return _LOST_AS_TEXT
    if len(body) < expected:
        return Lacking(f"is cut short, at {len(body):,} of {expected:,} bytes")
    return body
