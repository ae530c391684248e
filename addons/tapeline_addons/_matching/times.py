"""Finds dates and times in text, and tells whether one lies within a run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from .._patterns import lazily

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,?\ +)?"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[APap][Mm]\b)?"
_ZONE = r"(?:Z|\ ?[+-]\d\d:?\d\d)?"
TIME = lazily(
    rf"""(?<![\d:])(?<!\d\.)(?:
        {_WEEKDAY}{_MONTH}\ +\d\d?\ {_CLOCK}(?:\ [A-Z]{{2,5}})?\ \d{{4}}{_ZONE}
      | {_WEEKDAY}(?:\d{{4}}[-/]\d\d[-/]\d\d | \d\d?[/.]\d\d?[/.]\d{{4}}
            | {_MONTH}\ +{_ORDINAL},?\ \d{{4}} | {_ORDINAL}\ {_MONTH},?\ \d{{4}})
        (?:(?:T|,?\ |\ at\ ){_CLOCK}{_ZONE})?
      | 20\d{{6}}[T_-]\d{{6}}Z?
      | (?:1[5-9]|2[01])\d{{8}}(?:\d{{9}}|\d{{6}}|\d{{3}}|\.\d+)?
      | {_CLOCK}
    )(?!\d)""",
    re.VERBOSE,
)
_FRACTION = lazily(r"(?::\d\d[.,]|\A\d{10}\.?)0*[1-9]")
_SECOND, _MINUTE, _DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(days=1)
#: In a longer run, too many times of day would pass for "this time tomorrow".
_SHORT_RUN = timedelta(hours=1)
#: A time may be written to the minute, and a replay takes a while.
_SLACK = 2 * _MINUTE


class Window(NamedTuple):
    """When a run began and ended by one clock, and the zone of the times that its program wrote."""

    start: datetime
    end: datetime
    zone: tzinfo


class _Reading(NamedTuple):
    """One thing that a written time may mean."""

    moment: datetime
    #: How much it leaves open: a date stands for a whole day.
    span: timedelta


def is_within(text: str, window: Window) -> bool:
    return any(_overlaps(one, window) for one in _readings(text, window))


def are_clock_reads(old: str, recorded: Window, new: str, live: Window) -> bool:
    """Whether each is its own run's "now", or as many whole days from it, to the second."""
    if _outline(old) != _outline(new):
        return False
    days = [set(_days_from(text, window)) for text, window in ((old, recorded), (new, live))]
    return bool(days[0] & days[1])


def moved_with_the_clock(old: str, new: str, started: datetime, ended: datetime, now: datetime) -> bool:
    """`started` and `ended` are the recording's. "In three days" moves with the clock as "today" does."""
    window, slack = Window(started, started, UTC), ended - started + _SLACK
    moves = [b.moment - a.moment for a in _readings(old, window) for b in _readings(new, window)]
    if is_a_date(old):
        spans = (
            (now.astimezone(zone), then.astimezone(zone)) for zone in (UTC, None) for then in (started, ended)
        )
        return any(late.date() - early.date() in moves for late, early in spans)
    errors = (move - (now - started) + slack for move in moves)
    # A time of day does not say which day.
    return any(
        timedelta() <= (one % _DAY if re.fullmatch(_CLOCK, old) else one) <= 2 * slack for one in errors
    )


def is_a_date(text: str) -> bool:
    return ":" not in text and not re.search(r"\d{6}", text)


def _outline(text: str) -> tuple[int, int, bool]:
    """Two spellings of one moment are two requests. A fraction of a second may be left out when it is 0."""
    return text.count(":"), len(re.findall(r"[/-]", text)), bool(re.search(_MONTH, text))


def _days_from(text: str, window: Window) -> Iterator[int]:
    for one in _readings(text, window):
        if _overlaps(one, window):
            yield 0
        # People book round times, and a clock rarely shows one.
        elif one.span == _SECOND and (one.moment.second or _FRACTION.search(text)):
            days = round((one.moment - window.start) / _DAY)
            is_short = window.end - window.start < _SHORT_RUN
            if is_short and _overlaps(one._replace(moment=one.moment - days * _DAY), window):
                yield days


def _overlaps(reading: _Reading, window: Window) -> bool:
    return window.start - _SECOND - reading.span < reading.moment <= window.end + _SECOND


def _readings(text: str, window: Window) -> Iterator[_Reading]:
    if re.fullmatch(r"\d{10,}(\.\d+)?", text):  # since 1970, in seconds or in a fraction of them
        yield _Reading(datetime.fromtimestamp(int(text[:10]), UTC), _SECOND)
        return
    text = re.sub(r"\A(\d{4})(\d\d)(\d\d)[T_-](\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6", text)
    clock = re.search(r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?:\s?([AaPp])[Mm])?", text)
    offset = re.search(r"Z\Z|([+-])(\d\d):?(\d\d)\Z", text) if clock else None
    date = text[: offset.start() if offset else None].replace(clock[0] if clock else "\0", " ")
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3]) if clock else (0, 0, 0)
    if clock and clock[4]:
        hour = hour % 12 + 12 * (clock[4] in "Pp")
    span = _DAY if not clock else _SECOND if clock[3] else _MINUTE
    with suppress(ValueError):
        for zone in [_zone(offset)] if offset else {UTC, window.zone}:
            for year, month, day in _dates(date, window, zone):
                with suppress(ValueError):
                    yield _Reading(datetime(year, month, day, hour, minute, second, tzinfo=zone), span)


def _zone(offset: re.Match[str]) -> tzinfo:
    sign, hours, minutes = offset.groups("0")
    return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1))


def _dates(text: str, window: Window, zone: tzinfo) -> list[tuple[int, int, int]]:
    numbers = [int(one) for one in re.findall(r"\d+", text)]
    if not numbers:  # a time of day may be on any day of the run
        return [moment.astimezone(zone).timetuple()[:3] for moment in (window.start, window.end)]
    if month := re.search(_MONTH, text):
        return [(max(numbers), _MONTHS.index(month[0][:3]) + 1, min(numbers))]
    first, second, third = numbers
    return [(first, second, third)] if first > 31 else [(third, first, second), (third, second, first)]
