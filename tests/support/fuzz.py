"""Mutates good inputs for each parser that we wrote. A case follows from its target and its number."""

import gzip
import hashlib
import io
import json
import random
import re
import tempfile
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise

import msgspec
import yaml
import zstandard

from tapeline_addons._explaining.otlp import trace
from tapeline_addons._explaining.viewer.detail import detail
from tapeline_addons._explaining.viewer.overview import Viewed, overview
from tapeline_addons._masking.runs import mask_run
from tapeline_addons._matching.answer import answer
from tapeline_addons._matching.matcher import Match, Matcher
from tapeline_addons._protocols import aws_frames
from tapeline_addons._protocols import dns as resolver
from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.statements import ANSWER_HEADERS, encode_lines
from tapeline_addons._settings import MaskSettings, Settings
from tapeline_store._errors import FormatError
from tapeline_store._formats import WRITERS, imports, tape
from tapeline_store._formats.imports.source import Source
from tapeline_store._remote import pack

from . import dialogues, providers
from .command import ROOT
from .runs import Builder, call, contents

SECRET = "sk-proj-fuzz0123456789abcdefghijklmnopqrstuvwxyz"
WORDS = ["The key is ", SECRET[:20], SECRET[20:], " for caf\u00e9 ", "ada@exam", "ple.org."]
TOKENS = [
    *(
        b"",
        b"0",
        b"-1",
        b"101",
        b"1e999",
        b"9" * 30,
        b"9" * 5000,
        b"null",
        b"true",
        b"[]",
        b"{}",
        b'""',
        b"NaN",
    ),
    *(b"\n", b"\r", b"\n\n", b"\0", b"\xff", b"\xc3", b"%", b"\\", b'"', b"\\ud800", b"\\u0000", b"[" * 300),
    *(b"data: ", b"&a ", b"*a", b"!!binary ", b"? ", b"<<: ", b"://", b"[::1", b"@", b"\xe2\x80\xa8"),
]
VALUES = [
    None,
    True,
    0,
    -1,
    101,
    10**30,
    1.5,
    "",
    "\ud800",
    "a b\r\n",
    "http://[",
    "http://a",
    [],
    [[]],
    {},
    {"a": 1},
]
_WORD = re.compile(rb'"[^"\n]*"|[\w.-]+')


def mutated(chance, data):
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        start, other = (chance.randint(0, len(data)) for _ in "ab")
        end = start + chance.choice([0, 1, 4, 40, 400])
        if chance.random() < 0.6 and (word := _WORD.search(data, start)):
            start, end = word.span()
        copied = word[0] if (word := _WORD.search(data, other)) else b""
        new = [
            chance.choice(TOKENS),
            chance.choice(TOKENS),
            copied,
            data[other : other + 80],
            chance.randbytes(1),
        ]
        data = data[:start] + chance.choice(new) + (data[end:] if chance.random() < 0.97 else b"")
    return data


def retyped(chance, value):
    """The same document with another value at one place."""
    if isinstance(value, dict | list) and value and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = retyped(chance, value[key])
        return value
    return chance.choice(VALUES)


def use(run):
    """A run that a reader accepted must survive all that is done with runs."""
    assert contents(tape.read(b"".join(tape.write(run)).decode())) == contents(run)
    run = mask_run(run, MaskSettings(emails=True))
    json.loads(b"".join(WRITERS["har"](run)))
    viewed, matcher = Viewed(run, Settings()), Matcher(run, Settings())
    pages = [overview(viewed, None), *(detail(viewed, seq) for seq in viewed.calls)]
    msgspec.json.encode([pages, trace(run, list(viewed.calls.values()))])
    for step in run.steps:
        if isinstance(found := matcher.match(asked := Call.recorded(run, step.request)), Match):
            list(answer(run, found.step, asked, matcher.commit(found)).chunks)


def load(data):
    with suppress(FormatError):
        if imported := imports.read(Source(data.decode(errors="replace").encode())):
            use(imported.run)
            return True
    return False


@cache
def golden():
    return tape.read((ROOT / "tests/golden/v1/golden.tape").read_text())


