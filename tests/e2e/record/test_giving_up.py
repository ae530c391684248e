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
#: On a connection that is open already, however slow this machine is.
ON_A_SLOW_ANSWER = """
(client := Client()).open("/").read()
client.connection.sock.settimeout(1)
give_up(client, "/hang")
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
    done = tapeline.record(tapeline.script(GIVE_UP + ON_A_SLOW_ANSWER))
    assert (printed(done.stdout), "slow to connect" in done.stderr) == (["timed out"], False)


BREAK_OFF = """
import socket
from urllib.parse import urlsplit
def break_off(port, alerts):
    proxy, incoming, outgoing = urlsplit(os.environ["HTTPS_PROXY"]), ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(incoming, outgoing, server_hostname="localhost")
    with socket.create_connection((proxy.hostname, proxy.port)) as plain:
        plain.sendall(b"CONNECT localhost:%d HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n" % port)
        plain.recv(999)
        while True:
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                plain.sendall(outgoing.read())
                incoming.write(plain.recv(2**16))
            except ssl.SSLCertVerificationError:
                break
        plain.sendall(outgoing.read() * alerts)
        plain.shutdown(socket.SHUT_WR)
        while plain.recv(999):
            pass
"""
FIRST_CALLS = {
    "given up": ON_A_SLOW_ANSWER,
    "answered": 'fetch("/", headers={"Connection": "close"})\n',
}


@pytest.mark.parametrize(
    ("first", "alerts", "warns"),
    [("given up", False, False), ("given up", True, True), ("answered", False, True)],
)
def test_only_a_hang_up_after_giving_up_is_not_called_distrust(tapeline, mock, hanging, first, alerts, warns):
    """Node 24 hangs up in a new handshake after each call that times out."""
    calls = FIRST_CALLS[first] + f"break_off({mock.port}, {alerts})\n" * 2 + 'fetch("/")'
    command = tapeline.script(GIVE_UP + BREAK_OFF + calls)
    for done in (tapeline.record(command), tapeline.replay(command)):
        assert ("does not trust" in done.stderr) == warns
