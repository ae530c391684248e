"""What may differ between two requests with no rule, because the run itself is the evidence.

A slot is taken out of each request alone. These need both: a time is a clock read only if each side's lies in
its own run. So the live request is *respelled* with the recorded value wherever the pair is allowed, and must
then have the recorded key.

- Anywhere: clock reads, the run's own folders, and the hashes of commits that it made.
- In a workspace run, in what a tool printed: noise. Some agents put that in a later turn of the user's.
- Anywhere again: a pair that has been allowed once, since a conversation repeats itself.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from msgspec.structs import replace

from tapeline_store._run import Run, Surroundings

from .._patterns import lazily
from .._providers import PROVIDERS
from .._report.leniency import Leniency
from .._text.alignment import align_items
from .._text.edits import Edit, apply
from .._workspace.attachments import changes_of, masked_names, start_of
from . import noise
from .clock_reads import ClockReads
from .commits import HASH, Commits
from .document import Document
from .times import TIME

#: Also where a tool's output has been put into JSON once more.
_LINE_END = lazily(r"(\r?\n|\\n)")
_TIME = lazily(f"(?P<value>{TIME.pattern})", re.VERBOSE)
_SHORTEST_ECHO = 8
_MOST_MORE_DIGITS = 6


class _Place(IntEnum):
    """Where in a request a text stands."""

    OTHER = 0
    LATER_TURN = 1
    RESULT = 2


class Use(NamedTuple):
    """A recorded value and a live one that were allowed to differ."""

    kind: Leniency
    recorded: str
    live: str
    is_echoed: bool = False


@dataclass
class Trial:
    """One comparison of a live request with a recorded one. It has no effect until it is accepted."""

    seq: int
    #: Tools' results are taken from the recording, whatever they say.
    forgives_drift: bool = False
    uses: list[Use] = field(default_factory=list)
    #: The texts are files that the program wrote, and no tool's output.
    is_of_files: bool = False
    #: Lists of one length may be out of step too. No such request can match, so only `diff` asks for it.
    aligns: bool = False
    #: Texts that earlier trials have respelled. It is for `diff` too, which accepts every trial.
    respelled: dict[tuple[str, str, int], str] | None = None
    #: Each result that was forgiven: the recorded one, and the live one less its noise.
    drifted: list[tuple[Any, Any]] = field(default_factory=list)


class Allowances:
    """Respells live requests, and remembers the pairs that it has allowed."""

    def __init__(self, run: Run, uses: Counter[Leniency]) -> None:
        self._there = there = run.info.surroundings
        #: Older runs replay as they always did.
        self.apply = run.info.version > 1
        self.has_workspace = bool(there and there.workspace)
        self.clock = ClockReads(run)
        #: The live spelling of recorded values that an answer may repeat.
        self.echoes: dict[str, str] = {}
        self._counts = uses
        self._allowed: set[tuple[str, str]] = set()
        self._folders: dict[str, str] = {}
        self._folder: re.Pattern[str] | None = None
        tree, changes = start_of(run), changes_of(run)
        git = tree and tree["git"]
        self._commits = Commits(changes["commits"] if changes else (), git["refs"].values() if git else ())
        self._noise = [*noise.SHAPES, noise.temporary_paths({"/tmp", (there and there.temp) or "/tmp"})]
        if masked := masked_names(tree, changes):
            self._noise.append(noise.masked_sizes(masked))

    def begin(self, live: Surroundings) -> None:
        """Says when and where the program runs. Without that, it is now, and nothing is known of folders."""
        self.clock.begin(live)
        self._pair_folders(live)

    def beside(self, other: Run) -> None:
        """Says that the live side is another recording."""
        self.clock.beside(other)
        if other.info.surroundings:
            self._pair_folders(other.info.surroundings)

    def _pair_folders(self, live: Surroundings) -> None:
        there = self._there or live
        pairs = [(there.temp, live.temp), (there.home, live.home), (there.cwd, live.cwd)]
        self._folders = {old: new for old, new in pairs if old != new and len(old) > 1 and len(new) > 1}
        # Agents name a project's own folder in HOME after its path.
        self._folders |= {_dashed(old): _dashed(new) for old, new in pairs[2:] if old in self._folders}
        if names := sorted({*self._folders, *self._folders.values()}, key=len, reverse=True):
            spelled = "|".join(map(re.escape, names))
            self._folder = re.compile(rf"(?<![\w.])(?P<value>{spelled})(?![\w-]|\.\w)")

    def respell(self, recorded: Document, live: Document, trial: Trial) -> Document:
        if not self.apply:
            return live
        parts = {
            part: self._walk(getattr(recorded, part), getattr(live, part), _Place.OTHER, "", trial)
            for part in ("path", "query", "headers", "body")
        }
        return replace(live, **parts)

    def is_same_output(self, recorded: str, live: str) -> bool:
        """For a text that is no request, such as a file that the run wrote. What it allows is counted."""
        if (
            is_same := self._text(recorded, live, _Place.RESULT, trial := Trial(0, is_of_files=True))
            == recorded
        ):
            self.accept(trial)
        return is_same

    def accept(self, trial: Trial) -> None:
        for kind, old, new, is_echoed in trial.uses:
            if (old, new) in self._allowed:
                continue
            self._allowed.add((old, new))
            self._counts[kind] += 1
            if kind == "commit":
                self.echoes.update(self._commits.bind(old, new))
            elif kind == "clock_read":
                self.clock.note(old)
            # A short path, such as /app, would be found where it is not meant.
            elif is_echoed and len(old) >= _SHORTEST_ECHO:
                self.echoes.setdefault(old, new)

    def _walk(self, old: Any, new: Any, place: _Place, name: str, trial: Trial) -> Any:
        if old == new:
            return new
        if isinstance(old, dict) and isinstance(new, dict):
            is_result = self.has_workspace and place is not _Place.RESULT and _is_result(old)
            place = _Place.RESULT if is_result else place
            new = self._renamed(old, new, place, trial)
            new = {key: self._walk(old.get(key), value, place, key, trial) for key, value in new.items()}
            if is_result and trial.forgives_drift and old != new and _call_of(old) == _call_of(new):
                trial.drifted.append((old, new))
                return old
        elif isinstance(old, list) and isinstance(new, list):
            places, walked = list(self._places(old, place)), list(new)
            is_in_step = len(old) == len(new) and not trial.aligns
            for a, b in enumerate(range(len(new))) if is_in_step else align_items(old, new):
                if a is not None and b is not None:
                    walked[b] = self._walk(old[a], new[b], places[a], name, trial)
            return walked
        elif isinstance(old, str) and isinstance(new, str):
            if trial.respelled is None:
                return self._text(old, new, place, trial)
            if (key := (old, new, place)) not in trial.respelled:
                trial.respelled[key] = self._text(old, new, place, trial)
            return trial.respelled[key]
        elif {type(old), type(new)} <= {int, float}:
            is_same = self._line(f"{name}: {old}", f"{name}: {new}", place, trial) == f"{name}: {old}"
            return old if is_same else new
        return new

    def _renamed(
        self, old: dict[str, Any], new: dict[str, Any], place: _Place, trial: Trial
    ) -> dict[str, Any]:
        """A field's name may be a time or a path too."""
        lacking = [name for name in old if name not in new]
        pairs = zip(lacking, (name for name in new if name not in old), strict=False)
        names = {live: name for name, live in pairs if self._text(name, live, place, trial) == name}
        return {names.get(name, name): value for name, value in new.items()}

    def _places(self, items: list[Any], place: _Place) -> Iterator[_Place]:
        has_answered = False
        for item in items:
            role = item.get("role") if self.has_workspace and isinstance(item, dict) else None
            yield max(place, _Place.LATER_TURN) if has_answered and role == "user" else place
            has_answered |= role in ("assistant", "model")

    def _text(self, old: str, new: str, place: _Place, trial: Trial) -> str:
        if place and " in the future" in new and " in the future" not in old:
            trial.uses += (Use("noise", "", line) for line in noise.CLOCK_SKEW.findall(new))
            new = noise.CLOCK_SKEW.sub("", new)
        if "Picked up JAVA_TOOL_OPTIONS" in new:
            new = _with_recorded_java_options(old, new, trial)
        olds, news = _LINE_END.split(old), _LINE_END.split(new)
        if place:
            self._commits.learn(old)
        more: tuple[noise.Noise, ...] = (
            (noise.BLOCK_TOTAL,) if self.has_workspace and noise.has_listing(old) else ()
        )
        more += () if trial.is_of_files else (noise.BARE_DURATION,)
        # If a line came or went, the texts differ in any case. Noise is still taken out for the report.
        size = min(len(olds), len(news))
        same = len(olds) == len(news)
        head = (
            size
            if same
            else next((at for at in range(size) if _outline(olds[at]) != _outline(news[at])), size)
        )
        for at in (*range(head), *range(head - size, 0)):
            if olds[at] != news[at]:
                news[at] = self._line(olds[at], news[at], place, trial, more)
        return "".join(news)

    def _line(
        self, old: str, new: str, place: _Place, trial: Trial, more: tuple[noise.Noise, ...] = ()
    ) -> str:
        for kind, pattern, allows, is_echoed in self._shapes(place, trial, more):
            edits = []
            for a, b in self._allowed_pairs([*pattern.finditer(old)], [*pattern.finditer(new)], allows):
                trial.uses.append(Use(kind, a["value"], b["value"], is_echoed))
                edits.append(Edit(*b.span("value"), a["value"]))
            if (new := apply(new, edits)) == old:
                break
        return new

    def _allowed_pairs(
        self, olds: list[re.Match[str]], news: list[re.Match[str]], allows: Callable[[str, str], bool]
    ) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
        """A random id may have the shape by chance, on one side only. What is surplus is stepped over."""
        olds, news = olds[::-1], news[::-1]
        while olds and news:
            old, new = pair = olds[-1]["value"], news[-1]["value"]
            fits = old == new or pair in self._allowed or allows(old, new)
            if fits or len(olds) == len(news):
                a, b = olds.pop(), news.pop()
                if fits and old != new:
                    yield a, b
            else:
                max(olds, news, key=len).pop()

    def _shapes(
        self, place: _Place, trial: Trial, more: tuple[noise.Noise, ...]
    ) -> Iterator[tuple[Leniency, re.Pattern[str], Callable[[str, str], bool], bool]]:
        if self._folder:
            yield "path", self._folder, lambda old, new: self._folders.get(old) == new, True
        if self.has_workspace:
            for shape in (*self._noise, *more):
                yield "noise", shape.pattern, shape.allows if place else _never, shape.is_echoed
            yield "commit", HASH, lambda old, new: self._is_commit(old, new, trial), True
        yield "clock_read", _TIME, lambda old, new: self.clock.are_reads(old, new, trial.seq), False
        if place:
            yield "noise", _TIME, self.clock.is_recent, False

    def _is_commit(self, old: str, new: str, trial: Trial) -> bool:
        # A clone with more objects in it shortens a hash less.
        if old.startswith(new) or new.startswith(old):
            return not (old + new).isdecimal() and abs(len(old) - len(new)) < _MOST_MORE_DIGITS
        others = ((one.recorded[:7], one.live[:7]) for one in trial.uses if one.kind == "commit")
        return self._commits.allows(old, new) and all((a == old[:7]) == (b == new[:7]) for a, b in others)


def _never(*_: str) -> bool:
    return False


def _outline(line: str) -> str:
    return re.sub(r"[\d\s]+", "", line)[-12:]


def _dashed(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", path)


def _is_result(node: dict[str, Any]) -> bool:
    return any(provider.is_result(node) for provider in PROVIDERS)


def _call_of(result: dict[str, Any]) -> dict[str, Any]:
    """The fields that say which call a result answers. Some APIs wrap a result in one more object."""
    inner = (value for name, value in result.items() if name.lower().endswith(("response", "toolresult")))
    fields = next((one for one in inner if isinstance(one, dict)), result)
    return {name: value for name, value in fields.items() if re.fullmatch(r"type|role|name|.*(_id|Id)", name)}


def _with_recorded_java_options(old: str, new: str, trial: Trial) -> str:
    """Where the recording has none, ours are taken out."""
    recorded = iter(noise.JAVA_OPTIONS.findall(old))

    def swapped(live: re.Match[str]) -> str:
        trial.uses.append(Use("noise", was := next(recorded, ""), live[0]))
        return was

    return noise.JAVA_OPTIONS.sub(swapped, new)
