import pytest

from tapeline_addons._protocols.heads import bracketed_target, framed_once, head_framed_once


@pytest.mark.parametrize(
    ("target", "host", "expected"),
    [
        ("::1:443", "::1:443", "[::1]:443"),
        ("fd00::1:2:8443", "", "[fd00::1:2]:8443"),
        ("http://::1:8080/a:b?c", "[::1]:8080", "http://[::1]:8080/a:b?c"),
        ("http://fd00::1:8080/", "[fd00::1:8080]", "http://[fd00::1:8080]/"),
        ("http://::1/", "", "http://[::1]/"),
        ("[::1]:443", "", "[::1]:443"),
        ("http://a.test:80/::1:2", "", "http://a.test:80/::1:2"),
        ("a:b:c", "", "a:b:c"),
    ],
)
def test_an_ipv6_address_gets_its_brackets(target, host, expected):
    assert bracketed_target(target, host) == expected


@pytest.mark.parametrize(
    "headers",
    [
        [b"Content-Length: 5", b"Content-Length: 6"],
        [b"Content-Length: 5,"],
        [b"Content-Length: -5, -5"],
        [b"Content-Length: 5", b"Content-Length: 5", b" 0"],
        [b"Transfer-Encoding: gzip", b"Transfer-Encoding: gzip"],
    ],
)
def test_framing_that_is_in_doubt_is_left_to_be_refused(headers):
    assert framed_once([b"POST / HTTP/1.1", *headers]) == [b"POST / HTTP/1.1", *headers]


def test_only_the_head_is_changed():
    line = b"Transfer-Encoding: chunked\r\n"
    start, body = b"POST / HTTP/1.1\r\n", b"\r\n38\r\n" + line * 2
    assert head_framed_once(start + line * 2 + body) == start + line + body
