"""Headless Chromium that can reach nothing but loopback, and a running `tapeline ui`."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from .tools import tool

_FLAGS = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    path = tool("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def viewer(tapeline, *arguments):
    """Yields its URL."""
    with tapeline.start("ui", *arguments) as process:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
        process.terminate()
        assert (process.wait(), process.stderr.read().count("\n")) == (0, 1)
