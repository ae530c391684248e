"""Which servers the recorder trusts, which certificate it shows them, and what it says when TLS fails."""

import asyncio
import base64
import json
import os
import ssl
from contextlib import ExitStack

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from support.command import agent, printed
from support.mock import AUTHORITY
from support.odd_server import OddServer, tls_context
from support.server import Server
from tapeline._project import settings_file
from tapeline._record.server_tls import ServerTls
from tapeline._workflows.fork import live
from tapeline_addons._protocols.call import Call
from tapeline_store._errors import TapelineError

HELLO = [200, "hello"]
CLIENTS = trustme.CA()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda context: stack.enter_context(OddServer(tls=context))


def demanding(version=ssl.TLSVersion.TLSv1_3):
    context = tls_context()
    CLIENTS.configure_trust(context)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
    return context


def write_client(folder, authority=CLIENTS, name="client"):
    """Both in one file, and each in its own."""
    issued = authority.issue_cert("client.test")
    issued.private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
    issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return issued


def call_each(tapeline, servers, size=0):
    (tapeline.folder / "calls.json").write_text(json.dumps([(f"{one.url}/plain", size) for one in servers]))
    return agent("exchanges", "requests", tapeline.folder / "calls.json")


def test_roots_come_from_each_usual_variable_and_from_the_settings(tapeline, serve):
    variables = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"]
    variables += ["GIT_SSL_CAINFO", "PIP_CERT"]
    files = [*variables, "certs/any-name.crt", "wget.pem", "own/root.pem"]
    servers = [serve(tls_context())]
    for name in files:
        (tapeline.folder / name).parent.mkdir(exist_ok=True)
        (authority := trustme.CA()).cert_pem.write_to_path(tapeline.folder / name)
        servers.append(serve(tls_context(authority=authority)))
    (tapeline.folder / ".wgetrc").write_text("ca_certificate = ~/wget.pem")
    tapeline.settings('tls.roots = ["own/root.pem"]')
    env = {name: name for name in variables} | {
        "SSL_CERT_DIR": "missing:certs",
        "HTTPLIB2_CA_CERTS": "missing",
    }

    done = tapeline.record(call_each(tapeline, servers), env=env)

    assert printed(done.stdout) == [HELLO] * len(servers)


def test_only_the_named_host_goes_unverified_and_the_others_are_told_the_setting(tapeline, serve):
    named, stranger = (serve(tls_context("dev.test", authority=trustme.CA())) for _ in range(2))
    misnamed = serve(tls_context("dev.test"))
    tapeline.settings(f'tls.unverified = ["localhost:{named.port}"]')

    done = tapeline.record(call_each(tapeline, [named, stranger, misnamed]))

    assert (printed(done.stdout), stranger.heads, misnamed.heads) == ([HELLO, "failed", "failed"], [], [])
    assert "the certificate of localhost was not accepted (hostname mismatch)" in done.stderr
    assert f'unverified = ["localhost:{stranger.port}"]' in done.stderr


def test_a_parent_proxy_is_not_blamed_for_a_server_s_certificate(tapeline, mock):
    trustme.CA().cert_pem.write_to_path(tapeline.folder / "other.pem")
    done = tapeline.record(
        ["curl", "-s", "https://a.example.test"], env={"SSL_CERT_FILE": "other.pem"}, code=None
    )
    assert "the certificate of a.example.test was not accepted" in done.stderr
    assert ("cannot go through" in done.stderr, mock.requests) == (False, [])


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_certificate_goes_to_its_host_alone_and_a_refusal_is_explained(tapeline, serve, version):
    joined, apart, wrong, unnamed = servers = [serve(demanding(version)) for _ in range(4)]
    write_client(tapeline.folder)
    write_client(tapeline.folder, trustme.CA(), "stranger")
    tapeline.settings(f"""
        tls.clients = [
            {{host = "localhost:{joined.port}", certificate = "client.pem"}},
            {{host = "localhost:{apart.port}", certificate = "client.crt", key = "client.key"}},
            {{host = "localhost:{wrong.port}", certificate = "stranger.pem"}},
        ]
    """)
    command = call_each(tapeline, servers, size=3 * 2**20)
    (below := tapeline.folder / "below").mkdir()
    top, tapeline.folder = tapeline.folder, below

    done = tapeline.record(command)

    assert printed(done.stdout) == [HELLO, HELLO, "failed", "failed"]
    assert f"localhost was shown the client certificate {top / 'stranger.pem'}, and hung up" in done.stderr
    assert "localhost asked for a client certificate, got none, and hung up" in done.stderr
    assert "large upload" not in done.stderr
    assert f'[[tls.clients]] with host = "localhost:{unnamed.port}"' in done.stderr
    (top / "client.pem").unlink()  # a replay needs no key
    assert tapeline.replay(command).stdout == done.stdout


