"""The named shapes of noise in a local tool's output. docs/coding-agents.md lists them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .._patterns import lazily


class Noise(NamedTuple):
    """A shape whose value is the pattern's group `value`, and a test of two such values."""

    pattern: re.Pattern[str]
    allows: Callable[[str, str], bool] = lambda *_: True
    #: The model may use the value again, so answers are rewritten to have the live one.
    is_echoed: bool = False


def _shape(before: str, value: str, after: str = "") -> re.Pattern[str]:
    return lazily(f"(?:{before})(?P<value>{value})(?={after})")


_LISTED = lazily(
    r"(?P<value>(?P<mode>[-dlsp][-rwxsStT]{9})[.+@]? +\d+ +(?:[\w.$-]+ +){1,2}(?P<size>\d[\d.,]*[KMGT]?) +"
    r"(?:\w{3} +\d\d? +(?:\d\d:\d\d|\d{4})|\d\d? \w{3} +(?:\d\d:\d\d|\d{4})|"
    r"\d{4}-\d\d-\d\d \d\d:\d\d(?::[\d.]+ [+-]\d{4})?)(?P<up> \.\./?$)?)"
)


def _is_same_entry(old: str, new: str) -> bool:
    """A file's mode and size are compared. The folder above the workspace is no part of it."""
    a, b = _LISTED.match(old), _LISTED.match(new)
    if not (a and b) or a["up"] or b["up"]:
        return bool(a and b and a["up"] and b["up"])
    return a["mode"] == b["mode"] and (a["size"] == b["size"] or old.startswith("d"))


def _are_made_up(old: str, new: str) -> bool:
    """Names such as `mkdtemp` makes: alike but for their numbers, or of one length and no plain words."""
    if re.sub(r"\d+", "", old) == re.sub(r"\d+", "", new):
        return True
    return len(old) == len(new) and bool(re.search(r"\d|[a-z][A-Z]|/tmp[\w.]", old + new))


_UNIT = r"\ ?(?:[nu\u00b5\u03bcm]?s|secs?|(?:milli)?seconds?)\b"
_TOOK = r"(?i:\b(?:in|took|after|elapsed|duration|time|real)\b[:=]? +|\()"
_DURATION = rf"(?:\d+m ?)?\d+(?:\.\d+)?{_UNIT}(?: \(\d+:\d\d:\d\d\))?"
_AFTER_NO_SETTING = "".join(
    f"(?<!(?i:{name}){joint})"
    for name in ("timeout", "interval", "delay", "ttl", "limit", "deadline", "period", "backoff", "sleep")
    for joint in ("[:= ]", "[:=][ \"']", " = ", '": ', '": "')
)

#: In the order in which they are tried.
SHAPES = (
    Noise(_LISTED, _is_same_entry),
    Noise(_shape(_TOOK, _DURATION)),
    Noise(
        _shape(
            r"(?i:(?:duration|elapsed|wall_?time|time_taken)\w*\\?[\"']?[:= ]+)", r"\d+(?:\.\d+)?(?:e-\d+)?"
        )
    ),
    Noise(_shape(r"(?i:\b(?:p[gp]?id|process(?: id)?)\b\\?[\"']?[:=# ]+)|\(node:|thread '[^']*' \(", r"\d+")),
    Noise(_shape(r" at 0x", r"[0-9a-f]{6,16}")),
    # The hashes of a diff's two sides. The lines below show what differs.
    Noise(_shape(r"\bindex ", r"[0-9a-f]{7,}\.\.[0-9a-f]{7,}")),
    Noise(_shape(r"(?:Access|Modify|Change|Birth): ", r"\d{4}-\d\d-\d\d [\d:.]+ [+-]\d{4}")),
    Noise(_shape("", r"pytest-of-[\w.-]+/pytest-\d+(?:/popen-gw\d+)?"), is_echoed=True),
    Noise(_shape(r"\.\.\.[\w.-]*/pytest-", r"\d+")),
    Noise(_shape("/", r"tmp(?:[a-z0-9_]{8}|\.\w{10})", r"\b"), is_echoed=True),
)
#: A measured time that does not say what it is has a fraction or a small unit. In a file it is a setting.
BARE_DURATION = Noise(
    _shape(
        rf"(?<![\w.])(?=\d+m ?\d+(?:\.\d+)?s|\d+\.\d+{_UNIT}|\d+ ?[nu\u00b5\u03bcm]s\b){_AFTER_NO_SETTING}",
        _DURATION,
    )
)
_SKEW = (
    r"g?make(?:\[\d+\])?: [Ww]arning: +(?:File .{1,300}? has modification time [\d.e+]+ s in the future|"
    r"Clock skew detected\. +Your build may be incomplete\.)|"
    r"tar: .{1,300}?: time stamp [\d :.-]+ is [\d.]+ s in the future"
)
#: Files that a replay writes get real times, which lie ahead of its clock. Each is a whole line.
CLOCK_SKEW = lazily(rf"(?:{_SKEW})(?:\r?\n|\\n)|(?:\r?\n|\\n|\A)(?:{_SKEW})(?!\r?\n|\\n)")
_OURS = r"""\\?"?-Djavax\.net\.ssl\.trustStore=[^\n]{1,600}? -Dhttp\.nonProxyHosts="""
#: Java prints the options that we gave it, with a port and a path that are new in each run. If the
#: user has no options of their own, the whole line is ours.
JAVA_OPTIONS = lazily(rf"Picked up JAVA_TOOL_OPTIONS: {_OURS}(?:\r?\n|\\n)?| {_OURS}")
#: Only in a text that has a long listing.
BLOCK_TOTAL = Noise(_shape(r"\btotal ", r"\d[\d.,]*[KMGT]?", "$"))


def has_listing(text: str) -> bool:
    return bool(_LISTED.search(text))


def temporary_paths(folders: set[str]) -> Noise:
    names = "|".join(re.escape(folder) for folder in sorted(folders, key=len, reverse=True))
    return Noise(_shape(r"(?<![\w.-])", rf"(?:{names})/[\w.-]*\w"), _are_made_up, is_echoed=True)


def masked_sizes(names: set[str]) -> Noise:
    """For the files of these names, which have placeholders in them and so are not of their recorded size."""
    spelled = "|".join(map(re.escape, sorted(names)))
    return Noise(re.compile(rf"{_LISTED.pattern}(?= (?:\S*/)?(?:{spelled})$)"), lambda a, b: a[:10] == b[:10])
