"""Server-sent events: lines of `name: value`, with a blank line after each event."""

from tapeline_store._events import Headers, header

from .._patterns import lazily

MEDIA_TYPE = "text/event-stream"
EVENT_END = lazily(rb"\r\n\r\n|\n\n|\r\r")
_START = lazily(rb"(\xef\xbb\xbf)?(data|event|id|retry):")
_DATA = lazily(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])data: ?([^\r\n]*)")


def is_declared(headers: Headers) -> bool:
    return MEDIA_TYPE in header(headers, "content-type").lower()


def begins(data: bytes) -> bool:
    """Whether a body of no known type opens as a stream does."""
    return bool(_START.match(data))


def ends_event(data: bytes) -> bool:
    return data.endswith((b"\n\n", b"\r\n\r\n", b"\r\r"))


def payloads(stream: bytes) -> list[bytes]:
    """The data of each event that has any, with its lines joined."""
    return [b"\n".join(lines) for event in EVENT_END.split(stream) if (lines := _DATA.findall(event))]


def last_event(stream: bytes) -> bytes:
    """With LF between its lines. It is empty if the stream stops in the middle of an event."""
    if not ends_event(stream):
        return b""
    stream = stream.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return stream.removesuffix(b"\n\n").rpartition(b"\n\n")[2]
