"""Recognises a system prompt across the values that fill it in, and across small edits.

There are two means. A prompt's *skeleton* leaves out what is nearly always a value: names, addresses, paths
and words with digits. It needs no other prompt, so its hash is the same in every run. Other values show only
beside a second prompt, which is the same template if the two differ in a few short places.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

import regex

from tapeline_store._run import Prompt

from .._matching.times import TIME
from .._text.alignment import Span, differing_spans
from .decisions import short_hash

_ROLE_END = r"(?:[.,:;!\n]|$| (?:that|who|for|with|and|in|of) )"
_ROLE = re.compile(rf"\W*You(?: are|'re) (?:an? |the )?([\w' -]{{2,40}}?){_ROLE_END}")
#: Wherever a prompt says who is speaking.
_IDENTITY = re.compile(
    r"(?i)\b(?:you are|you're|your (?:name|role) is|act as|role:) (?:an? |the )?"
    rf"([\w' -]{{1,60}}?){_ROLE_END}"
)
_CAPITALISED = r"(?:(?:Mrs?|Ms|Dr|Prof|\p{Lu})\. )*\p{Lu}['\u2019]?\p{L}*\p{Ll}\b"
_BETWEEN_NAMES = r"[ -](?:(?:van|von|de[lnr]?|da|bin|al) )*"
#: Capitalised words that do not open a sentence.
_NAME = regex.compile(
    rf"""(?<=[\p{{Ll}},:] |["(>=])(?P<name>{_CAPITALISED}(?:{_BETWEEN_NAMES}{_CAPITALISED})*)"""
    r"(?P<owns>['\u2019]s)?"
)
#: In "You are Ada" the name is the agent's own. After one of these it is somebody else's.
_BEFORE_ANOTHERS_NAME = re.compile(r"\b(?:\w+ing|to|at|by|on|customer|user|client) \Z")
_WHOM = re.compile(
    r"(?i)(?P<doing>\b(?:helping|assisting|serving|(?:talking|speaking|chatting) (?:to|with)) )"
    r"(?!(?:an?|the|with|to|people|users|customers)\b)[\w'-]+(?: [\w'-]+){0,2}?"
    r"(?=[,.;!\n]| (?:who|with|today)\b|\Z)"
)
_PLACE = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w|(?<![\w/:])(?:/[\w.-]+){2,}")
_WITH_DIGITS = re.compile(r"(?<![\w-])[\w-]*\d[\w:.-]*")
#: Of the words with digits, those that nobody writes into a prompt by hand.
_ID = re.compile(r"#\d+|(?<![\w-])(?=(?:[A-Za-z_-]*\d){3})(?!\d{1,4}(?![\w-]))[\w-]+")
_TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|\S|\n")
_LONGEST_VALUE, _SHARED_FOR_EACH_CHANGE, _MOST_COMPARED = 6, 7, 16


def role_of(system: str) -> str | None:
    """The X of a prompt that begins "You are X"."""
    return found[1].strip() or None if (found := _ROLE.match(system)) else None


def agent_id(system: str, tools: Iterable[str]) -> str:
    """Its last six characters are the *fingerprint*."""
    fingerprint = short_hash([_WITH_DIGITS.sub("", system), sorted(tools)])[:6]
    return f"{'-'.join((role_of(system) or 'agent').lower().split()[-3:])}-{fingerprint}"


def without_names(system: str) -> str:
    own = [found.span(1) for found in _IDENTITY.finditer(system)]

    def kept(found: "regex.Match[str]") -> str:
        at = found.start()
        is_own = any(start <= at < end for start, end in own) and not found["owns"]
        return found[0] if is_own and not _BEFORE_ANOTHERS_NAME.search(system[max(at - 30, 0) : at]) else ""

    return _WHOM.sub(r"\g<doing>", _PLACE.sub("", _NAME.sub(kept, system)))


@dataclass(eq=False)
class Template:
    """One version of an agent's prompt, whatever its values."""

    prompt: Prompt
    #: The hashes of the texts that it was seen as, and the places of the words that varied among them.
    texts: set[str] = field(default_factory=set)
    holes: set[int] = field(default_factory=set)

    @cached_property
    def words(self) -> list[str]:
        return _TOKEN.findall(self.prompt.skeleton)

    @cached_property
    def identities(self) -> set[str]:
        return {" ".join(one.lower().split()) for one in _IDENTITY.findall(self.prompt.skeleton)}

    @property
    def version(self) -> str:
        if len(self.texts) == 1:
            return min(self.texts)
        return short_hash([word for at, word in enumerate(self.words) if at not in self.holes])


class Templates:
    """Finds the template of each prompt. Agents that are `known` from elsewhere keep their ids."""

    def __init__(self, known: Iterable[Prompt] = ()) -> None:
        self._seen = [Template(one) for one in known]
        self._by_skeleton = {_key(one.prompt): one for one in self._seen}

    def recognise(self, bare: str, tools: Sequence[str]) -> Template:
        """`bare` is the system prompt `without_names`."""
        prompt = Prompt(agent_id(bare, tools), _WITH_DIGITS.sub("", bare), tuple(sorted(tools)))
        if not (template := self._by_skeleton.get(key := _key(prompt))):
            template = self._by_skeleton[key] = self._place(Template(prompt))
        template.texts.add(short_hash(_ID.sub("", TIME.sub("", bare))))
        return template

    def _place(self, new: Template) -> Template:
        kin = (one for one in reversed(self._seen) if _may_be_one_agent(one, new))
        edited = None
        for old in islice(kin, _MOST_COMPARED):
            spans = differing_spans(old.words, new.words, apart=2)
            if (how := _kinship(old.words, new.words, spans)) == "values":
                old.holes.update(at for span in spans for at in range(span.old.start, span.old.stop))
                return old
            edited = edited or (old if how else None)
        if edited:
            new.prompt = Prompt(edited.prompt.agent, new.prompt.skeleton, new.prompt.tools)
        self._seen.append(new)
        return new


def _key(prompt: Prompt) -> tuple[object, ...]:
    """The role comes first. It keeps its digits, since "agent 1" is not "agent 2"."""
    return prompt.agent.rpartition("-")[0], prompt.tools, prompt.skeleton


def _may_be_one_agent(old: Template, new: Template) -> bool:
    """One that has gained a tool is a new agent, and must earn its trust anew."""
    is_alike = _key(old.prompt)[:2] == _key(new.prompt)[:2]
    return is_alike and (old.identities <= new.identities or new.identities <= old.identities)


def _kinship(old: list[str], new: list[str], spans: list[Span]) -> Literal["values", "edit"] | None:
    shared = len(old) - sum(len(old[span.old]) for span in spans)
    if not shared or shared < _SHARED_FOR_EACH_CHANGE * len(spans):
        return None
    inserted = 0
    for span in spans:
        gone, come = old[span.old], new[span.new]
        before = "".join(old[max(span.old.start - 2, 0) : span.old.start]).rstrip("\n")[-1:]
        if before in (":", ">", '"', "="):  # a labelled value may be of any length
            continue
        if not (gone and come):
            is_sentence = before in ("", ".", "!", "?") or len(gone + come) > _LONGEST_VALUE
            inserted += len(gone + come) * is_sentence
        # Two prompts that are alike but for an instruction are two agents.
        elif max(len(gone), len(come)) > _LONGEST_VALUE or (before in ("", ".") and shared < 24):
            return None
    return None if inserted > shared else "edit" if inserted else "values"
