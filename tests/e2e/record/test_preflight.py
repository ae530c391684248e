"""The recorder dials a server before it answers a client's handshake, and each fares as it would directly."""

import socket
import ssl
import subprocess
import threading
from datetime import UTC, datetime

import pytest
import trustme

from support import mock as mocks
from support.command import printed
from support.odd_server import OddServer, tls_context
from support.server import Server
from support.tools import tool

PYTHON = """
import httpx, requests, subprocess
def attempt(call):
    try:
        show(call())
    except (OSError, httpx.HTTPError) as error:
        show("certificate" if "CERTIFICATE_VERIFY_FAILED" in str(error) else repr(error))
def run(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    return done.stdout.strip() if done.returncode == 0 else "certificate"
url = os.environ["SERVER"] + "/plain"
node = os.environ["NODE"], "-e", "fetch(process.argv[1]).then(one => one.text()).then(console.log)", url
"""
#: Each client that verifies, and the same when it does not.
CLIENTS = {
    "requests": ("requests.get(url).text", "requests.get(url, verify=False).text"),
    "httpx": ("httpx.get(url).text", "httpx.get(url, verify=False).text"),
    "curl": ("run('curl', '-s', url)", "run('curl', '-sk', url)"),
    "no proxy": ("run('curl', '-s', '--noproxy', '*', url)", "run('curl', '-sk', '--noproxy', '*', url)"),
    "wget": ("run('wget', '-qO-', url)", "run('wget', '-qO-', '--no-check-certificate', url)"),
    "node": ("run(*node)", "run(*node, NODE_TLS_REJECT_UNAUTHORIZED='0')"),
}


def expired():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    dates = {"not_before": datetime(2020, 1, 1, tzinfo=UTC), "not_after": datetime(2021, 1, 1, tzinfo=UTC)}
    mocks.AUTHORITY.issue_cert("localhost", **dates).configure_cert(context)
    return context


FAULTS = {
    "unable to get local issuer certificate": lambda: tls_context(authority=trustme.CA()),
    "hostname mismatch": lambda: tls_context("other.test"),
    "certificate has expired": expired,
}


def program(tapeline, *calls):
    return tapeline.script(PYTHON + "".join(f"attempt(lambda: {call})\n" for call in calls))


@pytest.fixture(autouse=True)
def patient(tapeline):
    """A server's handshake is waited for, however slow this machine is."""
    tapeline.env |= {"NODE": str(tool("node")), "WAIT": "60"} | tapeline.patched("""
        import os
        from tapeline._program.settling import turns
        from tapeline._record.mitm import preflight
        preflight._LONGEST_WAIT = int(os.environ["WAIT"])
        turns._SHORTEST_HOLD = float(os.environ.get("SHORTEST", 60))
    """)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_client_fares_as_it_does_directly(tapeline, sealable, fault):
    calls = [call for strict, lax in CLIENTS.values() for call in (strict, lax, strict)]
    command = program(tapeline, *calls)
    with OddServer(tls=FAULTS[fault]()) as server:
        env = {"SERVER": server.url}
        direct = subprocess.run(
            command, cwd=tapeline.folder, env=tapeline.env | env, capture_output=True, text=True, check=True
        )
        recorded = tapeline.record(command, "--transparent", env=env)
    replayed = tapeline.replay(command, env=env)

    assert printed(direct.stdout) == ["certificate", "hello", "certificate"] * len(CLIENTS)
    assert direct.stdout == recorded.stdout == replayed.stdout
    assert len(server.heads) == 2 * len(CLIENTS)
    assert f"the certificate of localhost was not accepted ({fault})" in recorded.stderr
    assert "does not trust" not in recorded.stderr + replayed.stderr


def test_a_program_that_stops_verifying_or_starts_to_has_diverged(tapeline):
    strict, lax = (program(tapeline, call) for call in CLIENTS["requests"])
    with OddServer(tls=tls_context(authority=trustme.CA())) as server:
        env = {"SERVER": server.url}
        tapeline.record(strict, env=env)
        assert [step["method"] for step in tapeline.steps()] == ["CONNECT"]
        edited = tapeline("fork", "last", "--edit", "1", "500", "--", *strict, env=env, code=125)
        assert "step 1 is a TLS handshake that failed" in edited.stderr
        assert tapeline.replay(lax, env=env, code=None).report["verdict"] == "diverged"
        tapeline.record(program(tapeline, *CLIENTS["requests"]), env=env)
        assert tapeline.replay(lax, env=env, code=None).report["verdict"] == "diverged"


