import json
import random
import subprocess
import sys

import lmdb
import pytest

from support.runs import SSE, Builder, call, contents, info
from tapeline_store._errors import FormatError, StoreError, TapelineError
from tapeline_store._formats import WRITERS
from tapeline_store._lmdb.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store", writable=True) as opened:
        yield opened


def fill(builder):
    slow = builder.ask(call("slow"))
    builder.step(call(b"\x00\xff"), b"a", b"", b"b", headers=SSE)
    chance = random.Random(0)
    builder.answer(slow, *(chance.randbytes(300_000) for _ in range(12)), how="reset")
    return builder


def test_a_run_reads_back_as_it_was_written(store):
    writer = store.start(info())
    fill(Builder(writer))
    writer.close(exit_code=3)

    run = store.load("last")
    assert contents(run) == contents(fill(Builder()).run())
    assert (run.info.state, run.info.exit_code, run.info.steps) == ("closed", 3, 2)


def test_an_open_step_is_readable_while_it_is_recorded(store):
    writer = store.start(info())
    builder = Builder(writer)
    exchange, sent = builder.ask(call()), b""
    exchange.head(200, "OK", SSE)
    for number in range(5):
        exchange.chunk(data := b": %b\n\n" % random.Random(number).randbytes(300_000).hex().encode())
        sent += data
        builder.capture.clear()
        writer.flush().result()
        run = store.load("last")
        assert (run.info.state, run.steps[0].end.how, run.body(run.steps[0].end.body)) == (
            "recording",
            "open",
            sent,
        )
    exchange.end("complete")
    writer.close(exit_code=0)
    run = store.load("last")
    assert run.body(run.steps[0].end.body) == sent


def test_runs_are_found_by_name_id_and_last(store):
    runs = [Builder().run(name=name) for name in ("a", "ab", "a", "")]
    for run in runs:
        store.add(run)
    references = ("a", "ab", runs[0].info.id[:10], "last")
    assert [store.load(reference).info for reference in references] == [runs[n].info for n in (2, 1, 0, 3)]
    with pytest.raises(TapelineError, match="no run 'zebra'"):
        store.load("zebra")


def test_a_resent_conversation_is_25_times_smaller_in_the_store_and_as_a_tape(store):
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(3000)]
    writer, messages, sent = store.start(info()), [], 0
    builder = Builder(writer)
    for _ in range(200):
        messages.append({"role": "user", "content": " ".join(chance.choices(vocabulary, k=200))})
        request = call({"messages": messages, "model": "m"})
        messages.append({"role": "assistant", "content": " ".join(chance.choices(vocabulary, k=150))})
        builder.step(request, {"choices": [{"message": messages[-1]}]})
        writer.flush().result()
        sent += len(request.body)
    writer.close(exit_code=0)

    run = store.load("last")
    assert json.loads(run.body(run.steps[-1].request.body))["messages"] == messages[:-1]
    sizes = (store.folder / "data.mdb").stat().st_size, sum(map(len, WRITERS["tape"](run)))
    print(f"sent {sent:,} bytes: {sent / sizes[0]:.1f}x in the store, {sent / sizes[1]:.1f}x as a tape")
    assert sent / max(sizes) >= 25


def test_the_store_is_private_and_hides_from_git(store):
    assert store.folder.stat().st_mode & 0o777 == 0o700
    assert (store.folder / ".gitignore").read_text() == "*\n"


def tamper(folder, table, change):
    with lmdb.open(str(folder), max_dbs=32, lib_version=0) as env, env.begin(write=True) as txn:
        database = env.open_db(table.encode(), txn)
        key, value = next(iter(txn.cursor(database)))
        txn.put(key, change(value), db=database)


@pytest.mark.parametrize("table", ["runs", "events", "bodies", "pieces"])
def test_damage_is_reported_and_never_served(tmp_path, table):
    with Store(tmp_path, writable=True) as store:
        store.add(Builder().step(call("question"), b"answer").run())
    tamper(tmp_path, table, lambda value: value[:-2] + b"??")
    with Store(tmp_path) as store, pytest.raises(FormatError, match=r"damaged|missing"):
        store.load("last").verify()


def test_a_newer_format_is_refused_and_left_untouched(tmp_path):
    Store(tmp_path, writable=True).__exit__()
    tamper(tmp_path, "meta", lambda _: b"99")
    before = (tmp_path / "data.mdb").read_bytes()
    with pytest.raises(FormatError, match=r"format version 99.*upgrade"):
        Store(tmp_path, writable=True)
    assert (tmp_path / "data.mdb").read_bytes() == before


@pytest.mark.parametrize("size", [100, 8192])
def test_a_truncated_store_is_an_error_and_no_crash(tmp_path, size):
    with Store(tmp_path, writable=True) as store:
        store.add(fill(Builder()).run())
    (tmp_path / "data.mdb").write_bytes((tmp_path / "data.mdb").read_bytes()[:size])
    with pytest.raises((FormatError, StoreError), match="the store"):
        Store(tmp_path)


def test_the_store_works_again_after_its_map_could_not_grow(tmp_path):
    program = f"""if True:
        import resource, psutil
        from pathlib import Path
        from tapeline_store._errors import StoreError
        from tapeline_store._lmdb.database import Database
        database = Database(Path({str(tmp_path)!r}), writable=True)
        def add():
            database.write(lambda txn: txn.append("pieces", bytes(2**20)))
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 25 * 2**20, -1))
        try:
            for _ in range(200):
                add()
        except StoreError:
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            add()
            print("recovered")
    """
    assert subprocess.check_output([sys.executable, "-c", program]) == b"recovered\n"
