"""Secrets that their place gives away: in a URL, after a scheme or a program's flag, or among cookies."""

import re
from collections.abc import Iterator

from .._patterns import lazily
from .._text.escapes import decode
from .._text.rules import QUOTE, Detector, Hit
from .names import is_session_cookie
from .values import is_stand_in, looks_random, looks_secret

_PARTS = {
    b"q": QUOTE,
    # A shell's word or a program's string.
    b"argument": rb"(?:(?P<quote>[%(q)b'])(?P<quoted>(?:(?!(?P=quote))[^\n\"])+)(?P=quote)"
    rb"|(?P<bare>(?!-)[^\s%(q)b'`]+))" % {b"q": QUOTE},
    b"word": rb"[^\s%b'`]" % QUOTE,
}
#: The password runs to the last @ before the host. People leave /, ? and @ in it unescaped.
_URL = lazily(
    rb"://(?P<user>[^\s/:@%(q)b'<>]*)(?::(?!\d*/|\d+\?\w+=)(?P<password>(?:(?!://)[^\s%(q)b])+?))?"
    rb"@(?=(?:[\w.-]+|\[[\w:]+\])(?:\?\w+=|[^\s@%(q)b/]*+(?!@)))" % _PARTS
)
#: Go's MySQL driver takes user:password@tcp(host), with no scheme. This is what stands before the @.
_DSN_LOGIN = lazily(rb"(?<![\w.-])[A-Za-z_][\w.-]*:(?!//)(%(word)b+)\Z" % _PARTS)
_DSN_HOSTS = (b"@tcp(", b"@unix(")
_BEARER = lazily(rb"[Bb]earer ([\w.~+/=-]{19,}[\w=])")
_USER_FLAG = lazily(
    rb"\s(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user|--auth|-a)[ =]?(?:(?P<quote>[%(q)b'])[^\s:%(q)b']*:"
    rb"(?P<quoted>(?:(?!(?P=quote))[^\n\"])+)(?P=quote)|[\w.@+-]*:(?P<bare>%(word)b+))" % _PARTS
)
#: Some APIs take their key as the user, with no password.
_KEY_AS_USER = lazily(rb"\s(?:-u|--user) [%(q)b']?([\w.+/=-]{16,512}):(?!%(word)b)" % _PARTS)
_HTTP_CLIENT = lazily(rb"\b(?:curl|https?|xh)\b")
_PASSWORD_FLAG = lazily(rb"\s-(?P<flag>[paw])(?P<space> ?)%(argument)b" % _PARTS)
#: By flag, and whether a space follows it: the programs whose password it takes.
_TAKES_A_PASSWORD = {
    b"p": lazily(rb"\b(?:mysql\w*|mariadb\S*|sshpass)\b[^\n|;&]*\Z"),
    b"p ": lazily(rb"\b(?:sshpass\Z|(?:login|mongo\w*|twine)\b[^\n|;&]*\Z)"),
    b"a ": lazily(rb"\b(?:redis|valkey)-cli\b[^\n|;&]*\Z"),
    b"w ": lazily(rb"\bldap\w+\b[^\n|;&]*\Z"),
}
#: Places that only a password has. It is the group `quoted` or `bare`.
_PLACES = [
    lazily(pattern % _PARTS)
    for pattern in (
        rb"(?i)identified (?:with \w+ )?by (?='(?![a-z]+'\.))%(argument)b",
        rb"echo (?:-n )?%(argument)b ?\|[^\n|]{0,200}?(?:--password-stdin|--with-token|sudo -S)",
        rb"-pass(?:in|out|word)? [%(q)b']?pass:(?P<bare>%(word)b+)",  # OpenSSL
        # The second of a pair, as in auth=(user, password) and BasicAuth(user, password).
        rb"(?:auth ?= ?|(?:Basic|Digest)Auth)\("
        rb"(?:[%(q)b'][^\s%(q)b']*[%(q)b']|[\w.]+), ?(?=[%(q)b'])%(argument)b\)",
    )
]
_COOKIE = lazily(rb"(?:\A|;\s*)([^=;\s]+)=([^;\s]+)")
_COOKIE_FLAG = lazily(rb"\s-b %(argument)b" % _PARTS)
#: The end of a line in the file that curl and wget keep cookies in.
_COOKIE_JAR = lazily(rb"\t(?:TRUE|FALSE)\t\d+\t(\S+)\t([^\s%(q)b]+)" % _PARTS)
_COMMAND_REACH = 400
_LONGEST_LOGIN = 1024
_LONGEST_COOKIES = 2**14


