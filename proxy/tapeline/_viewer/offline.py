"""The page as one file, with every answer that the server would have given inside it.

Each step repeats its conversation's history. So answers are cut where their content says, each piece is kept
once, and the pieces are compressed in blocks. The page unpacks a block only when it needs one.
"""

import base64
import gzip
import hashlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from pyfastcdc import FastCDC

from tapeline_addons._explaining.viewer.comparison import Comparison
from tapeline_addons._explaining.viewer.detail import detail
from tapeline_addons._explaining.viewer.overview import Viewed, overview
from tapeline_addons._report.divergence import Report
from tapeline_addons._settings import Settings
from tapeline_store._run import Run

from .page import page

_BLOCK = 2**19


class FailedCase(msgspec.Struct, frozen=True):
    """What `check` says at the top of a case's page."""

    name: str
    state: str
    reason: str
    #: The end of what the program printed, masked.
    output: str


def write(
    runs: Sequence[Run], settings: Settings, reports: Sequence[Report] = (), case: FailedCase | None = None
) -> Iterator[bytes]:
    """The viewer's page as one file. It opens on its run, or on two side by side. A case may have none."""
    viewed = [Viewed(one, settings) for one in runs]
    home = "/".join([("case", "run", "diff")[len(runs)], *(one.info.id for one in runs)])
    # With a divergence or a fork to look at, the program's output starts folded.
    about = {"home": home, "case": case, "isExplained": bool(reports) or len(runs) > 1}
    yield page(served=False).start
    yield from _blocks(_answers(viewed, reports), about)
    yield page(served=False).end


def _answers(viewed: Sequence[Viewed], reports: Sequence[Report]) -> Iterator[tuple[str, object]]:
    for one in viewed:
        path = f"runs/{one.run.info.id}"
        yield path, overview(one, next((report for report in reports if report.run == one.run.info.id), None))
        yield from ((f"{path}/steps/{seq}", detail(one, seq)) for seq in one.calls)
        yield f"{path}/index", one.index
    for a, b in (viewed, viewed[::-1]) if len(viewed) == 2 else ():
        path, compared = f"diff/{a.run.info.id}/{b.run.info.id}", Comparison(a, b)
        yield from ((path, compared.differences), (f"{path}/pairs", compared.pairs))


def _blocks(answers: Iterator[tuple[str, object]], about: Mapping[str, object]) -> Iterator[bytes]:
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
    yield _element(b"index", msgspec.json.encode({**about, "blockSize": _BLOCK, "spans": index}))


def _element(kind: bytes, data: bytes | bytearray) -> bytes:
    packed = base64.b64encode(gzip.compress(data, 6, mtime=0))
    return b'<script type="application/gzip" class="%b">%b</script>\n' % (kind, packed)
