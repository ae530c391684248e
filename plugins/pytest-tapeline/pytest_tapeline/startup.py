"""Decides whether a pytest session needs the plugin, and sets it up if so.

A client reads the proxy variables when it is made, which may be at import. So the decision comes before the
first conftest.py is imported, from the flags and the tests' source. A session with no sign of a marked test
is left alone.
"""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .command import CommandError, find_command
from .imports import Imports
from .late_markers import LateMarkers
from .marked_tests import MarkedTests
from .marker import STARTED
from .sources import Sources
from .summary import Summary
from .traffic import Traffic

_SEALED = "TAPELINE_PYTEST_SEALED"
_STARTED = "tapeline_started"


class Startup:
    """The only hooks that every session gets."""

    def __init__(self) -> None:
        self._has_looked = False
        self._traffic: Traffic | None = None
        self._imports: Imports | None = None

    # As the outermost wrapper this runs before pytest captures output, which a sealed session must inherit.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        self._look(early_config, early_config.known_args_namespace)
        outcome = yield
        if self._imports and outcome.excinfo:
            self._imports.explain_failed_conftest()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line(
            "markers",
            "tapeline(tape=None, order=None, expect=(), forbid=()): replay this test's traffic from a tape",
        )
        config.stash[STARTED] = getattr(config, "workerinput", {}).get(_STARTED, time.time())
        config.pluginmanager.register(Summary(config.stash[STARTED]), "tapeline-summary")
        if not self._has_looked:  # a conftest.py has loaded the plugin
            self._look(config, config.option)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tells each of xdist's workers when the session began."""
        node.workerinput[_STARTED] = node.config.stash[STARTED]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        marked = [item for item in session.items if item.get_closest_marker("tapeline")]
        config.pluginmanager.register(LateMarkers(config, marked))
        if marked:
            # With no traffic yet, the source did not show the mark. A client made at import then goes
            # around the proxy, which fails its test.
            tests = MarkedTests(config, self._traffic or self._start_traffic(config), marked)
            config.pluginmanager.register(tests, "tapeline-tests")

    def _look(self, config: pytest.Config, options: Namespace) -> None:
        self._has_looked = True
        if options.help or options.version:
            return
        _check_flags(options)
        if options.tapeline_seal and not os.environ.get(_SEALED):
            _start_again_sealed(config)
        sources = Sources(config, options.file_or_dir or [])
        is_required = any("tapeline" in name for name in config.getini("required_plugins"))
        is_expected = options.tapeline_record or options.tapeline_live or is_required
        if sources.has_marks() or (is_expected and sources.imports_marks()):
            self._imports = Imports(config, self._start_traffic(config), sources)
            config.pluginmanager.register(self._imports, "tapeline-imports")

    def _start_traffic(self, config: pytest.Config) -> Traffic:
        self._traffic = Traffic(config.rootpath, config.getini("tapeline_live_hosts"))
        config.add_cleanup(self._traffic.close)
        return self._traffic


def _check_flags(options: Namespace) -> None:
    if options.tapeline_record + options.tapeline_live + options.tapeline_seal > 1:
        raise pytest.UsageError("give only one of --tapeline-record, --tapeline-live and --tapeline-seal")
    if options.tapeline_fail_on and not options.tapeline_live:
        raise pytest.UsageError("--tapeline-fail-on needs --tapeline-live")


def _start_again_sealed(config: pytest.Config) -> None:
    """Replaces this process by the same command in the seal. xdist's workers then start inside it."""
    try:
        command = find_command()
    except CommandError as error:
        raise pytest.UsageError(str(error)) from None
    arguments = list(map(os.fspath, config.invocation_params.args))
    # The original words keep Python's own flags, and a launcher such as `python -m coverage run`.
    is_command = sys.argv[1:] == arguments
    again = [sys.executable, *(sys.orig_argv[1:] if is_command else ["-m", "pytest", *arguments])]
    words = command.words("seal", {"command": again})
    os.chdir(Path(config.invocation_params.dir))
    if capture := config.pluginmanager.get_plugin("capturemanager"):
        capture.stop_global_capturing()
    sys.stdout.flush()
    os.execve(words[0], words, {**os.environ, _SEALED: "1"})
