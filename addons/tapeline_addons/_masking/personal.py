"""Personal data that a setting asks for. A cheap pattern finds candidates, and a library judges them."""

import re
from collections.abc import Callable, Iterable, Iterator

from .._patterns import lazily
from .._text.escapes import decode, encode
from .._text.rules import Detector, Hit, Span
from .tokens import EMAIL

_EMAIL = lazily(rf"(?<![\w.+-])(?=\w){EMAIL}(?![\w@])")
_IN_A_LOGIN = lazily(r"://[^\s/:@]*:[^\s@]*\Z")
_NOT_A_DOMAIN = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")
_CARD = lazily(
    r"(?<![\w.+/-])(?=[2-6])"
    r"(?:\d{13,19}|\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}))(?![\w+]|[.-]\d)",
    re.ASCII,
)
_PHONE = lazily(r"(?<![\w+.-])[+(\d][\d ().-]{6,60}\d(?![\w+])", re.ASCII)
#: Far more often an id, an amount, a date or an IP address.
_NOT_A_PHONE = lazily(r"\d+(\.\d+)?|\d{4}-\d\d-\d\d.*|\d{1,3}(\.\d{1,3}){3}")


#: A value begins at most this far before its sign, and ends this far after it.
_BEFORE, _AFTER = 80, 300


def emails() -> Detector:
    def find(text: str) -> Iterator[Span]:
        for found in _EMAIL.finditer(text):
            # A URL's password and host must not go into the vault as an address.
            if not (found[0].lower().endswith(_NOT_A_DOMAIN) or _IN_A_LOGIN.search(text, 0, found.start())):
                yield found.span()

    return _detector("email", rb"@[\w\x80-\xf4][\w\x80-\xf4-]*\.", find)


def cards() -> Detector:
    from stdnum import luhn

    def find(text: str) -> Iterator[Span]:
        return (found.span() for found in _CARD.finditer(text) if luhn.is_valid(re.sub(r"\D", "", found[0])))

    return _detector("card", rb"(?:^|[^\w.])[2-6]\d{3}[ -]?\d{4}[ -]?\d[\d -]{4}", find)


def phones(region: str) -> Detector:
    from phonenumbers import PhoneNumberMatcher

    def find(text: str) -> Iterator[Span]:
        for candidate in _PHONE.finditer(text):
            if not _NOT_A_PHONE.fullmatch(candidate[0]):
                for number in PhoneNumberMatcher(candidate[0], region.upper()):
                    if not _NOT_A_PHONE.fullmatch(number.raw_string):
                        yield candidate.start() + number.start, candidate.start() + number.end

    return _detector("phone", rb"\+\d[\d ().-]{6}|\d[ ()-]+\d[\d ().-]{2}\d|\d\.\d+\.\d\d", find)


def _detector(kind: str, sign: bytes, find: Callable[[str], Iterable[Span]]) -> Detector:
    is_its_sign = re.compile(sign).match

    def look(text: bytes, at: int) -> Iterator[Hit]:
        if found := is_its_sign(text, at):
            first = max(at - _BEFORE, 0)
            near = decode(text[first : at + _AFTER])
            for span in find(near):
                start, end = (first + len(encode(near[:offset])) for offset in span)
                if start >= found.end():
                    break
                if end > at:
                    yield Hit(start, end, kind)

    return Detector(sign, look)
