"""Deleting runs, freeing their bodies, compacting, and packs."""

import io
import random
import tempfile
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.runs import SSE, Builder, call, contents, info
from tapeline_store._errors import FormatError
from tapeline_store._lmdb.database import Database
from tapeline_store._lmdb.store import Store
from tapeline_store._lmdb.sweep import Sweep
from tapeline_store._lmdb.upkeep import collect, compact
from tapeline_store._remote import pack

PARTS = [random.Random(number).randbytes(5000) for number in range(6)]


def body(numbers):
    return b"\0" + b"".join(PARTS[number] for number in numbers)


def entries(store):
    return [
        sum(map(len, store.database.batches(table, 100)))
        for table in ("bodies", "pieces", "piece_ids", "events")
    ]


def delete(store, *runs, **options):
    return collect(store, lambda *_: False, frozenset(run.info.id for run in runs), **options)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.booleans()), max_size=5))
def test_only_what_no_run_uses_is_freed(tmp_path_factory, plan):
    runs = [(Builder().step(call(body(numbers)), body(numbers[1:])).run(), goes) for numbers, goes in plan]
    with Store(tmp_path_factory.mktemp("store"), writable=True) as store:
        for run, _ in runs:
            store.add(run)
        doomed = [run for run, goes in runs if goes]
        before, planned = entries(store), delete(store, *doomed, dry_run=True)
        assert entries(store) == before
        assert delete(store, *doomed) == planned
        with Store(tmp_path_factory.mktemp("fresh"), writable=True) as fresh:
            for run in (run for run, goes in runs if not goes):
                fresh.add(run)
                assert contents(store.load(run.info.id)) == contents(run)
            assert entries(store) == entries(fresh)


@pytest.mark.parametrize("moment", [1, 2], ids=["before bodies go", "before pieces go"])
def test_garbage_that_a_recorder_takes_up_during_a_sweep_is_kept(tmp_path, monkeypatch, moment):
    large = b"\0" + random.Random(9).randbytes(3 * 2**20)
    with Store(tmp_path, writable=True) as store:
        store.add(old := Builder().step(call(body([0, 1])), b"").run())
        builder = Builder(writer := store.start(info()))
        download = builder.ask(call())
        download.head(200, "OK", ())
        download.chunk(large)
        builder.capture.clear()
        writer.flush().result()
        real, writes = store.database.write, []

        def write(work):
            if getattr(getattr(work, "func", None), "__func__", None) is Sweep._delete:
                writes.append(work)
                if len(writes) == moment:
                    builder.step(call(body([0, 1])), b"")
                    writer.flush().result()
            return real(work)

        monkeypatch.setattr(store.database, "write", write)
        delete(store, old)
        download.end("complete")
        writer.close()
        run = store.load("last")
        assert (len(writes) >= moment, run.body(run.steps[1].request.body)) == (True, body([0, 1]))
        assert run.body(run.steps[0].end.body) == large


def test_a_run_that_waits_to_be_shipped_does_not_expire(tmp_path):
    with Store(tmp_path, writable=True) as store:
        store.add(run := Builder().run(), "due", "s3://bucket")
        store.mark_sent(run.info, "/scratch")
        assert collect(store, lambda *_: True, frozenset()).unshipped == [run.info]
        store.mark_sent(run.info, "s3://bucket")
        copies = partial(collect, store, lambda _, is_a_copy: is_a_copy, frozenset())
        assert copies(is_at=lambda *_: False).deleted == []
        assert copies(is_at=lambda *_: True).deleted == [run.info]


def test_compacting_returns_room_and_erases_what_was_deleted(tmp_path):
    chance = random.Random(1)
    secrets = [chance.randbytes(100) for _ in range(2)]
    with Store(tmp_path, writable=True) as store:
        store.add(gone := Builder().step(call(secrets[0]), chance.randbytes(2**20) + secrets[1]).run())
        store.add(kept := Builder().step(call(body([2])), b"answer").run(name="kept"), "due")
        assert all(secret[50:] in (tmp_path / "data.mdb").read_bytes() for secret in secrets)
        delete(store, gone)
    before, after = compact(tmp_path)
    assert after < before - 2**20
    assert not any(secret[50:] in path.read_bytes() for secret in secrets for path in tmp_path.iterdir())
    with Store(tmp_path, writable=True) as store:
        assert (contents(store.load("kept")), store.outbox()) == (contents(kept), [kept.info.id])


def test_a_file_that_lacks_only_free_pages_is_whole(tmp_path, monkeypatch):
    """As when a process is killed just after a commit."""
    monkeypatch.setattr(Database, "_fill_out", lambda _: None)
    with Store(tmp_path, writable=True) as store:
        store.add(gone := Builder().step(call("a"), random.Random(1).randbytes(2**20)).run())
        store.add(kept := Builder().step(call(body([2])), b"answer").run())
        delete(store, gone)
        store.database.write(lambda txn: (txn.put("meta", b"x", bytes(2**22)), txn.delete("meta", b"x")))
        assert store.database._missing() > 0
    with Store(tmp_path) as store:
        assert contents(store.load("last")) == contents(kept)


def test_a_pack_holds_the_run_and_any_damage_is_found():
    run = (
        Builder()
        .step(call(body([0, 1])), b"a", b"", b"b", headers=SSE)
        .step(call(body([0, 1, 2])), how="reset")
        .run()
    )
    size = pack.write(run, file := io.BytesIO())
    packed = file.getvalue()

    def unpack(data, size=size):
        with tempfile.TemporaryFile() as scratch:
            return contents(pack.read(io.BytesIO(data), size, scratch))

    assert (unpack(packed), len(packed) < 16_000) == (contents(run), True)
    for broken in (b"", packed[:-9], packed[:9000] + b"?" + packed[9001:], b"text"):
        with pytest.raises(FormatError):
            unpack(broken)
    with pytest.raises(FormatError, match="more than"):
        unpack(packed, size - 1)
