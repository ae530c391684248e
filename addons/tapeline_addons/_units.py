"""Spans of time and HTTP statuses, as flags and settings write them."""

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
