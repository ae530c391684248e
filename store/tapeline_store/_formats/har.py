"""HTTP Archive 1.2, in and out. It cannot hold chunk boundaries or the order of delivery."""

import base64
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from .._errors import FormatError
from .._events import Headers, Message, header
from .._run import Run, Step
from .exchanges import Exchange, build_run, pair


class _Pair(msgspec.Struct):
    """A HAR header or form parameter."""

    name: str
    value: str = ""


class _Content(msgspec.Struct, rename="camel"):
    """A HAR body: a request's `postData` or a response's `content`."""

    size: int = 0
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    params: list[_Pair] | None = None


class _Request(msgspec.Struct, rename="camel"):
    """The request of a HAR entry."""

    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Content | None = None


class _Response(msgspec.Struct, rename="camel"):
    """The response of a HAR entry."""

    status: Annotated[int, msgspec.Meta(ge=-1, le=999)]
    status_text: str = ""
    headers: list[_Pair] = []
    content: _Content | None = None
    error: str | None = msgspec.field(default=None, name="_error")


class _Entry(msgspec.Struct):
    """One request in a HAR file, and its response."""

    request: _Request
    response: _Response


class _Log(msgspec.Struct):
    """A HAR file's `log` object."""

    entries: list[_Entry]


class _Archive(msgspec.Struct):
    """The top level of a HAR file."""

    log: _Log | None = None


def read(text: str) -> Run | None:
    if not text.lstrip().startswith("{") or '"log"' not in text:
        return None
    try:
        log = msgspec.json.decode(text, type=_Archive, strict=False).log
    except (msgspec.DecodeError, RecursionError) as error:
        raise FormatError(f"it is not a valid HAR file: {error}") from None
    if log is None:
        return None
    # Browsers also list data:, blob: and ws: URLs, which never reach an HTTP proxy as a call.
    entries = enumerate(log.entries, 1)
    return build_run("har", (_exchange(n, e) for n, e in entries if e.request.url.lower().startswith("http")))


def _exchange(number: int, entry: _Entry) -> Exchange:
    request, response = entry.request, entry.response
    content = response.content or _Content()
    has_body = request.method.upper() != "HEAD" and response.status >= 200 and response.status // 100 != 3
    if content.text is None and content.size > 0 and has_body:
        raise FormatError(f"entry {number} was saved without its response body: export the HAR with content")
    try:
        request_body, body = _bytes(request.post_data or _Content()), _bytes(content)
    except ValueError as error:
        raise FormatError(f"entry {number} has a body that cannot be read: {error}") from None
    return Exchange(
        method=request.method,
        url=request.url,
        request_headers=_headers(request.headers, request.post_data),
        request_body=request_body,
        status=response.status if response.status >= 100 else 0,
        reason=response.status_text,
        headers=_headers(response.headers, response.content),
        body=body,
        broken=bool(response.error),
    )


def _headers(pairs: list[_Pair], content: _Content | None) -> Headers:
    headers = tuple(pair(item.name, item.value) for item in pairs if not item.name.startswith(":"))
    if content and content.mime_type and not header(headers, "content-type"):
        return (*headers, pair("content-type", content.mime_type))
    return headers


def _bytes(content: _Content) -> bytes:
    if not content.text:
        return urlencode([(item.name, item.value) for item in content.params or []]).encode()
    if (content.encoding or "").lower() == "base64":
        return base64.b64decode("".join(content.text.split()), validate=True)
    return content.text.encode()


def write(run: Run) -> Iterator[bytes]:
    from importlib.metadata import version  # slow to import

    creator = {"name": "Tapeline", "version": version("tapeline")}
    yield b'{"log": {"version": "1.2", "creator": %b, "entries": [\n' % msgspec.json.encode(creator)
    for place, step in enumerate(run.steps):
        yield b",\n" if place else b""
        yield msgspec.json.format(msgspec.json.encode(_entry(run, step)))
    yield b"\n]}}\n"


def _entry(run: Run, step: Step) -> dict[str, object]:
    request, head, end = step.request, step.head, step.end
    request_body, body = run.body(request.body), b"" if step.is_duplex else run.body(end.body)
    wait = round(((head or end).t - request.t) * 1000, 3)
    receive = round((end.t - (head or end).t) * 1000, 3)
    headers = head.headers if head else ()
    query = parse_qsl(urlsplit(request.url).query, keep_blank_values=True)
    return {
        "startedDateTime": (run.info.started + timedelta(seconds=request.t)).isoformat(),
        "time": wait + receive,
        "request": {
            "method": request.method,
            "url": "ws" + request.url.removeprefix("http") if step.is_duplex else request.url,
            "queryString": [_Pair(*item) for item in query],
            **_message(request.headers),
            **({"postData": _content(request.headers, request_body)} if request_body else {}),
        },
        "response": {
            "status": head.status if head else 0,
            "statusText": head.reason if head else "",
            "content": {"size": len(body), **_content(headers, body)},
            "redirectURL": header(headers, "location"),
            **_message(headers),
            **({"_error": end.detail or end.how} if end.how in ("reset", "failed") else {}),
        },
        **({"_webSocketMessages": _messages(run, step)} if step.is_duplex else {}),
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
    }


def _messages(run: Run, step: Step) -> list[dict[str, object]]:
    """A step's WebSocket messages, as Chrome writes them."""
    return [
        {
            "type": "send" if isinstance(event, Message) else "receive",
            "time": run.info.started.timestamp() + event.t,
            "opcode": 2 if event.form == "binary" else 1,
            "data": (base64.b64encode(data) if event.form == "binary" else data).decode(errors="replace"),
        }
        for event, data in run.exchanged(step)
        if event.form != "close"
    ]


def _message(headers: Headers) -> dict[str, object]:
    pairs = [_Pair(*(text.encode("latin-1").decode(errors="replace") for text in item)) for item in headers]
    return {"httpVersion": "HTTP/1.1", "headers": pairs, "cookies": [], "headersSize": -1, "bodySize": -1}


def _content(headers: Headers, body: bytes) -> dict[str, object]:
    kind = header(headers, "content-type")
    try:
        return {"mimeType": kind, "text": body.decode()}
    except UnicodeDecodeError:
        return {"mimeType": kind, "text": base64.b64encode(body).decode(), "encoding": "base64"}
