"""Whether a run did what its case expects, and nothing that the case forbids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from tapeline_store._run import Prompt, Run

from .._explaining.decisions import call_key, call_text
from .._explaining.envelopes import Explained, explain
from .._masking.masker import Masker
from .._masking.runs import masked_counts
from .._masking.tokens import RESERVED
from .._matching.masks import as_masked
from .._matching.slots import as_text
from .._protocols.call import Call
from .._protocols.documents import parse
from .._providers.reading import ToolCall
from .._settings import Expectation, Settings
from .._text.hunks import cut
from .._text.selectors import compile_pattern
from .._units import count

_EMPHASIS = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)")
_FINGERPRINT = re.compile(r"-[0-9a-f]{6}\Z")


class Unmet(NamedTuple):
    """An expectation that a run does not meet."""

    message: str
    #: Those at fault, where that is known.
    agents: tuple[str, ...] = ()
    #: The calls that would have to answer otherwise.
    steps: tuple[int, ...] = ()


class _Deed(NamedTuple):
    """A tool call that an agent made, or something that it said."""

    by: Explained
    tool: ToolCall | None
    texts: list[str]

    def __str__(self) -> str:
        what = f"called {call_text(self.tool)}" if self.tool else f"said {_quoted(self.texts[0])}"
        who = self.by.envelope.agent_id if self.tool or self.by.envelope.model else "the service"
        return f"{who} {cut(what)} at step {self.by.envelope.seq}"


def unmet(
    run: Run,
    settings: Settings,
    expect: Sequence[Expectation],
    forbid: Sequence[Expectation],
    known: Iterable[Prompt] = (),
) -> list[Unmet]:
    """`known` are the agents of the run that this one is a new version of."""
    if not (expect or forbid):
        return []
    calls = explain(run, settings.agents, known)
    deeds, alternatives, found = list(_deeds(run, calls)), list(_alternatives(calls)), []
    masker = Masker(as_masked(settings.mask, masked_counts(run)), bytes(32))
    for rule, is_wanted in (*((one, True) for one in expect), *((one, False) for one in forbid)):
        agent = _present(rule.agent, calls)
        named = [call for call in calls if _is_by(agent, call)]
        # A template may go unrecognised for some values. A ban must hold for those calls too.
        kin = set() if is_wanted else set(map(_trade, named)) - {None}
        seen = deeds if is_wanted else deeds + alternatives
        own = [
            one for one in seen if _is_by(agent, one.by) or (_is_unnamed(one.by) and _trade(one.by) in kin)
        ]
        hits = [one for one in own if _meets(one, rule, whole_words=is_wanted)]
        if rule.agent and not named:
            agents = ", ".join(dict.fromkeys(call.envelope.agent_id for call in calls)) or "none"
            found.append(Unmet(f"the case names the agent {rule.agent}, and the run's are: {agents}"))
        elif not hits and (doubt := _doubt(rule, own, calls, masker)):
            found.append(Unmet(f"cannot tell whether there was {_in_words(rule)}: {doubt}"))
        elif not is_wanted and hits:
            found.append(
                Unmet(f"{hits[0]}, and the case forbids {_in_words(rule)}", _agents(hits), _steps(hits))
            )
        elif is_wanted and (len(hits) != rule.times if rule.times else not hits):
            answers = () if rule.tool or rule.arguments else (one for one in own if not one.tool)
            found.append(Unmet(_missing(rule, hits, own), _agents(hits or own), _steps(hits or answers)))
    return found


def _deeds(run: Run, calls: Sequence[Explained]) -> Iterator[_Deed]:
    """A tool call counts once, whether the run shows it being asked for, being made, or both."""
    asked: Counter[str] = Counter()
    for call in calls:
        one = call.envelope
        for tool in one.decision.tool_calls if one.decision else ():
            asked[call_key(tool)] += 1
            yield _Deed(call, tool, list(_texts(tool.arguments)))
        if one.decision and one.decision.text:
            yield _Deed(call, None, _spellings(one.decision.text))
        elif run.by_seq[one.step].request.inbound:
            yield _Deed(call, None, _spellings(run.body(one.output_ref or "").decode(errors="replace")))
        elif one.tool and asked[call_key(one.tool)]:
            asked[call_key(one.tool)] -= 1
        elif one.tool:
            yield _Deed(call, one.tool, list(_texts(one.tool.arguments)))


def _alternatives(calls: Sequence[Explained]) -> Iterator[_Deed]:
    """Of several answers to one request the program may have taken any, so a ban holds for all."""
    for call in calls:
        for answer in call.reading.alternatives if call.reading else ():
            yield from (_Deed(call, tool, list(_texts(tool.arguments))) for tool in answer.calls)
            if answer.text:
                yield _Deed(call, None, _spellings(answer.text))


def _spellings(text: str) -> list[str]:
    """An answer in JSON is also searched with its escapes undone."""
    return [text, *_texts(parse(text.encode(errors="replace")) or [])]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield as_text(value)


def _present(agent: str, calls: Sequence[Explained]) -> str:
    """An edit to a prompt changes the end of its agent's id. The start will do, if it is one agent's."""
    start = agent.rpartition("-")[0]
    alike = {call.envelope.agent_id for call in calls if start and _is_by(start, call)}
    is_gone = _FINGERPRINT.search(agent) and not any(_is_by(agent, call) for call in calls)
    return start if is_gone and len(alike) == 1 else agent


def _is_by(agent: str, call: Explained) -> bool:
    ids = call.envelope.agent_id, *call.aliases
    short = (part for one in ids if _FINGERPRINT.search(one) for part in one.rsplit("-", 1))
    return agent in ("", *ids, *short, call.envelope.role)


def _is_unnamed(call: Explained) -> bool:
    return bool(_FINGERPRINT.search(call.envelope.agent_id))


def _trade(call: Explained) -> tuple[str, tuple[str, ...]] | None:
    return (call.envelope.role, call.prompt.tools) if call.envelope.role and call.prompt else None


def _meets(deed: _Deed, rule: Expectation, *, whole_words: bool) -> bool:
    if bool(deed.tool) != bool(rule.tool or rule.arguments):
        return False
    if deed.tool and not (_is_tool(deed.tool, rule) and _holds(deed.tool.arguments, rule.arguments)):
        return False
    words = re.escape(_plain(rule.text))
    wanted = re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])" if whole_words else words)
    has_text = not rule.text or any(wanted.search(_plain(text)) for text in deed.texts)
    return has_text and (not rule.pattern or any(map(compile_pattern(rule.pattern).search, deed.texts)))


def _is_tool(call: ToolCall, rule: Expectation) -> bool:
    return fnmatchcase(call.name, rule.tool or "*")


def _holds(actual: Any, wanted: Any) -> bool:
    """A table or a list may have more than is wanted. Models write 50, 50.0 and "50" for the same thing."""
    if isinstance(wanted, dict):
        fields = actual if isinstance(actual, dict) else {}
        return all(name in fields and _holds(fields[name], value) for name, value in wanted.items())
    if isinstance(wanted, list) or isinstance(actual, list):
        items, needed = (side if isinstance(side, list) else [side] for side in (actual, wanted))
        return all(any(_holds(item, one) for item in items) for one in needed) and bool(needed or not items)
    sides = [parse(one.encode(errors="replace")) if isinstance(one, str) else one for one in (actual, wanted)]
    if all(type(one) in (int, float) for one in sides):
        return bool(sides[0] == sides[1])
    return as_text(actual) == as_text(msgspec.to_builtins(wanted))


def _doubt(rule: Expectation, deeds: Sequence[_Deed], calls: Sequence[Explained], masker: Masker) -> str:
    """Why a rule that nothing meets may be about something that did happen."""
    made = [one.tool for one in deeds if one.tool]
    tools = {
        *(tool.name for tool in made),
        *(name for call in calls if call.reading for name in call.reading.tools),
    }
    if not any(fnmatchcase(name, rule.tool or "*") for name in tools) and (like := _like(rule.tool, tools)):
        return f"the run has no such tool, but it has {like}"
    given = [tool.arguments for tool in made if _is_tool(tool, rule)]
    if rule.tool and rule.arguments and any(isinstance(one, str) for one in given):
        return "a call's arguments are not JSON"
    names = {name for one in given if isinstance(one, dict) for name in one}
    if like := next(filter(None, (_like(name, names) for name in rule.arguments if name not in names)), ""):
        return f"no call has such an argument, but one has {like}"
    return "the run has that value masked" if _is_masked(rule, deeds, masker) else ""


def _like(name: str, names: Iterable[str]) -> str:
    """The one that it may be a slip for."""
    spellings = {one.casefold(): one for one in names}
    return next((spellings[one] for one in get_close_matches(name.casefold(), spellings, 1, 0.8)), "")


def _is_masked(rule: Expectation, deeds: Sequence[_Deed], masker: Masker) -> bool:
    """Whether the rule names a value that the run could hold only masked. It would then never be met."""
    tools = (one.tool for one in deeds if one.tool and _is_tool(one.tool, rule))
    given = (tool.arguments for tool in tools if isinstance(tool.arguments, dict))
    for arguments in given:
        hidden = {name for name in rule.arguments if RESERVED.search(as_text(arguments.get(name)))}
        others = {name: value for name, value in rule.arguments.items() if name not in hidden}
        if hidden and _holds(arguments, others):
            return True
    said = Call("POST", "https://case/", (), msgspec.json.encode([rule.text]))
    has_masks = any(RESERVED.search(text) for one in deeds for text in one.texts)
    return has_masks and masker.call(said).body != said.body


def _missing(rule: Expectation, hits: Sequence[_Deed], own: Sequence[_Deed]) -> str:
    wanted = f"the case expects {_in_words(rule)}"
    if hits:
        return f"{wanted} {count(rule.times or 1, 'time')}, and it happened {count(len(hits), 'time')}"
    alike = [one for one in own if bool(one.tool) == bool(rule.tool or rule.arguments)]
    nearest = [one for one in alike if one.tool and _is_tool(one.tool, rule)] or alike
    return f"{wanted}, and there was none" + (f": {nearest[-1]}" if nearest else "")


def _in_words(rule: Expectation) -> str:
    tool = call_text(ToolCall(rule.tool or "*", msgspec.to_builtins(rule.arguments))).removesuffix("()")
    words = [f"a call of {tool}" if rule.tool or rule.arguments else "an answer"]
    words += [f"with {_quoted(rule.text)}"] * bool(rule.text) + [f"that matches {rule.pattern}"] * bool(
        rule.pattern
    )
    return " ".join(words + [f"by {rule.agent}"] * bool(rule.agent))


def _agents(deeds: Iterable[_Deed]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.by.envelope.agent_id for one in deeds))


def _steps(deeds: Iterable[_Deed]) -> tuple[int, ...]:
    return tuple(one.by.envelope.seq for one in deeds)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    return " ".join(_EMPHASIS.sub("", text).replace("\u2019", "'").casefold().split())


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
