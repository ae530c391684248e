"""The reserved forms that stand in for what is masked.

A *placeholder* stands for a credential, and is only a number. A *token* stands for a sensitive value. It has
the value's shape and is derived from it under a secret key, so equal values get equal tokens and nobody
without the key can confirm a guess. Each form lies in a range that real values do not use.
"""

import base64
import hashlib
import hmac
import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from .._patterns import lazily

#: Unsigned, and it expires in 2100, for clients that look inside a JWT before they use it.
_JWT_START = "eyJhbGciOiJub25lIiwidHlwIjoiSldUIn0.eyJleHAiOjQxMDI0NDQ4MDAsImlhdCI6MCwic3ViIjoibWFza2VkIn0."
_JWT = lazily(r"eyJ[\w-]*\.eyJ[\w-]*\.[\w-]*")
CREDENTIAL = "tapeline-credential"
#: In a response, a placeholder may end in the form that its value had. See standins.py.
FORM_SUFFIX = r"-as-(?:(?:hex|base64)-\d{1,4}|uuid|pkcs1|openssh|pkcs8|sec1|p256|ed25519)"
PLACEHOLDER = lazily(rf"(?:{re.escape(_JWT_START)})?{CREDENTIAL}-\d+(?:{FORM_SUFFIX})?")

#: How tokens are derived. Each run names its own. Under scheme 1, two dates could share a token.
SCHEME = 2
_FIRST_DATE = date(3000, 1, 1)
_DATES = 6000 * 365
#: With a 1 before it, which keeps its leading zeros, a number of up to nine digits is less than this.
_SHORT_NUMBERS = 2 * 10**9

EMAIL = r"[\w.+'-]{1,64}@(?:[^\W_](?:[\w-]{0,61}[^\W_])?\.){1,8}[^\W\d_]{2,24}"
_CARD = lazily(r"[2-6](?:[ -]?\d){12,18}")


class Form(NamedTuple):
    """The patterns of one kind's tokens and of its values."""

    token: str
    #: What a value that would get such a token looks like, loosely.
    value: str


FORMS = {
    "email": Form(r"masked-[a-z2-7]{16}@masked\.example\.com", EMAIL),
    # +878 10 was a global service that has been withdrawn. Validators still accept its numbers.
    "phone": Form(r"\+87810\d{10}", r"[+(\d][\d ().-]{5,22}\d"),
    "card": Form(r"(?<![\d.])9(?:[ -]?9){4}[ -]?0(?:[ -]?\d){7,13}(?!\d)", _CARD.pattern),
    "uuid": Form(r"7a9e11e0-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}", r"[0-9a-fA-F-]{36}"),
    "date": Form(r"(?<![\w-])[3-8]\d{3}-(?:0[1-9]|1[0-2])-[0-3]\d(?![\w-])", r"\d{4}-\d\d-\d\d"),
    # Under 2**53, so that JavaScript keeps its digits.
    "number": Form(r"(?<![\d.])899991\d{10}(?!\d)", r"-?\d+(?:\.\d+)?"),
    "text": Form(r"masked\d*_[a-z2-7]{16}", ""),
}
TOKEN = lazily("|".join(form.token for form in FORMS.values()))
RESERVED = lazily(f"{PLACEHOLDER.pattern}|{TOKEN.pattern}")


def placeholder(value: str, number: int) -> str:
    # The last part of a JWT must be as long as base64 can be.
    return f"{_JWT_START}{CREDENTIAL}-{number:08}" if _JWT.fullmatch(value) else f"{CREDENTIAL}-{number}"


def fingerprint(key: bytes) -> str:
    """Names a key in a run, and says nothing of it."""
    return hmac.digest(key, b"\0fingerprint", hashlib.sha256)[:8].hex()


def value_id(key: bytes, value: str) -> bytes:
    return hmac.digest(key, b"\1" + value.encode(errors="surrogatepass"), hashlib.sha256)


def token(key: bytes, kind: str, value: str, scheme: int) -> str:
    digest = value_id(key, value)
    letters = base64.b32encode(digest[:10]).decode().lower()
    number, digits = int.from_bytes(digest), f"{int.from_bytes(digest):020}"[-20:]
    if kind == "phone":
        return f"+87810{digits[:10]}"
    if kind == "card":
        return _card(value, digits)
    if re.fullmatch(EMAIL, value):
        return f"masked-{letters}@masked.example.com"
    if re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", value):
        text = digest.hex()
        return f"7a9e11e0-{text[:4]}-4{text[4:7]}-8{text[7:10]}-{text[10:22]}"
    is_date, is_number = (re.fullmatch(FORMS[form].value, value) for form in ("date", "number"))
    if is_date and scheme == 1:
        return str(_FIRST_DATE + timedelta(number % _DATES))
    if is_date:
        with suppress(ValueError):  # a day that does not exist is only text
            day = date.fromisoformat(value).toordinal()
            # The dates that tokens use are left alone, so the later ones take their numbers.
            place = day - _DATES if day >= _FIRST_DATE.toordinal() + _DATES else day
            return str(_FIRST_DATE + timedelta(_shuffled(key, place % _DATES, _DATES)))
    if is_number and scheme == 1:
        return f"899991{digits[:10]}"
    if is_number and value.isdecimal() and len(value) <= 9:
        return f"899991{_shuffled(key, int(f'1{value}'), _SHORT_NUMBERS):010}"
    if is_number:
        return f"899991{_SHORT_NUMBERS + number % (10**10 - _SHORT_NUMBERS)}"
    words = len(value.split())
    return f"masked{words if words > 1 else ''}_{letters}"


def value_pattern(reserved: str) -> str:
    """What could have stood where this token or credential stands."""
    if PLACEHOLDER.fullmatch(reserved):
        return r"""[^\s"]+"""
    if words := re.fullmatch(r"masked(\d*)_.*", reserved):
        return rf"\S+(?:\s+\S+){{{int(words[1] or 1) - 1}}}"
    return next(form.value for form in FORMS.values() if re.fullmatch(form.token, reserved))


def _shuffled(key: bytes, number: int, size: int) -> int:
    """A secret permutation of range(size): a Feistel network, applied until its result is in that range."""
    bits = (size.bit_length() + 1) // 2
    while True:
        left, right = divmod(number, 1 << bits)
        for turn in range(10):
            mixed = hmac.digest(key, b"\2%d %d %d" % (size, turn, right), hashlib.sha256)
            left, right = right, left ^ int.from_bytes(mixed[:8]) % (1 << bits)
        if (number := left << bits | right) < size:
            return number


def _card(value: str, digits: str) -> str:
    """As long as the number, in the same groups, and with a right check digit. No issuer has this prefix."""
    from stdnum import luhn

    body = "999990" + digits[: sum(map(str.isdigit, value)) - 7]
    new = iter(body + luhn.calc_check_digit(body))
    return re.sub(r"\d", lambda _: next(new), value)


def without_form(placeholder: str) -> str:
    """The placeholder less the suffix that says what form its secret had."""
    return placeholder.partition("-as-")[0]
