"""Large bodies are masked on other threads. Patches hold the work up, so that no test goes by a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.command import printed
from support.runs import contents
from support.server import Server, eventually, exchange, stored
from tapeline_store._lmdb.store import Store

FILLER = "a row of the table, " * 50_000
SECRET = "q7Lw2Zr9Xc4Vb8Nm3Kd6"

#: Each search of a large text makes the file `held`, and waits for the file `go`.
HELD = """
    import os, time
    from tapeline_addons._text.flat import Flat
    real = Flat.__init__
    def held(self, raw, *rest):
        if len(raw) > 500_000:
            open("held", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.01)
        real(self, raw, *rest)
    Flat.__init__ = held
"""
#: Each look at a large body takes longer than a recorder waits for its connections as it stops.
SLOW = """
    import time
    from tapeline_addons._masking.responses import MaskedBody
    real = MaskedBody.clear
    def slow(self, **options):
        if self.held > 300_000:
            time.sleep(0.8)
        real(self, **options)
    MaskedBody.clear = slow
"""


def large_answer(request, reply):
    is_large = request.path == "/large"
    reply.json({"rows": FILLER, "access_token": SECRET} if is_large else {})


def recorded(tapeline, run="last"):
    """The run's events, and the bodies of each step's request and response."""
    with Store(tapeline.store) as store:
        events, bodies = contents(store.load(run))
    return events, [(request, b"".join(chunks)) for request, chunks, _ in bodies]


@pytest.mark.parametrize("large", ["request", "response"])
def test_another_client_is_served_while_a_large_body_is_masked(tapeline, mock, large):
    mock.handler = large_answer
    asked = ("/upload", {"rows": FILLER, "password": SECRET}) if large == "request" else ("/large",)
    with (
        Server(tapeline, "record", env=tapeline.patched(HELD)) as server,
        closing(server.connect(login="large:x")) as client,
        ThreadPoolExecutor() as pool,
    ):
        try:
            waiting = pool.submit(exchange, client, *asked)
            eventually((tapeline.folder / "held").exists)
            assert server.fetch("/small", run="small") == (200, "{}")
            assert "/upload" not in [request.path for request in mock.requests]
        finally:
            (tapeline.folder / "go").touch()
        assert waiting.result()[0] == 200
    kept = repr(recorded(tapeline, "large"))
    assert FILLER in kept
    assert SECRET not in kept
    assert [info.state for info, _ in stored(tapeline.store)] == ["closed", "closed"]


@pytest.mark.parametrize("patch", ["pass", SLOW], ids=["as it is", "slowed"])
def test_a_secret_in_a_large_response_is_masked_in_the_very_next_request(tapeline, mock, patch):
    mock.handler = large_answer
    program = """
        token = json.loads(fetch("/large")[1])["access_token"]
        fetch("/next", {"note": f"use {token} here"})
    """
    tapeline.record(program, env=tapeline.patched(patch))
    assert SECRET in mock.requests[1].json["note"]
    events, bodies = recorded(tapeline)
    assert json.loads(bodies[1][0])["note"].startswith("use tapeline-credential-")
    assert SECRET not in repr((events, bodies))


@pytest.mark.parametrize("size", [1000, len(FILLER)], ids=["small", "large"])
def test_a_secret_in_an_event_is_masked_in_the_next_request_while_its_stream_is_open(tapeline, mock, size):
    event = b"data: %b\n\n" % json.dumps({"rows": FILLER[:size], "access_token": SECRET}).encode()

    @mock
    def handler(request, reply):
        if request.path != "/events":
            return reply.json({})
        reply.start()
        reply.chunk(event[:-100])
        eventually(lambda: "/between" in [one.path for one in mock.requests])
        reply.chunk(event[-100:])
        return reply.wait_for_hang_up()

    tapeline.record("""
        chunks = Client().open("/events").chunks()
        event = next(chunks)
        while not event.endswith(b"\\n\\n"):
            fetch("/between")
            event += next(chunks)
        fetch("/next", {"note": json.loads(event[6:])["access_token"]})
    """)
    assert mock.requests[-1].json == {"note": SECRET}
    assert SECRET not in repr(recorded(tapeline))


@pytest.mark.parametrize("patch", ["pass", SLOW], ids=["as it is", "slowed"])
def test_a_large_answer_is_complete_though_the_program_exits_at_once(tapeline, mock, patch):
    mock.handler = large_answer
    tapeline.record("fetch('/large'); os._exit(0)", env=tapeline.patched(patch))
    events, ((_, answer),) = recorded(tapeline)
    assert events[-1].how == "complete"
    assert json.loads(answer)["rows"] == FILLER


def test_a_large_answer_is_complete_though_the_server_is_stopped_at_once(tapeline, mock):
    mock.handler = large_answer
    tapeline.settings("serve.drain = 0.01")
    with Server(tapeline, "record", env=tapeline.patched(SLOW)) as server:
        server.fetch("/large")
    assert recorded(tapeline)[0][-1].how == "complete"


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"], ids=["alone", "with the interpreter"])
def test_a_stalled_event_loop_is_not_blamed_on_the_store(tapeline, mock, library):
    """The loop stops in the middle of a commit. A call through PyDLL stops every other thread too."""
    tapeline.settings("serve.store_timeout = 1\nserve.on_store_failure = 'refuse'")
    stalling = tapeline.patched(f"""
        import asyncio, ctypes, os, threading, time
        from tapeline._record.recorder import RunRecorder
        from tapeline_store._lmdb.database import Database
        real_write, real_wait = Database.write, RunRecorder.on_disk
        loops, over = [], threading.Event()
        def stall():
            ctypes.{library}(None).sleep(2)
            loops[0].call_later(0.05, over.set)
        def write(self, work):
            if loops and not over.is_set():
                loops[0].call_soon_threadsafe(stall)
                over.wait()
            return real_write(self, work)
        async def on_disk(self):
            loops.append(asyncio.get_running_loop())
            await real_wait(self)
        Database.write, RunRecorder.on_disk = write, on_disk
    """)
    with Server(tapeline, "record", env=stalling) as server:
        assert [server.fetch(f"/{number}")[0] for number in range(2)] == [200, 200]
    assert not server.logged("record_failed")
    assert [(info.state, paths) for info, paths in stored(tapeline.store)] == [("closed", ["0", "1"])]


def test_a_stalled_store_is_blamed_even_while_a_large_body_is_masked(tapeline, mock):
    mock.handler = large_answer
    tapeline.settings("serve.store_timeout = 0.5\nserve.on_store_failure = 'refuse'")
    hanging = """
    from tapeline_store._lmdb.database import Database
    real_write = Database.write
    def write(self, work):
        while os.path.exists("held") and not os.path.exists("go"):
            time.sleep(0.01)
        return real_write(self, work)
    Database.write = write
    """
    env = tapeline.patched(HELD + hanging)
    with Server(tapeline, "record", env=env) as server, closing(server.connect()) as client:
        try:
            client.request("GET", "/large")
            eventually((tapeline.folder / "held").exists)
            assert "the store has fallen more than 0.5 s behind" in server.fetch("/small", run="small")[1]
            assert not server.metric("store_up")
        finally:
            (tapeline.folder / "go").touch()
    assert "/small" not in [request.path for request in mock.requests]


def test_a_large_request_reaches_its_server_whole_and_its_connection_is_used_again(tapeline, mock):
    tapeline.record("""
        client = Client()
        for size in (3 * 2**20 + 1, 2**20, 5):
            client.open('/upload', (b'0123456 ' * size)[:size]).read()
    """)
    assert [one.body for one in mock.requests] == [(b"0123456 " * n)[:n] for n in (3 * 2**20 + 1, 2**20, 5)]


def test_an_upload_may_come_while_the_last_download_is_still_being_masked(tapeline, mock):
    mock.handler = lambda request, reply: reply.json([len(request.body), "word " * 100_000])
    slow = tapeline.patched("""
        import time
        from tapeline_addons._masking.responses import MaskedBody
        clear = MaskedBody.clear
        MaskedBody.clear = lambda body, final=False: (time.sleep(0.5 * final), clear(body, final=final))
    """)
    program = """
        client = Client()
        show([json.loads(client.open("/", body).read())[0] for body in (None, b"x" * 3_000_000)])
    """
    assert printed(tapeline.record(program, env=slow).stdout) == [[0, 3_000_000]]
