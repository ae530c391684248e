"""When a client gives up on a call, Tapeline names a slow connection, and blames nothing else."""

import socket
import threading

import pytest

from support.command import printed

GIVE_UP = """
import ssl
def give_up(client, path):
    try:
        client.open(path)
    except TimeoutError:
        show("timed out")
    client.connection.close()
"""


@pytest.fixture
def hanging(mock):
    """It never answers `/hang`."""
    over = threading.Event()
    mock.handler = lambda request, reply: over.wait(60) if request.path == "/hang" else reply.json("hi")
    yield
    over.set()


def with_short_waits(tapeline):
    return tapeline.patched("""
        from tapeline._record.mitm import preflight, slow_connections
        preflight._LONGEST_WAIT, slow_connections._VERY_SLOW = 0, 0.5
    """)


def test_a_server_that_is_slow_to_connect_is_named_with_the_remedy(tapeline):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        command = tapeline.script(GIVE_UP + f'give_up(Client("https://localhost:{port}", timeout=3), "/")')
        done = tapeline.record(command, env=with_short_waits(tapeline))
    assert printed(done.stdout) == ["timed out"]
    assert f"still connecting to localhost on port {port} after 0.5 s" in done.stderr
    assert f"gave up on a call to localhost on port {port}, which was slow to connect" in done.stderr


def test_a_server_that_is_only_slow_to_answer_is_not_called_slow_to_connect(tapeline, hanging):
    calls = """
(client := Client()).open("/").read()
client.connection.sock.settimeout(1)
give_up(client, "/hang")
"""
    done = tapeline.record(tapeline.script(GIVE_UP + calls))
    assert (printed(done.stdout), "slow to connect" in done.stderr) == (["timed out"], False)


@pytest.mark.parametrize("times", [1, 2])
def test_only_the_next_broken_handshake_is_put_down_to_giving_up(tapeline, mock, hanging, times):
    """Node 24 makes one after each call that times out."""
    calls = f"""
(client := Client()).open("/").read()
client.connection.sock.settimeout(1)
give_up(client, "/hang")
import httpx
for _ in range({times}):
    try:
        httpx.get("{mock.url}", verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    except httpx.ConnectError:
        show("refused")
"""
    command = tapeline.script(GIVE_UP + calls)
    for done in (tapeline.record(command), tapeline.replay(command)):
        assert printed(done.stdout) == ["timed out", *["refused"] * times]
        assert ("does not trust" in done.stderr) == (times == 2)


def test_a_call_that_closes_its_connection_excuses_no_broken_handshake(tapeline, mock):
    command = tapeline.script(f"""
        import httpx, ssl
        httpx.get("{mock.url}", headers={{"Connection": "close"}})
        try:
            httpx.get("{mock.url}", verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        except httpx.ConnectError:
            show("refused")
    """)
    for done in (tapeline.record(command), tapeline.replay(command)):
        assert (printed(done.stdout), "does not trust" in done.stderr) == (["refused"], True)
