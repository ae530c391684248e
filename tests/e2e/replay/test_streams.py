"""Bytes, chunk boundaries, framing and endings, in both modes."""

import gzip
import hashlib
import threading
import zlib

import brotli
import pytest

from support.command import printed
from support.mock import closed_port
from support.providers import chat_events, converse_frames

SHOW_CHUNKS = "show(list(Client().open('/').chunks()))"


def as_text(chunks):
    return [data.decode("latin-1") for data in chunks]


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/x-ndjson", None])
def test_a_chunk_is_forwarded_before_the_next_exists(tapeline, mock, content_type):
    heard = threading.Event()

    @mock
    def _(request, reply):
        if request.path == "/heard":
            heard.set()
            return reply.send()
        reply.start(content_type)
        reply.chunk(b"one\n\n")
        assert heard.wait(60)
        reply.chunk(b"two\n\n")
        return reply.end()

    output = tapeline.round_trip("""
        chunks = Client().open('/').chunks()
        show(next(chunks))
        fetch('/heard')
        show(list(chunks))
    """)
    assert printed(output) == ["one\n\n", ["two\n\n"]]


def test_chunks_cut_inside_a_character_keep_their_boundaries(tapeline, mock):
    text = 'data: {"text": "caf\u00e9 \U0001f600"}\n\n'
    chunks = [text.encode()[start:end] for start, end in [(0, 9), (9, 20), (20, 24), (24, 99)]]
    mock.handler = lambda _, reply: reply.stream(chunks)

    assert printed(tapeline.round_trip(SHOW_CHUNKS)) == [as_text(chunks)]
    assert text.strip() in tapeline("show", "last", 1).stdout


def test_gzip_flushed_at_each_event_replays_event_by_event(tapeline, mock):
    events, packer = chat_events(["a", "b"]), zlib.compressobj(wbits=31)
    chunks = [packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) for event in events] + [packer.flush()]
    mock.handler = lambda _, reply: reply.stream(chunks, headers={"Content-Encoding": "gzip"})
    program = "show(list(Client().open('/', headers={'Accept-Encoding': 'gzip'}).chunks()))"

    assert printed(tapeline.record(program).stdout) == [as_text(chunks)]
    (replayed,) = printed(tapeline.replay(program).stdout)

    unpacker = zlib.decompressobj(31)
    assert [unpacker.decompress(data.encode("latin-1")) for data in replayed] == [*events, b""]
    assert unpacker.eof


def test_an_aws_event_stream_replays_frame_by_frame(tapeline, mock):
    frames = converse_frames(["a", "b"])
    mock.handler = lambda _, reply: reply.stream(frames, "application/vnd.amazon.eventstream")
    assert printed(tapeline.round_trip(SHOW_CHUNKS)) == [as_text(frames)]


def test_a_client_that_leaves_early_closes_upstream_and_replays_cleanly(tapeline, mock):
    closed = threading.Semaphore(0)

    @mock
    def _(request, reply):
        if request.path == "/closed":
            return reply.json(closed.acquire(timeout=60))
        if request.path == "/stream":
            reply.start()
            reply.chunk(b"data: 1\n\n")
            reply.chunk(b"data: 2\n\n")
        return reply.wait_for_hang_up() and closed.release()

    output = tapeline.round_trip("""
        client = Client().open('/stream')
        chunks = client.chunks()
        show(next(chunks), next(chunks))
        client.close()
        show(fetch('/closed'))
        client = Client().send('/silent')
        client.connection.sock.settimeout(1)
        try:
            client.open()
        except TimeoutError:
            client.close()
        show(fetch('/closed'))
    """)

    assert printed(output) == [["data: 1\n\n", "data: 2\n\n"], [200, "true"], [200, "true"]]
    stream, _, silent, _ = tapeline.steps()
    assert (stream["ending"], stream["chunks"], silent["ending"], silent["status"]) == (
        "left",
        2,
        "left",
        None,
    )


def test_leaving_after_the_final_event_is_a_complete_call(tapeline, mock):
    @mock
    def _(request, reply):
        reply.start()
        reply.chunk(b"".join(chat_events(["a"])))
        reply.wait_for_hang_up()

    tapeline.record("next(Client().open('/').chunks())")

    assert tapeline.steps()[0]["ending"] == "complete"
    assert "[DONE]" in tapeline.replay("show(fetch('/'))").stdout


@pytest.mark.parametrize("framing", [{"Transfer-Encoding": "chunked"}, {"Content-Length": 100}, {}], ids=str)
def test_a_reset_in_the_body_is_a_failure_in_both_modes(tapeline, mock, framing):
    heard = threading.Event()

    @mock
    def _(request, reply):
        if request.path == "/heard":
            heard.set()
            return reply.send()
        reply.head(200, framing)
        for data in (b"one", b"two"):
            (reply.chunk if "Transfer-Encoding" in framing else reply.raw)(data)
        heard.wait(60)
        return reply.reset()

    output = tapeline.round_trip("""
        client = Client(PLAIN_URL).open('/')
        show(client.response.read(6))
        fetch('/heard')
        try:
            show(client.read())
        except Exception:
            show('failed')
    """)

    assert printed(output) == ["onetwo", "failed"]
    assert tapeline.steps()[0]["ending"] == "reset"


