"""Odd ways to write an HTTP/1 head that have only one meaning, put into the form that strict parsers take."""

from ipaddress import IPv6Address
from string import punctuation
from urllib.parse import quote

from .._patterns import lazily

_FRAMING = (b"content-length:", b"transfer-encoding:")
_TARGET = lazily(r"([a-zA-Z]+://)?([0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F.:]*)([/?].*)?")
_RAW_TARGET = lazily(rb"[A-Z]+ ([!-~]*+[\x80-\xff][!-~\x80-\xff]*+) HTTP/1")


def escaped_target(data: bytes) -> bytes:
    """Bytes that begin with a request line, with percent escapes for the accents that curl sends raw."""
    if not (found := _RAW_TARGET.match(data)):
        return data
    return data[: found.start(1)] + quote(found[1], safe=punctuation).encode() + data[found.end(1) :]


def framed_once(lines: list[bytes]) -> list[bytes]:
    """A head's lines, with a length or a `chunked` that is repeated said once.

    Values that differ are left for the parser to refuse. Passing a repeat on would let the next reader find
    another end to the body than we did.
    """
    for name in _FRAMING:
        places = [place for place, line in enumerate(lines) if line[: len(name)].lower() == name]
        values = [one.strip().lower() for place in places for one in lines[place][len(name) :].split(b",")]
        if (
            len(values) > 1
            and len(set(values)) == 1
            and (values[0].isdigit() or values[0] == b"chunked")
            and not any(line.startswith((b" ", b"\t")) for place in places for line in lines[place + 1 :][:1])
        ):
            first, *repeats = places
            lines = [line for place, line in enumerate(lines) if place not in repeats]
            lines[first] = b"%b %b" % (lines[first][: len(name)], values[0])
    return lines


def head_framed_once(data: bytes) -> bytes:
    """The same for bytes that begin with a request's head, as far as h11 needs it: it takes equal lengths."""
    end = data.find(b"\r\n\r\n")
    if end < 0 or data[:end].lower().count(b"chunked") < 2:
        return data
    return b"\r\n".join(framed_once(data[:end].split(b"\r\n"))) + data[end:]


def bracketed_target(target: str, host_header: str) -> str:
    """A request's target, with the brackets that httpx leaves off an IPv6 address when it asks a proxy.

    `::1:8080` is also an address with no port, which it is taken for if the Host header says so.
    """
    if not (found := _TARGET.fullmatch(target)):
        return target
    scheme, authority, path = found.groups("")
    host, _, port = authority.rpartition(":")
    if port.isdecimal() and _is_ipv6(host) and not (scheme and host_header == f"[{authority}]"):
        return f"{scheme}[{host}]:{port}{path}"
    return f"{scheme}[{authority}]{path}" if _is_ipv6(authority) else target


def _is_ipv6(text: str) -> bool:
    try:
        IPv6Address(text)
    except ValueError:
        return False
    return True
