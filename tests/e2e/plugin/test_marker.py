"""A marked test's tape, and what pytest reports of it."""

from xml.etree import ElementTree

TESTS = """
    import os, subprocess, sys, pytest, wire
    from tapeline.steps import step

    @pytest.mark.tapeline
    @pytest.mark.parametrize('path', ['/a'])
    def test_marked(path):
        assert path in wire.fetch(path)[1]

    @pytest.mark.tapeline('tapes/own.tape', order='any')
    def test_local_steps():
        shim = [sys.executable, '-m', 'tapeline', 'stdio', '--', '/usr/bin/env', 'tee', '-a', 'heard']
        assert subprocess.run(shim, env={}, input=b'hi\\n', capture_output=True).stdout == b'hi\\n'
        assert step(name='note')(lambda: open('heard', 'a').write('step'))() == 4

    @pytest.mark.tapeline
    @pytest.mark.skip
    def test_skipped():
        pass

    def test_unmarked():
        assert 'TAPELINE_URL' not in os.environ
"""


def test_tapes_have_their_released_names_and_replay(project):
    project.write(test_agent=TESTS)
    missing = project.replay()
    assert missing.counts == "2 failed, 1 passed, 1 skipped"
    assert "tapes/own.tape is missing: record it with `pytest --tapeline-record`" in missing.stdout

    assert project.record().counts == "3 passed, 1 skipped"
    assert set(project.tapes()) == {"tapes/own.tape", "tapes/test_agent/test_marked-a-ada6d355.tape"}
    assert project.replay().counts == "3 passed, 1 skipped"
    assert "pytest test_agent.py::test_local_steps" in project.tapeline("show", "tapes/own.tape").stdout
    assert (project.folder / "heard").read_text() == "hi\nstep"


DIVERGING = """
    import os, pytest, httpx

    MORE = os.environ.get('MORE', '')
    pytestmark = pytest.mark.tapeline('run.tape')

    def ask(where, prompt='Be kind.'):
        body = {'model': 'm', 'messages': [{'role': 'user', 'content': prompt + MORE * (where in CHANGED)}]}
        httpx.post('https://api.openai.com/v1/chat/completions', json=body).raise_for_status()

    @pytest.fixture
    def around(request):
        global CHANGED
        CHANGED = request.node.name
        ask('setup', 'Hello.')
        yield
        ask('teardown', 'Goodbye.')

    def test_call(around):
        ask('call')

    def test_setup(around):
        ask('call')

    def test_teardown(around):
        ask('call')

    def test_swallowed_call(around):
        try:
            ask('call')
        except Exception:
            pass

    def test_unplayed():
        pass
"""


def test_a_divergence_anywhere_is_a_short_failure_of_the_test_itself(project):
    project.write(test_agent=DIVERGING)
    assert project.record("-k", "test_call").counts == "1 passed, 4 deselected"

    changed = project.replay("--junitxml", "junit.xml", MORE=" Or not.")

    assert (changed.counts, changed.stdout.count("\nFAILED ")) == ("5 failed", 5)
    cases = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    failures = {case.get("name"): case.find("failure").text for case in cases}
    assert all(len(text.splitlines()) < 25 and "site-packages" not in text for text in failures.values())
    assert "Hello. Or not." in failures["test_setup"]
    assert "Goodbye. Or not." in failures["test_teardown"]
    assert "Be kind. Or not." in failures["test_swallowed_call"]
    assert "The test raised HTTPStatusError at test_agent.py:9" in failures["test_call"]
    assert "was never asked for" in failures["test_unplayed"]


def test_a_test_that_fails_by_itself_keeps_its_traceback_and_its_tape(project):
    project.write(
        test_agent="""
        import os, pytest, wire

        @pytest.mark.tapeline
        def test_it():
            assert not os.environ.get('FAIL')
            wire.fetch('/a')
        """
    )
    project.record()
    tapes = project.tapes()
    failed = project.replay(FAIL="1")
    assert ">       assert not os.environ.get('FAIL')" in failed.stdout
    assert (failed.counts, "was never asked for" in failed.stdout) == ("1 failed", True)
    assert (project.record(FAIL="1").counts, project.tapes()) == ("1 failed", tapes)


def test_recording_again_prints_the_diff_and_a_worse_recording_is_not_kept(project, mock):
    project.write(
        test_agent="""
        import os, pytest, wire

        @pytest.mark.tapeline('run.tape')
        def test_it():
            messages = [{'role': 'system', 'content': os.environ['PROMPT']}]
            wire.fetch('/v1/chat/completions', {'model': 'm', 'messages': messages})
        """
    )
    assert "wrote run.tape, with 1 step\n" in project.record(PROMPT="Be kind.").stdout
    first = project.tapes()

    good, mock.handler = mock.handler, lambda _, reply: reply.json({}, 401)
    worse = project.record(PROMPT="Be kind.")
    assert (worse.counts, "tapeline export" in worse.stdout, project.tapes()) == ("1 failed", True, first)

    mock.handler = good
    again = project.record("-n1", PROMPT="Be strict.")
    assert (again.counts, project.tapes() != first) == ("1 passed", True)
    assert all(words in again.stdout for words in ("prompt changed", "kind", "strict"))


def test_a_wrong_marker_or_tape_fails_only_its_test(project):
    (project.folder / "bad.tape").write_text("<<<<<<< ours\n")
    project.write(
        test_agent="""
        import pytest

        @pytest.mark.tapeline('bad.tape', expects={})
        def test_misspelled(): pass

        @pytest.mark.tapeline('bad.tape', order='sideways')
        def test_order(): pass

        @pytest.mark.tapeline('bad.tape', expect={'tol': 'refund'})
        def test_expectation(): pass

        @pytest.mark.tapeline('bad.tape')
        def test_damaged(): pass

        def test_unmarked(): pass
        """
    )
    done = project.replay()
    assert done.counts == "4 failed, 1 passed"
    assert all(words in done.stdout for words in ("and not expects", "'sideways'", "`tol`", "bad.tape"))
    assert "give only one of" in project.record("--tapeline-live").stdout
    assert "needs --tapeline-live" in project.run("--tapeline-fail-on", "reworded").stdout


def test_a_marker_that_the_source_does_not_show_still_works(project):
    project.write(
        helpers="import pytest\nrecorded = pytest.mark.tapeline('run.tape')",
        test_agent="""
        import helpers, httpx

        SHARED = httpx.Client()

        @helpers.recorded
        def test_own_client(): httpx.get('https://tools.example/a')

        @helpers.recorded
        def test_shared_client(): SHARED.get('https://tools.example/a')
        """,
    )
    project.record("-k", "own")
    unseen = project.run()
    assert (unseen.counts, unseen.calls) == ("1 failed, 1 passed", [])
    assert "around the proxy" in unseen.stdout
    assert project.replay("-o", "required_plugins=tapeline").counts == "2 passed"
