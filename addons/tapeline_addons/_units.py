"""Times, statuses, counts and sizes, as people write and read them."""

import re
from datetime import timedelta

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_LONGEST = 1000 * _SECONDS["y"]


def duration(text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,10}(?:\.\d+)?) ?([smhdwy])", text.strip(), re.ASCII)
    if not found or (seconds := float(found[1]) * _SECONDS[found[2]]) > _LONGEST:
        raise ValueError(f"{text!r} is not a time such as 90s, 15m, 12h, 30d, 2w or 1y")
    return timedelta(seconds=seconds)


def statuses(text: str) -> range:
    if not re.fullmatch(r"[1-9](\d\d|xx)", text := text.strip().lower(), re.ASCII):
        raise ValueError(f"{text!r} is not an HTTP status such as 429 or 5xx")
    first = int(text.replace("x", "0"))
    return range(first, first + (100 if text.endswith("x") else 1))


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(number: int) -> str:
    power = min((len(str(number)) - 1) // 3, 4)
    return f"{number / 1000**power:.1f} {' kMGT'[power]}B" if power else count(number, "byte")
