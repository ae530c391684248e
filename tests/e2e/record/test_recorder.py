"""What the recorder forwards, through what, and what it does when it cannot record."""

import base64
import json
import resource
import signal
import threading

import pytest
import trustme

from support.command import printed
from support.mock import closed_port
from tapeline_store._lmdb.store import Store

TRY = """
    try:
        show(fetch('/', base=sys.argv[1]))
    except OSError:
        show('failed')
"""


def test_an_inherited_no_proxy_does_not_hide_local_tools(tapeline, mock):
    tapeline.record(["curl", "-sS", f"http://localhost:{mock.port}/tool"], env={"no_proxy": "localhost"})
    assert [step["url"] for step in tapeline.steps()] == [f"http://localhost:{mock.port}/tool"]
    assert mock.requests[0].target == "/tool"


def test_an_inherited_proxy_is_the_parent_and_its_password_is_not_kept(tapeline, mock):
    parent = f"http://me:p%40ss@127.0.0.1:{mock.port}"
    program = (
        "fetch('/a', base='https://tls.example.test'); fetch('/b?c', base='http://plain.example.test:81')"
    )
    tapeline.record(program, "--tape", "run.tape", env={"HTTPS_PROXY": parent, "HTTP_PROXY": parent})

    secure, plain = mock.requests
    token = base64.b64encode(b"me:p@ss").decode()
    assert secure.tunnel["proxy-authorization"] == plain.headers["proxy-authorization"] == f"Basic {token}"
    assert "proxy-authorization" not in secure.headers
    assert (plain.target, plain.headers["host"]) == (
        "http://plain.example.test:81/b?c",
        "plain.example.test:81",
    )
    assert [step["url"] for step in tapeline.steps()] == ["https://tls.example.test/a", plain.target]
    assert token not in (tapeline.folder / "run.tape").read_text()


def test_a_parent_that_is_down_is_named(tapeline):
    with closed_port() as held:
        parent = f"127.0.0.1:{held.getsockname()[1]}"
        done = tapeline.record([*tapeline.script(TRY), "https://a.example.test"], env={"HTTPS_PROXY": parent})
    assert f"cannot go through the proxy {parent}" in done.stderr


def test_a_loop_is_refused(tapeline):
    with closed_port() as held:
        port = held.getsockname()[1]
        held.close()
        failed = tapeline.record("pass", "--port", port, env={"HTTPS_PROXY": f"localhost:{port}"}, code=125)
    assert "would be a loop" in failed.stderr

    ((status, body),) = printed(tapeline.record("show(fetch('/', base=os.environ['http_proxy']))").stdout)
    assert (status, "would be a loop" in body) == (400, True)


def test_a_server_that_we_do_not_trust_is_sent_nothing(tapeline, mock):
    trustme.CA().cert_pem.write_to_path(tapeline.folder / "other.pem")
    done = tapeline.record([*tapeline.script(TRY), mock.url], env={"SSL_CERT_FILE": "other.pem"})
    assert (printed(done.stdout), mock.requests) == (["failed"], [])
    assert "the certificate of localhost was not accepted" in done.stderr


def test_a_certificate_for_another_name_is_refused(tapeline, mock):
    done = tapeline.record([*tapeline.script(TRY), f"https://127.0.0.1:{mock.port}"])
    assert (printed(done.stdout), mock.requests) == (["failed"], [])


def test_the_server_gets_real_credentials_and_the_disk_gets_none(tapeline, mock):
    mock.handler = lambda _, reply: reply.json({}, 200, {"Set-Cookie": "s=MARK5", "Location": "/n?sig=MARK6"})
    headers = [
        "Authorization: Bearer MARK1",
        "x-goog-api-key: MARK2",
        "Cookie: a=MARK3",
        "X-Tapeline-Agent: me",
    ]
    flags = [word for header in headers for word in ("-H", header)]
    tapeline.record(["curl", "-sS", *flags, f"{mock.url}/?key=MARK4&page=2"], "--tape", "run.tape")

    (request,) = mock.requests
    assert (request.target, request.headers["authorization"]) == ("/?key=MARK4&page=2", "Bearer MARK1")
    assert "x-tapeline-agent" not in request.headers
    tapeline("export", "last", "-o", "run.har")
    kept = [path.read_bytes() for path in tapeline.folder.rglob("*") if path.is_file()]
    assert not any(b"MARK" in data for data in kept)
    assert "page=2" in tapeline("show", "last").stdout


