"""Secrets are planted in what tools print and models stream. None may be kept, and all else must be."""

import base64
import gzip
import json
import pickle
import random
import re
from contextlib import suppress

import pytest
from ahocorasick_rs import AhoCorasick

from support.carriers import LINES, SOCKET, SSE, STREAMS, carry, pieces, unescaped
from support.printouts import printout
from support.runs import Builder, call
from support.server import Server
from tapeline._viewer import offline
from tapeline_addons._settings import Settings
from tapeline_addons._text import deltas
from tapeline_addons._text.rewriter import rewrite
from tapeline_store._formats import WRITERS, import_file
from tapeline_store._lmdb.store import Store

RUNS, SECRETS_IN_A_RUN = 100, 100


def record(chance, builder, carrier):
    """Returns a function that gets the kept chunks from the step."""
    headers = (("content-type", carrier.content_type),)
    if not carrier.is_stream and chance.random() < 0.5:
        builder.step(call(b"".join(carrier.chunks), headers=headers), b"{}")
        return lambda run, step: [run.body(step.request.body)]
    exchange, often = builder.ask(call()), chance.choice([0, 0.05, 0.2, 1])
    is_socket = carrier.content_type == SOCKET
    exchange.head(101, "Switching", ()) if is_socket else exchange.head(200, "OK", headers)
    for data in carrier.chunks:
        exchange.chunk(data, "text" if is_socket else None)
        if chance.random() < often:
            builder.capture.clear()
    exchange.end("complete")
    return lambda run, step: list(run.chunks(step))


def is_json(text):
    with suppress(ValueError):
        return json.loads(text) is not None
    return False


def fault(planted, carrier, chunks):
    try:
        kept = carrier.read(chunks)
    except (ValueError, KeyError):
        return "unreadable", b"".join(chunks)
    readings = unescaped(kept)
    if any(piece in readings for piece in pieces(planted.secret)):
        return "leaked", kept
    if any(word not in kept for word in planted.neighbours) or is_json(planted.text) != is_json(kept):
        return "damaged", kept
    return None


def plant(chance, count, **options):
    return [(one := printout(chance), carry(chance, one.text, **options)) for _ in range(count)]


def unpacked(page):
    blocks = re.findall(rb'class="block">([^<]+)', page)
    assert blocks
    return b"".join(gzip.decompress(base64.b64decode(block)) for block in blocks)


def leaks(cases, *files):
    """The pieces of secrets that stand in the files, under any escapes."""
    wanted = AhoCorasick([piece for planted, _ in cases for piece in pieces(planted.secret)])
    return {
        piece for data in files for piece in wanted.find_matches_as_strings(unescaped(data.decode("latin-1")))
    }


@pytest.mark.parametrize("seed", range(RUNS))
def test_no_planted_secret_is_kept_and_its_surroundings_are(seed, tmp_path):
    chance, builder = random.Random(seed), Builder()
    cases = plant(chance, SECRETS_IN_A_RUN)
    readers = [record(chance, builder, carrier) for _, carrier in cases]
    run = builder.run()

    cut_words = []
    for (planted, carrier), read, step in zip(cases, readers, run.steps, strict=True):
        found = fault(planted, carrier, read(run, step))
        # An event is also searched alone, where a value may seem to run on to the event's end.
        if found and found[0] == "damaged" and carrier.is_stream:
            cut_words.append(found)
        else:
            assert not found, (planted, carrier.name)
    assert len(cut_words) <= 2
    # The exports are made from the masked run, so a few runs are enough to show that they add nothing.
    if seed < 3:
        (tmp_path / "run.tape").write_bytes(tape := b"".join(WRITERS["tape"](run)))
        taped = import_file(tmp_path / "run.tape").run
        for read, step, on_tape in zip(readers, run.steps, taped.steps, strict=True):
            assert read(taped, on_tape) == read(run, step)
        page = unpacked(b"".join(offline.write([run], Settings())))
        assert not leaks(cases, tape, b"".join(WRITERS["har"](run)), page)


@pytest.mark.parametrize("seed", range(3))
def test_the_readers_see_every_secret_that_is_not_masked(seed):
    for planted, carrier in plant(random.Random(seed), 100):
        assert carrier.read(carrier.chunks) == planted.text
        assert fault(planted, carrier, carrier.chunks)[0] == "leaked"


#: In these, each event differs from the one before in more than its values.
NO_SERIES = {"two choices", "pings and ids", "token counter", "id for each event"}


@pytest.mark.parametrize("name", [name for name, (kind, *_) in STREAMS.items() if kind in (SSE, LINES)])
def test_a_series_of_events_is_masked_as_its_events_are_one_by_one(name, monkeypatch):
    chance, (kind, write, _) = random.Random(name), STREAMS[name]
    texts = [printout(chance).text for _ in range(60)]
    streams = [write(re.findall(rf"(?s).{{1,{chance.randint(1, 30)}}}", text)) for text in texts]

    def masked():
        return [rewrite(chunks, Builder().capture.masker.rules, kind) for chunks in streams]

    lengths, read = [], deltas.DeltaFinder.series

    def counting(*arguments):
        text, found = read(*arguments)
        lengths.extend(len(one.texts) for one in found)
        return text, found

    monkeypatch.setattr(deltas.DeltaFinder, "series", counting)
    in_series = masked()
    assert (max(lengths) == 1) == (name in NO_SERIES)
    monkeypatch.setattr(deltas, "_LONGEST_IN_A_SERIES", 0)
    assert in_series == masked() != streams


@pytest.mark.parametrize("command", ["record", "serve record"])
def test_no_planted_secret_reaches_a_commands_store_exports_or_output(command, tapeline, mock):
    chance = random.Random(command)
    answers = plant(chance, 60, sockets=False)
    questions = [case for case in plant(chance, 100) if not case[1].is_stream][:60]
    answers = answers[: len(questions)]
    sent = [(b"".join(one.chunks), {"Content-Type": one.content_type}) for _, one in questions]

    @mock
    def _(request, reply):
        carrier = answers[int(request.path[1:])][1]
        reply.stream(carrier.chunks, carrier.content_type)

    if command == "record":
        (tapeline.folder / "sent.pickle").write_bytes(pickle.dumps(sent))
        done = tapeline.record("""
            import pickle
            for number, request in enumerate(pickle.load(open('sent.pickle', 'rb'))):
                Client().open(f'/{number}', *request).read()
        """)
        said = done.stdout + done.stderr
    else:
        with Server(tapeline, "record") as server:
            connection = server.connect()
            for number, (body, headers) in enumerate(sent):
                connection.request("POST", f"/{number}", body, {**headers, "X-Tapeline-Run": "planted"})
                connection.getresponse().read()
            connection.close()
        said = "".join(server.lines)
    assert [request.body for request in mock.requests] == [body for body, _ in sent]

    with Store(tapeline.store) as store:
        run = store.load("last")
        for step, question, answer in zip(run.steps, questions, answers, strict=True):
            assert not fault(*question, [run.body(step.request.body)])
            assert (fault(*answer, list(run.chunks(step))) or ["damaged"])[0] == "damaged"
    tape, har, page = (
        tapeline("export", "last", "--format", form, "-o", "-").stdout.encode()
        for form in ("tape", "har", "html")
    )
    on_disk = [path.read_bytes() for path in tapeline.store.rglob("*") if path.is_file()]
    assert not leaks(questions + answers, said.encode(), tape, har, unpacked(page), *on_disk)
