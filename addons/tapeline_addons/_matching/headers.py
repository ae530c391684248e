"""Which request headers count. The recorded answers are the evidence: they say what they were chosen by."""

import re
from collections.abc import Collection, Iterator

from tapeline_store._events import Headers, header
from tapeline_store._run import Run, Step

from .._masking.tokens import CREDENTIAL, PLACEHOLDER
from .._patterns import lazily
from .._profiles.builtin import INCIDENTAL_HEADER, KEY_HEADERS
from .._protocols.endpoints import Target

#: A body is encoded anew for each client, and a dummy must be able to stand for a credential.
_NEVER_VARIED = frozenset({"accept-encoding", "authorization", "cookie", "host"})
_PARAMETERS = lazily(r"(?i);\s*boundary=[^;]*")


class KeyHeaders:
    """The headers that are part of the key, for each server."""

    def __init__(self, run: Run, named: Collection[str]) -> None:
        self._everywhere = KEY_HEADERS | {name.lower() for name in named}
        self._by_server: dict[tuple[str, int], frozenset[str]] = {}
        sent = {pair for step in run.steps for pair in step.request.headers}
        masked = {name.lower() for name, value in sent if CREDENTIAL in value and "://" not in value}
        for step in run.steps:
            if varied := set(_varied(step)) - _NEVER_VARIED - masked:
                server = Target.of(step.request.url)[:2]
                self._by_server[server] = self._by_server.get(server, self._everywhere) | varied
        #: Other tools filter headers out, so in their files one that is nowhere was not kept.
        self._kept = None if run.info.ordered else {name.lower() for name, _ in sent}

    def of(self, url: str) -> frozenset[str]:
        names = self._by_server.get(Target.of(url)[:2], self._everywhere)
        return names if self._kept is None else names & self._kept

    def others_changed(self, url: str, recorded: Headers, live: Headers) -> list[str]:
        """The headers outside the key in which a matching request differs from its step."""
        odd = {name.lower() for name, _ in set(recorded) ^ set(live)} - self.of(url)
        return [
            name
            for name in sorted(odd)
            if not INCIDENTAL_HEADER.fullmatch(name)
            and (self._kept is None or name in self._kept or name in KEY_HEADERS)
            and _plain(header(recorded, name)) != _plain(header(live, name))
        ]


def is_acceptable(step: Step, live: Headers) -> bool:
    """Many servers choose by Accept and do not say so. A client that now rules the answer out must miss."""
    asked = header(live, "accept").lower()
    if not (asked and step.head and step.size) or asked == header(step.request.headers, "accept").lower():
        return True
    kind = header(step.head.headers, "content-type").partition(";")[0].strip().lower()
    recorded = header(step.request.headers, "accept").lower()
    # A server that ignored what it was asked for gives no evidence.
    return not (kind and _takes(recorded or "*/*", kind)) or _takes(asked, kind)


def _takes(accept: str, kind: str) -> bool:
    ranges = (one.replace(" ", "").partition(";") for one in accept.split(","))
    taken = {name for name, _, rest in ranges if not re.search(r"q=0(\.0*)?(;|$)", rest)}
    suffix = f"application/{kind.rpartition('+')[2]}" if "+" in kind else kind
    return bool(taken & {"*/*", kind, suffix, f"{kind.partition('/')[0]}/*"})


def _varied(step: Step) -> Iterator[str]:
    for name in header(step.head.headers, "vary").lower().replace(",", " ").split() if step.head else ():
        if name == "*":
            sent = (name.lower() for name, _ in step.request.headers)
            yield from (name for name in sent if not INCIDENTAL_HEADER.fullmatch(name))
        else:
            yield name


def _plain(value: str) -> str:
    return _PARAMETERS.sub("", PLACEHOLDER.sub("", value))
