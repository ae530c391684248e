"""The names under which credentials travel: in headers, parameters, body fields and variables."""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from .._patterns import lazily
from .._settings import MaskSettings
from .values import is_data, is_stand_in, looks_like_password, looks_random, looks_secret

_HEADER = lazily(
    r"(^|[-_])(authorization|authentication|auth|(api)?key|(auth|access|session|api)?token|secret|password|"
    r"signature|credentials?|jwt|assertion)$"
)
#: Names that end as a credential's do, and say which page, row or attempt is meant.
_HARMLESS = lazily(
    r"^access_control|^client_?token$|^existing_secret$|(^|_)(next)?(page|paging|pagination|next|continuation|cursor|sync|skip|delta|"
    r"resume|request|idempotency|websocket|cache|surrogate|partition|row|routing|sort|public|progress)_?(token|key)$"
)
#: A field that says something about a credential, and is none.
_ABOUT_ONE = lazily(r"(min|max|forgot|has|requires?|show|hide|is|use|need|allow)_")
_WORD_BREAK = lazily(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z]{4})(?=\d+\Z)")
# From here on, names are compared in lower case with no - or _.
_CERTAIN = (
    r"(api|secretaccess|secret|subscription|private)key$|(client|api|app|consumer|webhook|signing|token)secret$|"
    r"passw(or)?d$|passphrase$|clientassertion$|^(codeverifier|authorization)$|"
    r"(access|auth|authorization|api|refresh|session|security|private|bearer|oauth|bot|subject|actor)token$|^idtoken$"
)
_FIELD = lazily(_CERTAIN)
#: For RE2, with any case: a part of each of those names, as it is written.
CERTAIN_WORDS = (
    r"passw(?:or)?d|passphrase|secret|pwd|(?:_|bind|root)pw\b|[_.-]pass\b|(?-i:[a-z]Pass)\b|requirepass|masterauth|"
    r"(?:api|private|subscription)[ _.-]?key|"
    r"authorization|cookie|"
    r"(?:access|auth|api|refresh|session|security|private|bearer|bot|subject|actor|id)[ _.-]?token|"
    r"client_?assertion|code_?verifier"
)
#: Whose password a name that ends in "pass" holds. After any other word it may be a boarding pass.
_ACCOUNTS = r"(db|smtp|mail|admin|root|redis|mysql|pg|ftp|user|require|store)"
# These next are compared with _ between their words.
_ALSO_CERTAIN = lazily(rf"_(secret|pwd)$|^pwd$|(^|_)({_ACCOUNTS}|bind)_?(pass|pw)$|^masterauth$")
_CHOSEN_BY_PEOPLE = lazily(r"(?i)pass|pwd|secret")
#: These also name ordinary things, such as a model's token. Their value has to look made up too.
_POSSIBLE = lazily(
    r"token$|(^|_)(jwt|assertion|credentials?|auth|cookie|pass|device_code|access_key_id)$|"
    r"(access|account|admin|app|application|auth|client|consumer|decryption|deploy|enc|encryption|fernet|"
    r"hmac|jwt|licen[cs]e|master|role|server|service|session|shared|sign|signing|storage|write)_?key$"
)
#: After a credential's name: a word that says which of several it is, and one that makes it something else.
_WHICH = lazily(
    r"\d+|v\d|prod(uction)?|dev|stag(e|ing)|test|live|old|new|base|b64|base64|value|string|confirm(ation)?"
)
_SOMETHING_ELSE = lazily(
    r"ids?|names?|type|ur[il]|file|path|dir|hint|len(gth)?|count|expir.*|at|date|arn|ref|version|header|field|env|var|"
    r"prefix|endpoint|policy|error|message|label|param|pattern|re|regex|chars|sha\d*|digest|fingerprint|uuid"
)
_SESSION_COOKIE = lazily(
    r"(?i)sess|sid(?![a-z])|auth|token|jwt|[cx]srf|remember|login|secret|key|pass|^__(host|secure)-"
)
_SIGNING = r"^x(amz|goog)(signature|credential)$|^(awsaccesskeyid|googleaccessid|oauthsignature)$"
_PARAMETER = lazily(rf"{_CERTAIN}|{_SIGNING}|secret$|pwd$|^{_ACCOUNTS}pass$")
#: In a URL these also name a ticket, a ticker or a licence. Their value has to look like a secret too.
_LIKELY_PARAMETER = lazily(
    r"(access|auth|license|app|user|account|client)key$|token$|signature$|credentials?$|assertion$|"
    r"^(key|sig|auth|jwt|appid|devicecode)$"
)
#: A client computes these anew for each request.
_SIGNATURE = lazily(rf"{_SIGNING}|signature$|assertion$|^sig$")
_OAUTH_ONLY = ("code", "assertion", "devicecode")
_OAUTH_GRANT = lazily(r"authorization_code|grant-type")
_VARIABLE = lazily(r"(?i)((api_?|access_|secret_)key|_(token|secret|pass|pwd)|pass(word|wd|phrase))$")
#: Under any other name that ends in _KEY. An object's key has a dot or a slash.
_KEY = lazily(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{16,}")
_URL_PASSWORD = lazily(r"://[^\s/:@]*:([^\s/]+)@")


class Strength(IntEnum):
    """How sure a name is to be a credential's, and so what is asked of its value."""

    NONE = 0
    #: It must be long and random.
    POSSIBLE = 1
    #: It must look like a secret.
    LIKELY = 2
    #: It must only not be something else, such as a message or a reference.
    CERTAIN = 3


class Names:
    """Says which names hold credentials, by default and by the user's settings."""

    def __init__(self, settings: MaskSettings) -> None:
        self._more = {_bare(name) for name in settings.credentials}
        self._keep = {_bare(name) for name in settings.keep}
        #: From variables. Too plain to be looked for everywhere, they are known under a parameter's name.
        self.short_credentials: set[str] = set()
        #: For RE2: the names that the settings add, with or without marks between their letters.
        self.added_patterns = ["[_-]?".join(map(re.escape, name)) for name in sorted(self._more) if name]
        #: For RE2, with any case: a part of every name that is sure or likely to be a credential's.
        self.sign = f"(?:{'|'.join([CERTAIN_WORDS, *self.added_patterns])}|token|[\\w-]key|auth)".encode()
        self.strength = lru_cache(4096)(self._strength)
        self.is_header = lru_cache(256)(self._is_header)

    def is_kept(self, name: str) -> bool:
        return bool(self._keep) and _bare(name) in self._keep

    def _is_header(self, name: str) -> bool:
        name = name.lower()
        harmless = _HARMLESS.search(_words(name)) and name != "client-token"
        return self._is(name, bool(_HEADER.search(name)) and not harmless)

    def may_be_parameter(self, name: str) -> bool:
        bare = _bare(name)
        named = _PARAMETER.search(bare) or _LIKELY_PARAMETER.search(bare)
        return self._is(name, bool(named) and not _HARMLESS.search(_words(name)))

    def is_parameter(self, name: str, value: str) -> bool:
        bare = _bare(name)
        if bare == "code":  # OAuth's and Azure Functions', and not a country's
            return self._is(name, len(value) >= 16 and looks_random(value))
        return self.may_be_parameter(name) and bool(
            bare in self._more
            or _PARAMETER.search(bare)
            or value in self.short_credentials
            or looks_secret(value)
            or (bare == "auth" and ":" in value)
        )

    def is_certain(self, name: str) -> bool:
        """Whether nothing but a credential goes by this name."""
        return self._is(name, bool(_FIELD.search(_bare(name))))

    def is_secret(self, name: str, value: str, strength: Strength) -> bool:
        if not value or not strength or is_stand_in(value):
            return False
        if _bare(name) in self._more:
            return True
        if strength is Strength.POSSIBLE and (len(value) < 16 or " " in value or not looks_random(value)):
            return False
        if strength is Strength.LIKELY and not (looks_secret(value) or may_be_chosen(name, value)):
            return False
        return not is_data(value, name)

    def is_field(self, name: str, value: str, around: str) -> bool:
        """In a form. `around` is the text of the others."""
        name = name[-256:]  # curl labels any file a form, and all of it may then be one name
        if _bare(name) in _OAUTH_ONLY and "grant_type" in around and not self.is_kept(name):
            return bool(_OAUTH_GRANT.search(around)) or looks_random(value)
        return self.is_secret(name, value, self.strength(name))

    def _strength(self, name: str) -> Strength:
        name = _last(name)
        bare, words = _bare(name.rpartition(".")[2]), _words(name).strip("_")
        if bare in self._keep or bare in self._more:
            return Strength.NONE if bare in self._keep else Strength.CERTAIN
        if _ABOUT_ONE.match(words) or _HARMLESS.search(words):
            return Strength.NONE
        if bare == "authorization" or words.endswith("_authorization"):
            return Strength.LIKELY
        if _FIELD.search(words.replace("_", "")) or _ALSO_CERTAIN.search(words):
            return Strength.CERTAIN
        if words in ("secret", "pass") or (name.isupper() and words.endswith(("_token", "_pass"))):
            return Strength.LIKELY
        if _POSSIBLE.search(words) or (name.isupper() and words.endswith(("_key", "_pat"))):
            return Strength.POSSIBLE
        if words.endswith(("passwords", "secrets", "api_keys")):
            return Strength.POSSIBLE
        head, _, last = words.rpartition("_")
        if not head or _SOMETHING_ELSE.fullmatch(last):
            return Strength.NONE
        of_head = self.strength(head.upper() if name.isupper() else head)
        if _WHICH.fullmatch(last):
            return min(of_head, Strength.LIKELY)
        return Strength.POSSIBLE if of_head >= Strength.LIKELY else Strength.NONE

    def in_variables(self, variables: Mapping[str, str]) -> Iterator[str]:
        for name, value in variables.items():
            is_key = name.lower().endswith("_key") and not _HARMLESS.search(_words(name))
            by_default = _VARIABLE.search(name) or (is_key and _KEY.fullmatch(value) and looks_random(value))
            if self._is(name, bool(by_default)) and not value.startswith(("/", "./", "~")):
                yield value
            elif not self.is_kept(name):
                yield from map(unquote, _URL_PASSWORD.findall(value))

    def _is(self, name: str, by_default: bool) -> bool:
        bare = _bare(name)
        return bare not in self._keep and (by_default or bare in self._more)


def may_be_chosen(name: str, value: str) -> bool:
    """Whether people choose what goes under this name, and could have chosen this."""
    return bool(_CHOSEN_BY_PEOPLE.search(name)) and looks_like_password(value)


def is_session_cookie(name: str) -> bool:
    return bool(_SESSION_COOKIE.search(name))


def is_signature(name: str) -> bool:
    return bool(_SIGNATURE.search(_bare(name)))


def _bare(name: str) -> str:
    return _last(name).lower().replace("-", "").replace("_", "")


def _words(name: str) -> str:
    """`nextPageToken` as `next_page_token`."""
    return _WORD_BREAK.sub("_", _last(name)).lower()


def _last(name: str) -> str:
    """Of `user[password]`, as forms nest their fields, the last part."""
    return name.rstrip("[]").rpartition("[")[2]