def tapes(chance):
    paths = [ROOT / "tests/golden/v1/golden.tape", *sorted(ROOT.glob("examples/tapes/*.tape"))]
    data = mutated(chance, chance.choice(paths).read_bytes().rpartition(b"sha256 ")[0])
    rows = data.decode(errors="replace").lstrip().split("\n")
    data = "\n".join(row.rstrip("\r \t") for row in rows).encode()
    return load(data + b"sha256 " + hashlib.sha256(data).hexdigest().encode())


def packs(chance):
    pack.write(golden(), file := io.BytesIO())
    data = bytearray(zstandard.ZstdDecompressor().decompressobj().decompress(file.getvalue()))
    for _ in range(chance.choice([1, 1, 3])):
        data[chance.randrange(len(data))] = chance.randrange(256)
    with suppress(FormatError), tempfile.TemporaryFile() as scratch:
        use(pack.read(io.BytesIO(zstandard.compress(data)), len(data), scratch))
        return True
    return False


def har(chance):
    data = b"".join(WRITERS["har"](golden()))
    by_type = chance.random() < 0.5
    return load(json.dumps(retyped(chance, json.loads(data))).encode() if by_type else mutated(chance, data))


def cassettes(chance):
    asked = {"method": "POST", "headers": {"Content-Type": ["application/json"]}}
    url, body = (
        "https://a.test/v1/chat/completions?a=1",
        {"model": "m", "messages": [{"role": "user", "content": "?"}]},
    )
    told = providers.chat_completion({"content": "ok"}) | {"id": "1"}
    status = {"code": 200, "message": "OK"}
    packed = {"headers": {"Content-Encoding": ["gzip"]}, "body": {"string": gzip.compress(b"{}", mtime=0)}}
    pairs = [
        ({**asked, "uri": url, "body": json.dumps(body)}, {"status": status, **packed}),
        ({**asked, "uri": url, "parsed_body": body}, {"status": status, "parsed_body": told}),
    ]
    go = {**asked, "url": url, "body": "a=1"}, {"status": "200 OK", "code": 200, "body": "data: {}\n\n"}
    typed = {"status": 200, "body": {"type": "json", "content": told}}
    ruby = {"status": status, "body": {"encoding": "UTF-8", "base64_string": "e30="}}

    def listed(*pairs):
        return [{"request": one, "response": other} for one, other in pairs]

    document = chance.choice(
        [
            {"interactions": listed(*pairs)},
            {"interactions": listed(go)},
            {"interactions": listed(({**asked, "uri": url, "body": {"type": "none"}}, typed))},
            {"http_interactions": listed((pairs[0][0], ruby))},
            {"requests": [one for one, _ in pairs], "responses": [other for _, other in pairs]},
        ]
    )
    if chance.random() < 0.5:
        return load(yaml.safe_dump(retyped(chance, document)).encode())
    return load(mutated(chance, yaml.safe_dump(document).encode()))


def _stream(chance, path, content_type, parts):
    """Wherever it is cut, a stream keeps its chunks, and never a secret that it held whole."""
    kept, body = set(), b"".join(parts)
    request = call({"model": "m", "messages": []}, f"https://a.test{path}", headers=[("api-key", SECRET)])
    for cuts in (0, chance.randint(1, 12)):
        places = [0, *sorted(chance.randint(0, len(body)) for _ in range(cuts)), len(body)]
        builder = Builder()
        exchange = builder.ask(request)
        exchange.head(200, "OK", (("content-type", content_type),))
        for start, end in pairwise(places):
            exchange.chunk(body[start:end])
            builder.capture.clear()
        exchange.end("complete")
        run = builder.run()
        kept.add(run.body(run.steps[0].end.body))
        assert len(run.steps[0].chunks) == cuts + 1
    assert not any(SECRET.encode() in one for one in kept)
    use(run)
    return True


def sse(chance):
    path, events = chance.choice(
        [
            (
                "/v1/chat/completions",
                [json.loads(one[6:]) | {"id": "1"} for one in providers.chat_events(WORDS)[:-1]],
            ),
            ("/v1/messages", providers.anthropic_events([*WORDS, SECRET])),
        ]
    )
    parts = [
        b"data: %b\n\n" % json.dumps(retyped(chance, one) if chance.random() < 0.2 else one).encode()
        for one in events
    ]
    return _stream(chance, path, "text/event-stream", [mutated(chance, b"".join(parts))])


