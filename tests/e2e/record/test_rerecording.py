"""A recording that went badly does not replace a good tape."""

import shlex
import signal

import pytest

from support.mock import closed_port

#: Like many agents, it carries on when a call fails.
AGENT = """
import signal
if os.environ.get('CATCH'):
    signal.signal(int(os.environ['CATCH']), lambda *_: os._exit(0))
for path in os.environ.get('PATHS', '/a /b').split():
    try:
        fetch(path)
    except Exception:
        pass
exec(os.environ.get('THEN', ''))
"""


def break_off(_, reply):
    reply.start()
    reply.chunk(b"data: 1\n\n")
    reply.close()


def answering(status):
    return lambda _, reply: reply.json({}, status)


class Recordings:
    """A good tape, and the means to record over it."""

    def __init__(self, tapeline):
        self.tapeline = tapeline
        self.path = tapeline.folder / "run.tape"
        self.program = tapeline.script(AGENT)
        self.again()

    def again(self, code=0, **variables):
        self.before = self.path.read_bytes() if self.path.exists() else None
        return self.tapeline.record(self.program, "--tape", self.path.name, code=code, env=variables).stderr

    @property
    def is_kept(self):
        return self.path.read_bytes() == self.before


@pytest.fixture
def tape(tapeline):
    return Recordings(tapeline)


@pytest.mark.parametrize(
    ("number", "caught", "code"),
    [(signal.SIGTERM, False, 143), (signal.SIGTERM, True, 125), (signal.SIGHUP, True, 125)],
)
def test_a_stop_signal_keeps_the_tape(tapeline, tape, number, caught, code):
    before = tape.path.read_bytes()
    variables = {"THEN": "show('up'); time.sleep(600)", "CATCH": str(int(number)) if caught else ""}
    with tapeline.start("record", "--tape", "run.tape", "--", *tape.program, env=variables) as process:
        assert process.stdout.readline()
        process.send_signal(number)
        said = process.communicate()[1]
    assert (process.returncode, "stopped by a signal" in said, tape.path.read_bytes()) == (code, True, before)


def test_a_program_that_fails_or_calls_nothing_keeps_the_tape(tape):
    assert ("exited with 137" in tape.again(137, THEN="os.kill(os.getpid(), 9)"), tape.is_kept) == (
        True,
        True,
    )
    assert ("exited with 3" in tape.again(3, THEN="sys.exit(3)"), tape.is_kept) == (True, True)
    assert ("saw no traffic" in tape.again(125, PATHS=""), tape.is_kept) == (True, True)


@pytest.mark.parametrize(
    ("handler", "reason"),
    [
        (answering(401), "answered 401"),
        (answering(429), "answered 429"),
        (answering(503), "answered 503"),
        (lambda _, reply: reply.reset(), "answered nothing"),
        (break_off, "broke off its answer"),
    ],
    ids=["401", "429", "503", "reset", "broken off"],
)
def test_a_failing_server_keeps_the_tape(mock, tape, handler, reason):
    mock.handler = handler
    assert (reason in tape.again(125), tape.is_kept) == (True, True)


def test_a_server_that_refuses_or_hangs_keeps_the_tape(mock, tape):
    with closed_port() as dead:
        said = tape.again(125, URL=f"https://localhost:{dead.getsockname()[1]}")
    assert ("answered nothing" in said, tape.is_kept) == (True, True)

    mock.handler = lambda _, reply: reply.wait_for_hang_up()
    said = tape.again(125, PATHS="", THEN="Client().send('/a').close()")
    assert ("left as it was" in said, tape.is_kept) == (True, True)


def test_the_command_that_is_offered_writes_the_new_run(tapeline, mock, tape):
    tape.path = tape.path.rename(tapeline.folder / "my run.har")
    mock.handler = answering(500)
    said = tape.again(125, TAPELINE_STORE="other store")
    _, *arguments = shlex.split(said.rpartition("with it: ")[2])
    tapeline(*arguments)
    assert [step["status"] for step in tapeline.steps("my run.har")] == [500, 500]


def test_a_first_recording_and_one_no_worse_are_written(mock, tape):
    assert ("wrote" in tape.again(PATHS="/c"), tape.is_kept) == (True, False)
    mock.handler = answering(500)
    tape.path.write_bytes(b"")  # as mktemp leaves it
    for _ in ("a failure on purpose", "the same again"):
        assert ("wrote" in tape.again(3, THEN="sys.exit(3)"), tape.is_kept) == (True, False)
    assert ("answered 500" in tape.again(125, THEN="fetch('/a', {'more': 1})"), tape.is_kept) == (True, True)


def test_a_failure_that_a_retry_mends_is_written(mock, tape):
    statuses = iter([429, 200])
    mock.handler = lambda _, reply: reply.json({}, next(statuses))
    assert ("wrote" in tape.again(PATHS="/a /a"), tape.is_kept) == (True, False)


def test_only_a_good_run_replaces_a_tape_that_cannot_be_read(mock, tape):
    tape.path.write_bytes(b"<<<<<<< ours\n" + tape.path.read_bytes())
    good, mock.handler = mock.handler, answering(500)
    assert ("answered 500" in tape.again(125), tape.is_kept) == (True, True)
    mock.handler = good
    assert ("wrote" in tape.again(), tape.is_kept) == (True, False)
