"""Masking in replay: live requests get the tokens that recorded ones have, as far as can be known."""

import re
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from tapeline_store._events import Headers, without
from tapeline_store._run import Run

from .._masking.masker import Masker
from .._masking.rules import DROPPED
from .._masking.runs import count_tokens, masked_counts
from .._masking.standins import WITH_A_FORM, stand_in
from .._masking.tokens import FORMS, PLACEHOLDER, RESERVED, TOKEN, fingerprint, value_pattern, without_form
from .._masking.values import looks_dummy
from .._patterns import lazily
from .._protocols.call import Call
from .._settings import MaskSettings
from .._workspace.attachments import masked_changes
from .._workspace.shapes import Changes
from .document import Document, canonical
from .remasking import Remasking

#: Live credentials are numbered from here, clear of the placeholders that responses hand to the client.
_FIRST_LIVE_CREDENTIAL = 1_000_001
_MOST_ENDS = 16
_STAND_IN = lazily(f"({RESERVED.pattern})")


@dataclass(frozen=True)
class Secrets:
    """The masking key, variables and original values that a replay can use. All are optional."""

    key: bytes = b""
    variables: Mapping[str, str] = field(default_factory=dict)
    #: Values from the vault, by token.
    originals: Mapping[str, str] = field(default_factory=dict)


