"""Hides values in traffic: in any place, under any escapes, in any coding, cut into any chunks."""

import base64
import gzip
import json
import re
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlencode

import brotli
import zstandard
from botocore.eventstream import EventStreamBuffer

from .providers import anthropic_events, chat_events, converse_frames, invoke_frames, sse

SETTINGS = (
    "[mask]\nemails = true\nphones = true\ncards = true\npatterns = ['EMP-\\d{6}']\npaths = ['$..ssn']\n"
)
CODINGS = {"identity": bytes, "gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress}
AWS = "application/vnd.amazon.eventstream"


class Marker(NamedTuple):
    text: str
    #: The part that must be found nowhere.
    core: str


def marker(chance):
    def some(length, alphabet="ABCDEFGHJKLMNPQRSTUVWXYZ234567"):
        return "".join(chance.choices(alphabet, k=length))

    core, number = "Q7" + some(14), some(6, "123456789")
    return chance.choice(
        [
            Marker(f"sk-proj-{core}{some(30)}", core),
            Marker(f"AKIA{core}", core),
            Marker(f"ghp_{core}{some(20)}", core),
            Marker(f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIx{some(8)}.{core}", core),
            Marker(
                f"-----BEGIN PRIVATE KEY-----\n{some(64)}\n{core}{some(48)}\n-----END PRIVATE KEY-----", core
            ),
            Marker(f"https://files.example.test/a?v=1&X-Amz-Signature={core}", core),
            Marker(f"postgres://app:{core}@db.example.test/main", core),
            Marker(f"{core.lower()}@example.org", core.lower()),
            Marker("+44 20 7946 0958", "7946 0958"),
            Marker("4111 1111 1111 1111", "1111 1111 1111"),
            Marker(f"EMP-{number}", f"EMP-{number}"),
        ]
    )


def cut(chance, whole):
    """Into pieces of one size or of any."""
    if chance.random() < 0.3:
        return [whole[at : at + 1] for at in range(len(whole))]
    places = sorted(chance.sample(range(1, len(whole)), min(chance.randint(0, 9), len(whole) - 1)))
    return [whole[start:end] for start, end in pairwise([0, *places, len(whole)])]


def body(chance, text, *, response):
    """A content type, and bytes that hold the text."""
    prose = chance.choice(["caf\u00e9 ", "line\n", ""]) + text + chance.choice([" \U0001f600", "\n", ""])
    nested = json.dumps({"note": prose, "n": 1})
    escaped = "".join(
        f"\\u{ord(c):04x}" if ord(c) < 128 and chance.random() < 0.3 else json.dumps(c)[1:-1] for c in prose
    )
    file = chance.choice(["", "; filename=a.txt"])
    upload = f'--b\r\nContent-Disposition: form-data; name="f"{file}\r\n\r\n{prose}\r\n--b--\r\n'
    bodies = [
        ("text/plain", prose),
        ("application/json", json.dumps({"messages": [{"content": prose}]}, indent=chance.choice([None, 1]))),
        ("application/json", f'{{"content": "{escaped}"}}'),
        ("application/json", json.dumps({"arguments": nested}, ensure_ascii=False)),
        ("application/json", json.dumps({"content": json.dumps({"arguments": nested})})),
        ("application/json", json.dumps({"link": f"https://a.example.test/?next={quote(prose, safe='')}"})),
        ("application/x-www-form-urlencoded", urlencode({"a": "1", "note": prose})),
        ("multipart/form-data; boundary=b", upload),
    ]
    if response:
        parts = cut(chance, prose)
        calls = (
            {"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in cut(chance, nested)
        )
        bodies += [
            ("text/event-stream", b"".join(chat_events(parts))),
            ("text/event-stream", b"".join(sse(event, True) for event in anthropic_events(parts))),
            (
                "text/event-stream",
                b"".join(sse({"choices": [{"index": 0, "delta": call}]}) for call in calls),
            ),
            (
                "application/x-ndjson",
                "".join(json.dumps({"response": part, "done": False}) + "\n" for part in parts),
            ),
            (AWS, b"".join(converse_frames(parts))),
            (AWS, b"".join(invoke_frames(parts))),
        ] * 2
    kind, content = chance.choice(bodies)
    return kind, content if isinstance(content, bytes) else content.encode()


def readings(data):
    """Every way of reading the bytes, found without Tapeline's help. Deltas are joined."""
    yield data.decode(errors="replace")
    yield unquote_to_bytes(data.replace(b"+", b" ")).decode(errors="replace")
    if data[:2] == b"\0\0":
        frames = EventStreamBuffer()
        frames.add_data(data)  # it checks every length and checksum
        documents = [json.loads(frame.payload) for frame in frames]
        documents = [
            json.loads(base64.b64decode(one["bytes"])) if "bytes" in one else one for one in documents
        ]
    elif data.startswith((b"data:", b"event:", b'{"response"')):
        documents = [json.loads(line) for line in re.findall(rb"(?m)^(?:data: )?(\{.*)", data)]
    else:
        documents = [json.loads(data)] if data.startswith(b"{") else []
    if joined := "".join(_texts(documents)):
        yield from readings(joined.encode(errors="surrogatepass"))


def _texts(value, name=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
    elif isinstance(value, str) and name in ("content", "text", "arguments", "response", "note", "link"):
        yield value


def everything_in(run):
    for step in run.steps:
        yield repr((step.request, step.head, step.end))
        for digest in (step.request.body, step.end.body):
            yield from readings(run.body(digest))
        assert not step.end.wire
