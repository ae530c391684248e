"""Reads other tools' recordings. A new format is one module here and one line in `READERS`."""

from collections.abc import Callable, Iterable

from .. import tape
from . import cassetter, go_vcr, har, langchain, mitmproxy_flows, ruby_vcr, vcrpy
from .exchanges import Entry, Imported, build_run
from .source import Source

#: Tried in turn, each under the name that its runs get as their source.
#: A reader returns None for a file that is not in its format.
READERS: dict[str, Callable[[Source], Iterable[Entry] | None]] = {
    "mitmproxy": mitmproxy_flows.read,
    "har": har.read,
    "ruby-vcr": ruby_vcr.read,
    "langchain": langchain.read,
    "cassetter": cassetter.read,
    "go-vcr": go_vcr.read,
    "vcrpy": vcrpy.read,
}


def read(source: Source) -> Imported | None:
    """None if the file is neither a tape nor in any of the formats."""
    if tape.begins(source.data[:4096].decode("utf-8-sig", errors="replace")):
        run = tape.read(source.text)
        return Imported(run, []) if run else None
    for name, reader in READERS.items():
        if (entries := reader(source)) is not None:
            return build_run(name, entries)
    return None