def test_a_session_from_a_trusted_server_cannot_be_resumed_past_the_certificate(tapeline):
    with OddServer(tls=tls_context()) as good, OddServer(tls=tls_context(authority=trustme.CA())) as bad:
        done = tapeline.record(f"""
            import socket, ssl
            from urllib.parse import urlsplit
            context, proxy = ssl.create_default_context(), urlsplit(os.environ["HTTPS_PROXY"])
            context.maximum_version = ssl.TLSVersion.TLSv1_2
            def get(port, session):
                plain = socket.create_connection((proxy.hostname, proxy.port))
                plain.sendall(b"CONNECT localhost:%d HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n" % port)
                plain.recv(999)
                secure = context.wrap_socket(plain, server_hostname="localhost", session=session)
                secure.sendall(b"GET /plain HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
                secure.recv(999)
                show(secure.session_reused)
                return secure.session
            session = get({good.port}, None)
            get({good.port}, session)
            try:
                get({bad.port}, session)
            except ssl.SSLCertVerificationError:
                show("refused")
        """)
    assert (printed(done.stdout), bad.heads) == ([False, True, "refused"], [])


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("authority", [mocks.AUTHORITY, trustme.CA()], ids=["trusted", "untrusted"])
def test_a_server_is_dialled_only_as_often_as_its_client_dials(tapeline, authority, version):
    """With no session tickets, the server says nothing between its handshake and its answer."""
    context, accepted = tls_context(authority=authority), []
    context.maximum_version, context.num_tickets = version, 0
    with OddServer(tls=context) as server:
        server.verify_request = lambda *_: accepted.append(1) or True
        command = program(tapeline, *[CLIENTS["requests"][1]] * 2)
        done = tapeline.record(command, env={"SERVER": server.url})
    assert (printed(done.stdout), len(accepted)) == (["hello", "hello"], 2)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_handshake_that_outlasts_the_wait_is_used_only_if_it_is_trusted(tapeline, is_trusted):
    context, accepted = tls_context(authority=mocks.AUTHORITY if is_trusted else trustme.CA()), []
    command = program(tapeline, CLIENTS["requests"][0])
    with OddServer(tls=context) as server:
        server.verify_request = lambda *_: accepted.append(1) or True
        env = {"SERVER": server.url}
        done = tapeline.record(command, env=env | {"WAIT": "0"})
    assert (len(server.heads), "was not accepted" in done.stderr) == (is_trusted, not is_trusted)
    assert len(accepted) == 1 or not is_trusted
    assert tapeline.replay(command, env=env).stdout == done.stdout


def test_a_refusal_is_not_replayed_before_a_first_call_that_was_shown_a_trusted_certificate(tapeline):
    command = program(tapeline, *[CLIENTS["requests"][0]] * 2)
    with OddServer(tls=tls_context(authority=trustme.CA())) as server:
        env = {"SERVER": server.url}
        done = tapeline.record(command, env=env | {"WAIT": "0"})
    assert [step["method"] for step in tapeline.steps()] == ["GET", "CONNECT"]
    assert [outcome == "certificate" for outcome in printed(done.stdout)] == [False, True]
    assert tapeline.replay(command, env=env).stdout == done.stdout


def test_a_refusal_may_come_before_a_call_that_was_sent_and_never_answered(tapeline):
    """That one was shown the untrusted certificate too."""
    lax, strict = "requests.get(url, verify=False, timeout=1).text", CLIENTS["requests"][0]
    source = f"calls = [lambda: {lax}, lambda: {strict}]\n"
    command = tapeline.script(PYTHON + source + 'for call in calls[::int(os.environ["WAY"])]: attempt(call)')
    with OddServer(tls=tls_context(authority=trustme.CA())) as server:
        server._exchange = lambda _, stream: stream.read() and None
        env = {"SERVER": server.url}
        tapeline.record(command, env=env | {"WAY": "1"})
    replayed = tapeline.replay(command, env=env | {"WAY": "-1"}, code=None)
    assert printed(replayed.stdout)[0] == "certificate"


