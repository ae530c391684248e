"""Nothing gets out of a replay. Everything here is aimed at the test's own listeners."""

import json
import os
import select
import shutil
import socket
import sys
import threading
from functools import partial
from pathlib import Path

import psutil
import pytest

from support.command import AGENTS, agent, printed
from support.providers import provider

pytestmark = pytest.mark.usefixtures("sealable")


def become_ordinary(*, may_seal=True):
    """User 1000 with no capabilities, who can still read the checkout."""
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"1000 {user} 1"), ("gid_map", f"1000 {group} 1")):
        Path("/proc/self", name).write_text(text)
    if not may_seal:
        Path("/proc/sys/user/max_user_namespaces").write_text("0")


USERS = pytest.mark.parametrize("user", [None, become_ordinary], ids=["as we are", "ordinary"])


@USERS
def test_tcp_udp_and_curl_deliver_nothing(tapeline, user):
    tapeline.add_empty_run()
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        program = f"""
            import socket, subprocess
            show(os.getuid(), socket.socket().connect_ex({tcp.getsockname()}), socket.if_nameindex()[0][1])
            socket.socket(type=socket.SOCK_DGRAM).sendto(b'out', {udp.getsockname()})
            show(subprocess.run(['curl', '-s', '--noproxy', '*', 'http://127.0.0.1:{tcp.getsockname()[1]}']).returncode)
        """
        replayed = tapeline.replay(program, preexec_fn=user, code=65)
        assert select.select([tcp, udp], [], [], 0)[0] == []
        (attempt,) = replayed.report["divergences"]
        assert (attempt["kind"], attempt["url"]) == ("blocked", f"localhost:{tcp.getsockname()[1]}")
    assert printed(replayed.stdout) == [[1000 if user else os.getuid(), 111, "lo"], 7]
    assert replayed.report["sealed"] is replayed.report["hermetic"] is True


def test_a_name_that_was_never_recorded_does_not_resolve_and_is_reported(tapeline):
    tapeline.add_empty_run()
    program = """
        import socket
        socket.getfqdn()
        try:
            socket.getaddrinfo('elsewhere.example.test', 443)
        except socket.gaierror:
            show('failed')
    """
    replayed = tapeline.replay(program, "--seal", code=65)
    (attempt,) = replayed.report["divergences"]
    assert (printed(replayed.stdout), attempt["url"]) == (["failed"], "elsewhere.example.test")
    tapeline.settings(attempt["rule"])
    assert tapeline.replay(program, "--seal").report["verdict"] == "clean"


@USERS
def test_default_aiohttp_records_transparently_and_replays(tapeline, mock, user):
    mock.handler = provider
    urls = ["https://api.openai.com", "http://tools.example.test:8123", mock.url, mock.plain_url]
    recorded = tapeline.record(agent("direct", *urls), "--transparent", preexec_fn=user).stdout

    assert [step["url"].partition("/v1")[0] for step in tapeline.steps()] == urls
    assert tapeline.replay(agent("direct", *urls), "--seal", preexec_fn=user).stdout == recorded


def test_the_openai_npm_package_records_transparently_and_replays(tapeline, mock):
    modules = Path(sys.prefix, "node/node_modules")
    if not (shutil.which("node") and modules.exists()):
        pytest.skip("it needs node, and npm when scripts/setup runs")
    mock.handler, command = provider, ["node", AGENTS / "direct.cjs"]
    tapeline.env["NODE_PATH"] = str(modules)
    recorded = tapeline.record(command, "--transparent").stdout
    assert (recorded.count("sunny"), tapeline.replay(command, "--seal").stdout) == (2, recorded)


def test_a_child_with_a_cleared_environment_is_served_from_the_tape(tapeline, mock):
    recorded = tapeline.record(["curl", "-s", mock.plain_url]).stdout
    assert tapeline.replay(["env", "-i", shutil.which("curl"), "-s", mock.plain_url]).stdout == recorded


