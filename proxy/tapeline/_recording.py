"""Runs a program behind the recorder."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import environ

from tapeline_addons._masking.command import mask_command
from tapeline_addons._masking.masker import Masker
from tapeline_addons._masking.rules import Keeper
from tapeline_addons._masking.tokens import fingerprint
from tapeline_addons._settings import Settings
from tapeline_store._errors import StoreError
from tapeline_store._lmdb.store import Store
from tapeline_store._run import RunInfo, new_id, now

from ._launcher.authority import Authority
from ._launcher.child import Child
from ._launcher.environment import environment, inherited_roots, own_hash_seed
from ._launcher.listeners import OwnServers
from ._recorder.recorder import Recorder
from ._recorder.routing import Routing
from ._settling import loop
from ._settling.probes import probe
from ._settling.watch import Watch
from ._sockets import listen, port_of
from ._words import Warnings


@dataclass(frozen=True)
class Recording:
    info: RunInfo
    exit_code: int
    #: Why the run is incomplete, if it is.
    failure: str
    warned: bool


def record(
    store: Store,
    settings: Settings,
    command: Sequence[str],
    *,
    mask_key: bytes = b"",
    keeper: Keeper | None = None,
    name: str = "",
    tier: str = "routine",
    port: int = 0,
) -> Recording:
    masker, warn = Masker(settings.mask, mask_key, keeper=keeper, variables=environ), Warnings()
    hash_seed = own_hash_seed(environ)
    info = RunInfo(
        id=new_id(),
        name=name,
        started=now(),
        command=mask_command(masker, command),
        hash_seed=secrets.randbelow(2**32) if hash_seed is None else hash_seed,
        tier=tier,
        mask_key=fingerprint(mask_key) if mask_key else "",
    )
    with ExitStack() as stack:
        child = stack.enter_context(Child(command))
        listener = stack.enter_context(listen(port))
        authority = stack.enter_context(Authority(inherited_roots()))
        variables = environment(port_of(listener), authority.bundle, info.hash_seed)
        watch = Watch(probe(lambda: child.pid))
        servers = OwnServers(watch.pids)
        routing = Routing(port_of(listener), servers, warn)
        writer = store.start(info)

        async def main() -> tuple[int, str]:
            async with Recorder(listener, writer, masker, authority, routing, watch, warn) as recorder:
                exit_code = await child.run(variables)
            return exit_code, recorder.failure

        try:
            exit_code, failure = loop.run(main())
        except BaseException:
            writer.close(exit_code=None, whole=False)
            raise
        try:
            writer.close(
                exit_code=exit_code,
                own_ports=tuple(sorted(servers.ports)),
                unsettled=watch.unsettled,
                whole=not failure,
            )
        except StoreError as error:
            failure = failure or str(error)
    return Recording(writer.info, exit_code, failure, bool(warn.said))
