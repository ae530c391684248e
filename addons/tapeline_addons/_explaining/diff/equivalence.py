"""When a value in run B is no different from the one in its place in run A.

Two requests are the same if a replay of A would take B's for its own. So they go through the matcher's own
canonical form, slots, bindings and clock reads, and all that is left is a difference.

One thing is added. In a replay the program would have been given A's answers, and in B it was given B's. So a
value that B was *served*, such as a call's id, stands for the one that A was served in its place.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec.structs import replace

from tapeline_store._events import header
from tapeline_store._run import Run, Step

from ..._masking.names import is_signature
from ..._masking.runs import count_tokens, masked_counts
from ..._masking.tokens import CREDENTIAL, PLACEHOLDER, RESERVED, TOKEN
from ..._matching.allowances import Allowances, Trial
from ..._matching.bindings import Bindings, response_text
from ..._matching.changes import Difference, differences, value_differences
from ..._matching.document import Document, canonical
from ..._matching.headers import KeyHeaders, is_acceptable
from ..._matching.masks import Masks, Secrets
from ..._matching.slots import Keyed, Slot, Slotter
from ..._profiles.agents import profiles_of
from ..._protocols.call import Call
from ..._settings import Settings, SlotRule

#: Gemini's SDK sends base64 back in this alphabet.
URL_SAFE = str.maketrans("+/", "-_")
_SHORTEST_VALUE = 6
_WORD = re.compile(rf"{RESERVED.pattern}|[\w-]{{{_SHORTEST_VALUE},}}")
_GAP = re.compile(r"\W+")


class Glossary:
    """For some of B's values, A's in their place."""

    def __init__(self) -> None:
        self._whole: dict[str, str] = {}
        #: Those that are not one word, and so must be searched for. Each is filed, with its number, under a
        #: word that a text must have to hold it, or else under "".
        self._phrases: dict[str, list[tuple[int, str]]] = {}
        self._translated: dict[str, str] = {}
        #: By what a text was translated to.
        self.originals: dict[str, str] = {}

    def __contains__(self, new: object) -> bool:
        return new in self._whole

    def learn(self, old: str, new: str) -> None:
        if old and new and self._whole.get(new, new) != old:
            if new not in self._whole and len(new) >= _SHORTEST_VALUE and not _WORD.fullmatch(new):
                inner = _GAP.split(new)[1:-1]  # the outer two may be parts of longer words
                rarest = min(inner, key=lambda word: len(self._phrases.get(word, ())), default="")
                self._phrases.setdefault(rarest, []).append((len(self._whole), new))
            self._whole[new] = old

    def translate(self, value: Any) -> Any:
        if not self._whole:
            return value
        if isinstance(value, dict):
            return {name: self.translate(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.translate, value))
        if type(value) is int and len(str(value)) >= _SHORTEST_VALUE:
            return int(old) if (old := self._whole.get(str(value), "")).isdecimal() else value
        if not isinstance(value, str):
            return value
        if value in self._whole or value not in self._translated:  # a conversation repeats itself
            self._translated[value] = self._whole.get(value) or self._within(value)
            self.originals[self._translated[value]] = value
        return self._translated[value]

    def as_it_was(self, value: Any) -> Any:
        """Undoes `translate`, so that what is shown of B is what B sent."""
        if isinstance(value, dict):
            return {name: self.as_it_was(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.as_it_was, value))
        return self.originals.get(value, value) if isinstance(value, str) else value

    def _within(self, text: str) -> str:
        words = self._phrases.keys() & {"", *_GAP.split(text)} if self._phrases else ()
        for _, new in sorted(phrase for word in words for phrase in self._phrases[word]):
            text = text.replace(new, self._whole[new])
        return _WORD.sub(lambda found: self._whole.get(found[0], found[0]), text)


class Equivalence:
    """Give it requests and answers in the order in which B had them."""

    def __init__(self, a: Run, b: Run, settings: Settings) -> None:
        self.a, self.b = a, b
        has_tokens = any(count_tokens(masked_counts(run)) for run in (a, b))
        are_tokens_slots = has_tokens and a.info.mask_key != b.info.mask_key
        self._stand_in = RESERVED if are_tokens_slots else PLACEHOLDER
        rules = (*[SlotRule(pattern=TOKEN.pattern)] * are_tokens_slots, *settings.match.slots)
        built_in = [rule for one in dict.fromkeys(profiles_of(a) + profiles_of(b)) for rule in one.slots]
        self.slotter = Slotter(rules, KeyHeaders(a, settings.match.headers).of, built_in)
        self._masks = Masks(a, settings.mask, Secrets())
        self._allowances = Allowances(a, Counter())
        self._allowances.beside(b)
        self._respelled: dict[tuple[str, str, int], str] = {}
        self._slots, self._credentials = Bindings(), Bindings()
        self.served = Glossary()
        #: What the program made up. An answer may repeat it, but a request only where a rule takes it.
        self._invented = Glossary()

    def requests(self, seq: int, old: Call, new: Call) -> tuple[Document, Document, list[Difference]]:
        """Both in canonical form, B's with A's values wherever they count as equal, and what differs then."""
        recorded, live = self.slotter.document(old), self.slotter.document(new)
        if canonical(recorded) != canonical(live):
            if CREDENTIAL in old.url or CREDENTIAL.encode() in old.body:  # B may have a dummy, unmasked
                live = self._masks.like(recorded, live, live) or live
            parts = {part: self.served.translate(getattr(live, part)) for part in ("path", "query", "body")}
            live = deepcopy(self._respell(seq, recorded, replace(live, **parts)))
        (recorded, before), (live, after) = self.slotter.take(old, recorded), self.slotter.take(new, live)
        found = [] if before.key == after.key else list(self._differences(recorded, live))
        return recorded, live, [*found, *self._pair(before, after)]

    def unacceptable(self, old: Step, new: Step) -> Iterator[Difference]:
        if not is_acceptable(old, new.request.headers):
            before, after = (header(one.request.headers, "accept") for one in (old, new))
            yield Difference("header", ("accept",), before, after)

    def answers(self, seq: int, old: Any, new: Any) -> Any:
        """B's answer, as JSON, with A's values wherever they count as equal."""
        self._pair_stand_ins(old, new)
        if canonical(old) == canonical(new):
            return old
        translated = self._invented.translate(self.served.translate(new))
        recorded, live = (Document("", "", 0, "", {}, {}, "json", body) for body in (old, translated))
        return self._respell(seq, recorded, live).body

    def answer_differences(self, seq: int, old: Any, new: Any) -> list[Difference]:
        return list(filter(self._is_real, value_differences(old, self.answers(seq, old, new))))

    def note_answer(self, step: Step) -> None:
        """What A was served is not the program's to invent."""
        self._slots.serve(partial(response_text, self.a, step))

    def _respell(self, seq: int, recorded: Document, live: Document) -> Document:
        trial = Trial(seq, aligns=True, respelled=self._respelled)
        respelled = self._allowances.respell(recorded, live, trial)
        self._allowances.accept(trial)
        return respelled

    def _differences(self, recorded: Document, live: Document) -> Iterator[Difference]:
        hosts = (f"{one.host}:{one.port}".removesuffix(":443") for one in (recorded, live))
        for name, (old, new) in {"method": (recorded.method, live.method), "host": hosts}.items():
            if old != new:
                yield Difference("url", (name,), old, new)
        for one in filter(self._is_real, differences(recorded, live)):
            yield one._replace(live=self.served.as_it_was(one.live))

    def _is_real(self, one: Difference) -> bool:
        """A text that both runs have is no change, though it happens to hold something that B was served."""
        if not (isinstance(one.recorded, str) and isinstance(one.live, str)):
            return True
        originals = [glossary.originals.get(one.live) for glossary in (self.served, self._invented)]
        is_recoded = originals[0] in self.served and one.live.translate(URL_SAFE) == one.recorded
        return not (is_recoded or one.recorded in originals)

    def _pair(self, recorded: Keyed, live: Keyed) -> Iterator[Difference]:
        """Binds the values that were taken out, and yields those that may not stand for each other."""
        lasting = (
            [
                Slot(one.path, one.placeholder)
                for one in side.credentials
                if one.placeholder.startswith(CREDENTIAL) and not is_signature(one.name)
            ]
            for side in (recorded, live)
        )
        for bindings, sides in ((self._slots, (recorded.slots, live.slots)), (self._credentials, lasting)):
            for old, new in _at_one_place(*sides):
                if conflict := bindings.conflict([old], [new]):
                    yield Difference("slot", (old.path,), old.value, f"{new.value} ({conflict.reason})")
                else:
                    bindings.bind([old], [new])
                    self._invented.learn(old.value, new.value)
        for old, new in _at_one_place(*([slot for _, slot in side.ignored] for side in (recorded, live))):
            if len(new.value) >= _SHORTEST_VALUE:
                self._invented.learn(old.value, new.value)

    def _pair_stand_ins(self, old: Any, new: Any) -> None:
        """Masked values that an answer is the first to hold."""
        olds, news = (self._stand_in.findall(canonical(side).decode()) for side in (old, new))
        for before, after in zip(olds, news, strict=True) if len(olds) == len(news) else ():
            bindings = self._credentials if CREDENTIAL in before else self._slots
            if after not in self._invented:
                self._invented.learn(before, after)
            if not bindings.conflict([Slot("", before)], [Slot("", after)]):
                bindings.bind([Slot("", before)], [Slot("", after)])


def _at_one_place(old: Sequence[Slot], new: Sequence[Slot]) -> Iterator[tuple[Slot, Slot]]:
    """Where a turn came or went, the paths after it are others, and those values are not paired."""
    counts = Counter(one.path for one in old), Counter(one.path for one in new)
    if counts[0].total() == counts[1].total():
        return zip(old, new, strict=True)
    fields = (
        re.sub(r"\[\d+\].*", "", path)
        for path in {*counts[0], *counts[1]}
        if counts[0][path] != counts[1][path]
    )
    moved = tuple(fields)
    return zip(
        *([one for one in side if not one.path.startswith(moved)] for side in (old, new)), strict=False
    )