def test_the_programs_server_may_take_a_port_that_a_recorded_host_has(tapeline):
    program = """
        import socket, subprocess
        from http.server import HTTPServer, SimpleHTTPRequestHandler
        server = HTTPServer(('0.0.0.0', 8123), SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for flags in (['--noproxy', '*'], [], ['--proxytunnel']):
            subprocess.run(['curl', '-sSo', os.devnull, '-w', '%{http_code} ', *flags, 'http://localhost:8123'])
        subprocess.run(['curl', '-sS', '--noproxy', '*', 'http://tools.example.test:8123/x'])
    """
    recorded = tapeline.record(program, "--transparent").stdout
    assert (recorded, len(tapeline.steps())) == ('200 200 200 {"path": "/x"}', 1)
    assert tapeline.replay(program, "--seal").stdout == recorded


def test_an_allowed_port_is_let_through_and_the_report_says_so(tapeline):
    with socket.create_server(("127.0.0.1", 0)) as database:

        def serve():
            for _ in range(2):
                with database.accept()[0] as client:
                    client.sendall(b"hello ")
                    client.sendall(client.recv(9).upper())

        threading.Thread(target=serve, daemon=True).start()
        tapeline.settings(f"[seal]\nallow_ports = [{database.getsockname()[1]}]")
        program = f"""
            import socket
            client = socket.create_connection({database.getsockname()})
            show(client.recv(6), client.send(b'query'), client.recv(9))
        """
        recorded = tapeline.record(program, "--transparent").stdout
        replayed = tapeline.replay(program)
    assert printed(recorded) == printed(replayed.stdout) == [["hello ", 5, "QUERY"]]
    assert (replayed.report["sealed"], replayed.report["hermetic"], "not hermetic" in replayed.stderr) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_nothing_outlives_a_replay(tapeline, ending):
    tapeline.add_empty_run()
    program = tapeline.script("""
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                show(os.getpid())
                time.sleep(150)
            os._exit(0)
        sys.stdin.read()
    """)
    with tapeline.start(
        "replay", "last", "--", *program, stdin=-1, env={"TMPDIR": str(tapeline.folder)}
    ) as process:
        daemon = psutil.Process(int(process.stdout.readline()))
        process.kill() if ending == "is killed" else process.stdin.close()
        daemon.wait(60)
    assert not daemon.is_running()


def test_where_no_seal_is_possible_replay_says_so_and_seal_is_an_error(tapeline):
    program, restricted = tapeline.script("show(fetch('/'))"), partial(become_ordinary, may_seal=False)
    recorded = tapeline.record(program).stdout

    replayed = tapeline.replay(program, preexec_fn=restricted)

    assert (replayed.stdout, replayed.report["sealed"]) == (recorded, False)
    assert "no seal is possible here" in replayed.stderr.splitlines()[0]
    refused = tapeline.replay(program, "--seal", preexec_fn=restricted, code=125)
    assert (refused.stdout, "user namespaces" in refused.stderr) == ("", True)
    assert tapeline.replay(program, "--no-seal").report["sealed"] is False
    checks = json.loads(tapeline("doctor", "--json", preexec_fn=restricted).stdout)
    assert (checks[0]["state"], "user namespaces" in checks[0]["remedy"]) == ("warning", True)


@pytest.mark.parametrize("pause", [0, 1], ids=["at once", "on a socket that was made earlier"])
def test_plain_record_warns_of_a_connection_around_it(tapeline, mock, pause):
    program = tapeline.script(f"""
        import socket
        held = socket.socket()
        time.sleep({pause})
        held.connect(("127.0.0.1", {mock.port}))
        input()
    """)
    with tapeline.start("record", "--", *program, stdin=-1) as process:
        assert f"connected to 127.0.0.1:{mock.port} around the proxy" in process.stderr.readline()
        process.stdin.write("\n")


def test_doctor_finds_a_damaged_store(tapeline):
    tapeline.record("fetch('/')")
    states = {check["subject"]: check["state"] for check in json.loads(tapeline("doctor", "--json").stdout)}
    assert [states[subject] for subject in ("seal", "curl", "store", "settings")] == ["ok"] * 4
    os.truncate(tapeline.store / "data.mdb", 8192)
    assert "cut short" in tapeline("doctor", code=1).stdout