def test_a_closed_port_is_a_failure_in_both_modes(tapeline):
    with closed_port() as held:
        output = tapeline.round_trip(f"""
            for scheme in ('http', 'https'):
                try:
                    show(fetch('/', base=scheme + '://127.0.0.1:{held.getsockname()[1]}'))
                except OSError:
                    show('failed')
        """)
    assert printed(output) == ["failed", "failed"]
    assert [step["ending"] for step in tapeline.steps()] == ["failed", "failed"]


def test_a_model_that_is_silent_for_an_hour_is_not_cut_off(tapeline, mock):
    """The recorder's clocks run 2,000 times too fast here, so two seconds are over an hour to it."""
    hurried = tapeline.patched("""
        import selectors, time
        now, tick, select = time.time, time.monotonic, selectors.DefaultSelector.select
        began = tick()
        time.time = lambda: now() + 1999 * (tick() - began)
        time.monotonic = lambda: 2000 * tick()
        selectors.DefaultSelector.select = lambda self, wait=None: select(self, wait and wait / 2000)
    """)
    mock.handler = lambda _, reply: reply.wait_for_hang_up(2) or reply.json("at last")

    recorded = tapeline.record("show(fetch('/'))", env=hurried)

    assert printed(recorded.stdout) == [[200, '"at last"']]
    step = tapeline.steps()[0]
    assert step["delivered"] - step["started"] > 3600


def test_a_client_gets_a_coding_that_it_accepts(tapeline, mock):
    mock.handler = lambda _, reply: reply.send(brotli.compress(b"hello"), headers={"Content-Encoding": "br"})
    program = tapeline.script("""
        client = Client().open('/', headers={'Accept-Encoding': sys.argv[1]})
        show(client.response.getheader('Content-Encoding'), client.read())
    """)
    tapeline.record([*program, "br"])

    for offer, coding, decode in [
        ("br", "br", brotli.decompress),
        ("gzip", "gzip", gzip.decompress),
        ("identity", None, bytes),
    ]:
        ((given, body),) = printed(tapeline.replay([*program, offer]).stdout)
        assert (given, decode(body.encode("latin-1"))) == (coding, b"hello")


def test_an_encoded_body_with_a_checksum_keeps_its_wire_bytes(tapeline, mock):
    wire = gzip.compress(b"hello" * 100, 9, mtime=1234)
    headers = {"Content-Encoding": "gzip", "ETag": f'"{hashlib.md5(wire).hexdigest()}"'}
    mock.handler = lambda _, reply: reply.send(wire, headers=headers)
    output = tapeline.round_trip("show(Client().open('/', headers={'Accept-Encoding': 'gzip'}).read())")
    assert printed(output) == as_text([wire])


def test_responses_with_no_body_share_a_connection(tapeline, mock):
    @mock
    def _(request, reply):
        if request.method == "HEAD":
            reply.head(200, {"Content-Length": 5})
        elif request.path == "/200":
            reply.send(b"hello")
        else:
            reply.head(int(request.path[1:]), {"Content-Length": 5} if request.path == "/304" else {})

    output = tapeline.round_trip("""
        client = Client()
        for method, path in [('HEAD', '/200'), ('GET', '/204'), ('GET', '/304'), ('GET', '/200')]:
            response = client.open(path, method=method).response
            show(response.status, response.getheader('Content-Length'), client.read(), response.will_close)
    """)

    assert printed(output) == [
        [200, "5", "", False],
        [204, None, "", False],
        [304, "5", "", False],
        [200, "5", "hello", False],
    ]
    assert mock.connections == 1


def test_headers_keep_their_order_case_and_repeats(tapeline, mock):
    headers = [
        ["X-b", "1"],
        ["set-COOKIE", "a=secret1; Path=/"],
        ["Set-Cookie", "b=secret2"],
        ["x-B", "\xe9"],
    ]
    mock.handler = lambda _, reply: reply.send(b"", 201, headers)
    program = "response = Client().open('/').response; show(response.reason, response.getheaders()[:4])"

    assert printed(tapeline.record(program).stdout) == [["Created", headers]]
    headers[1][1], headers[2][1] = "a=tapeline-credential-1; Path=/", "b=tapeline-credential-2"
    assert printed(tapeline.replay(program).stdout) == [["Created", headers]]


def test_expect_continue_and_a_redirect_chain(tapeline, mock):
    @mock
    def _(request, reply):
        hop = int(request.path[1:])
        reply.send(request.body if hop == 3 else b"", 200 if hop == 3 else 307, {"Location": f"/{hop + 1}"})

    flags = ["-sSL", "-H", "Expect: 100-continue", "--expect100-timeout", "600", "-d", "payload"]
    assert tapeline.round_trip(["curl", *flags, f"{mock.url}/1"]) == "payload"
    assert [step["status"] for step in tapeline.steps()] == [307, 307, 200]


