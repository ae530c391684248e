"""Personal data that a setting asks for. A cheap pattern finds candidates, and a library judges them."""

import re
from collections.abc import Iterator

from .._text.rules import Detector, Span
from .tokens import EMAIL

_EMAIL = re.compile(rf"(?<![\w.+-])(?=\w){EMAIL}(?![\w@])")
_NOT_A_DOMAIN = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")
_CARD = re.compile(
    r"(?<![\w.+/-])(?=[2-6])"
    r"(?:\d{13,19}|\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}))(?![\w+]|[.-]\d)",
    re.ASCII,
)
_PHONE = re.compile(r"(?<![\w+.-])[+(\d][\d ().-]{6,60}\d(?![\w+])", re.ASCII)
#: Far more often an id, an amount, a date or an IP address.
_NOT_A_PHONE = re.compile(r"\d+(\.\d+)?|\d{4}-\d\d-\d\d.*|\d{1,3}(\.\d{1,3}){3}")


def emails() -> Detector:
    def find(text: str) -> Iterator[Span]:
        # Only near an @, since the pattern is slow on a megabyte of base64.
        at, end = text.find("@"), 0
        while at >= 0:
            found = _EMAIL.search(text, max(at - 64, end), at + 300)
            if found and found.start() < at and not found[0].lower().endswith(_NOT_A_DOMAIN):
                yield found.span()
                end = found.end()
            at = text.find("@", max(at + 1, end))

    return Detector("email", ("@",), find)


def cards() -> Detector:
    from stdnum import luhn

    def find(text: str) -> Iterator[Span]:
        return (found.span() for found in _CARD.finditer(text) if luhn.is_valid(re.sub(r"\D", "", found[0])))

    return Detector("card", ("",), find)


def phones(region: str) -> Detector:
    from phonenumbers import PhoneNumberMatcher

    def find(text: str) -> Iterator[Span]:
        for candidate in _PHONE.finditer(text):
            for number in PhoneNumberMatcher(candidate[0], region.upper()):
                if not _NOT_A_PHONE.fullmatch(number.raw_string):
                    yield candidate.start() + number.start, candidate.start() + number.end

    return Detector("phone", ("",), find)