def test_an_early_connection_that_its_server_has_closed_is_not_used(tapeline):
    context, closed = tls_context(), tapeline.folder / "closed"

    def close_the_first(plain, _):
        if is_first := not closed.exists():
            with context.wrap_socket(plain.dup(), server_side=True) as secure:
                secure.shutdown(socket.SHUT_RDWR)
            closed.touch()
        return not is_first

    with OddServer(tls=context) as server:
        server.verify_request = close_the_first
        done = tapeline.record(f"""
            (client := Client("{server.url}")).connection.connect()
            while not os.path.exists("closed"):
                time.sleep(0.01)
            show(client.open("/plain").read())
        """)
    assert printed(done.stdout) == ["hello"]


def test_a_server_that_speaks_only_http2_is_reached_by_a_client_that_offers_both(tapeline, sealable):
    mocks.AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        pem := tapeline.folder / "server.pem"
    )
    source = """
        const pem = require("fs").readFileSync(process.argv[1]);
        const answer = (_, reply) => reply.end("hi");
        const server = require("http2").createSecureServer({key: pem, cert: pem}, answer);
        server.listen(0, "127.0.0.1", () => console.log(server.address().port));
    """
    with subprocess.Popen([tool("node"), "-e", source, pem], stdout=subprocess.PIPE, text=True) as server:
        try:
            env = {"SERVER": f"https://localhost:{int(server.stdout.readline())}"}
            command = program(tapeline, "httpx.Client(http2=True).get(url).text", CLIENTS["no proxy"][0])
            done = tapeline.record(command, "--transparent", env=env)
        finally:
            server.terminate()
    assert printed(done.stdout) == printed(tapeline.replay(command, env=env).stdout) == ["hi", "hi"]


def test_a_name_that_is_only_claimed_does_not_send_a_call_elsewhere(tapeline, mock, sealable):
    with OddServer(tls=tls_context("app.test")) as secure, OddServer() as plain:
        resolve = f"'--resolve', 'app.test:{secure.port}:127.0.0.1', 'https://app.test:{secure.port}/plain'"
        header = f"'-H', 'Host: ' + os.environ['SERVER'], 'http://127.0.0.1:{plain.port}/plain'"
        command = program(
            tapeline, *(f"run('curl', '-s', '--noproxy', '*', {one})" for one in (resolve, header))
        )
        done = tapeline.record(command, "--transparent", env={"SERVER": "app.test"})
    assert (printed(done.stdout), mock.connections) == (["hello", "hello"], 0)
    assert tapeline.replay(command, env={"SERVER": "app.test"}).stdout == done.stdout
    assert tapeline.replay(command, env={"SERVER": "other.test"}, code=None).report["verdict"] == "diverged"


def test_a_caught_call_goes_to_the_address_that_was_dialled_whatever_its_name(tapeline, mock, sealable):
    with OddServer("::1", tls_context()) as secure, OddServer("127.0.0.2") as plain:
        resolve = f"'--resolve', 'localhost:{secure.port}:[::1]', 'https://localhost:{secure.port}/plain'"
        header = f"'-H', 'Host: localhost', 'http://127.0.0.2:{plain.port}/plain'"
        calls = (f"run('curl', '-s', '--noproxy', '*', {one})" for one in (resolve, resolve, header))
        command, env = program(tapeline, *calls), {"SERVER": "", "NO_PROXY": ""}
        done = tapeline.record(command, "--transparent", env=env)
    assert (printed(done.stdout), mock.connections) == (["hello"] * 3, 0)
    assert tapeline.replay(command, env=env).stdout == done.stdout


def test_a_client_that_gives_up_on_a_handshake_does_so_again_in_replay(tapeline):
    accepted = []
    with OddServer(tls=tls_context()) as server:
        # The first connection is held open, and never answered.
        server.verify_request = lambda plain, _: accepted.append(plain.dup()) or len(accepted) > 1
        server.shutdown_request = server.close_request
        command = tapeline.script(f"""
            try:
                Client("{server.url}", timeout=2).connection.connect()
            except TimeoutError:
                show("timed out")
            show(fetch("/plain", base="{server.url}"))
        """)
        done = tapeline.record(command)
    for one in accepted:
        one.close()
    assert (printed(done.stdout), "does not trust" in done.stderr) == (["timed out", [200, "hello"]], False)
    assert tapeline.replay(command).stdout == done.stdout


ASYNC = {
    "httpx": "client = httpx.AsyncClient(timeout=60)",
    "aiohttp": "client = aiohttp.ClientSession(trust_env=True)",
}


