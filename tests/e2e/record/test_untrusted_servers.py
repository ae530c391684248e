"""A server whose certificate nobody trusts is reached by just those clients that would reach it directly."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import trustme

from support import mock as mocks
from support.command import printed
from support.odd_server import OddServer, tls_context
from support.server import Server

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
node = "node", "-e", "fetch(process.argv[1]).then(one => one.text()).then(console.log)", url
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


@pytest.mark.parametrize("authority", [mocks.AUTHORITY, trustme.CA()], ids=["trusted", "untrusted"])
def test_a_server_is_dialled_only_as_often_as_its_client_dials(tapeline, authority):
    with OddServer(tls=tls_context(authority=authority)) as server:
        accepted = []
        server.verify_request = lambda *_: accepted.append(1) or True
        # However slow this machine is, the early connection is to be waited for and kept.
        patient = tapeline.patched("""
            from tapeline._record.mitm import preflight
            preflight._LONGEST_WAIT = preflight._LONGEST_IDLE = 60
        """)
        command = program(tapeline, *[CLIENTS["requests"][1]] * 2)
        done = tapeline.record(command, env={"SERVER": server.url, **patient})
    assert (printed(done.stdout), len(accepted)) == (["hello", "hello"], 2)


def test_a_server_that_is_slow_to_shake_hands_gets_nothing_from_a_client_that_verifies(tapeline):
    context, heard, asked = tls_context(authority=trustme.CA()), [], threading.Event()

    def converse(plain):
        asked.wait()
        with suppress(OSError), context.wrap_socket(plain, server_side=True) as secure:
            heard.extend(secure.recv(999))

    def serve(listener):
        """The first handshake is held until the request's own connection comes."""
        threads = [threading.Thread(target=converse, args=[listener.accept()[0]]) for _ in range(2)]
        asked.set()
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=serve, args=[listener], daemon=True)).start()
        env = {"SERVER": f"https://localhost:{listener.getsockname()[1]}"}
        command = program(tapeline, CLIENTS["requests"][0])
        done = tapeline.record(command, env=env)
        thread.join()
    assert (heard, "was not accepted" in done.stderr) == ([], True)
    assert tapeline.replay(command, env=env).stdout == done.stdout


def test_it_holds_through_a_parent_proxy_and_in_a_served_replay(tapeline, mock):
    trustme.CA().cert_pem.write_to_path(tapeline.folder / "other.pem")
    env = {"SERVER": "https://a.example.test", "SSL_CERT_FILE": "other.pem"}
    command = program(tapeline, *CLIENTS["httpx"])
    done = tapeline.record(command, env=env)
    assert (printed(done.stdout), len(mock.requests)) == (["certificate", '{"path": "/plain"}'], 1)
    with Server(tapeline, "replay", "last") as player:
        variables = player.variables() | {"SERVER": env["SERVER"]}
        assert subprocess.check_output(command, cwd=tapeline.folder, env=variables, text=True) == done.stdout
