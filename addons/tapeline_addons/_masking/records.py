"""Secrets whose name does not stand just before them: in a record of name and value, or in an XML element.

{"Name": "/prod/db/password", "Type": "SecureString", "Value": "..."}
<property name="db.password">...</property>
"""

import re
from collections.abc import Iterator
from functools import partial

from .._patterns import lazily
from .._text.escapes import decode
from .._text.rules import QUOTE, Detector, Hit
from .assignments import JOINT, NAME_BYTES, Assignment
from .names import Names

_PARTS = {b"any": QUOTE + b"'"}
#: The most bytes that stand between a record's name and its value.
_REACH = 400

_NAMED = lazily(rb"(?i)(?:name|key)[%(any)b]?[ \t]*[:=][ \t]*[%(any)b]?([\w./:-]{1,200})" % _PARTS)
_OPENS_AN_OBJECT = lazily(rb"([\w.-]{1,64})[%(any)b]: ?\{" % _PARTS)
_VALUE_FIELD = lazily(rb"(?:\b|Parameter|[Ss]ecret)[vV]alue(?=[%(any)b]?[ \t]*[:=])" % _PARTS)
#: Where one record ends and another begins: a brace, a tag, an item of a YAML list, or an empty line.
_BORDER = lazily(rb"[{}<>]|(?<!\S)- (?=\w+:)|\n\r?\n|\n---")
_ELEMENT = lazily(
    rb"<(?P<tag>[\w:.-]{1,64})(?P<attributes>\s[^<>]{0,300})?(?<!/)>\s*(?P<value>[^\s<>]{1,4096})\s*</(?P=tag)>"
)


def records(names: Names) -> Detector:
    parts = {**_PARTS, b"name": names.sign}
    signs = (
        rb"(?:name|key)[%(any)b]?[ \t]*[:=][ \t]*[%(any)b]?[\w./:-]*%(name)b[\w.-]*(?:[%(any)b\r\n])",
        rb"%(name)b[\w.-]*[%(any)b]: ?\{",
        rb"<[\w:.-]*%(name)b[\w.-]*(?: \w|>\s)",
    )
    return Detector(b"(?i:%b)" % b"|".join(sign % parts for sign in signs), partial(_look, names))


def _look(names: Names, text: bytes, at: int) -> Iterator[Hit]:
    if text.startswith(b"<", at):
        if element := _ELEMENT.match(text, at):
            yield from _in_element(names, decode(element["tag"].rpartition(b":")[2]), element)
    elif named := _NAMED.match(text, at):
        name = decode(named[1].replace(b":", b"/").rpartition(b"/")[2])
        earliest = max(at - _REACH, 0)
        start = max((one.end() for one in _BORDER.finditer(text, earliest, named.end())), default=earliest)
        if text[start - 1 : start] == b"<" and (element := _ELEMENT.match(text, start - 1)):
            yield from _in_element(names, name, element)
        yield from _in_record(names, name, text, start, named.end())
    elif opening := _OPENS_AN_OBJECT.match(text, at):
        start = max(at - 64, 0)
        start += len(text[start:at].rstrip(NAME_BYTES))
        yield from _in_record(names, decode(text[start : opening.end(1)]), text, opening.end(), opening.end())


def _in_element(names: Names, name: str, element: re.Match[bytes]) -> Iterator[Hit]:
    if names.is_secret(name, decode(element["value"]), names.strength(name)):
        yield Hit(*element.span("value"), "credential")


def _in_record(names: Names, name: str, text: bytes, start: int, after_name: int) -> Iterator[Hit]:
    """The value's field is looked for after the name, and then before it."""
    if not (strength := names.strength(name)):
        return
    end = (
        border.start()
        if (border := _BORDER.search(text, after_name, after_name + _REACH))
        else after_name + _REACH
    )
    field = _VALUE_FIELD.search(text, after_name, end) or _VALUE_FIELD.search(text, start, after_name)
    if field and (joint := JOINT.match(text, field.start())):
        yield from Assignment(names, text, field.start(), name, strength, joint).hits()