@pytest.mark.parametrize("library", ASYNC)
def test_a_call_that_loses_a_race_while_it_connects_loses_it_again_in_replay(tapeline, library):
    dialled, accepted = threading.Event(), []
    with OddServer(tls=tls_context()) as slow, OddServer() as fast:
        slow.verify_request = lambda plain, _: accepted.append(plain.dup()) or dialled.set()
        slow.shutdown_request = slow.close_request
        fast.verify_request = lambda *_: dialled.wait(60)
        command = tapeline.script(f"""
            import asyncio, {library}
            async def main():
                {ASYNC[library]}
                async with client:
                    urls = "{slow.url}/plain", "{fast.url}/plain"
                    calls = [asyncio.ensure_future(client.get(url)) for url in urls]
                    done, (loser,) = await asyncio.wait(calls, return_when="FIRST_COMPLETED")
                    loser.cancel()
                    await asyncio.wait([loser])
                    show(calls.index(loser))
            asyncio.run(main())
        """)
        done = tapeline.record(command)
    for one in accepted:
        one.close()
    assert (printed(done.stdout), "does not trust" in done.stderr) == ([0], False)
    assert [step["method"] for step in tapeline.steps()] == ["GET", "GET"]
    assert tapeline.replay(command).stdout == done.stdout


TIMED = {
    "httpx": """
        import asyncio, httpx
        async def main():
            async with httpx.AsyncClient(timeout=60) as client:
                await asyncio.wait_for(client.get(os.environ["SERVER"]), 4)
        try:
            asyncio.run(main())
        except TimeoutError:
            show("TimeoutError")
    """,
    "node": """
        source = '''fetch(process.env.SERVER, {signal: AbortSignal.timeout(4000)})
            .catch(error => { console.log(JSON.stringify(error.name)); process.exit() })'''
        os.execv(os.environ["NODE"], ["node", "-e", source])
    """,
}


@pytest.mark.parametrize("client", TIMED)
def test_a_call_that_a_timer_cancels_while_it_connects_is_in_the_log(tapeline, sealable, client):
    """These leave their sockets open, so that nothing shows that they have given up."""
    command = tapeline.script(TIMED[client])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"SERVER": f"https://localhost:{silent.getsockname()[1]}/plain"}
        done = tapeline.record(command, "--transparent", env=env | {"SHORTEST": "0.5"})
    assert (printed(done.stdout), "does not trust" in done.stderr) == (["TimeoutError"], False)
    assert [step["method"] for step in tapeline.steps()] == ["GET"]
    assert tapeline.replay(command, env=env).stdout == done.stdout


def test_a_server_that_speaks_first_under_tls_is_named_and_nobody_waits(tapeline):
    def greet(secure, stream):
        secure.sendall(b"* OK IMAP ready\r\n")
        return stream.readline()

    with OddServer(tls=tls_context()) as server:
        server._exchange = greet
        command = tapeline.script(f"""
            for _ in range(2):
                try:
                    (client := Client("{server.url}")).connection.connect()
                    show(client.connection.sock.recv(99))
                except OSError:
                    show("")
        """)
        done = tapeline.record(command)
    assert (printed(done.stdout), "localhost spoke first under TLS" in done.stderr) == (["", ""], True)
    assert tapeline.replay(command).stdout == done.stdout


def test_it_holds_through_a_parent_proxy_and_in_a_served_replay(tapeline, mock):
    trustme.CA().cert_pem.write_to_path(tapeline.folder / "other.pem")
    env = {"SERVER": "https://a.example.test", "SSL_CERT_FILE": "other.pem"}
    command = program(tapeline, *CLIENTS["httpx"])
    done = tapeline.record(command, env=env)
    assert (printed(done.stdout), len(mock.requests)) == (["certificate", '{"path": "/plain"}'], 1)
    with Server(tapeline, "replay", "last") as player:
        variables = player.variables() | {"SERVER": env["SERVER"]}
        assert subprocess.check_output(command, cwd=tapeline.folder, env=variables, text=True) == done.stdout
    assert "CONNECT https://a.example.test/ [certificate refused]" in tapeline("show", "last").stdout
    tapeline("export", "last", "-o", "run.har")
    tapeline("import", "run.har")
    assert tapeline.replay(command, env=env).stdout == done.stdout