def cookies(text: bytes, start: int, end: int, *, only_first: bool = False) -> Iterator[Hit]:
    """In the value of a Cookie header, or with `only_first` of a Set-Cookie."""
    for cookie in list(_COOKIE.finditer(text[start:end]))[: 1 if only_first else None]:
        yield from _cookie(cookie, start)


def _cookie(cookie: re.Match[bytes], offset: int = 0) -> Iterator[Hit]:
    is_session, value = is_session_cookie(decode(cookie[1])), decode(cookie[2])
    if not is_stand_in(value) and (looks_secret(value) if is_session else looks_random(value)):
        yield Hit(offset + cookie.start(2), offset + cookie.end(2), "credential" if is_session else "cookie")


def _look(text: bytes, at: int) -> Iterator[Hit]:
    if url := _URL.match(text, at, at + _LONGEST_LOGIN):
        if url["password"] and _is_password(url["password"]):
            yield Hit(*url.span("password"), "password")
        if len(user := decode(url["user"])) >= 16 and looks_random(user) and not is_stand_in(user):
            yield Hit(*url.span("user"), "token")
    elif bearer := _BEARER.match(text, at):
        if looks_random(value := decode(bearer[1])) and not is_stand_in(value):
            yield Hit(*bearer.span(1), "token")
    elif text.startswith(_DSN_HOSTS, at):
        if (login := _DSN_LOGIN.search(text, max(at - 200, 0), at)) and _is_password(login[1]):
            yield Hit(*login.span(1), "password")
    elif cookie := _COOKIE_JAR.match(text, at, at + _LONGEST_COOKIES):
        yield from _cookie(cookie)
    elif text[at + 1 : at + 2] == b"-":
        yield from _after_a_flag(text, at)
    else:
        for place in _PLACES:
            if found := place.match(text, at, at + _LONGEST_LOGIN):
                yield from _password_in(found)


def _after_a_flag(text: bytes, at: int) -> Iterator[Hit]:
    command = text[max(at - _COMMAND_REACH, 0) : at]
    if found := _USER_FLAG.match(text, at, at + _LONGEST_LOGIN):
        if _HTTP_CLIENT.search(command) or looks_secret(decode(found[_group(found)])):
            yield from _password_in(found)
    elif found := _KEY_AS_USER.match(text, at):
        if looks_random(decode(found[1])):
            yield Hit(*found.span(1), "token")
    elif found := _PASSWORD_FLAG.match(text, at, at + _LONGEST_LOGIN):
        programs = _TAKES_A_PASSWORD.get(found["flag"] + found["space"])
        # At the start of a line, the minus is a diff's.
        if programs and programs.search(command) and text[at : at + 1] != b"\n":
            yield from _password_in(found)
    elif (found := _COOKIE_FLAG.match(text, at, at + _LONGEST_COOKIES)) and _HTTP_CLIENT.search(command):
        yield from cookies(text, *found.span(_group(found)))


def _group(found: re.Match[bytes]) -> str:
    return "bare" if found["bare"] else "quoted"


def _password_in(found: re.Match[bytes]) -> Iterator[Hit]:
    if _is_password(found[group := _group(found)]):
        yield Hit(*found.span(group), "password")


def _is_password(value: bytes) -> bool:
    return value.lower() not in (b"pass", b"password", b"passwd", b"pw", b"pwd") and not is_stand_in(
        decode(value)
    )


#: A stream is held from a sign on, so a sign must be whole before the word with the secret has ended.
_SIGNS = (
    rb"://[^\s/:@%(q)b]*:[^\s@%(q)b]*@",
    rb"://[^\s/:@%(q)b]{16}[^\s/:@%(q)b]*@",
    rb"@(?:tcp|unix)\(",
    rb"[Bb]earer [\w.~+/=-]{20}",
    rb"(?i:identified [bw])",
    rb"\s(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user|--auth)[ =]?[^\s:]*:",
    rb"\s-[paw] ?[^\s-]|\s-b [^\s=]+=",
    rb"-pass(?:in|out|word)? [%(q)b']?pass:",
    rb"echo (?:-n )?[^\s$]\S{5}",
    rb"(?:auth ?= ?|(?:Basic|Digest)Auth)\([^\s,()]+, ?[%(q)b']",
    rb"\t(?:TRUE|FALSE)\t\d+\t",
)
LOGINS = Detector(b"|".join(_SIGNS) % _PARTS, _look)
