"""Two clients that read none of the variables for roots."""

import subprocess

import pytest

from support.command import AGENTS
from support.server import Server
from support.tools import tool


@pytest.fixture(autouse=True)
def _hello(mock):
    mock.handler = lambda _, reply: reply.send(b"hello")


def test_wget_trusts_us_and_keeps_the_user_s_startup_file(tapeline, mock):
    (tapeline.folder / ".wgetrc").write_text("user_agent = own\nca_certificate = mock-ca.pem")
    assert tapeline.round_trip([tool("wget"), "-qO-", "https://api.example.test/"]) == "hello"
    assert [request.headers["user-agent"] for request in mock.requests] == ["own"]


def test_java_goes_through_us_even_to_loopback_and_keeps_the_user_s_options(tapeline, mock):
    (spaced := tapeline.folder / "a folder").mkdir()
    tapeline.env |= {
        "JAVA_TOOL_OPTIONS": "-Down=kept -Djavax.net.ssl.trustStorePassword=x",
        "TMPDIR": str(spaced),
    }
    command = [tool("java"), "-XX:TieredStopAtLevel=1", AGENTS / "Fetch.java", mock.url]
    assert tapeline.round_trip(command) == "kept\nhello\n"
    assert len(tapeline.steps()) == 1


def test_a_connection_to_us_through_an_ipv6_socket_is_not_around_us(tapeline):
    done = tapeline.record("""
        import socket, time
        port = int(os.environ['https_proxy'].rpartition(':')[2])
        with socket.create_connection(('::ffff:127.0.0.1', port)):
            fetch('/')
            time.sleep(0.2)
    """)
    assert "around the proxy" not in done.stderr


def test_env_serves_both_and_does_not_grow_when_it_is_run_again(tapeline):
    with Server(tapeline, "record") as server:
        variables = server.variables()
        startup = (tapeline.store / "record-roots.pem.wgetrc").read_text()
        command = [tool("wget"), "-qO-", "https://api.example.test/"]
        assert subprocess.run(command, env=variables, capture_output=True).stdout == b"hello"
        tapeline.env = variables
        assert server.variables() == variables
    assert f"-Dhttps.proxyPort={server.address.rpartition(':')[2]} " in variables["JAVA_TOOL_OPTIONS"]
    assert (tapeline.store / "record-roots.pem.wgetrc").read_text() == startup


def test_a_client_that_leaves_after_the_handshake_is_named_and_nothing_else_is_blamed(tapeline):
    program = tapeline.script("""
        import http.client
        connection = http.client.HTTPSConnection(os.environ['https_proxy'].removeprefix('http://'))
        connection.set_tunnel('api.example.test')
        connection.connect()
        connection.sock.shutdown(1)
        while connection.sock.recv(100):
            pass
    """)
    tapeline.record("fetch('/')", "--name", "trusting")
    for done in (tapeline.record(program), tapeline.replay(program, run="trusting", code=65)):
        assert "for api.example.test, or left right after it, so it probably does not trust" in done.stderr
        assert "ignores HTTPS_PROXY" not in done.stderr