class Masks:
    """Masks live and recorded requests alike during a replay, so that they can be compared."""

    def __init__(self, run: Run, settings: MaskSettings, known: Secrets) -> None:
        counts = masked_counts(run)
        settings = as_masked(settings, counts)
        #: Without the run's key, one value cannot be told from another.
        self.tokens_are_slots = bool(count_tokens(counts)) and run.info.mask_key != fingerprint(known.key)
        #: By token or placeholder: what the program has sent, what the vault gave, and stand-ins.
        self.originals = dict(known.originals)
        key = known.key or secrets.token_bytes(32)
        masker = partial(Masker, settings, key, variables=known.variables, scheme=run.info.mask_scheme)
        self.masker = masker(first_number=_FIRST_LIVE_CREDENTIAL, keeper=self._keep)
        for_stored = masker(first_number=2 * _FIRST_LIVE_CREDENTIAL)
        #: Gives a recorded request under today's rules.
        self.stored = Remasking(for_stored)
        self._heads = lru_cache(256)(self._mask_head)
        self.names = self.masker.rules.names
        self._hidden: dict[str, str] = {}
        self.masker.rules.hidden = for_stored.rules.hidden = self._hidden
        self._own = set(self.names.in_variables(known.variables))
        #: Values that were masked only because they stood where the recording has a placeholder.
        self._guessed: set[str] = set()
        for token, value in known.originals.items():
            self.masker.rules.assume(token, value)

    def live(self, call: Call) -> Call:
        with self.masker.counting(Counter()):
            return self.masker.call(call)

    def head(self, call: Call) -> Call:
        """A live request less its body and its length. A client sends the same head again and again."""
        return self._heads(
            call.method, call.url, without(call.headers, "content-length"), self.masker.rules.version
        )

    def is_plain(self, value: str) -> bool:
        return self.masker.text(value) == value

    def _mask_head(self, method: str, url: str, headers: Headers, _version: object) -> Call:
        return self.live(Call(method, url, headers))

    def changes(self, live: Changes) -> Changes:
        return masked_changes(live, self.masker)

    def value_of(self, placeholder: str) -> str:
        """The credential, if it was masked in this replay. A placeholder from the tape stands for itself."""
        return self._hidden.get(placeholder, without_form(placeholder))

    def prepare_stand_ins(self, response: str) -> None:
        """Makes a stand-in value for each placeholder in a response that says which form it had."""
        for found in WITH_A_FORM.finditer(response):
            if found[0] not in self.originals:
                self.originals[found[0]] = value = stand_in(found)
                self.masker.rules.assume(found[1], value)

    def is_own_credential(self, value: str) -> bool:
        """Whether the program was plainly given this value to use as a credential."""
        return value in self._own or looks_dummy(value)

    def was_found(self, value: str) -> bool:
        """Whether masking recognised the value as a credential, without a hint from the recording."""
        return value not in self._guessed

    def like(self, recorded: Document, live: Document, raw: Document) -> Document | None:
        """The live request, masked in the places where the recorded one is. None if that changes nothing.

        The recorder may have known a value by a rule, a variable or a response that this replay lacks, or the
        other way round. `raw` is the live request before it was masked.
        """
        parts = ("path", "query", "headers", "body")
        followed = {
            part: self._follow(*(getattr(one, part) for one in (recorded, live, raw))) for part in parts
        }
        masked = replace(live, **followed)
        return None if masked == live else masked

    def _follow(self, old: Any, new: Any, raw: Any) -> Any:
        if isinstance(old, dict) and isinstance(new, dict) and isinstance(raw, dict):
            return {
                name: self._follow(old.get(name), value, raw.get(name, value)) for name, value in new.items()
            }
        if (
            isinstance(old, list)
            and isinstance(new, list)
            and isinstance(raw, list)
            and len(old) == len(new) == len(raw)
        ):
            return list(map(self._follow, old, new, raw))
        if old == raw and type(old) is type(raw):
            return raw
        if isinstance(old, str) and isinstance(new, str):
            filled = new if old == new else self._fill(old, new)
            if (
                _STAND_IN.split(filled)[::2] != _STAND_IN.split(old)[::2]
                and isinstance(raw, str)
                and raw != new
            ):
                from_raw = self._fill(old, raw)
                return filled if from_raw is raw else from_raw
            return filled
        if type(old) is int and type(new) in (int, float, msgspec.Raw) and TOKEN.fullmatch(str(old)):
            filled = self._fill(str(old), canonical(new).decode())
            return int(filled) if TOKEN.fullmatch(filled) else new
        if isinstance(old, str) and type(new) is int and PLACEHOLDER.fullmatch(old):
            return self._mask_as(old, str(new))
        return new

    def _fill(self, template: str, text: str) -> str:
        """Masks `text` where `template` is masked. Everything else in the two must be the same."""
        pieces = _STAND_IN.split(template)
        if len(pieces) == 1 or not text.startswith(pieces[0]):
            return text
        filled, at = pieces[0], len(pieces[0])
        for number in range(1, len(pieces), 2):
            stand_in, after = pieces[number : number + 2]
            is_whole = bool(template == stand_in and text and PLACEHOLDER.fullmatch(stand_in))
            is_last = number + 2 == len(pieces)
            end = len(text) if is_whole else _end_of(stand_in, text, at, after, is_last=is_last)
            if end is None:
                return text
            if not _STAND_IN.fullmatch(value := text[at:end]):
                value = self._mask_as(stand_in, value)
            filled, at = filled + value + after, end + len(after)
        return filled

    def _mask_as(self, stand_in: str, value: str) -> str:
        if not PLACEHOLDER.fullmatch(stand_in):
            return self.masker.rules.token(_kind(stand_in), value)
        before = len(self._hidden)
        placeholder = self.masker.credential(value)
        if len(self._hidden) > before:
            self._guessed.add(value)
        return placeholder

    def _keep(self, token: str, _: bytes, value: str) -> None:
        self.originals[token] = value


def _end_of(stand_in: str, text: str, start: int, after: str, *, is_last: bool) -> int | None:
    """Where a value in this stand-in's place ends. It may hold what comes after it, such as a space."""
    end = len(text) - len(after) if is_last else text.find(after, start + 1)
    for _ in range(1 if is_last else _MOST_ENDS):
        if end <= start or not text.startswith(after, end):
            break
        if _STAND_IN.fullmatch(value := text[start:end]) or re.fullmatch(value_pattern(stand_in), value):
            return end
        end = text.find(after, end + 1)
    return None


def _kind(token: str) -> str:
    return next((kind for kind in ("phone", "card") if re.fullmatch(FORMS[kind].token, token)), "path")


def as_masked(settings: MaskSettings, counts: Mapping[str, int]) -> MaskSettings:
    """A run says what it was masked for, so it replays where its settings file is not."""
    return replace(
        settings,
        emails=settings.emails or "email" in counts,
        phones=settings.phones or "phone" in counts,
        cards=settings.cards or "card" in counts,
        uninspected="drop" if DROPPED in counts else "keep",
    )
