"""A call that works directly gives the same when it is recorded, and again when it is replayed."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from support.command import AGENTS, agent, printed
from support.odd_server import AMBIGUOUS, ANSWERS, CHUNKS, OddServer, tls_context
from support.server import Server
from support.tools import tool

HELLO = [200, "hello"]
#: More than the sockets on the way can hold.
LARGE = 12 * 2**20


@pytest.fixture
def servers(tapeline):
    """Plain and TLS on IPv4, and then on IPv6. There is no parent proxy."""
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        del tapeline.env[name]
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        tapeline.env[name] = tapeline.env["SSL_CERT_FILE"]
    with ExitStack() as stack:
        yield [
            stack.enter_context(OddServer(host, tls))
            for host in ("127.0.0.1", "::1")
            for tls in (None, tls_context())
        ]


def calls(tapeline, client, exchanges):
    (tapeline.folder / "calls.json").write_text(json.dumps(list(exchanges)))
    if client == "node":
        return [tool("node"), AGENTS / "exchanges.cjs", "calls.json"]
    return agent("exchanges", client, "calls.json")


def run(tapeline, command, env=None):
    env = env or tapeline.env
    return subprocess.run(command, cwd=tapeline.folder, env=env, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("client", ["curl", "requests", "httpx", "node"])
def test_odd_exchanges_are_the_same_directly_recorded_and_replayed(tapeline, servers, client, request):
    # Clients differ on whether they take these. Through Tapeline all do.
    strict = ("length-twice", "length-joined", "chunked-twice")
    expected = {}
    for base in (server.url for server in servers[:2]):
        expected |= {(f"{base}/{name}", 0): HELLO for name in ANSWERS}
        expected[f"{base}/echo?a=%2F&a=%C3%A9&empty=", 3] = [200, "xxx"]
        expected |= {(f"{base}/early/{status}/drains", 2000): [status, "hello"] for status in (403, 413, 503)}
    expected |= {(f"{server.url}/plain", 0): HELLO for server in servers[2:]}
    command, flags = calls(tapeline, client, expected), ()
    if client == "node":  # before 22.21 it ignores the proxy
        request.getfixturevalue("sealable")
        flags = ("--transparent",)

    def outcomes(done):
        return dict(zip(expected, printed(done.stdout), strict=True))

    direct = outcomes(run(tapeline, command))
    refused = {call for call in expected if direct[call] == "failed" and call[0].endswith(strict)}
    assert direct == {**expected, **dict.fromkeys(refused, "failed")}
    assert outcomes(tapeline.record(command, *flags)) == expected
    assert [step["ending"] for step in tapeline.steps()] == ["complete"] * len(expected)
    asked = [len(server.heads) for server in servers]
    assert outcomes(tapeline.replay(command)) == expected
    assert [len(server.heads) for server in servers] == asked


def test_an_answer_that_comes_during_an_upload_is_kept_and_the_next_call_goes_through(tapeline, servers):
    """There is no direct run, since whether a client sees such an answer is then a race."""
    expected = {}
    for base in (server.url for server in servers[:2]):
        for status, then in ((413, "closes"), (200, "closes"), (401, "stalls"), (202, "drains")):
            expected[f"{base}/early/{status}/{then}", LARGE] = [status, "hello"]
            expected[f"{base}/plain?after={status}", 0] = HELLO
    output = tapeline.round_trip(calls(tapeline, "requests", expected))
    assert printed(output) == list(expected.values())
    assert {step["ending"] for step in tapeline.steps()} == {"complete"}


def test_a_server_that_hangs_up_on_an_upload_is_named(tapeline, servers):
    done = tapeline.record(calls(tapeline, "requests", [(f"{servers[1].url}/early/413/vanishes", LARGE)]))
    assert (printed(done.stdout), "localhost hung up on a large upload" in done.stderr) == (["failed"], True)


@pytest.mark.parametrize("server", [0, 1])
def test_a_target_with_raw_accents_is_played_and_another_is_not(tapeline, servers, server):
    def curl(word):
        base = servers[server].url
        return ["curl", "-s", f"{base}/plain?q={word}", f"{base}/plain/{word}"]

    assert tapeline.round_trip(curl("caf\u00e9")) == "hellohello"
    assert "hello" not in tapeline.replay(curl("caf\u00e8"), code=65).stdout


def test_an_early_answer_is_kept_that_comes_while_a_body_too_large_to_keep_is_passed_on(tapeline, servers):
    small = tapeline.patched("import tapeline_store._limits as limits; limits.MAX_BODY = 2**20")
    exchanges = [(f"{servers[0].url}/early/413/{then}", LARGE) for then in ("closes", "stalls")]
    done = tapeline.record(calls(tapeline, "requests", exchanges), env=small, code=125)
    assert printed(done.stdout) == [[413, "hello"]] * 2


def test_an_answer_whose_lengths_differ_is_refused_and_its_server_named(tapeline, servers):
    command = calls(tapeline, "curl", [(f"{servers[0].url}/{name}", 0) for name in AMBIGUOUS])
    done = tapeline.record(command)
    assert printed(done.stdout) == printed(tapeline.replay(command).stdout) == ["failed"] * len(AMBIGUOUS)
    assert "localhost did not speak valid HTTP" in done.stderr


SEND = """
    import http.client, socket
    from urllib.parse import urlsplit
    proxy = urlsplit(os.environ['http_proxy'])
    for framing, body in {requests!r}:
        with socket.create_connection((proxy.hostname, proxy.port)) as sock:
            lines = ['POST {url}/echo HTTP/1.1', 'Host: localhost', framing, '', '']
            sock.sendall('\\r\\n'.join(lines).encode() + body)
            response = http.client.HTTPResponse(sock)
            response.begin()
            show([response.status, response.read().decode()])
"""


def test_a_request_may_repeat_its_framing_but_not_contradict_it(tapeline, servers):
    server = servers[0]
    repeats = [
        ("Content-Length: 5\r\ncontent-length: 5", b"hello"),
        ("Content-Length: 5, 5", b"hello"),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: Chunked", CHUNKS),
        ("Transfer-Encoding: chunked, chunked", CHUNKS),
    ]
    conflicts = [
        ("Content-Length: 5\r\nContent-Length: 4", b""),
        ("Content-Length: 5, 4", b""),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: identity", b""),
    ]
    program = tapeline.script(SEND.format(requests=repeats + conflicts, url=server.url))
    for done in (tapeline.record(program), tapeline.replay(program, code=65)):
        answers = printed(done.stdout)
        assert answers[:4] == [HELLO] * 4
        assert [status for status, _ in answers[4:]] == [400] * 3
    once = [["content-length: 5"]] * 2 + [["transfer-encoding: chunked"]] * 2
    assert [head[2:] for head in server.heads] == once


def test_serve_records_and_replays_the_same_odd_exchanges(tapeline, servers):
    expected = {(f"{servers[1].url}/{name}", 0): HELLO for name in ANSWERS}
    expected |= {(f"{server.url}/plain", 0): HELLO for server in servers[2:]}
    expected[f"{servers[1].url}/early/413/closes", LARGE] = [413, "hello"]
    command = calls(tapeline, "httpx", expected)
    for mode in (["record"], ["replay", "odd"]):
        with Server(tapeline, *mode) as server:
            done = run(tapeline, command, server.variables("--run", "odd"))
        assert printed(done.stdout) == list(expected.values())
