"""The narrowest slot rules that would accept a changed request.

A rule is held to what was seen: one endpoint, one place, one shape of value, and the words beside it. It
takes no value that was the same on both sides. No rule ever takes the whole of a prompt, a message or a
tool's result, since a race or a regression shows there first.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from tapeline_store._run import RunInfo

from .._masking.tokens import CREDENTIAL, TOKEN
from .._masking.values import looks_random
from .._patterns import lazily
from .._profiles.builtin import PRESETS
from .._protocols.endpoints import bracketed
from .._report.divergence import Suspect
from .._settings import SlotRule
from .._text.selectors import format_path, select, spans
from .changes import Difference, common_start
from .clock_reads import is_clock_read
from .document import Document
from .slots import HOLE, as_text, taken_by

#: Fields that hold, or hold below them, what a model or a tool is told.
_PROSE = lazily(
    r"(?i)messages?|contents?|parts|text|prompts?|system|instructions?|inputs?|outputs?|results?|arguments|"
    r"args|command|query|question|answer|history|body|description|tools"
)
_NONCE = lazily(r"(?i)(nonce|seed|salt|rand(om)?|cache_?bust(er)?|(request|trace|span|run)_?id|^_)$")
_WORD = r"\w+(?:[.-]+\w+)*"
_WORD_BEFORE = lazily(r"(?:\w[\w.-]*)?\Z", re.ASCII)
_NUMBER = r"\d+(?:\.\d+)?"
_LABEL = lazily(r"[A-Za-z]+[-_](?=.)")
#: An anchor stops at whatever may be different next time.
_UNSTABLE = lazily(rf"\d|{HOLE}|{CREDENTIAL}|\b(?:[AP]M|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b")
_MOST_VALUES = 20
#: No value that a rule is proposed for is longer, nor is an anchor.
_REACH = 200
_SHORT_ANCHOR = 24


class Proposal(NamedTuple):
    """The slot rules suggested for one difference between a live and a recorded request."""

    suspects: tuple[Suspect, ...]
    #: They account for the whole difference, and each looks made up, so they can be offered unverified.
    is_safe: bool


class _Value(NamedTuple):
    """A value that differs within a text, and a rule for its shape."""

    shape: SlotRule
    start: int
    recorded: str
    live: str
    #: What both sides have between it and the differences before and after it.
    before: str
    after: str
    #: Nothing differs after it.
    is_last: bool


def propose(
    recorded: Document, found: Sequence[Difference], rules: Collection[SlotRule], info: RunInfo
) -> list[Proposal]:
    """A proposal for each difference. `rules` are the slot rules already in force."""
    endpoint, text = _endpoint(recorded, found), as_text(recorded)
    proposals = [_propose(difference, endpoint, text, info) for difference in found]
    suspects = [one for proposal in proposals for one in proposal.suspects]
    # A rule goes for every index of a list only once it has been needed at two.
    seen = Counter(map(at_any_index, {*rules, *(one.slot for one in suspects)}))
    varied = {HOLE, *(one.recorded for one in suspects)}

    def widened(suspect: Suspect) -> Suspect:
        wide = at_any_index(suspect.slot)
        fits = wide != suspect.slot and seen[wide] > 1 and varied.issuperset(_taken(wide, recorded.body))
        return replace(suspect, slot=wide) if fits else suspect

    return [one._replace(suspects=tuple(map(widened, one.suspects))) for one in proposals]


def _propose(difference: Difference, endpoint: str, request: str, info: RunInfo) -> Proposal:
    part, path, old, new, _ = difference
    name = next((one for one in reversed(path) if isinstance(one, str)), "")
    is_prose = part == "body" and (not path or any(_PROSE.fullmatch(str(one)) for one in path))
    place = {"body": {"path": format_path(path)}, "url": {}}.get(part, {part: name}) | {"endpoint": endpoint}
    if any(isinstance(side, dict | list) for side in (old, new)):
        return Proposal((), False)
    is_field = part != "url" and not is_prose
    if old is UNSET or new is UNSET:
        if not (is_field and _NONCE.search(name)):
            return Proposal((), False)
        sides = ("" if side is UNSET else as_text(side) for side in (old, new))
        return Proposal((Suspect(_rule(place, scope="ignored"), *sides),), True)

    old, new = as_text(old), as_text(new)
    values = list(_values(old, new))
    is_one_word = is_field and bool(re.fullmatch(r"\S+ \S+", f"{old} {new}"))
    if is_one_word and not (values and values[0].shape.preset):
        if _has_moved(new, request):
            return Proposal((), False)
        whole = _rule(place, scope="ignored" if _is_small_number(old) else None)
        return Proposal((Suspect(whole, old, new),), _looks_made_up(old, new) or bool(_NONCE.search(name)))

    suspects, varied = [], {value.start for value in values}
    for value in values:
        rule = None if _has_moved(value.live, request) else _anchored(value, place, old, varied)
        if rule is None:
            break
        suspects.append(Suspect(rule, value.recorded, value.live))
    is_all = bool(values) and len(suspects) == len(values) and values[-1].is_last
    is_whole_text = is_prose and is_all and suspects[0].recorded == old
    return Proposal(
        tuple(suspects), is_all and not is_whole_text and all(_is_invented(one, info) for one in suspects)
    )


def _is_invented(suspect: Suspect, info: RunInfo) -> bool:
    """Whether the program seems to have made the value up, as far as one replay can show."""
    if suspect.slot.preset in ("date", "timestamp"):
        return is_clock_read(suspect, info)
    return bool(suspect.slot.preset) or _looks_made_up(suspect.recorded, suspect.live)


def _values(old: str, new: str) -> Iterator[_Value]:
    """From the start, for as long as each difference is one value in place of another."""
    at = 0
    for _ in range(_MOST_VALUES):
        same = common_start(old, new)
        skipped = max(same - _REACH, 0)
        near = [text[skipped : same + _REACH] for text in (old, new)]
        if old == new or not (found := _shape(near[0], near[1], same - skipped)):
            return
        shape, start, recorded, live = found
        start += skipped
        before, old, new = old[:start], old[start + len(recorded) :], new[start + len(live) :]
        after = old if old == new else _WORD_BEFORE.sub("", old[: min(common_start(old, new), _REACH)])
        yield _Value(shape, at + start, recorded, live, before, after, old == new)
        at += start + len(recorded)


def _shape(old: str, new: str, differs_at: int) -> tuple[SlotRule, int, str, str] | None:
    """A rule for the value in which the two first differ, where it starts, and both values."""

    def around(pattern: str) -> tuple[int, str, str] | None:
        ends = dict(spans(pattern, new))
        for start, end in spans(pattern, old):
            if start in ends and start <= differs_at < max(end, ends[start]):
                return start, old[start:end], new[start : ends[start]]
        return None

    for name, preset in PRESETS.items():
        if found := around(preset.pattern):
            return SlotRule(preset=name), *found
    if not (found := around(_WORD)):
        return None
    _, recorded, live = found
    if re.fullmatch(f"{_NUMBER} {_NUMBER}", f"{recorded} {live}"):
        return SlotRule(pattern=_NUMBER, scope="ignored" if _is_small_number(recorded) else None), *found
    if not any(re.search(r"\d", word) or looks_random(word) for word in (recorded, live)):
        return None
    label = _LABEL.match(recorded)
    return SlotRule(pattern=(label[0] if label and live.startswith(label[0]) else "") + _WORD), *found


def _anchored(value: _Value, place: dict[str, str], text: str, varied: set[int]) -> SlotRule | None:
    """A rule for the value, with the fewest words beside it that exclude the values that did not vary."""
    before = _UNSTABLE.split(value.before[-_REACH:])[-1]
    after = _UNSTABLE.split(value.after[:_REACH])[0]
    short = before if len(before) <= _SHORT_ANCHOR else re.sub(r"\A\S*\s", "", before[-_SHORT_ANCHOR:])
    next_words = "" if re.search(r"\w", short) else re.sub(r"(?<=\w)\s\S*\Z", "", after[:_SHORT_ANCHOR])
    is_plain = not (
        value.shape.preset or _LABEL.match(value.recorded) or _looks_made_up(value.recorded, value.live)
    )
    for prefix, suffix in ((short, next_words), (before, after)):
        rule = replace(value.shape, **place, prefix=prefix, suffix=suffix)
        starts = {start for start, _ in taken_by(rule, text)}
        if value.start in starts <= varied and not (is_plain and not re.search(r"\w", prefix + suffix)):
            return rule
    return None


def _rule(place: dict[str, str], **more: Any) -> SlotRule:
    return SlotRule(**place, **more)  # type: ignore[arg-type]


def _looks_made_up(old: str, new: str) -> bool:
    return looks_random(old) and looks_random(new)


def _is_small_number(value: str) -> bool:
    """Such values repeat by chance, so they cannot be paired one to one."""
    return bool(re.fullmatch(r"-?(\d{1,7}|\d+\.\d+)", value))


def _has_moved(live: str, request: str) -> bool:
    """A value that the recorded request holds elsewhere was not invented. That is how a race looks."""
    return not _is_small_number(live) and bool(re.search(rf"(?<![\w-]){re.escape(live)}(?![\w-])", request))


def at_any_index(rule: SlotRule) -> SlotRule:
    # With no words beside it, such a rule would take that shape from every message.
    is_bare = not (rule.prefix or rule.suffix) and _PROSE.fullmatch(rule.path.rpartition(".")[2])
    return rule if is_bare else replace(rule, path=re.sub(r"\[\d+\]", "[*]", rule.path))


def _taken(rule: SlotRule, body: Any) -> Iterator[str]:
    for path in select(rule.path, body):
        value = body
        for part in path:
            value = value[part]
        text = as_text(value)
        has_shape = rule.pattern or rule.preset
        yield from (text[start:end] for start, end in taken_by(rule, text)) if has_shape else [text]


def _endpoint(recorded: Document, found: Sequence[Difference]) -> str:
    live = next((one.live for one in found if one.part == "url"), recorded.path)
    segments = (
        old if old == new and not (HOLE in old or CREDENTIAL in old or TOKEN.search(old)) else "*"
        for old, new in zip(recorded.path.split("/"), live.split("/"), strict=False)
    )
    return f"{recorded.method} {bracketed(recorded.host)}{'/'.join(segments)}"
