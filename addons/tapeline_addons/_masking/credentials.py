"""Credentials in headers and URLs. They are kept nowhere: each becomes a number within its run."""

import hashlib
import re
from urllib.parse import unquote_plus

from tapeline_store._events import Headers

from .._settings import MaskSettings

PLACEHOLDER = re.compile(r"tapeline-credential-\d+")

_HEADER = re.compile(
    r"(^|[-_])(authorization|authentication|auth|api-?_?key|(auth|access|session|api)?token|secret|password|"
    r"signature|credentials?|jwt|assertion|(subscription|access|secret|auth|license|functions|app|"
    r"application|private|master|admin|service|client|customer|goog|portkey-virtual)[-_]key)$|^x-key$"
)
_PARAMETER = re.compile(
    r"(api|access|secret|auth|subscription|private|license|app)key$|secret$|passw(or)?d$|signature$|"
    r"credentials?$|assertion$|(access|auth|api|id|refresh|session|security|private|bearer|oauth|bot)token$|"
    r"^(key|token|sig|auth|authorization|jwt|pwd|appid|awsaccesskeyid|googleaccessid|codeverifier)$"
)
_PAIR = re.compile(r"(?<=[?&#])([^=&#?\s]+)=([^&#\s\"'<>]+)")
_USER_INFO = re.compile(r"(?<=://)[^/?#\s\"'<>]+(?=@)")
_SCHEME = re.compile(r"(?i)(bearer|basic|digest|token|key|apikey|negotiate|ntlm|dpop|aws4-[\w-]+) +")
_COOKIE = re.compile(r"(^|;\s*)([^=;]*=)?([^;]*)")
_AWS_KEY_ID = re.compile(r"Credential=([^/]+)/")


class Credentials:
    def __init__(self, settings: MaskSettings, first_number: int = 1) -> None:
        self._more = {_bare(name) for name in settings.credentials}
        self._keep = {_bare(name) for name in settings.keep}
        self._first_number = first_number
        self._numbers: dict[bytes, int] = {}

    def placeholder(self, value: str) -> str:
        if not value or PLACEHOLDER.fullmatch(value):
            return value
        # An AWS signature is new on every request; the key id in it says who is calling.
        identity = found[1] if (found := _AWS_KEY_ID.search(value)) else value
        name = hashlib.sha256(identity.encode(errors="replace")).digest()
        return (
            f"tapeline-credential-{self._numbers.setdefault(name, self._first_number + len(self._numbers))}"
        )

    def is_parameter(self, name: str) -> bool:
        bare = _bare(unquote_plus(name))
        return bare not in self._keep and (bare in self._more or bool(_PARAMETER.search(bare)))

    def urls(self, text: str) -> str:
        """Mask the user info and the credential parameters of any URL in the text."""
        text = _USER_INFO.sub(lambda found: self.placeholder(found[0]), text)
        return _PAIR.sub(
            lambda found: (
                f"{found[1]}={self.placeholder(found[2])}" if self.is_parameter(found[1]) else found[0]
            ),
            text,
        )

    def headers(self, headers: Headers) -> Headers:
        return tuple((name, self._header(name.lower(), value)) for name, value in headers)

    def _header(self, name: str, value: str) -> str:
        if _bare(name) in self._keep or name.startswith("access-control-"):
            return value
        if name in ("cookie", "set-cookie"):
            # Only a Set-Cookie's first pair is the cookie. The rest tell the client when to send it.
            return _COOKIE.sub(
                lambda found: f"{found[1]}{found[2] or ''}{self.placeholder(found[3])}",
                value,
                count=1 if name == "set-cookie" else 0,
            )
        if _bare(name) in self._more or _HEADER.search(name):
            scheme = found[0] if (found := _SCHEME.match(value)) else ""
            return scheme + self.placeholder(value[len(scheme) :])
        return self.urls(value) if "?" in value or "@" in value or "#" in value else value


def _bare(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
