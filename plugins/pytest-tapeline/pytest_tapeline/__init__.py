"""The pytest plugin: `@pytest.mark.tapeline` gives a test a tape of its own. docs/pytest.md describes it.

The test stays in pytest's process, and the `tapeline` command runs beside it. So this package needs only
pytest and the standard library, from Python 3.10 on.

It is installed under two names: as `pytest_tapeline` by its own distribution, and as
`tapeline._pytest_plugin` by the main one, whose source tree links to this folder. Neither owns a file of the
other's. Keep its imports relative.
"""

from typing import Any

import pytest

from .startup import Startup

__version__ = "0.1.0"

_DISTRIBUTIONS = ("tapeline", "pytest-tapeline")
_STARTUP = "tapeline-startup"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # Both copies have one entry point name, so pytest loads only one of them. `-p` can still add the other.
    if pluginmanager.has_plugin(_STARTUP):
        return
    pluginmanager.register(Startup(), _STARTUP)
    _answer_to_both_names(pluginmanager)
    group = parser.getgroup("tapeline", "recording and replaying tests marked `tapeline`")
    group.addoption("--tapeline-record", action="store_true", help="Record marked tests' tapes again, live.")
    group.addoption(
        "--tapeline-live",
        action="store_true",
        help="Send model calls that no longer match to the provider, and fail a test whose decisions move.",
    )
    group.addoption(
        "--tapeline-fail-on",
        choices=("moved", "reworded"),
        help="With --tapeline-live: `reworded` also fails a test whose answers are in other words.",
    )
    group.addoption(
        "--tapeline-seal", action="store_true", help="Run the whole session with no network. Linux only."
    )
    parser.addini(
        "tapeline_live_hosts",
        "Hosts, as HOST or HOST:PORT, that marked tests and imports reach live and unrecorded.",
        type="args",
        default=[],
    )


class _Alias:
    """A distribution under another name."""

    def __init__(self, distribution: Any, name: str) -> None:
        self._distribution = distribution
        self.project_name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._distribution, name)


def _answer_to_both_names(manager: pytest.PytestPluginManager) -> None:
    """`required_plugins` names distributions, and pytest knows only the one whose copy it loaded."""
    listed = manager.list_plugin_distinfo

    def with_aliases() -> list[tuple[object, Any]]:
        found: list[tuple[object, Any]] = list(listed())
        return found + [
            (plugin, _Alias(distribution, name))
            for plugin, distribution in found
            if distribution.project_name in _DISTRIBUTIONS
            for name in _DISTRIBUTIONS
            if name != distribution.project_name
        ]

    manager.list_plugin_distinfo = with_aliases  # type: ignore[method-assign]
