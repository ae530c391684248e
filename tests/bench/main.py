"""Runs Tapeline and mitmdump in turn on loopback, and prints medians and ratios. It needs Linux."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import conversations as searching
import masking as measures
import statements
from peers import TAPELINE, Arena
from support.runs import Builder, call, team_run
from tapeline_store._lmdb.store import Store
from traffic import prose
from workspace import added

LOADS = {"4 kB": ("whole", 300, 4000), "200 kB": ("whole", 40, 200_000), "200 events": ("stream", 40, 4000)}


def medians(*takers):
    """Each round takes a figure from each in turn, so that a change in the machine's load falls on all."""
    rounds = [[take() for take in takers] for _ in range(options.rounds)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def row(measure, ours, theirs, floor=None, unit="ms"):
    base = "" if floor is None else f"{floor:9.2f}"
    print(f"{measure:46}{ours:9.2f}{theirs:9.2f} {unit}{ours / theirs:8.2f}x{base}", flush=True)


def seconds(*words, code=0):
    started = time.perf_counter()
    done = subprocess.run([TAPELINE, *map(str, words)], capture_output=True, **arena.options)
    assert done.returncode == code, done.stderr
    return time.perf_counter() - started


def cpu():
    for mode in ("record", "replay"):
        for name, load in LOADS.items():
            takers = (
                partial(arena.tapeline, mode, load),
                partial(arena.mitmdump, mode, load),
                partial(arena.direct, load),
            )
            row(f"{mode} CPU a call, {name}", *medians(*takers))
    for name in ("4 kB", "200 kB"):
        takers = (
            partial(arena.tapeline, "replay", LOADS[name], "respelled"),
            partial(arena.mitmdump, "replay", LOADS[name]),
        )
        row(f"replay CPU a call, {name} in other bytes", *medians(*takers))


def whole():
    load = ("whole", 3000, 4000)
    for contender in (arena.tapeline, arena.mitmdump):
        contender("record", load)
    takers = (partial(contender, "replay", load, "total") for contender in (arena.tapeline, arena.mitmdump))
    row("a whole replay's CPU, 3,000 calls of 4 kB", *medians(*takers))


def streams():
    load = ("slow", 200, 4000)
    takers = (
        partial(arena.served, load),
        partial(arena.tapeline, "record", load),
        partial(arena.mitmdump, "record", load),
    )
    served, wrapped, theirs, floor = medians(*takers, partial(arena.direct, load))
    row("added to first byte, 200 streams, serve record", served - floor, theirs - floor, floor)
    row("added to first byte, 200 streams, record", wrapped - floor, theirs - floor, floor)


def start():
    contenders = ("tapeline", "mitmdump")
    for one in contenders:
        arena.first_answer(one, "record")
    rounds = [[arena.first_answer(one, "replay") for one in contenders] for _ in range(3 * options.rounds)]
    for place, (measure, unit) in enumerate(
        (("start of replay to first answer", "ms"), ("memory then", "MB"))
    ):
        row(measure, *(statistics.median(pair[side][place] for pair in rounds) for side in (0, 1)), unit=unit)
    print(f"{'tapeline --help':46}{1000 * statistics.median(seconds('--help') for _ in range(15)):9.2f} ms")


def size():
    with Store(arena.folder / "sized", writable=True) as store:
        builder, turns, sent = Builder(writer := store.start(Builder().run().info)), [], 0
        for number in range(200):
            turns.append({"role": "user", "content": prose(200, number)})
            request = call({"messages": turns, "model": "m"})
            turns.append({"role": "assistant", "content": prose(150, 1000 + number)})
            builder.step(request, {"choices": [{"message": turns[-1]}]})
            writer.flush().result()
            sent += len(request.body)
        writer.close()
    seconds("export", "last", "--store", "sized", "-o", "sized.tape")
    kept = [sent / (arena.folder / name).stat().st_size for name in ("sized/data.mdb", "sized.tape")]
    print(
        f"200 turns, {sent / 1e6:.1f} MB sent: {kept[0]:.0f}x smaller in the store, {kept[1]:.0f}x as a tape"
    )


def scale():
    print(f"\n{'':46}{'large':>9}{'small':>9}")
    for steps in (10_000, 1000):
        arena.tapeline("record", ("whole", steps, 1000))
        with Store(arena.folder / ".tapeline", writable=True) as store:
            for agents in (8, 7):
                store.add(team_run(steps, agents, name=f"team-{steps}-{agents}"))
        with Store(arena.folder / f"runs-{steps}", writable=True) as store:
            for number in range(steps):
                store.add(Builder().step(call(number), b"answer").run(name=f"run-{number}"))

    def replay(steps):
        started = time.perf_counter()
        arena.tapeline("replay", ("whole", steps, 1000))
        return time.perf_counter() - started

    for measure, take in {
        "replay, 10,000 and 1,000 steps": replay,
        "show": lambda n: seconds("show", f"team-{n}-8"),
        "diff": lambda n: seconds("diff", f"team-{n}-8", f"team-{n}-7", code=1),
        "runs, 10,000 and 1,000 runs": lambda n: seconds("runs", "--store", f"runs-{n}"),
        "show one of them": lambda n: seconds("show", "run-500", "--store", f"runs-{n}"),
    }.items():
        row(measure, *medians(partial(take, 10_000), partial(take, 1000)), unit=" s")


def masking():
    measures.speeds(medians)
    measures.delays(arena, options.rounds)
    measures.growth(medians, row)


def workspace():
    added(arena, medians, row)


def databases():
    statements.measure(arena, medians, row, lambda mode: arena.tapeline(mode, LOADS["4 kB"]))


def conversations():
    searching.measure(arena, medians, row)


PARTS = {
    part.__name__: part
    for part in (cpu, whole, streams, start, size, scale, masking, workspace, databases, conversations)
}
parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
if unknown := set(options.parts) - PARTS.keys():
    sys.exit(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")

with ExitStack() as stack:
    arena = Arena(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
    if set(options.parts or PARTS) - {"masking", "workspace", "databases", "conversations"}:
        print(f"{'':46}{'Tapeline':>9}{'mitmdump':>9}{'ratio':>12}{'floor':>9}")
    for name in options.parts or PARTS:
        PARTS[name]()
