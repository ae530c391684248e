"""Kills a loaded recorder at a random moment, for the test and for the long script."""

import http.client
import itertools
import signal
import threading
import time
from contextlib import suppress

from tapeline_store._lmdb.store import Store

from .server import Server, eventually, exchange


def answer(request, reply):
    if request.path.endswith(("0", "5")):
        reply.stream([b"data: %d\n\n" % number for number in range(20)])
    else:
        reply.send(request.body[::-1])


def crash(tapeline, number, chance, clients=8):
    """Returns how many requests reached the mock. Each of them is in the store, with its body."""
    mock = tapeline.mock
    mock.handler, mock.requests = answer, []

    def load(client, seed):
        with suppress(OSError, http.client.HTTPException):
            connection = server.connect()
            for call in itertools.count():
                body = seed.hex().encode() * (1 + call % 7 * 300)
                exchange(
                    connection, f"/{number}-{client}-{call}", body, {"X-Tapeline-Run": f"{number}-{client}"}
                )

    with Server(tapeline, "record") as server:
        assert server.roots
        threads = [threading.Thread(target=load, args=[one, chance.randbytes(16)]) for one in range(clients)]
        for thread in threads:
            thread.start()
        eventually(lambda: mock.requests)
        time.sleep(chance.uniform(0, 0.6))
        server.stop(signal.SIGKILL)
        for thread in threads:
            thread.join()

    tapeline("verify")
    with Store(tapeline.store) as store:
        runs = [store.load(info.id) for info in store.runs() if info.name.startswith(f"{number}-")]
        kept = {step.request.url: run.body(step.request.body) for run in runs for step in run.steps}
    assert {run.info.state for run in runs} == {"cut"}
    arrived = [request for request in mock.requests if request.path.startswith(f"/{number}-")]
    assert [one.path for one in arrived if kept.get(mock.url + one.path) != one.body] == []
    return len(arrived)
