"""What masking looks for in one run, and what it has learned there."""

import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count

from cachetools import LRUCache

from .._patterns import lazily
from .._settings import MaskSettings
from .._text.escapes import decode
from .._text.known import KnownValues
from .._text.rules import QUOTE, Hit, Rules, Span
from .._text.selectors import Budget, spans
from . import personal, standins, tokens
from .assignments import assignments
from .logins import LOGINS
from .names import Names, is_session_cookie
from .pem import PRIVATE_KEYS
from .records import records
from .shapes import SHAPES
from .values import looks_random

#: The kinds that become tokens. All others are credentials, and are kept nowhere.
SENSITIVE = ("email", "phone", "card", "path", "pattern")
UNINSPECTED, DROPPED = "not inspected", "dropped"

#: Told of each sensitive value once: its token, an id that only the key's holder can derive, and the value.
type Keeper = Callable[[str, bytes, str], None]

_AWS_KEY_ID = lazily(r"Credential=([^/]+)/")
#: A credential that could not be mistaken for an ordinary word or number.
_DISTINCTIVE = lazily(r"(?s)(?![A-Za-z][a-z]{,14}\Z).{12,}|(?=.*\d)(?=.*[A-Za-z]).{8,}")
_SHORTEST_FOLLOWED = 4
#: Personal data, and what a pattern finds, may have spaces in it and is taken to be no longer than this.
_REACH = 256
#: Past these, the oldest are forgotten. Cookies are counted apart, so that they push out no password.
_MOST_LEARNED = {"cookie": 4096, "credential": 100_000}
_MOST_NUMBERED = 100_000
_RESERVED = lazily(tokens.RESERVED.pattern.encode())
_LONGEST_RESERVED = 160
_FIELD_BEFORE = lazily(rb"[%b]([\w.-]+)[%b]\s*:\s*[%b]\Z" % (QUOTE, QUOTE, QUOTE))


class Body(threading.local):
    """What belongs to the body that this thread is masking."""

    def __init__(self) -> None:
        #: What has been replaced, by kind.
        self.counts: Counter[str] = Counter()
        self.budget = Budget()
        self.is_response = False


class _Learned:
    """Credentials that were seen in traffic. Several runs may share them."""

    def __init__(self) -> None:
        self.values = KnownValues()
        self._in_order: dict[str, dict[str, None]] = {name: {} for name in _MOST_LEARNED}
        self._lock = threading.Lock()

    def add(self, kind: str, value: str, *, is_cookie: bool) -> None:
        with self._lock:
            in_order = self._in_order[name := "cookie" if is_cookie else "credential"]
            in_order[value] = in_order.pop(value, None)
            self.values.add(kind, value)
            if len(in_order) > _MOST_LEARNED[name]:
                del in_order[oldest := next(iter(in_order))]
                if oldest not in self._in_order["credential"]:
                    self.values.discard(oldest)


class _Numbers:
    """Gives each credential the number of its placeholder. The parts of a run share them."""

    def __init__(self, first: int) -> None:
        self._next = count(first)
        self._given: LRUCache[bytes, int] = LRUCache(_MOST_NUMBERED)
        self._lock = threading.Lock()

    def of(self, credential: str) -> int:
        name = hashlib.sha256(credential.encode(errors="replace")).digest()
        with self._lock:
            if name not in self._given:
                self._given[name] = next(self._next)
            return self._given[name]


