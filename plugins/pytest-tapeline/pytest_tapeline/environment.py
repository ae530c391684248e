"""Points the process's variables at the front proxy, and gives the user's own back."""

import os
import ssl
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest


class Variables:
    """Ours, laid over the user's. One that the user's code sets meanwhile becomes the user's."""

    def __init__(self) -> None:
        self._ours: Mapping[str, str] = {}
        self._hidden: dict[str, str | None] = {}

    def users(self) -> dict[str, str]:
        """The environment as it would be without the plugin."""
        now: dict[str, str | None] = dict(os.environ.copy())
        now.update({name: self._hidden[name] for name, ours in self._ours.items() if now.get(name) == ours})
        return {name: value for name, value in now.items() if value is not None}

    def lay(self, ours: Mapping[str, str]) -> None:
        """Puts these in the place of those that were laid before."""
        users = self.users()
        for name in {*self._ours, *ours}:
            if (value := ours.get(name, users.get(name))) is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._ours, self._hidden = {}, {name: users.get(name) for name in ours}
        self._ours = ours


class Roots:
    """The one file of root certificates that the variables name for the whole session.

    It has Tapeline's root and the user's, since a client may serve an unmarked test later. During a replay it
    has only Tapeline's, so that most subprocesses that ignore the proxy cannot reach a real server.
    """

    def __init__(self, folder: Path) -> None:
        self.file = folder / "roots.pem"
        self._all = folder / "all.pem"
        self._ours = ""

    def fill(self, ours: str, users: str) -> None:
        self._ours = ours
        self._all.write_text(ours + users)
        self.widen()

    def widen(self) -> None:
        self._write(self._all.read_text())

    def narrow(self, patch: pytest.MonkeyPatch) -> None:
        """Python clients in this process, which the guard stops, still load all of the roots."""
        load, load_default = ssl.SSLContext.load_verify_locations, ssl.SSLContext.set_default_verify_paths

        def load_all(context: ssl.SSLContext, cafile: Any = None, *rest: Any, **options: Any) -> None:
            load(context, self._all if str(cafile) == str(self.file) else cafile, *rest, **options)

        def load_default_and_all(context: ssl.SSLContext) -> None:
            load_default(context)
            load(context, self._all)

        patch.setattr(ssl.SSLContext, "load_verify_locations", load_all)
        patch.setattr(ssl.SSLContext, "set_default_verify_paths", load_default_and_all)
        self._write(self._ours)

    def _write(self, text: str) -> None:
        (draft := self.file.with_suffix(".new")).write_text(text)
        draft.replace(self.file)


def renew_urllib_opener(patch: pytest.MonkeyPatch, proxy_url: str) -> None:
    """`urlopen` reads the proxy variables once. An opener that an import made has ours, and is kept."""
    handlers = getattr(getattr(urllib.request, "_opener", None), "handlers", ())
    if not any(proxy_url in getattr(one, "proxies", {}).values() for one in handlers):
        patch.setattr(urllib.request, "_opener", None)
