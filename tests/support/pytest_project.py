"""A user's project, on which a real pytest is run with the plugin."""

import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from .providers import provider


def anything(request, reply):
    """The model APIs, and an echo for any other path."""
    if request.path.startswith("/v1/"):
        return provider(request, reply)
    return reply.json({"path": request.path})


class Project:
    def __init__(self, tapeline):
        self.folder, self.mock, self.tapeline = tapeline.folder, tapeline.mock, tapeline
        self.mock.handler = anything
        # The other plugins of our environment take seconds to load.
        self.command = [sys.executable, "-m", "pytest", "-p", "tapeline", "-p", "xdist.plugin"]
        self.env = {**tapeline.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        self.env["PATH"] = f"{Path(sys.executable).parent}:{self.env['PATH']}"

    def write(self, **modules):
        for name, source in modules.items():
            (self.folder / f"{name}.py").write_text(dedent(source))

    def settings(self, text):
        (self.folder / "pytest.ini").write_text(f"[pytest]\n{text}\n")

    def run(self, *flags, **variables):
        """The result has `counts`, such as "1 failed, 2 passed", and `calls`: the paths that went live."""
        before = len(self.mock.requests)
        done = subprocess.run(
            [*self.command, "-q", *flags],
            cwd=self.folder,
            env={**self.env, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)  # shown if the test fails
        assert not re.search("INTERNALERROR|bug in Tapeline", done.stdout)
        done.counts = "".join(re.findall(r"(?m)^(\d+ \w+.*) in [\d.]+s", done.stdout)[-1:])
        done.calls = [request.path for request in self.mock.requests[before:]]
        return done

    def record(self, *flags, **variables):
        return self.run("--tapeline-record", *flags, **variables)

    def replay(self, *flags, **variables):
        """Nothing may reach the mock."""
        before = self.mock.connections
        done = self.run(*flags, **variables)
        assert self.mock.connections == before
        return done

    def tapes(self):
        return {str(one.relative_to(self.folder)): one.read_bytes() for one in self.folder.rglob("*.tape")}

    def paths(self, tape):
        return [step["url"].split("/", 3)[3] for step in self.tapeline.steps(tape)]
