"""Private keys in PEM, also where a tool has put something before each line, or the lines are quoted."""

import re
from collections.abc import Iterator

from .._patterns import lazily
from .._text.rules import QUOTE, Detector, Hit

_BEGIN = lazily(rb"-----BEGIN [A-Z\d ]*PRIVATE KEY[A-Z ]*-----")
_END = lazily(rb"-----END ")
_LONGEST_BLOCK = 2**15
_WORD = lazily(rb"[A-Za-z\d+/]+=*")
_FULL_LINE = 16
_IS_MIXED = lazily(rb"(?=.*[A-Z])(?=.*[a-z\d])")
#: After a line of the key there is a break, or what source code, a list or `cat -A` puts there.
_ENDS_A_LINE = lazily(rb"[\s%b'`\\<\[$]|\^M|\.\.\.|-----END|\xe2|\Z" % QUOTE)
_BEFORE_THE_END = lazily(
    rb"(?:(?:\^M)?[%b'`\\,+$ \t\r]*\n){1,2}[^\n]{0,200}?-----END |\W{0,12}-----END " % QUOTE
)
_BEGIN_SIZE = 48
#: How much may stand between two lines: a quote, a comma, a file's name and a line's number, or a header.
_LONGEST_GAP = 200


def _look(text: bytes, at: int) -> Iterator[Hit]:
    if not (begin := _BEGIN.match(text, at)):
        return
    end = _END.search(text, begin.end(), at + _LONGEST_BLOCK)
    lines = _lines(text, begin.end(), end.start() if end else at + _LONGEST_BLOCK)
    value = b"".join(text[start:stop] for start, stop in lines).decode()
    # Lines with nothing but space between them go as one, so that no empty ones are left.
    spans: list[tuple[int, int]] = []
    for start, stop in lines:
        spans.append((spans.pop()[0] if spans and text[spans[-1][1] : start].isspace() else start, stop))
    for number, (start, stop) in enumerate(spans):
        yield Hit(start, stop, "" if number else "private key", value)


def _lines(text: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """The full lines of base64 that follow one another, and the shorter one after them."""
    lines: list[tuple[int, int]] = []
    for word in _WORD.finditer(text, start, end):
        reached = lines[-1][1] if lines else start
        if word.start() - reached > _LONGEST_GAP:
            break
        is_full = len(word[0]) >= _FULL_LINE and _IS_MIXED.match(word[0])
        if _ENDS_A_LINE.match(text, word.end()) and (
            is_full or (lines and len(word[0]) >= 4 and _is_last(text, word))
        ):
            # A diff's plus is also a letter of base64, and stays where the first line of the block had one.
            is_added = word[0].startswith(b"+") and text[start - _BEGIN_SIZE : start].count(b"+-----BEGIN")
            lines.append((word.start() + bool(is_added), word.end()))
    return lines


def _is_last(text: bytes, word: re.Match[bytes]) -> bool:
    """A short line is the key's if it is padded, or if the block ends on the next line."""
    return word[0].endswith(b"=") or bool(_BEFORE_THE_END.match(text, word.end()))


PRIVATE_KEYS = Detector(rb"-----BEGIN [A-Z\d ]*PRIVATE KEY", _look, in_binary=True)
