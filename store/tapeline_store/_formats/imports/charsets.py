"""From the text that a tool decoded, back to the bytes that were sent.

HAR holds a textual body as Unicode, and does not say how it was decoded. Browsers and mitmproxy go by the
declared charset. With none, Chromium and mitmproxy read most text as Windows-1252, so that a UTF-8
event stream is saved with several characters for each real one. So each reading is undone, and the recorded
length chooses between the results where there is one.
"""

import codecs
import re
from collections.abc import Collection

from ..._events import Headers, header, with_header

_CHARSET = re.compile(r"""(?i)(;\s*charset\s*=\s*)["']?([\w.:-]+)["']?""")
_IN_MARKUP = re.compile(r"""(?i)<(?:meta\b[^>]*?charset|\?xml\b[^>]*?encoding)\s*=\s*["']?([\w.:-]+)""")
#: Python's codecs that are no charsets.
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
#: Browsers read Latin-1 and ASCII as Windows-1252, which has letters in place of these control codes.
_WESTERN = ("iso8859-1", "ascii", "cp1252")
_FROM_1252 = {
    ord(letter): byte for byte in range(128, 160) for letter in bytes([byte]).decode("cp1252", "ignore")
}


def encode(text: str, charset: str) -> bytes | None:
    """None if the charset is unknown, or cannot hold the text."""
    try:
        name = codecs.lookup(charset).name
        # mitmproxy keeps a byte that it cannot decode as a surrogate.
        return None if name in _NOT_CHARSETS else text.encode(name, "surrogateescape")
    except (LookupError, ValueError):
        return None


def restore(text: str, headers: Headers, lengths: Collection[int], *, garbles: bool) -> tuple[bytes, Headers]:
    """The body, and headers that agree with it. `garbles`: the tool reads undeclared text as Windows-1252."""
    kind, utf8 = header(headers, "content-type"), text.encode(errors="surrogateescape")
    stated = _CHARSET.search(kind)
    marked = _IN_MARKUP.search(text[:1024]) if re.search("(?i)html|xml", kind) else None
    charset = stated[2] if stated else marked[1] if marked else ""
    western = encode(text if text.isascii() else text.translate(_FROM_1252), "latin-1")
    if charset:
        likeliest = western if _is_western(charset) else encode(text, charset)
    else:
        is_garbled = garbles and "json" not in kind.lower() and western and is_utf8(western)
        likeliest = western if is_garbled else utf8
    for data in (likeliest, utf8, codecs.BOM_UTF8 + utf8, None if charset else western):
        if data is not None and len(data) in lengths:
            return data, headers
    if likeliest is None:
        kind = _CHARSET.sub(r"\1utf-8", kind) if stated else f"{kind}; charset=utf-8"
        return utf8, with_header(headers, "content-type", kind)
    return likeliest, headers


def _is_western(charset: str) -> bool:
    try:
        return codecs.lookup(charset).name in _WESTERN
    except LookupError:
        return False


def is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
