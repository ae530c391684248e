"""The one function that traffic passes through before it is hashed or written, in both modes."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote_plus, urlsplit

from msgspec.structs import replace

from tapeline_store._events import Headers, header

from .._patterns import lazily
from .._protocols.call import Call
from .._settings import MaskSettings
from .._text.edits import Edit, apply
from .._text.escapes import decode, encode
from .._text.rewriter import Rewriter
from .._text.rules import Found
from .._text.search import search, search_parameter, written
from .._text.selectors import Budget
from .rules import UNINSPECTED, Keeper, MaskRules
from .session_keys import SessionKeys
from .tokens import PLACEHOLDER, SCHEME

#: Headers whose value a client or server checks against the body's bytes as they were sent.
CHECKSUM_HEADER = lazily(
    r"(?i)content-md5|(content-|repr-)?digest|x-goog-hash|x-amz-(crc32|content-sha256|checksum-(?!type).*)"
)

_PAIR = lazily(r"(?<=[?&#])([^=&#?\s]+)=([^&#\s\"<>]+)")
_USER_INFO = lazily(r"(?<=://)[^/?#\s\"'<>]+(?=@)")
_SCHEME = lazily(r"(?i)(bearer|basic|digest|token|key|apikey|negotiate|ntlm|dpop|aws4-[\w-]+) +")
_COOKIE = lazily(r"(^|;\s*)([^=;]*=)?([^;]*)")
#: A client could not read the response if one of these changed.
_FRAMING = (
    "content-length",
    "content-type",
    "content-encoding",
    "content-range",
    "transfer-encoding",
    "host",
)
_MOST_CLEAN = 4096


class Masker:
    """One for each run. Masking what it has already masked changes nothing."""

    def __init__(
        self,
        settings: MaskSettings,
        key: bytes = b"",
        *,
        first_number: int = 1,
        keeper: Keeper | None = None,
        variables: Mapping[str, str] | None = None,
        scheme: int = SCHEME,
    ) -> None:
        """With no key, tokens are good for this run alone. Credentials in `variables` are masked on sight."""
        self.rules = MaskRules(settings, key or secrets.token_bytes(32), first_number, keeper, scheme)
        self._names = self.rules.names
        self._session_keys = SessionKeys()
        #: Headers and paths in which nothing was found, while the rules had this version.
        self._clean: tuple[int, set[str]] = 0, set()
        for value in self._names.in_variables(variables or {}):
            self.rules.pin(value)
        self._names.short_credentials = {
            value for name, value in (variables or {}).items() if value and self._names.is_certain(name)
        }

    @contextmanager
    def counting(self, counts: Counter[str], *, is_response: bool = False) -> Iterator[Counter[str]]:
        """What is masked inside is added to `counts`, and users' patterns get a new allowance of time."""
        body = self.rules.body
        body.counts, body.budget, body.is_response = counts, Budget(), is_response
        try:
            yield counts
        finally:
            body.counts, body.is_response = Counter(), False

    def call(self, call: Call) -> Call:
        self._learn(call.headers)
        for login in self._session_keys.logins_in(call):
            self.rules.notice_cookie("session", login)
        url = self.url(call.url)
        if not call.body:
            return replace(call, url=url, headers=self.headers(call.headers))
        rewriter = self.rewriter(call.headers, opaque=call.opaque)
        rewriter.feed(call.body)
        body = b"".join(rewriter.clear(final=True))
        if rewriter.uninspected:
            self.rules.body.counts[UNINSPECTED] = 1
        headers = self.headers(call.headers)
        if rewriter.changed:  # a digest of the real body would confirm a guess at it
            headers = tuple(pair for pair in headers if not CHECKSUM_HEADER.fullmatch(pair[0]))
        return replace(call, url=self.url(url) if rewriter.changed else url, headers=headers, body=body)

    def rewriter(self, headers: Headers, *, opaque: bool) -> Rewriter:
        return Rewriter(self.rules, header(headers, "content-type"), opaque=opaque)

    def headers(self, headers: Headers) -> Headers:
        self._learn(headers)
        return tuple((name, self._header(name.lower(), value)) for name, value in headers)

    def url(self, url: str) -> str:
        """The host and the port stay, since replay routes by them."""
        url = _USER_INFO.sub(lambda found: self.credential(found[0]), url, count=1)
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        path, mark, query = url[len(origin) :].partition("?")
        return origin + self._search(path) + mark + "&".join(map(self._parameter, query.split("&")))

    def text(self, text: str) -> str:
        """Text that may hold URLs, in which even a short credential is one."""
        text = _USER_INFO.sub(lambda found: self.credential(found[0]), text) if "@" in text else text
        text = _PAIR.sub(lambda pair: self._parameter(pair[0]), text) if "=" in text else text
        return self._search(text)

    def credential(self, value: str) -> str:
        if not value or PLACEHOLDER.fullmatch(value):
            return value
        return self.rules.replacement("credential", value)

    def _parameter(self, pair: str) -> str:
        name, mark, value = pair.partition("=")
        if self._names.is_parameter(unquote_plus(name), unquote_plus(value)):
            self.rules.notice("credential", unquote_plus(value))
            return name + mark + self.credential(value)
        if not mark or self._names.is_kept(name):
            return self._search(pair) if not mark else pair
        raw = encode(value)
        return name + mark + self._replaced(raw, search_parameter(unquote_plus(name), raw, None, self.rules))

    def _search(self, text: str) -> str:
        if self._clean[0] != self.rules.version or len(self._clean[1]) > _MOST_CLEAN:
            self._clean = self.rules.version, set()
        clean = self._clean[1]
        if not text or text in clean:
            return text
        if found := search(raw := encode(text), self.rules):
            return self._replaced(raw, found)
        clean.add(text)
        return text

    def _replaced(self, raw: bytes, found: Iterable[Found]) -> str:
        return decode(apply(raw, (Edit(one.start, one.end, written(one, self.rules)) for one in found)))

    def _learn(self, headers: Headers) -> None:
        for name, value in headers:
            if name.lower() in ("cookie", "set-cookie") and not self._names.is_kept(name):
                for cookie in list(_COOKIE.finditer(value))[: 1 if name.lower() == "set-cookie" else None]:
                    self.rules.notice_cookie((cookie[2] or "").rstrip("="), cookie[3])
            elif self._names.is_header(name):
                self.rules.notice("credential", _SCHEME.sub("", value, count=1))

    def _header(self, name: str, value: str) -> str:
        if name in _FRAMING or self._names.is_kept(name):
            return value
        if name in ("cookie", "set-cookie"):
            # Only a Set-Cookie's first pair is the cookie. The rest tell the client when to send it.
            return _COOKIE.sub(
                lambda found: f"{found[1]}{found[2] or ''}{self.credential(found[3])}",
                value,
                count=1 if name == "set-cookie" else 0,
            )
        if self._names.is_header(name):
            scheme = found[0] if (found := _SCHEME.match(value)) else ""
            return scheme + self.credential(value[len(scheme) :])
        # Header bytes are held as Latin-1, and values are compared as the UTF-8 that they mostly are.
        return encode(self.text(decode(value.encode("latin-1")))).decode("latin-1")
