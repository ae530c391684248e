"""Writes HTTP Archive 1.2, which cannot hold chunk boundaries or the order of delivery."""

import base64
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import msgspec

from .._events import Headers, Message, header
from .._run import Run, Step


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
    sent = _content(request.headers, request_body, request.lacks)
    return {
        "startedDateTime": (run.info.started + timedelta(seconds=request.t)).isoformat(),
        "time": wait + receive,
        "request": {
            "method": request.method,
            "url": "ws" + request.url.removeprefix("http") if step.is_duplex else request.url,
            "queryString": [{"name": name, "value": value} for name, value in query],
            **_message(request.headers),
            **({"postData": sent} if request_body or request.lacks else {}),
        },
        "response": {
            "status": head.status if head else 0,
            "statusText": head.reason if head else "",
            "content": {"size": -1 if end.lacks else len(body), **_content(headers, body, end.lacks)},
            "redirectURL": header(headers, "location"),
            **_message(headers),
            **({"_error": end.detail or end.how} if end.how in ("reset", "failed") else {}),
            **({"_ending": end.how} if end.how in ("left", "open") else {}),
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
    texts = ([text.encode("latin-1").decode(errors="replace") for text in item] for item in headers)
    pairs = [{"name": name, "value": value} for name, value in texts]
    return {"httpVersion": "HTTP/1.1", "headers": pairs, "cookies": [], "headersSize": -1, "bodySize": -1}


def _content(headers: Headers, body: bytes, lacks: str) -> dict[str, object]:
    kind = header(headers, "content-type")
    if lacks:
        return {"mimeType": kind, "_lacks": lacks}
    try:
        return {"mimeType": kind, "text": body.decode()}
    except UnicodeDecodeError:
        return {"mimeType": kind, "text": base64.b64encode(body).decode(), "encoding": "base64"}
