"""How fast masking is, how it grows, and what it costs other clients."""

import gc
import http.client
import json
import random
import ssl
import statistics
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager
from functools import cache, partial

import bodies
from peers import HERE, running
from support.matching import matcher, served
from support.runs import Builder, call
from tapeline_addons._settings import MaskSettings
from tapeline_addons._text import flat

_READ = 2**16
#: A run knows this many credentials before its first request, from its variables and headers.
_KNOWN = 5


@cache
def _body(shape, size):
    return bodies.SHAPES[shape][1](size)


def _cpu(work):
    flat._undone.cache_clear()  # or each round but the first would find its body known
    gc.collect()
    started = time.thread_time()
    work()
    return time.thread_time() - started


def _secrets(count):
    chance = random.Random(count)
    return [chance.randbytes(16).hex() for _ in range(count)]


def _builder(**settings):
    builder = Builder(mask=MaskSettings(**settings))
    for value in _secrets(_KNOWN):
        builder.capture.masker.rules.pin(value)
    return builder


def whole(shape, size):
    """CPU seconds to mask one body."""
    request = call(_body(shape, size), headers=[("content-type", bodies.SHAPES[shape][0])])
    return _cpu(partial(_builder().capture.mask, request))


def live(shape, size):
    """The same for a response that is cleared as it comes, here after each 4 kB."""
    builder, body = _builder(), _body(shape, size)

    def work():
        exchange = builder.ask(call())
        exchange.head(200, "OK", (("content-type", bodies.SHAPES[shape][0]),))
        for at in range(0, len(body), 4096):
            exchange.chunk(body[at : at + 4096])
            exchange.clear()
        exchange.end("complete")

    return _cpu(work)


def _steps(steps, **settings):
    """CPU seconds to capture these, each a request, an answer and the answer's own headers."""
    builder, kind = _builder(**settings), ("content-type", bodies.JSON)
    return _cpu(lambda: [builder.step(ask, answer, headers=[kind, *more]) for ask, answer, *more in steps])


def cookies(count, size=2000):
    """Spaces move each answer against the others, so that none of its blocks has been met before."""
    answer = _body("JSON rows in a string", size)
    return _steps(
        [
            (call(n), b" " * (n % 64) + answer, ("set-cookie", f"{bodies.cookie(n)}; Path=/"))
            for n in range(count)
        ]
    )


def credentials(count):
    """Each answer gives one away, and the next request has it with no name."""
    values = _secrets(count + 1)
    return _steps([(call({"note": values[n]}), {"access_token": values[n + 1]}) for n in range(count)])


def paths(count):
    rows = [{"name": f"Person {n}", "ssn": value[:11]} for n, value in enumerate(_secrets(count))]
    return _steps([(call(), json.dumps({"rows": rows}).encode())], paths=["$..ssn"])


def bindings(count, *, one_key):
    """CPU seconds to replay steps that each bind a new value, which their answer quotes."""
    chance, builder = random.Random(count), Builder()

    def question(number):
        return {"question": 0 if one_key else number, "rid": str(uuid.UUID(int=chance.getrandbits(128)))}

    for asked in map(question, range(count)):
        builder.step(call(asked), {"rid": asked["rid"]})
    questions = [question(number) for number in range(count)]

    def work():
        matching = matcher(builder, '[[match.slots]]\npath = "$.rid"\nscope = "run"')
        for asked in questions:
            assert json.loads(served(matching, call(asked))) == {"rid": asked["rid"]}

    return _cpu(work)


def speeds(medians):
    print(f"\n{'masking, by CPU time':46}{'MB/s':>9}")
    whole("source code", 100_000)  # patterns are compiled on first use
    for shape in bodies.SHAPES:
        (took,) = medians(partial(whole, shape, 5_000_000))
        print(f"{shape:46}{len(_body(shape, 5_000_000)) / 1e6 / took:9.0f}", flush=True)
    (took,) = medians(partial(cookies, 25, 200_000))
    size = 25 * len(_body("JSON rows in a string", 200_000))
    print(f"{'200 kB of rows, each with a fresh cookie':46}{size / 1e6 / took:9.0f}", flush=True)
    turns = b"".join(bodies.argument_events(18_000, calls=2))
    request = call(turns, headers=[("content-type", bodies.EVENTS)])
    (took,) = medians(lambda: _cpu(partial(_builder().capture.mask, request)))
    print(f"{'streamed arguments of two calls in turn':46}{len(turns) / 1e6 / took:9.0f}", flush=True)


