"""Whatever replay would refuse, `diff` shows, and it invents nothing: over mutations of real traffic."""

import copy
import json
import random
from collections import Counter
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from support.matching import replayed
from support.runs import Builder, call, diff
from tapeline._cli.explaining import describe_differences
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import Settings
from tapeline_store._events import without
from tapeline_store._formats import import_file

MUTATIONS, SHARDS = 1000, 4
MARK = "zebra"


@dataclass
class Exchange:
    request: Call
    status: int
    headers: tuple
    body: bytes


@pytest.fixture(scope="module")
def recordings(cassettes):
    def exchanges(run):
        return [
            Exchange(
                Call.recorded(run, one.request), one.head.status, one.head.headers, run.body(one.end.body)
            )
            for one in run.steps
        ]

    return [exchanges(run) for run in (import_file(path).run for path in cassettes) if run.steps]


def run_of(exchanges, rng=None):
    """With `rng`, as another recording of the same program would have it."""
    builder = Builder()
    for one in exchanges:
        request, cut = one.request, rng.randrange(len(one.body) + 1) if rng else 0
        if rng:
            key = ("x-api-key", f"sk-ant-{rng.randbytes(20).hex()}")
            builder.step(
                call({"event": rng.random()}, "https://api.smith.langchain.com/runs", headers=[key]), {}
            )
            request = replace(request, headers=(*request.headers, ("x-request-id", rng.randbytes(8).hex())))
            if (document := parsed(request.body)) is not None:
                request = replace(request, body=json.dumps(document, indent=1, sort_keys=True).encode())
        builder.step(
            request,
            *filter(None, [one.body[:cut], one.body[cut:]]),
            status=one.status,
            headers=without(one.headers, "content-encoding", "content-length"),
        )
    return builder.run(version=2)


def parsed(body):
    try:
        return json.loads(body)
    except ValueError:
        return None


def places(value):
    """Each container in a document, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate_document(document, rng):
    """Returns the kind of change, and whether it left the mark."""
    holder, key = rng.choice(list(places(document)))
    value, kind = (
        holder[key],
        rng.choice(["edit", "edit", "edit", "space", "remove", "add", "swap", "retype"]),
    )
    if kind == "remove":
        del holder[key]
    elif kind == "add" and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(value))
    elif kind == "add":
        holder["added"] = MARK
    elif kind == "swap" and isinstance(holder, list):
        holder[key], holder[key - 1] = holder[key - 1], value
    elif isinstance(value, str) and kind in ("edit", "space"):
        at = rng.randrange(len(value) + 1)
        holder[key] = value[:at] + (f" {MARK} " if kind == "edit" else rng.choice(" \n\t\xa0")) + value[at:]
    elif type(value) in (int, float, bool) and kind == "edit":
        holder[key], kind = not value if isinstance(value, bool) else value + 1, "number"
    else:
        holder[key], kind = rng.choice([None, [], json.dumps(value)]), "retype"
    return kind, kind == "edit" or (kind == "add" and isinstance(holder, dict))


def mutate(exchanges, rng):
    exchanges, at = copy.deepcopy(exchanges), rng.randrange(len(exchanges))
    one = exchanges[at]
    request, document = one.request, parsed(one.request.body)
    kind = rng.choice(["body"] * 16 + ["query", "path", "host", "method", "header", "drop", "repeat"])
    is_marked = False
    if kind == "body" and isinstance(document, dict | list) and document:
        kind, is_marked = mutate_document(document, rng)
        request = replace(request, body=json.dumps(document).encode())
    elif kind == "body":
        cut = rng.randrange(len(request.body) + 1)
        request, kind = replace(request, body=request.body[:cut] + b"7" + request.body[cut:]), "bytes"
    elif kind in ("query", "path", "host"):
        base, mark, query = request.url.partition("?")
        urls = {
            "query": f"{base}?{query}&{MARK}=1",
            "path": f"{base}/{MARK}{mark}{query}",
            "host": request.url.replace("://", f"://{MARK}.", 1),
        }
        request, is_marked = replace(request, url=urls[kind]), kind == "query"
    elif kind == "method":
        request = replace(request, method="PATCH")
    elif kind == "header":
        name = rng.choice(["anthropic-beta", "openai-beta", "accept", "x-tapeline-agent", "x-unheard-of"])
        others = (pair for pair in request.headers if pair[0].lower() != name)
        request = replace(request, headers=(*others, (name, f"{MARK}/1")))
    one.request = request
    exchanges[at : at + 1] = {"drop": [], "repeat": [one, one]}.get(kind, [one])
    return exchanges, kind, is_marked


def test_an_unchanged_pair_has_no_difference(recordings):
    for seed, exchanges in enumerate(recordings):
        assert diff(run_of(exchanges), run_of(exchanges, random.Random(seed))) == [], seed


@pytest.mark.parametrize("shard", range(SHARDS))
def test_diff_shows_a_change_if_and_only_if_replay_refuses_it(recordings, shard):
    refusals = Counter()
    for seed in range(shard, MUTATIONS, SHARDS):
        rng = random.Random(seed)
        exchanges = rng.choice(recordings)
        changed, kind, is_marked = mutate(exchanges, rng)
        recorded = run_of(exchanges)
        report = replayed(Matcher(recorded, Settings()), *(one.request for one in changed))
        found = diff(recorded, run_of(changed, rng))
        shown = "\n".join(describe_differences(found))
        assert bool(found) == bool(report.divergences), (seed, kind, shown, report.divergences[:1])
        if found and is_marked:
            assert MARK in shown or "tapeline-credential" in shown, (seed, kind, shown)
        refusals[kind] += bool(found)
    assert refusals.total() > 0.8 * MUTATIONS / SHARDS
    assert len(refusals) >= 12