def test_a_body_that_ends_with_its_connection(tapeline, mock):
    @mock
    def _(request, reply):
        reply.raw(b"HTTP/1.0 200 OK\r\n\r\nall of it")
        reply.close()

    assert printed(tapeline.round_trip("show(fetch('/'))")) == [[200, "all of it"]]


def test_plain_http_inside_a_tunnel(tapeline, mock):
    assert tapeline.round_trip(["curl", "-sS", "--proxytunnel", f"{mock.plain_url}/a"]) == '{"path": "/a"}'
    assert tapeline.replay(["curl", "-sS", f"{mock.plain_url}/a"]).stdout == '{"path": "/a"}'


def test_large_bodies_both_ways(tapeline, mock):
    mock.handler = lambda request, reply: reply.send(request.body[::-1])
    output = tapeline.round_trip("""
        import random
        body = random.Random(1).randbytes(18 * 2**20)
        show(Client().open('/', body).read() == body[::-1])
    """)
    assert printed(output) == [True]
    tapeline("verify")


def test_a_body_that_the_client_leaves_unread_holds_up_no_other(tapeline, mock):
    mock.handler = lambda request, reply: reply.send(b"x" * (20 * 2**20 if request.path == "/big" else 1))
    tapeline.record("fetch('/big'); fetch('/small')")
    replayed = tapeline.replay("big = Client().open('/big'); show(fetch('/small'), len(big.read()))")
    assert printed(replayed.stdout) == [[[200, "x"], 20 * 2**20]]


def test_interim_responses_and_trailers_do_not_cost_the_answer(tapeline, mock):
    @mock
    def _(request, reply):
        reply.raw(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n")
        reply.start(headers={"Trailer": "X-Sum", "X Odd": "1"})
        reply.chunk(b"hello")
        reply.raw(b"0\r\nX-Sum: 1\r\n\r\n")

    assert tapeline.round_trip(["curl", "-sS", mock.url]) == "hello"


def test_a_range_of_an_encoded_body_is_kept_as_it_came(tapeline, mock):
    part = gzip.compress(bytes(range(256)), mtime=0)[:100]
    headers = {"Content-Encoding": "gzip", "Content-Range": "bytes 0-99/279"}
    mock.handler = lambda _, reply: reply.send(part, 206, headers)
    assert printed(tapeline.round_trip("show(Client().open('/').read())")) == as_text([part])


def test_a_malformed_response_is_reported_without_its_bytes(tapeline, mock):
    mock.handler = lambda _, reply: reply.raw(b"HTTP/1.1 200 OK\r\nSet-Cookie sid=MARK\r\n\r\n")
    said = tapeline.record(["curl", "-s", mock.url], code=None).stderr
    assert "did not speak valid HTTP" in said
    assert "MARK" not in said + tapeline("export", "last", "-o", "-").stdout


@pytest.mark.parametrize("ends", [True, False])
def test_chunks_that_come_in_one_read_keep_their_boundaries(tapeline, mock, ends):
    chunks = [b"data: %d\n\n" % number * (1 + number % 3) for number in range(50)]

    @mock
    def _(_, reply):
        reply.start()
        reply.raw(b"".join(b"%x\r\n%b\r\n" % (len(one), one) for one in chunks) + b"0\r\n\r\n" * ends)
        reply.close()

    program = """
        chunks = Client().open("/").chunks()
        show([next(chunks) for _ in range(50)])
    """
    assert printed(tapeline.round_trip(program)) == [as_text(chunks)]


def test_requests_may_be_pipelined_and_cut_anywhere(tapeline, mock):
    mock.handler = lambda request, reply: reply.send(b"<%b>" % request.body)
    program = """
        import re
        from itertools import pairwise
        client = Client().open("/")
        client.read()
        head = b"POST / HTTP/1.1\\r\\nHost: localhost\\r\\nContent-Length: %d\\r\\n\\r\\n"
        sock, pipelines = client.connection.sock, "PIPELINE" in os.environ
        for cuts in [], [10], [57], [57, 58], [70]:
            bodies = [b"%d:%b" % (sum(cuts), word) for word in (b"one", b"three", b"x" * 12)]
            requests, heard = [head % len(body) + body for body in bodies], b""
            for count, data in [(3, b"".join(requests))] if pipelines else enumerate(requests, 1):
                for start, end in pairwise([0, *cuts, None]):
                    sock.sendall(data[start:end])
                    time.sleep(0.01)
                while heard.count(b">") < count:
                    heard += sock.recv(999)
            show(re.findall(rb"<(.*?)>", heard) == bodies)
    """
    assert printed(tapeline.record(program).stdout) == [True] * 5
    for env in ({}, {"PIPELINE": "1"}):
        assert printed(tapeline.replay(program, env=env).stdout) == [True] * 5
