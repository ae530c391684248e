"""Holds many streams open through `serve`, and follows its anonymous memory under long and large loads."""

import argparse
import asyncio
import random
import resource
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect
from websockets.sync.server import serve

from support.command import Tapeline
from support.mock import Mock
from support.server import Server, exchange

parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
parser.add_argument("loads", nargs="*", help="streams, calls, binary, text, events, json or websocket")
parser.add_argument("--streams", type=int, default=1000)
parser.add_argument("--calls", type=int, default=20_000)
parser.add_argument("--megabytes", type=int, default=500)
options = parser.parse_args()

CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices("etaoinshrdlucmfw", k=CHANCE.randint(2, 9))) for _ in range(3000)]
PROSE = " ".join(CHANCE.choices(WORDS, k=20_000)).encode()


@contextmanager
def memory(server):
    """Yields a function to call with the share of the load that is done."""
    samples, share, over = [], [0.0], threading.Event()

    def anonymous():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) / 1000

    def sample():
        while not over.wait(0.02):
            samples.append((share[0], anonymous()))

    before, started, sampler = anonymous(), time.monotonic(), threading.Thread(target=sample)
    sampler.start()
    try:
        yield lambda done: share.__setitem__(0, done)
    finally:
        over.set()
        sampler.join()
    peaks = [max([before, *(size for done, size in samples if done <= part / 4)]) for part in (1, 2, 3, 4)]
    took = time.monotonic() - started
    print(
        f"{before:8.0f}"
        + "".join(f"{peak:8.0f}" for peak in peaks)
        + f"{peaks[3] / peaks[1]:8.2f}x{took:7.0f} s",
        flush=True,
    )


def streams(server, mock, progress):
    """Each is a run of its own. No stream goes on until all have had their first event."""
    everyone = threading.Event()

    @mock
    def _(request, reply):
        reply.start()
        reply.chunk(b"data: {}\n\n")
        assert everyone.wait(600)
        reply.chunk(b"data: [DONE]\n\n")
        reply.end()

    async def one(number, barrier, opening, roots):
        async with opening:
            reader, writer = await asyncio.open_connection(*server.address.split(":"))
            writer.write(b"CONNECT localhost:%d HTTP/1.1\r\nHost: x\r\n\r\n" % mock.port)
            await reader.readuntil(b"\r\n\r\n")
            await writer.start_tls(roots, server_hostname="localhost")
            writer.write(
                b"GET /%d HTTP/1.1\r\nHost: localhost\r\nX-Tapeline-Run: %d\r\n\r\n" % (number, number)
            )
            await reader.readuntil(b"data: {}")
        progress(barrier.n_waiting / options.streams)
        await barrier.wait()
        everyone.set()
        await reader.readuntil(b"[DONE]")
        writer.close()

    async def main():
        shared = asyncio.Barrier(options.streams), asyncio.Semaphore(50), server.roots
        await asyncio.gather(*(one(number, *shared) for number in range(options.streams)))

    asyncio.run(main())


def calls(server, mock, progress):
    mock.handler = lambda request, reply: (mock.requests.clear(), reply.send(request.body[::-1]))
    connection = server.connect()
    for number in range(options.calls):
        body = {"number": number, "text": PROSE[number : number + 2000].decode()}
        assert exchange(connection, "/", body)[0] == 200
        progress(number / options.calls)


def download(content_type, part):
    """`part` makes about 64 kB, which differ each time."""

    def load(server, mock, progress):
        count = options.megabytes * 10**6 // 2**16 + 1
        mock.handler = lambda _, reply: reply.stream(map(part, range(count)), content_type)
        connection, size = server.connect(), 0
        connection.request("GET", "/")
        response = connection.getresponse()
        while data := response.read(2**20):
            progress(min((size := size + len(data)) / options.megabytes / 10**6, 1))
        assert (response.status, size >= options.megabytes * 10**6) == (200, True)

    return load


def text(number):
    return b"%d %b" % (number, PROSE[number % 9973 :][: 2**16])


def websocket(server, mock, progress):
    with connect(
        f"ws://127.0.0.1:{ECHO.socket.getsockname()[1]}", proxy=f"http://{server.address}"
    ) as socket:
        for number in range(options.calls):
            socket.send(message := PROSE[number : number + 2000].decode())
            assert socket.recv() == message
            progress(number / options.calls)


LOADS = {
    "streams": streams,
    "calls": calls,
    "binary": download("application/octet-stream", lambda number: random.Random(number).randbytes(2**16)),
    "text": download("text/plain", text),
    "events": download("text/event-stream", lambda number: b'data: {"delta": "%b"}\n\n' % text(number)),
    "json": download("application/json", lambda number: b'%b"%b"' % (b"," if number else b"[", text(number))),
    "websocket": websocket,
}

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
ECHO = serve(lambda socket: [socket.send(message) for message in socket], "127.0.0.1", 0)
threading.Thread(target=ECHO.serve_forever, daemon=True).start()
print("Anonymous memory in MB: before the load, its peak by each quarter, and the last over the second.")
for name in options.loads or LOADS:
    with tempfile.TemporaryDirectory() as folder, Mock() as mock:
        tapeline = Tapeline(Path(folder), mock)
        for mode in (["record"], ["replay", "last"])[: 1 if name == "streams" else 2]:
            print(f"{name:10}{mode[0]:7}", end="", flush=True)
            with Server(tapeline, *mode) as server:
                with memory(server) as progress:
                    LOADS[name](server, mock, progress)
                assert (
                    server.ask("/verdict").json()["verdict"] == "clean"
                    if mode[1:]
                    else server.metric("record_failures_total") == 0
                )
        tapeline("verify")
