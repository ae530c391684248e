"""Ways in which a marked test could go live, or lose its tape, and still leave the session green."""

import re


def failed(done):
    return set(re.findall(r"(?m)^(?:FAILED|ERROR) \S+?::(\S+)", done.stdout))


def test_a_marker_that_is_added_after_collection_stops_the_test(project):
    project.write(
        helpers="import pytest\nrecorded = pytest.mark.tapeline",
        test_agent="""
        import helpers, pytest, wire

        @pytest.fixture
        def marking(request): request.applymarker(helpers.recorded)

        def test_by_fixture(marking): wire.fetch('/a')

        @pytest.mark.xfail
        def test_by_itself(request):
            request.applymarker(helpers.recorded)
            wire.fetch('/a')

        class TestWide:
            @pytest.fixture(scope='class', autouse=True)
            @staticmethod
            def marking_all(request): request.applymarker(helpers.recorded)

            def test_first(self): wire.fetch('/a')
            def test_second(self): wire.fetch('/a')

        def test_other_marker(request): request.applymarker(pytest.mark.filterwarnings('default'))
        """,
    )
    done = project.replay()
    assert done.counts == "1 failed, 1 passed, 3 errors"
    assert len(re.findall("(?m)^the tapeline marker came too late", done.stdout)) == 4


SKIPPING = """
    import os, httpx, pytest

    PATH = os.environ.get('CHANGED', 'a')

    def call_or(give_up):
        try:
            httpx.post(f'https://tools.example/{PATH}').raise_for_status()
        except httpx.HTTPError:
            give_up('the provider is down')

    @pytest.fixture
    def probing(): call_or(pytest.skip)

    @pytest.fixture
    def absent(): pytest.skip('not here')

    @pytest.mark.tapeline('run.tape')
    def test_skips(): call_or(pytest.skip)

    @pytest.mark.tapeline('run.tape')
    @pytest.mark.xfail
    def test_known_bug():
        call_or(pytest.fail)
        assert False

    @pytest.mark.tapeline('run.tape')
    def test_unplayed(): pytest.skip('not today')

    @pytest.mark.tapeline
    @pytest.mark.xfail
    def test_no_tape(): pass

    @pytest.mark.tapeline
    def test_no_tape_for_fixture(probing): pass

    @pytest.mark.tapeline
    def test_no_tape_needed(absent): pass
"""


def test_neither_skip_nor_xfail_hides_a_refused_request_or_a_missing_tape(project):
    project.write(test_agent=SKIPPING)
    assert project.record("-k", "known_bug").counts == "5 deselected, 1 xfailed"
    assert project.replay("-k", "known_bug").counts == "5 deselected, 1 xfailed"

    changed = project.replay(CHANGED="b")
    assert changed.counts == "4 failed, 2 skipped"
    assert failed(changed) == {"test_skips", "test_known_bug", "test_no_tape", "test_no_tape_for_fixture"}
    assert all(words in changed.stdout for words in ("run.tape diverged", "test_no_tape.tape is missing"))
    assert failed(project.replay("--tapeline-live", "-k", "skips", CHANGED="b")) == {"test_skips"}


def test_a_recording_that_lost_its_calls_fails_or_warns(project):
    project.write(
        test_agent="""
        import ssl, httpx, pytest

        @pytest.mark.tapeline
        def test_no_call(): pass

        @pytest.mark.tapeline
        def test_own_roots():
            with pytest.raises(httpx.ConnectError):
                httpx.get('https://tools.example/a', verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            httpx.get('https://tools.example/b')

        @pytest.mark.tapeline
        class TestCovered:
            def test_no_call(self): pass
        """
    )
    done = project.record()
    assert done.counts == "2 failed, 1 passed, 1 warning"
    assert list(project.tapes()) == ["tapes/test_agent/TestCovered.test_no_call.tape"]
    assert "test_no_call - Failed: the test made no call" in done.stdout
    assert "test_own_roots - Failed: a client broke off the TLS handshake" in done.stdout
    assert "TestCovered.test_no_call.tape is empty" in done.stdout


def test_tests_that_share_a_tape_must_record_the_same_requests(project):
    project.write(
        test_agent="""
        import pytest, wire

        @pytest.mark.tapeline('run.tape')
        @pytest.mark.parametrize('path', ['a', 'b'])
        def test_it(path): wire.fetch(f'/{path}')
        """
    )
    done = project.record("-n2")
    (kept,) = project.paths("run.tape")
    assert done.counts == "1 failed, 1 passed"
    assert f"test_agent.py::test_it[{kept}] has just recorded run.tape" in done.stdout

    other = "b" if kept == "a" else "a"
    later = project.record(f"test_agent.py::test_it[{other}]")
    assert (later.counts, project.paths("run.tape")) == ("1 passed", [other])


#: What pytest-forked and pytest-socket do.
OTHER_PLUGINS = """
    import multiprocessing, socket, pytest
    from _pytest.runner import runtestprotocol

    LOOK_UP = socket.getaddrinfo

    def blocked(*arguments): raise RuntimeError('blocked')

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(item, nextitem):
        if 'forked' in item.name:
            context = multiprocessing.get_context('fork')
            reports = context.SimpleQueue()
            run = lambda: reports.put([one._to_json() for one in runtestprotocol(item, log=False)])
            context.Process(target=run).start()
            for one in reports.get():
                item.ihook.pytest_runtest_logreport(report=pytest.TestReport._from_json(one))
            item.session._setupstate.teardown_exact(nextitem)
            return True

    def pytest_runtest_setup(item):
        if 'no_socket' in item.name:
            socket.getaddrinfo = blocked

    def pytest_runtest_teardown():
        if socket.getaddrinfo is blocked:
            socket.getaddrinfo = LOOK_UP
"""


def test_plugins_that_fork_tests_or_block_sockets(project):
    project.write(
        conftest=OTHER_PLUGINS,
        test_agent="""
        import socket, httpx, pytest

        SHARED = httpx.Client()

        @pytest.fixture(scope='module')
        def tidy():
            yield
            SHARED.get('https://tools.example/tidy')

        @pytest.mark.tapeline('run.tape')
        class TestMarked:
            def test_no_socket(self, tidy): pass

            @pytest.mark.xfail
            def test_forked(self): SHARED.get('https://tools.example/forked')

        def test_unmarked_forked(): assert socket.getaddrinfo('127.0.0.1', 80)
        """,
    )
    project.record("-k", "no_socket")
    done = project.replay()
    assert (failed(done), "2 passed" in done.counts) == ({"TestMarked::test_forked"}, True)
    assert "cannot run in a forked process" in done.stdout
