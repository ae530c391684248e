"""Input past each limit, and clients that misbehave. Tapeline runs under a cap on its memory."""

import gzip
import resource
import socket
import ssl
import zlib
from contextlib import ExitStack, suppress
from functools import cache, partial

import brotli
import pytest
import zstandard

from support.command import printed
from support.server import Server, eventually, exchange, stored
from tapeline_store._limits import MAX_BODY, MAX_FILE, MAX_HEAD

MIB = bytes(2**20)
#: Less than one body at the limit. Threads' stacks count too.
CAPPED = {"preexec_fn": partial(resource.setrlimit, resource.RLIMIT_DATA, (400 * 2**20,) * 2)}
UPLOAD = """
    size = int(sys.argv[1])
    client = Client(PLAIN_URL)
    length = {"Content-Length": size} if sys.argv[2:] else {}
    client.connection.request("PUT", PLAIN_URL + "/big", (bytes(2**20) for _ in range(size >> 20)), length)
    show(client.open().response.status, client.read())
    show(fetch("/after"))
"""


@cache
def bomb(coding):
    parts = [MIB] * (MAX_BODY // len(MIB) + 1)
    if coding == "gzip":
        return gzip.compress(MIB) * len(parts)
    stream = brotli.Compressor(quality=2) if coding == "br" else zstandard.ZstdCompressor(1).compressobj()
    feed, finish = (stream.process, stream.finish) if coding == "br" else (stream.compress, stream.flush)
    return b"".join([*map(feed, parts), finish()])


def echo_size(request, reply):
    reply.json(len(request.body))
    request.body = b""


def test_a_body_over_the_limit_is_forwarded_and_not_kept_and_replay_refuses_it(tapeline, mock):
    mock.handler, size = echo_size, MAX_BODY + 2**20
    command = [*tapeline.script(UPLOAD), size, "declared"]
    recorded = tapeline.record(command, code=125, **CAPPED)
    assert printed(recorded.stdout) == [[200, str(size)], [200, "0"]]
    assert "a body over the limit of 512 MiB. It is sent, and not kept" in recorded.stderr
    assert "was not kept" in tapeline("show", "last", 1, "--raw").stdout
    replayed = tapeline.replay(command, code=65, **CAPPED)
    status, body = printed(replayed.stdout)[0]
    assert status == 400
    assert "its body is over the limit of 512 MiB" in body


def test_a_chunked_body_is_held_only_up_to_the_limit(tapeline, mock):
    mock.handler, size = echo_size, MAX_BODY + 200 * 2**20
    capped = {"preexec_fn": partial(resource.setrlimit, resource.RLIMIT_DATA, (size + 50 * 2**20,) * 2)}
    command = [*tapeline.script(UPLOAD), size]
    assert printed(tapeline.record(command, code=125, **capped).stdout)[0] == [200, str(size)]
    assert "over the limit of 512 MiB" in tapeline.replay(command, code=65, **capped).stderr


def test_a_recorder_that_refuses_what_it_cannot_keep_refuses_a_body_over_the_limit(tapeline, mock):
    with Server(tapeline, "record", "--on-store-failure", "refuse", **CAPPED) as server:
        connection = server.connect()
        connection.request("PUT", "/big", MIB, {"Content-Length": MAX_BODY + 1})
        response = connection.getresponse()
        assert (response.status, b"over the limit of 512 MiB" in response.read()) == (400, True)
        assert server.fetch("/after", run="next")[0] == 200
    assert [request.path for request in mock.requests] == ["/after"]


def test_bombs_and_bottomless_json_are_forwarded_and_replayed_by_their_bytes(tapeline, mock):
    bodies = {coding: bomb(coding) for coding in ("gzip", "br", "zstd")}
    bodies["identity"] = b'[{"a":' * 50_000 + b'{"password": "hunter2-Zx81kq"}'
    for coding, body in bodies.items():
        (tapeline.folder / coding).write_bytes(body)
    mock.handler = lambda request, reply: (
        reply.send(bodies["zstd"], headers={"Content-Encoding": "zstd"})
        if request.path == "/back"
        else reply.json(len(request.body))
    )
    # The answer must come in one read, or it counts as a stream and is decoded up to the limit. TLS would
    # cut it into two records.
    command = tapeline.script(f"""
        for coding in {list(bodies)}:
            show(fetch("/", open(coding, "rb").read(), headers={{"Content-Encoding": coding}})[1])
        show(str(len(Client(PLAIN_URL).open("/back").read())))
    """)
    recorded = tapeline.record(command, "--tape", "run.tape", **CAPPED).stdout
    assert printed(recorded) == [str(len(body)) for body in (*bodies.values(), bodies["zstd"])]
    assert "hunter2" not in (tapeline.folder / "run.tape").read_text()
    assert '[{"a":' in tapeline("show", "last", tapeline.steps()[3]["seq"]).stdout
    assert tapeline.replay(command, **CAPPED).stdout == recorded


def test_a_response_that_swells_without_end_is_forwarded_whole_and_kept_in_part(tapeline, mock):
    stream = zlib.compressobj(wbits=31)
    chunks = [stream.compress(b"begun") + stream.flush(), bomb("gzip"), bomb("gzip")]
    mock.handler = lambda _, reply: reply.stream(chunks, "application/x-tar", {"Content-Encoding": "gzip"})
    recorded = tapeline.record("show(len(Client().open('/').read()))")
    assert printed(recorded.stdout) == [sum(map(len, chunks))]
    [step] = tapeline.steps()
    assert (step["ending"], "over the limit of 512 MiB" in step["detail"]) == ("reset", True)


def test_headers_are_taken_up_to_the_limit_and_refused_past_it(tapeline, mock):
    mock.handler = lambda request, reply: (
        reply.raw(b"HTTP/1.1 200 OK\r\nX: " + b"x" * 2 * MAX_HEAD)
        if request.path == "/long"
        else reply.json(1)
    )
    command = tapeline.script(f"""
        show(fetch("/", headers={{"X-Long": "x" * {MAX_HEAD // 2}}}))
        for path, headers in ("/long", {{}}), ("/", {{"X-Long": "x" * {MAX_HEAD + 2**19}}}):
            try:
                show(fetch(path, headers=headers))
            except OSError:
                show("cut")
    """)
    recorded, replayed = tapeline.record(command), tapeline.replay(command, code=65)
    assert "did not speak valid HTTP: Cannot parse HTTP: its headers are over the limit" in recorded.stderr
    assert "a request was refused: its headers are over the limit" in recorded.stderr
    for first, second, (status, body) in map(printed, (recorded.stdout, replayed.stdout)):
        assert (first, second, status) == ([200, "1"], "cut", 400)
        assert "headers are over the limit of 1 MiB" in body


@pytest.mark.parametrize("name", ["huge.tape", "huge.har", "huge.yaml.gz"])
def test_a_file_over_the_limit_is_refused_unread(tapeline, name):
    with (tapeline.folder / name).open("wb") as file:
        if name.endswith(".gz"):
            file.write(gzip.compress(MIB) * (MAX_FILE // len(MIB) + 1))
        else:
            file.truncate(MAX_FILE + 1)
    assert "over the limit of 1 GiB" in tapeline("import", name, code=2, **CAPPED).stderr


def misbehave(stack, server, mock):
    """Leaves a connection open in each state that a slow, half-open or malformed client can be in."""
    target = f"{mock.plain_url}/rude".encode()
    head = b"POST %b HTTP/1.1\r\nHost: x\r\nX-Tapeline-Run: rude\r\n" % target
    tunnel = b"CONNECT localhost:%d HTTP/1.1\r\nHost: x\r\n\r\n" % mock.port
    openings = [
        b"",
        head[:9],
        head,
        head + b"Content-Length: 100\r\n\r\nhalf",
        head + b"Content-Length: -1\r\n\r\n",
        head + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        head + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        head + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n",
        head + b"No colon\r\n\r\n",
        b"GET http://[/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET http://127.0.0.1:99999/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET /tapeline/stdio/ HTTP/1.1\r\n\r\n",
        b"CONNECT : HTTP/1.1\r\nHost: x\r\n\r\n",
        bytes(range(256)) + b"\r\n\r\n",
        tunnel,
        tunnel + b"\x16\x03\x01\x02\x00\x01",
        tunnel + b"\x16\x03\x01\x00\x05hello",
        tunnel + b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 40,
    ]
    host, port = server.address.split(":")
    for opening in openings:
        for half_open in (False, True):
            client = stack.enter_context(socket.create_connection((host, port)))
            with suppress(OSError):
                client.sendall(opening)
                if half_open:
                    client.shutdown(socket.SHUT_WR)
    distrusting = stack.enter_context(socket.create_connection((host, port)))
    distrusting.sendall(tunnel)
    distrusting.recv(1000)
    with pytest.raises(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(distrusting, server_hostname="localhost")
    # One that asks for much and reads nothing.
    stack.callback((deaf := server.connect()).close)
    deaf.request("GET", "/much", headers={"X-Tapeline-Run": "deaf"})


def test_slow_half_open_and_malformed_clients_do_not_disturb_another(tapeline, mock):
    mock.handler = lambda request, reply: (
        reply.stream([MIB] * 30, "application/x-tar") if request.path == "/much" else reply.json(request.path)
    )
    tapeline.settings("[serve]\ndrain = 0.2")
    for mode in (["record"], ["replay", "good", "deaf"]):
        with Server(tapeline, *mode, **CAPPED) as server, ExitStack() as stack:
            stack.callback((good := server.connect()).close)
            assert exchange(good, "/before", headers={"X-Tapeline-Run": "good"}) == (200, '"/before"')
            misbehave(stack, server, mock)
            eventually(lambda: any(request.path == "/much" for request in mock.requests))
            assert exchange(good, "/during", headers={"X-Tapeline-Run": "good"}) == (200, '"/during"')
            assert server.fetch("/anew", run="good") == (200, '"/anew"')
            if mode[1:]:
                assert server.ask("/verdict?client=good").json()["clients"]["good"]["verdict"] == "clean"
            else:
                assert server.metric("record_failures_total") == 0
    runs = {info.name: (info.state, paths) for info, paths in stored(tapeline.store)}
    assert runs["good"] == ("closed", ["before", "during", "anew"])
