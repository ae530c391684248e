"""A test that goes around the proxy fails, and a sealed session has no way out."""

import sys

import pytest

LOCAL = """
    import contextlib, os, httpx, pytest

    KEPT_ALIVE = httpx.Client(trust_env=False)

    def swallow(call, *arguments, **options):
        with contextlib.suppress(BaseException):
            call(*arguments, **options)

    def test_unmarked():
        KEPT_ALIVE.get(os.environ['PLAIN_URL'] + '/unmarked')

    @pytest.mark.tapeline('run.tape')
    def test_it():
        httpx.get('https://tools.example/taped')
        if os.environ.get('AROUND'):
            swallow(KEPT_ALIVE.get, os.environ['PLAIN_URL'])
            swallow(httpx.get, 'https://tools.example', proxy=os.environ['PLAIN_URL'])
"""


def test_http_to_a_local_server_or_the_users_proxy_is_stopped_and_fails_the_test(project):
    project.write(test_agent=LOCAL)
    recorded = project.record(AROUND="1")
    assert (recorded.counts, recorded.calls, project.tapes()) == (
        "1 failed, 1 passed",
        ["/unmarked", "/taped"],
        {},
    )
    assert f"the test called 127.0.0.1:{project.mock.port} around the proxy" in recorded.stdout

    project.record("-m", "tapeline")
    replayed = project.run(AROUND="1")
    assert (replayed.counts, replayed.calls) == ("1 failed, 1 passed", ["/unmarked"])


#: Runs its arguments in a network namespace of its own, where 192.0.2.1 is a server that logs what it hears.
ELSEWHERE = """
    import fcntl, socket, struct, subprocess, sys, tempfile, threading
    from tapeline._program.isolation import isolate

    isolate(tempfile.mkdtemp(dir='.'))
    request = struct.pack('16sH2x4s16x', b'lo:1', socket.AF_INET, socket.inet_aton('192.0.2.1'))
    fcntl.ioctl(socket.socket(), 0x8916, request)  # SIOCSIFADDR
    server = socket.create_server(('192.0.2.1', 7000))

    def hear(client):
        while data := client.recv(100):
            with open('heard', 'ab') as log:
                log.write(data)
            client.sendall(b'ok')

    def serve():
        while True:
            threading.Thread(target=hear, args=server.accept()[:1], daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:]))
"""


@pytest.fixture
def elsewhere(project, sealable):
    """Returns what the other machine has heard."""
    project.write(elsewhere=ELSEWHERE)
    project.command = [sys.executable, "elsewhere.py", *project.command]
    (project.folder / "heard").touch()
    return (project.folder / "heard").read_text


REMOTE = """
    import asyncio, contextlib, multiprocessing, os, socket, threading, pytest

    SERVER, KEPT = ('192.0.2.1', 7000), []

    def say(words, connection=None):
        with contextlib.suppress(BaseException):
            connection = connection or socket.create_connection(SERVER)
            connection.sendall(words)
            connection.recv(2)
            return connection

    def test_unmarked():
        KEPT.append(say(b'unmarked '))

    @pytest.mark.tapeline('run.tape')
    class TestMarked:
        def test_nothing(self):
            pass

        def test_thread(self):
            (thread := threading.Thread(target=say, args=[b'thread'])).start()
            thread.join()

        def test_kept_alive(self):
            say(b'kept', KEPT[0])

        def test_no_such_name(self):
            with contextlib.suppress(OSError):
                asyncio.run(asyncio.open_connection('tools.example', 443))

        def test_forked_worker(self):
            (worker := multiprocessing.get_context('fork').Process(target=say, args=[b'worker'])).start()
            worker.join()
"""


def test_a_call_to_another_machine_is_stopped_and_fails_the_test(project, elsewhere):
    project.write(test_agent=REMOTE)
    for done in (project.record(), project.run()):
        assert done.counts.startswith("4 failed, 2 passed")
        assert "the test called 192.0.2.1:7000 around the proxy" in done.stdout
        assert "the test called tools.example:443 around the proxy" in done.stdout
    assert elsewhere() == "unmarked " * 2

    project.settings("tapeline_live_hosts = 192.0.2.1:7000")
    assert project.record("-k", "thread").counts == "1 passed, 5 deselected, 1 warning"
    assert elsewhere().endswith("thread")