def growth(medians, row):
    print(f"\n{'ten times as much, by CPU time':46}{'large':>9}{'small':>9}")
    measures = {f"{shape}, 20 and 2 MB": (partial(whole, shape), 2_000_000) for shape in bodies.SHAPES} | {
        "streamed arguments, live, 5 and 0.5 MB": (partial(live, "streamed arguments"), 500_000),
        "learned credentials, 4,000 and 400": (credentials, 400),
        "cookies, 4,000 and 400": (cookies, 400),
        "mask.paths values, 10,000 and 1,000": (paths, 1000),
        "bindings, 2,000 and 200": (partial(bindings, one_key=False), 200),
        "bindings under one key, 2,000 and 200": (partial(bindings, one_key=True), 200),
    }
    for measure, (take, small) in measures.items():
        row(measure, *(1000 * one for one in medians(partial(take, 10 * small), partial(take, small))))


def delays(arena, rounds):
    print(f"\n{'longest delay to another stream, 20 MB, in ms':46}{'request':>9}{'response':>9}")
    for shape in (None, *bodies.SHAPES):
        figures = [[_delay(arena, shape, way) for _ in range(rounds)] for way in ("request", "response")]
        middle = "".join(f"{1000 * statistics.median(one):9.0f}" for one in figures)
        worst = 1000 * max(map(max, figures))
        print(f"{shape or 'with no large body':46}{middle}   at worst {worst:.0f}", flush=True)


def _delay(arena, shape, way):
    """Each figure has a new store, which has none of the body yet."""
    kind, body = (bodies.SHAPES[shape][0], _body(shape, 20_000_000)) if shape else (bodies.JSON, b"{}")
    (arena.folder / "large").write_bytes(body)
    # The ticks have a server of their own, since the other is busy with the body.
    with (
        running([sys.executable, HERE / "floor.py", "server.pem"], **arena.options) as ticker,
        arena.serving() as (_, port),
        closing(_connect(arena, port, arena.port)) as client,
    ):
        _post(client, "/whole/", b"{}")
        with _ticking(_connect(arena, port, int(ticker.stdout.readline()))) as lateness:
            if way == "request":
                _post(client, "/whole/", body, kind)
            else:
                _post(client, f"/large/{kind}", b"{}")
            _post(client, "/whole/", b"{}")  # it is sent only when all before it is masked and on disk
            time.sleep(0.3)
    return max(lateness)


def _connect(arena, proxy, port):
    roots = ssl.create_default_context(cafile=arena.folder / "served.pem")
    connection = http.client.HTTPSConnection("127.0.0.1", proxy, timeout=120, context=roots)
    connection.set_tunnel("localhost", port)
    return connection


def _post(connection, path, body, kind=bodies.JSON):
    connection.request("POST", path, body, {"content-type": kind, "x-tapeline-run": "large"})
    response = connection.getresponse()
    assert response.status == 200
    while response.read(_READ):
        pass


@contextmanager
def _ticking(connection):
    """Gives a list of the seconds that each tick took from its server to here."""
    connection.request("POST", "/tick/", b"{}", {"x-tapeline-run": "ticks"})
    response, lateness, stop = connection.getresponse(), [], threading.Event()

    def listen():
        while not stop.is_set() and (line := response.readline()):
            if line.strip():
                lateness.append(time.monotonic() - json.loads(line.removeprefix(b"data: "))["sent"])

    (thread := threading.Thread(target=listen)).start()
    time.sleep(0.2)
    lateness.clear()
    try:
        yield lateness
    finally:
        stop.set()
        thread.join()
        connection.close()
