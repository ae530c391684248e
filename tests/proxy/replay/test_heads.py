"""A head that is known is read as the parser reads it, and any other is left to the parser."""

import h11
import pytest

from tapeline._replay.server.heads import KnownHeads
from tapeline_store._events import from_wire


def head(*lines, first="POST /a HTTP/1.1"):
    return "\r\n".join([first, "Host: a.test", *lines, "", ""]).encode()


def test_only_the_length_may_differ_from_the_head_that_was_parsed():
    heads = KnownHeads()
    for length, first, last in [
        (5, "POST /a HTTP/1.1", "X-Mode: one"),
        (1200, "POST /a HTTP/1.1", "X-Mode: one"),
        (1200, "POST /a HTTP/1.1", "X-Mode: two"),
        (1200, "POST /b HTTP/1.1", "X-Mode: two"),
    ]:
        data = head(f"content-LENGTH: {length}", last, first=first)
        (parser := h11.Connection(h11.SERVER)).receive_data(data)
        parsed, known = parser.next_event(), heads.at_start_of(data + b"{}")
        assert (known.request.target, known.headers) == (parsed.target, from_wire(parsed.headers.raw_items()))
        assert (known.size, known.body_size) == (len(data), length)


@pytest.mark.parametrize(
    "data",
    [
        head(),
        head("Content-Length: 5")[:-1],
        head("Content-Length: 5", "Content-Length: 5"),
        head("Content-Length: 5", " , 5"),
        head("Content-Length: 5", "Transfer-Encoding: chunked"),
        head("Content-Length: 5", "Expect: 100-continue"),
        head("Content-Length: 9999999999"),
        head("Content-Length: 5", "not a header"),
        b"GET /a HTTP/1.1\nHost: a.test\n\n" + head("Content-Length: 5"),
    ],
    ids=range(9),
)
def test_any_other_framing_is_left_to_the_parser(data):
    assert KnownHeads().at_start_of(data) is None