def event_stream(chance):
    path, make = chance.choice(
        [
            ("/model/m/converse-stream", providers.converse_frames),
            ("/model/m/invoke-with-response-stream", providers.invoke_frames),
        ]
    )
    parts = make([*WORDS, SECRET])
    place = chance.randrange(len(parts))
    frame = aws_frames.read(parts[place], 0)
    parts[place] = chance.choice(
        [
            mutated(chance, parts[place]),
            frame._replace(headers=mutated(chance, frame.headers)).encode(),
            frame._replace(payload=mutated(chance, frame.payload)).encode(),
            frame._replace(payload=json.dumps(retyped(chance, json.loads(frame.payload))).encode()).encode(),
        ]
    )
    return _stream(chance, path, "application/vnd.amazon.eventstream", parts)


def requests(chance):
    """The bodies that masking and matching take apart."""
    upload = b'--x\r\nContent-Disposition: form-data; name="a"; filename="b"\r\n\r\n%b\r\n--x--\r\n'
    message = {"role": "user", "content": json.dumps({"password": "a b", "n": [1.5, SECRET]})}
    kind, body = chance.choice(
        [
            ("multipart/form-data; boundary=x", upload % SECRET.encode()),
            ("application/x-www-form-urlencoded", b"a=%ff+b&client_secret=c&d=" + SECRET.encode()),
            ("application/json", json.dumps({"model": "m", "messages": [message]}).encode()),
        ]
    )
    request = call(
        mutated(chance, body),
        "https://a.test/v1/messages",
        headers=[("content-type", kind), ("api-key", SECRET)],
    )
    run = Builder().step(request, b"{}").run()
    assert SECRET.encode() not in run.body(run.steps[0].request.body)
    assert isinstance(Matcher(run, Settings()).match(request), Match)
    use(run)
    return True


def dns(chance):
    query = mutated(chance, b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03api\x04test\0\0\x01\0\x01")
    reply = resolver.answer(query, lambda name: "10.0.0.1" if name.endswith("test") else None)
    assert not reply or (reply[:2] == query[:2] and reply[2] & 0x80 and len(reply) <= len(query) + 16)
    return bool(reply)


def _dialogue(chance, scheme):
    """One side's bytes are changed, or a line that a tape holds."""
    conversation = [list(pair) for pair in dialogues.CONVERSATIONS[scheme]]
    pair, side = chance.choice(conversation), chance.randrange(3)
    if side < 2 and chance.random() < 0.5:
        pair[side] = mutated(chance, pair[side])
    elif side < 2 and pair[side]:
        at = chance.randrange(len(pair[side]))
        pair[side] = pair[side][:at] + chance.randbytes(1) + pair[side][at + 1 :]

    def change_lines(steps):
        if side == 2:
            lines = chance.choice([lines for _, lines, _ in steps if lines])
            at = chance.randrange(len(lines))
            changed = json.dumps(retyped(chance, lines[at])).replace("\\ud800", "")
            lines[at] = json.loads(changed) if changed.startswith("{") else {}
        return steps

    if (
        steps := dialogues.survives(scheme, conversation, partial(dialogues.cut, chance), change_lines)
    ) is None:
        return False
    builder = Builder()
    for asked, lines, trailers in steps:
        exchange = builder.ask(asked)
        exchange.head(200, "", ANSWER_HEADERS)
        exchange.chunk(encode_lines(lines))
        exchange.end("complete", trailers=trailers)
    use(builder.run())
    return True


def postgres(chance):
    return _dialogue(chance, "postgres")


def redis(chance):
    return _dialogue(chance, "redis")


TARGETS = {
    one.__name__: one
    for one in (tapes, packs, har, cassettes, sse, event_stream, requests, dns, postgres, redis)
}


def case(target, number):
    """Whether the input was accepted."""
    try:
        return TARGETS[target](random.Random(f"{target} {number}"))
    except Exception as error:
        error.add_note(f"Repeat it with: scripts/fuzz {target} --first {number} --cases 1")
        raise