def test_serve_follows_the_settings_too(tapeline, serve):
    server = serve(demanding())
    write_client(tapeline.folder)
    tapeline.settings("""
        tls.roots = ["mock-ca.pem"]
        tls.clients = [{host = "localhost", certificate = "client.pem"}]
    """)
    with Server(tapeline, "record", env={"SSL_CERT_FILE": ""}) as recorder:
        assert recorder.fetch("/plain", base=server.url) == (200, "hello")


def test_live_calls_follow_the_settings_and_no_proxy(tmp_path, monkeypatch, mock, serve):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", mock.plain_url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "root.pem"))
    AUTHORITY.cert_pem.write_to_path(tmp_path / "root.pem")
    write_client(tmp_path)
    mutual, unnamed = serve(demanding()), serve(demanding(ssl.TLSVersion.TLSv1_2))
    named, stranger = (serve(tls_context(authority=trustme.CA())) for _ in range(2))
    (tmp_path / "tapeline.toml").write_text(f"""
        tls.unverified = ["127.0.0.1:{named.port}"]
        tls.clients = [{{host = "127.0.0.1:{mutual.port}", certificate = "client.pem"}}]
    """)

    async def ask(url):
        async with live.client(settings_file.load(tmp_path / "tapeline.toml").tls) as client:
            try:
                async with live.send(client, Call("GET", url)) as response:
                    return response.status_code
            except live.FAILURES as error:
                return live.cause(error)

    servers = (mutual, named, unnamed, stranger)
    *answered, refused, distrusted = (
        asyncio.run(ask(f"https://127.0.0.1:{one.port}/plain")) for one in servers
    )
    assert (answered, stranger.heads, mock.connections) == ([200, 200], [], 0)
    assert "[[tls.clients]]" in refused
    assert f'unverified = ["127.0.0.1:{stranger.port}"]' in distrusted
    assert (asyncio.run(ask("https://api.example.test/")), len(mock.requests)) == (200, 1)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('roots = ["missing.pem"]', r"missing\.pem in tls\.roots: No such file"),
        ('roots = ["client.key"]', r"client\.key in tls\.roots: it holds no PEM certificate"),
        ('roots = ["empty"]', r"empty in tls\.roots: it holds no PEM certificate"),
        ('unverified = ["*"]', "unverified takes HOST or HOST:PORT"),
        ('unverified = ["a.test/path"]', "unverified takes HOST or HOST:PORT"),
        ('clients = [{host = "*:443", certificate = "client.pem"}]', "host takes HOST or HOST:PORT"),
        ('clients = [{host = "a", certificate = "missing.pem"}]', r"for a in tls\.clients: cannot read"),
        ('clients = [{host = "a", certificate = "client.key"}]', "holds no PEM certificate"),
        ('clients = [{host = "a", certificate = "client.crt"}]', "holds no PEM private key. Name its file"),
        ('clients = [{host = "a", certificate = "client.crt", key = "other.key"}]', "does not belong to"),
        ('clients = [{host = "a", certificate = "client.crt", key = "locked.key"}]', "has a passphrase"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(tmp_path, setting, words):
    key = serialization.load_pem_private_key(write_client(tmp_path).private_key_pem.bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "locked.key").write_bytes(
        key.private_bytes(*form, serialization.BestAvailableEncryption(b"x"))
    )
    write_client(tmp_path, name="other")
    (tmp_path / "empty").mkdir()
    (tmp_path / "tapeline.toml").write_text(f"[tls]\n{setting}")
    with pytest.raises(TapelineError, match=words):
        ServerTls(settings_file.load(tmp_path / "tapeline.toml").tls)


@pytest.mark.parametrize(
    "setting",
    [
        "roots = [{}]",
        "clients = [{{host = 'a', certificate = {}}}]",
        "clients = [{{host = 'a', certificate = 'c', key = {}}}]",
    ],
)
def test_a_pasted_key_is_refused_and_not_printed(tmp_path, setting):
    pem = CLIENTS.private_key_pem.bytes().decode()
    bare = "".join(pem.splitlines()[1:-1])
    for text in (pem, pem.replace("\n", " "), bare, base64.b64encode(pem.encode()).decode()):
        (tmp_path / "tapeline.toml").write_text(f"[tls]\n{setting.format(json.dumps(text))}")
        with pytest.raises(TapelineError, match="by the path of its file") as raised:
            settings_file.load(tmp_path / "tapeline.toml")
        assert text[40:60] not in str(raised.value)