def test_a_request_is_on_disk_before_it_is_forwarded(tapeline, mock):
    @mock
    def _(request, reply):
        with Store(tapeline.store) as store:
            run = store.load("last")
            reply.json([run.info.state, run.body(run.steps[-1].request.body).decode()])

    recorded = tapeline.record("for n in range(20): show(json.loads(fetch('/', n)[1]))")
    assert printed(recorded.stdout) == [["recording", str(n)] for n in range(20)]


@pytest.mark.parametrize(
    "victim",
    ["tapeline_addons._masking.masker.Masker.call", "tapeline_store._lmdb.writer.catalog.put_info"],
    ids=["masker", "store"],
)
def test_what_cannot_be_recorded_is_refused(tapeline, mock, victim):
    module, owner, name = victim.rsplit(".", 2)
    broken = tapeline.patched(f"""
        import {module} as module
        real = module.{owner}.{name}
        def broken(*arguments):
            if getattr(arguments[-1], 'state', 'recording') == 'recording':
                raise RuntimeError('out of order')
            return real(*arguments)
        module.{owner}.{name} = broken
    """)

    failed = tapeline.record("show(fetch('/pay', {}))", env=broken, code=125)

    ((status, body),) = printed(failed.stdout)
    assert (status, "out of order" in body, mock.requests) == (400, True, [])
    assert "incomplete" in tapeline("runs").stdout


def test_a_full_disk_refuses_new_calls_and_loses_nothing(tapeline, mock):
    good = tapeline.script("show(fetch('/'))")
    recorded = tapeline.record(good, "--name", "good", "--tape", "run.tape").stdout
    tape = (tapeline.folder / "run.tape").read_bytes()
    room = (tapeline.store / "data.mdb").stat().st_size + 2**20

    failed = tapeline.record(
        "show([fetch('/', os.urandom(size))[0] for size in (10, 2 * 2**20, 10)])",
        *("--tape", "run.tape"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        code=125,
    )

    assert (printed(failed.stdout), len(mock.requests)) == ([[200, 400, 400]], 2)
    assert "cannot write to the store" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert (tapeline.folder / "run.tape").read_bytes() == tape
    tapeline("verify")
    assert tapeline.replay(good, run="good").stdout == recorded


def test_several_recorders_share_a_new_store(tapeline, mock):
    all_here = threading.Barrier(4)

    @mock
    def _(request, reply):
        all_here.wait(120)
        reply.send(request.body.hex()[:20].encode())

    program = tapeline.script("""
        import random
        for n in range(3):
            show(fetch('/', random.Random(f'{sys.argv[1]} {n}').randbytes(3 * 2**20)))
    """)
    recorders = {name: tapeline.start("record", "--name", name, "--", *program, name) for name in "abcd"}
    outputs = {name: process.communicate()[0] for name, process in recorders.items()}

    assert [process.returncode for process in recorders.values()] == [0] * 4
    for name, output in outputs.items():
        assert tapeline.replay([*program, name], run=name).stdout == output


def test_a_killed_recorder_leaves_a_cut_run_with_what_it_saw(tapeline, mock):
    @mock
    def _(request, reply):
        reply.start()
        reply.chunk(b"data:{}\n\n")
        reply.wait_for_hang_up()

    program = tapeline.script("for chunk in Client().open('/').chunks(): show(chunk)")
    with tapeline.start("record", "--", *program, env={"TMPDIR": str(tapeline.folder)}) as recorder:
        recorder.stdout.readline()
        while not tapeline.steps()[0]["size"]:
            pass
        recorder.send_signal(signal.SIGKILL)

    shown = json.loads(tapeline("show", "last", "--json").stdout)
    assert (shown["run"]["state"], shown["steps"][0]["ending"], shown["steps"][0]["size"]) == (
        "cut",
        "open",
        9,
    )
    tapeline("verify")


@pytest.mark.parametrize("name", ["HttpStream.check_body_size", "Http1Client"])
def test_nothing_is_run_under_a_mitmproxy_that_has_lost_a_patched_name(tapeline, mock, name):
    without = tapeline.patched(f"import mitmproxy.proxy.layers.http as layers; del layers.{name}")
    done = tapeline.record("fetch('/')", env=without, code=125)
    assert f"mitmproxy has no mitmproxy.proxy.layers.http.{name}," in done.stderr
    assert not mock.requests