SUBPROCESS = """
    import os, subprocess, sys, time, pytest

    CALL = '''
    import socket, sys
    (connection := socket.create_connection(('192.0.2.1', 7000))).sendall(b'subprocess')
    connection.recv(2)
    print(flush=True)
    sys.stdin.read()
    '''

    def has_been_seen():
        \"""Tapeline says so on its standard error.\"""
        import psutil
        (recorder,) = (one for one in psutil.Process().children() if 'pytest-plugin' in one.cmdline())
        return 'around the proxy' in open(f'/proc/{recorder.pid}/fd/2').read()

    pytestmark = pytest.mark.tapeline('run.tape')

    def test_it():
        if os.environ.get('AROUND'):
            with subprocess.Popen([sys.executable, '-c', CALL], stdin=-1, stdout=-1) as child:
                must_be_seen = child.stdout.readline() and not os.environ.get('TAPELINE_PYTEST_SEALED')
                while must_be_seen and not has_been_seen():
                    os.open(os.devnull, os.O_RDONLY)  # Tapeline looks whenever more files are open
                    time.sleep(0.1)
"""


def test_a_subprocess_fails_a_recording_and_is_blocked_in_a_sealed_session(project, elsewhere):
    project.write(test_agent=SUBPROCESS)
    recorded = project.record(AROUND="1")
    assert (recorded.counts, project.tapes(), elsewhere()) == ("1 failed", {}, "subprocess")
    assert "192.0.2.1:7000 around the proxy, from a subprocess" in recorded.stdout

    project.record()
    sealed = project.run("--tapeline-seal", AROUND="1")
    assert (sealed.returncode, elsewhere()) == (1, "subprocess")
    assert "the seal blocked its calls to:\n  192.0.2.1:7000\n" in sealed.stdout


def test_a_sealed_session_replays_under_xdist_and_cuts_off_unmarked_tests_too(project, sealable):
    project.write(
        test_agent="""
        import os, httpx, pytest

        SHARED = httpx.Client()

        @pytest.mark.tapeline
        def test_marked():
            assert SHARED.get('https://tools.example/a').json() == {'path': '/a'}

        def test_unmarked():
            with pytest.raises(httpx.ConnectError):
                httpx.get(os.environ['PLAIN_URL'], trust_env=False)
        """
    )
    project.record("-m", "tapeline")
    sealed = project.replay("--tapeline-seal", "-n2")
    assert (sealed.counts, sealed.returncode) == ("2 passed", 0)


def test_a_thread_or_task_that_outlives_its_test_does_not_go_live_but_a_pool_serves_unmarked_tests(project):
    project.write(
        test_agent="""
        import asyncio, concurrent.futures, contextlib, os, threading, httpx, pytest

        SHARED, POOL, GO = httpx.Client(), concurrent.futures.ThreadPoolExecutor(1), threading.Event()

        def later():
            GO.wait()
            for client in (SHARED, httpx.Client()):
                with contextlib.suppress(httpx.HTTPError):
                    client.get('https://tools.example/late')

        async def later_task():
            await ASYNC_GO.wait()
            with contextlib.suppress(httpx.HTTPError):
                await ASYNC.get('https://tools.example/late-task')

        THREAD, LOOP, TASKS = threading.Thread(target=later), asyncio.new_event_loop(), []
        ASYNC, ASYNC_GO = httpx.AsyncClient(), asyncio.Event()

        @pytest.fixture(scope='class')
        def wide():
            if THREAD.ident:  # it is being set up again, for the unmarked test
                GO.set()
                THREAD.join()

        @pytest.mark.tapeline
        def test_marked(wide):
            THREAD.start()
            TASKS.append(LOOP.create_task(later_task()))
            POOL.submit(SHARED.get, 'https://tools.example/marked').result()

        def test_unmarked(wide):
            POOL.submit(SHARED.get, 'https://tools.example/unmarked').result()
            # This leaves an open connection for the task to find.
            LOOP.run_until_complete(ASYNC.get('https://tools.example/async'))
            ASYNC_GO.set()
            LOOP.run_until_complete(TASKS[0])
        """
    )
    assert project.record().calls == ["/marked", "/unmarked", "/async"]
    done = project.run()
    assert (done.counts, done.calls) == ("2 passed, 1 warning", ["/unmarked", "/async"])
    assert "a thread that a marked test had left running" in done.stdout
