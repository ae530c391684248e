"""Makes the one page out of the files in static/, with a policy that lets nothing else run."""

import base64
import hashlib
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from typing import NamedTuple

_STATIC = files(__package__) / "static"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_STYLES = ("base.css", "runs.css", "diff.css", "timeline.css", "step.css", "conversation.css", "changes.css")


class Page(NamedTuple):
    """The viewer's HTML, in two halves, and its Content-Security-Policy."""

    #: A file's data goes between these.
    start: bytes
    end: bytes
    policy: str


@cache
def page(*, served: bool) -> Page:
    script, style = _script(), "".join(map(_read, _STYLES))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"connect-src {"'self'" if served else "'none'"}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    parts = {"policy": policy, "style": style, "script": script, "data": "\0"}
    start, end = re.sub(r"\{(\w+)\}", lambda slot: parts[slot[1]], _read("index.html")).encode().split(b"\0")
    return Page(start, end, policy)


def _script() -> str:
    """A file on disk cannot import modules, so they are joined. Their top-level names must all differ."""
    sources = {one.name: _read(one.name) for one in _STATIC.iterdir() if one.name.endswith(".js")}
    order = TopologicalSorter(
        {name: _IMPORT.findall(sources[name]) for name in sorted(sources)}
    ).static_order()
    return "".join(re.sub(r"(?m)^export ", "", _IMPORT.sub("", sources[name])) for name in order)


def _read(name: str) -> str:
    return (_STATIC / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
