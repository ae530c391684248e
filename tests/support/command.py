"""Runs the real `tapeline` command in a folder of its own, with the mock as its only way out."""

import fcntl
import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from textwrap import dedent, indent

from msgspec.structs import replace

from tapeline_store._files import write_file
from tapeline_store._formats import WRITERS
from tapeline_store._lmdb.store import Store
from tapeline_store._run import Run

from .mock import AUTHORITY
from .runs import Builder

AGENTS = Path(__file__).parent.parent / "agents"
ROOT = AGENTS.parent.parent

_KEPT = ("PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")
_OFFLINE = {
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "OPENAI_API_KEY": "test-openai-key",
    "ANTHROPIC_API_KEY": "test-anthropic-key",
    "GOOGLE_API_KEY": "test-google-key",
    "LANGSMITH_TRACING": "false",
}


def agent(name, *arguments):
    return [sys.executable, str(AGENTS / f"{name}.py"), *map(str, arguments)]


class _Process(subprocess.Popen):
    def __exit__(self, kind, *rest):
        if kind:  # a failed test must not wait for it
            self.terminate()
        super().__exit__(kind, *rest)


@contextmanager
def terminal():
    """A keyboard and screen, and the options that make them a new process's own terminal."""
    ours, theirs = pty.openpty()
    try:
        own = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
        yield ours, {"stdin": theirs, "start_new_session": True, "preexec_fn": own}
    finally:
        os.close(ours)
        os.close(theirs)


class Tapeline:
    def __init__(self, folder, mock):
        self.folder = folder
        self.mock = mock
        self.store = folder / ".tapeline"
        (folder / ".git").mkdir(exist_ok=True)  # settings are not looked for above this
        AUTHORITY.cert_pem.write_to_path(folder / "mock-ca.pem")
        self.env = {
            **{name: os.environ[name] for name in _KEPT if name in os.environ},
            **_OFFLINE,
            "HOME": str(folder),
            "PYTHONPATH": str(AGENTS),
            "SSL_CERT_FILE": str(folder / "mock-ca.pem"),
            "HTTPS_PROXY": mock.plain_url,
            "HTTP_PROXY": mock.plain_url,
            "NO_PROXY": "localhost,127.0.0.1",
            "URL": mock.url,
            "PLAIN_URL": mock.plain_url,
        }
        self._scripts = 0

    def __call__(self, *arguments, code=0, env=None, **options):
        """`code=None` takes any exit code."""
        with self.start(*arguments, env=env, **options) as process:
            out, err = process.communicate()
        assert code in (None, process.returncode), f"exit code {process.returncode}\n{out}\n{err}"
        assert "bug in Tapeline" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def start(self, *arguments, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return _Process(
            [sys.executable, "-m", "tapeline", *map(str, arguments)],
            cwd=self.folder,
            env={**self.env, **(env or {})},
            text=True,
            **{**streams, **options},
        )

    def patched(self, source):
        """Variables under which Tapeline's own process, and not the program's, runs this source first."""
        (self.folder / "patch").mkdir()
        guarded = "import sys\nif 'tapeline' in sys.orig_argv:\n" + indent(dedent(source), "    ")
        (self.folder / "patch/sitecustomize.py").write_text(guarded)
        return {"PYTHONPATH": f"{self.folder / 'patch'}:{AGENTS}"}

    def script(self, source):
        """A command that runs this source, with the names in agents/wire.py at hand."""
        self._scripts += 1
        path = self.folder / f"program{self._scripts}.py"
        path.write_text("from wire import *\n" + dedent(source))
        return [sys.executable, path.name]

    def settings(self, text):
        (self.folder / "tapeline.toml").write_text(dedent(text))

    def record(self, program, *flags, **options):
        return self("record", *flags, "--", *self._command(program), **options)

    def replay(self, program, *flags, run="last", **options):
        """The result has the JSON report too. No replay may ever reach the mock."""
        before = self.mock.connections
        path = self.folder / "report.json"
        path.unlink(missing_ok=True)
        done = self("replay", run, "--report", path, *flags, "--", *self._command(program), **options)
        assert self.mock.connections == before
        done.report = json.loads(path.read_text()) if path.exists() else None
        return done

    def round_trip(self, program, *flags):
        """Record and replay. The program must print the same both times, which is returned."""
        command = self._command(program)
        recorded = self.record(command).stdout
        assert self.replay(command, *flags).stdout == recorded
        return recorded

    def steps(self, run="last"):
        return json.loads(self("show", run, "--json").stdout)["steps"]

    def add(self, *runs):
        with Store(self.store, writable=True) as store:
            for run in runs:
                store.add(run)

    def add_empty_run(self):
        self.add(Builder().run())

    def rewrite(self, tape, change):
        """Write the last run as a tape, with its list of events passed through `change`."""
        with Store(self.store) as store:
            run = store.load("last")
            write_file(self.folder / tape, WRITERS["tape"](Run(run.info, change(run.events), run.bodies)))

    def stretch(self, factor, tape):
        """As if the servers had taken that many times as long."""
        self.rewrite(tape, lambda events: [replace(event, t=event.t * factor) for event in events])

    def _command(self, program):
        return self.script(program) if isinstance(program, str) else program


def printed(output):
    """What a program gave to `show`, a value to a line."""
    return [json.loads(line) for line in output.splitlines()]
