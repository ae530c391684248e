"""The page as one file, with every answer that the server would have given inside it.

Each step repeats its conversation's history. So answers are cut where their content says, each piece is kept
once, and the pieces are compressed in blocks. The page unpacks a block only when it needs one.
"""

import base64
import gzip
import hashlib
from collections.abc import Iterator, Sequence

import msgspec
from pyfastcdc import FastCDC

from tapeline_addons._explaining.viewer.detail import detail
from tapeline_addons._explaining.viewer.overview import Viewed, comparison, overview
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Settings
from tapeline_store._run import Run

from .page import page

_BLOCK = 2**19


def write(
    run: Run, settings: Settings, report: Report | None = None, other: Run | None = None
) -> Iterator[bytes]:
    """The viewer's page for a run, as one file. With `other`, it opens on the two side by side."""
    viewed = [Viewed(one, settings.agents) for one in (run, other) if one]
    ids = [one.run.info.id for one in viewed]
    first = report.divergences[0].step if report and report.divergences else None
    home = f"diff/{'/'.join(ids)}" if other else f"run/{ids[0]}" + (f"/{first}" if first else "")
    yield page(served=False).start
    yield from _blocks(_answers(viewed, settings, report), home)
    yield page(served=False).end


def _answers(
    viewed: Sequence[Viewed], settings: Settings, report: Report | None
) -> Iterator[tuple[str, object]]:
    for one in viewed:
        path = f"runs/{one.run.info.id}"
        yield path, overview(one, report if report and report.run == one.run.info.id else None)
        yield from ((f"{path}/steps/{seq}", detail(one, seq)) for seq in one.calls)
    for a, b in (viewed, viewed[::-1]) if len(viewed) == 2 else ():
        yield f"diff/{a.run.info.id}/{b.run.info.id}", comparison(a, b, settings)


def _blocks(answers: Iterator[tuple[str, object]], home: str) -> Iterator[bytes]:
    """The index gives each answer as spans of the one long text that the blocks make."""
    cutter, pending, size = FastCDC(1024, min_size=256, max_size=8192), bytearray(), 0
    places: dict[bytes, int] = {}
    index: dict[str, list[list[int]]] = {}
    for path, answer in answers:
        spans = index[path] = []
        for piece in cutter.cut_buf(msgspec.json.encode(answer)):
            if (start := places.setdefault(hashlib.sha256(piece.data).digest()[:16], size)) == size:
                pending += piece.data
                size += piece.length
            if spans and spans[-1][1] == start:
                spans[-1][1] += piece.length
            else:
                spans.append([start, start + piece.length])
        while len(pending) >= _BLOCK:
            yield _element(b"block", pending[:_BLOCK])
            del pending[:_BLOCK]
    yield _element(b"block", pending)
    yield _element(b"index", msgspec.json.encode({"home": home, "blockSize": _BLOCK, "spans": index}))


def _element(kind: bytes, data: bytes | bytearray) -> bytes:
    packed = base64.b64encode(gzip.compress(data, 6, mtime=0))
    return b'<script type="application/gzip" class="%b">%b</script>\n' % (kind, packed)
