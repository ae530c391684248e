"""What a whole pytest session needs: its variables and certificates, its own ports, and trust."""

import os
from contextlib import suppress
from pathlib import Path

from tapeline_addons._settings import Settings

from ..._program.environment import inherited_roots, pointing_at
from ..._program.listeners import OwnServers
from ..._program.settling.probes import probe
from .messages import EndRequest, SessionAnswer, SessionRequest


def prepare(request: SessionRequest) -> SessionAnswer:
    from ..._program.authority import Root

    others = [inherited_roots()]
    # Clients are about to be given a file, which some of them read in place of the user's folders.
    for folder in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        for path in Path(folder).glob("????????.[0-9]"):
            with suppress(OSError):
                others.append(path.read_bytes())
    return SessionAnswer(
        pointing_at(request.url, Path(request.roots)),
        Root.make(os.environb.get(b"TAPELINE_AUTHORITY_SEED", b"")).pem.decode(),
        b"\n".join(others).decode("ascii", "ignore"),
    )


def pytest_servers() -> OwnServers:
    """Those of our parent, pytest, and of the processes below it."""
    threads = probe(os.getppid)
    return OwnServers(lambda: list({pid for pid, _ in threads.look()}), 0)


def unrecorded_ports(settings: Settings) -> list[int]:
    """The loopback ports whose traffic goes on no tape."""
    return [*pytest_servers().listening(), *settings.seal.allow_ports]


def settle_trust(request: EndRequest, settings: Settings) -> None:
    """Repeats the session's failures, so that the order of its tests cannot give a streak back.

    Then notes the agents that no tape holds any more.
    """
    from msgspec.structs import replace

    from tapeline_store._history import recall, remember
    from tapeline_store._run import Replayed, now

    from ..._project.history import History

    if not (store := Path(request.store)).is_dir():
        return
    recent = [one for one in recall(store, Replayed) if one.tape and one.time.timestamp() >= request.started]
    if any(one.verdict == "clean" for one in recent):
        for failure in (one for one in recent if one.verdict != "clean"):
            remember(store, replace(failure, time=now(), run=""))
    History(store, settings).retire()
