"""Finds the `tapeline` command and talks to it.

The other side is its hidden `pytest-plugin` command, which takes a verb and a request in JSON, and prints its
answer in JSON. tapeline/_workflows/plugin/messages.py lists the fields.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

#: Raised whenever the plugin needs something of the command that an older one lacks.
PROTOCOL = 2

Outcome = Literal["passed", "failed", "abandoned"]
_EXIT_CODES: dict[Outcome, int] = {"passed": 0, "failed": 1, "abandoned": 2}


class CommandError(Exception):
    """The `tapeline` command is missing, is too old, or has failed."""


@dataclass(frozen=True)
class Command:
    """A way to run `tapeline`."""

    start: tuple[str, ...]
    #: Whether it runs on the tests' own Python.
    is_local: bool

    def words(self, verb: str, request: Mapping[str, Any]) -> list[str]:
        return [*self.start, "pytest-plugin", verb, json.dumps(request)]

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """Another Python must not import the project's packages."""
        dropped = () if self.is_local else ("PYTHONPATH", "PYTHONHOME")
        return {name: value for name, value in given.items() if name not in dropped}

    def ask(
        self, verb: str, request: Mapping[str, Any], variables: Mapping[str, str], folder: Path | None = None
    ) -> Any:
        try:
            done = subprocess.run(
                self.words(verb, request),
                cwd=folder,
                env=self.variables(variables),
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise CommandError(f"cannot run {self.start[0]}: {error.strerror}") from None
        said = done.stderr.decode(errors="replace").strip()
        if "No such command" in said:
            raise self.too_old()
        with suppress(ValueError):
            if not done.returncode:
                return json.loads(done.stdout)
        raise CommandError(said or f"{self.start[0]} exited with {done.returncode}, and gave no answer")

    def too_old(self) -> CommandError:
        return CommandError(f"{self.start[0]} is too old for this pytest plugin: install a newer Tapeline")


def find_command() -> Command:
    """The one on PATH, or else the one in this environment. Raises CommandError if neither will do."""
    errors = []
    for command in _candidates():
        try:
            if command.ask("version", {}, os.environ) >= PROTOCOL:
                return command
            errors.append(command.too_old())
        except CommandError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise CommandError(
        "the `tapeline` command is not on PATH. Install Tapeline apart from this project, with Python 3.12 "
        "or later: for example `pipx install PATH/TO/tapeline`"
    )


def _candidates() -> Iterator[Command]:
    if found := shutil.which("tapeline"):
        yield Command((os.path.abspath(found),), Path(found).parent == Path(sys.executable).parent)
    if (package := find_spec("tapeline_store")) and package.origin:
        yield Command((sys.executable, "-P", "-m", "tapeline"), True)


@dataclass
class Verdict:
    """What Tapeline made of one test."""

    #: Each fails the test.
    problems: list[str] = field(default_factory=list)
    #: The problems explain whatever the test itself raised, so its traceback is of no use.
    is_cause: bool = True
    #: For the end of the session.
    notes: list[str] = field(default_factory=list)
    #: For pytest's list of warnings.
    warnings: list[str] = field(default_factory=list)


class TapeProcess:
    """The `tapeline` process that records, replays or forks one test."""

    def __init__(
        self,
        command: Command,
        request: Mapping[str, Any],
        variables: Mapping[str, str],
        folder: Path,
        front_port: int,
    ) -> None:
        """Returns once its proxy listens. Raises CommandError if it cannot."""
        self._said = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finish`)
        # By these flags `tapeline stdio` finds the proxy, when an MCP client has cleared its environment.
        words = [*command.words("test", request), "--for-parent", "--port", str(front_port)]
        self._process = subprocess.Popen(
            words,
            cwd=folder,
            env=command.variables(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._said,
        )
        assert self._process.stdout
        try:
            ready = self._process.stdout.readline().decode()
        except BaseException:
            self.finish("abandoned", ())
            raise
        if not ready:
            raise CommandError(self.finish("abandoned", ()).problems[0])
        given = dict(pair.split("=", 1) for pair in ready.rstrip("\n").split("\t"))
        self.port = int(given.pop("TAPELINE_URL").rpartition(":")[2])
        #: What this tape needs beside the variables that every test gets.
        self.variables = {name: value for name, value in given.items() if value}

    def finish(self, outcome: Outcome, reached: Iterable[str]) -> Verdict:
        """`reached` are the addresses that the test was allowed to connect to by itself."""
        last_words = f"{_EXIT_CODES[outcome]}\n{json.dumps(sorted(reached))}\n"
        with self._said, self._process as process:
            try:
                answer = process.communicate(last_words.encode())[0]
            except BaseException:
                process.kill()
                raise
            if not process.returncode and answer:
                fields = json.loads(answer)
                return Verdict(fields["problems"], fields["is_cause"], fields["notes"], fields["warnings"])
            self._said.seek(0)
            said = self._said.read().decode(errors="replace").strip()
        return Verdict([said or f"tapeline exited with {process.returncode}, and gave no verdict"])