class MaskRules(Rules):
    """Several threads may use it at once."""

    def __init__(
        self, settings: MaskSettings, key: bytes, first_number: int, keeper: Keeper | None, scheme: int
    ) -> None:
        self.names = Names(settings)
        detectors = [SHAPES, PRIVATE_KEYS, LOGINS, assignments(self.names), records(self.names)]
        detectors += [personal.emails()] if settings.emails else []
        detectors += [personal.cards()] if settings.cards else []
        detectors += [personal.phones(settings.phone_region)] if settings.phones else []
        super().__init__(detectors)
        self.paths, self.patterns = settings.paths, settings.patterns
        self.reach = _REACH if settings.phones or settings.cards or settings.patterns else 0
        self.body = Body()
        #: By placeholder, if it is set to a dict. Only a replay, which compares them, keeps credentials.
        self.hidden: dict[str, str] | None = None
        self._drops = settings.uninspected == "drop"
        self._makes_tokens = settings.makes_tokens
        self._key = key
        self._scheme = scheme
        self._keeper = keeper
        self._numbers = _Numbers(first_number)
        #: By value: its token, or the placeholder that a stand-in was served for.
        self._given: dict[str, str] = {}
        self._pinned, self._learned = KnownValues(), _Learned()
        self.known = [self._pinned, self._learned.values]
        #: Cookies that have turned out to be the ids of ordinary things.
        self._ordinary: set[str] = set()
        self._lock = threading.Lock()

    def field(self, name: str, value: str, around: str) -> str | None:
        return "credential" if self.names.is_field(name, value, around) else None

    def spans(self, pattern: str, text: str) -> Iterable[Span]:
        return spans(pattern, text, self.body.budget)

    def settle(self, text: bytes, hits: list[Hit]) -> list[Hit]:
        """Our own output is left alone, and is never cut in two. So is an id that is also a cookie."""
        for hit in hits:
            if hit.kind == "cookie" and hit.value and self.body.is_response and self._is_an_id(text, hit):
                self._ordinary.add(hit.value)
        kept = []
        for hit in hits:
            first, last = max(hit.start - _LONGEST_RESERVED, 0), hit.end + _LONGEST_RESERVED
            if hit.kind == "cookie" and hit.value in self._ordinary:
                continue
            if not (
                self._makes_tokens or self._given or text.find(tokens.CREDENTIAL.encode(), first, last) >= 0
            ):
                kept.append(hit)
                continue
            near = (one.span() for one in _RESERVED.finditer(text, first, last))
            touched = [(start, end) for start, end in near if start < hit.end and hit.start < end]
            if not touched:
                kept.append(hit)
            elif not any(start <= hit.start and hit.end <= end for start, end in touched):
                kept.append(Hit(min(hit.start, touched[0][0]), max(hit.end, touched[-1][1]), hit.kind))
        return kept

    def notice(self, kind: str, value: str) -> None:
        """Look for this value everywhere from now on, unless it could be there by chance."""
        if kind in ("path", "pattern"):
            if len(value.strip()) >= _SHORTEST_FOLLOWED:
                self._pinned.add(kind, value)
        elif kind not in SENSITIVE and _is_distinctive(value) and not self._pinned.kind_of(value):
            self._learned.add(kind, value, is_cookie=kind == "cookie")

    def notice_cookie(self, name: str, value: str) -> None:
        if is_session_cookie(name) and _is_distinctive(value):
            self._learned.add("credential", value, is_cookie=True)
        elif len(value) >= 20 and looks_random(value):
            self.notice("cookie", value)

    def pin(self, credential: str) -> None:
        """As `notice`, for one that is never forgotten."""
        if _is_distinctive(credential) or len(credential) >= 12:
            self._pinned.add("credential", credential)

    def share(self, other: "MaskRules") -> None:
        """From now on a credential that either of the two learns is known to both."""
        self._learned = other._learned
        self.known = [self._pinned, self._learned.values]

    def number_after(self, other: "MaskRules") -> None:
        """A credential gets the placeholder that it had there, and no other credential gets that one."""
        self._numbers = other._numbers

    def replacement(self, kind: str, value: str) -> str:
        self.body.counts["credential" if kind == "cookie" else kind] += 1
        if kind in SENSITIVE or tokens.CREDENTIAL in self._given.get(value, ""):
            return self.token(kind, value)
        return self._placeholder(value) + (standins.suffix(kind, value) if self.body.is_response else "")

    def token(self, kind: str, value: str) -> str:
        with self._lock:
            if value not in self._given:
                token = tokens.token(self._key, kind, value, self._scheme)
                if self._keeper:
                    self._keeper(token, tokens.value_id(self._key, value), value)
                self._given[value] = token
            return self._given[value]

    def assume(self, reserved: str, value: str) -> None:
        """This value has this token or placeholder, whatever key made it: the vault or a replay says so."""
        self._given[value] = reserved
        self.notice("path", value)

    def uninspected(self, data: bytes) -> bytes:
        if not self._drops:
            return data
        self.body.counts[DROPPED] = 1
        # The digest keeps two different uploads from matching.
        return b"[dropped: %d bytes, sha256 %b]" % (len(data), hashlib.sha256(data).hexdigest().encode())

    def _is_an_id(self, text: bytes, hit: Hit) -> bool:
        """Whether a server gives a cookie's value as a field of its own, and not in a list of cookies."""
        before = text[max(hit.start - 200, 0) : hit.start]
        field = _FIELD_BEFORE.search(before)
        return bool(field and b"cookie" not in before.lower() and not is_session_cookie(decode(field[1])))

    def _placeholder(self, value: str) -> str:
        # An AWS signature is new on every request; the key id in it says who is calling.
        identity = found[1] if (found := _AWS_KEY_ID.search(value)) else value
        placeholder = tokens.placeholder(value, self._numbers.of(identity))
        if self.hidden is not None:
            self.hidden[placeholder] = identity
        return placeholder


def _is_distinctive(value: str) -> bool:
    return bool(_DISTINCTIVE.fullmatch(value)) and tokens.CREDENTIAL not in value
