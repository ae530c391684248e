"""Patterns of the form `[METHOD ]host[:port][/path]`, in which `*` stands for any text."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache
from posixpath import normpath
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from .._patterns import lazily

_FORM = lazily(
    r"(?:(?P<method>[a-z]+) +)?(?:https?://)?(?P<host>\[[0-9a-f:]+\]|[\w.*%-]+)"
    r"(?::(?P<port>[\d*]+))?(?P<path>/[^\s?]*)?",
    re.IGNORECASE,
)
DEFAULT_PORTS = {"http": 80, "https": 443, "postgres": 5432, "redis": 6379}


class Target(NamedTuple):
    """A URL's parts, with the host in lower case and the port spelled out."""

    host: str
    port: int
    path: str
    query: str

    @classmethod
    @lru_cache(1024)
    def of(cls, url: str) -> "Target":
        parts = urlsplit(url)
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        return cls((parts.hostname or "").lower(), port, parts.path or "/", parts.query)

    def normal(self) -> "Target":
        """As a server is likely to read it."""
        path = normpath(re.sub("/+", "/", unquote(self.path)))
        return self._replace(host=self.host.removesuffix("."), path=path)


class Origin(NamedTuple):
    """A server's scheme, host and port."""

    scheme: str
    host: str
    port: int


def bracketed(host: str) -> str:
    """As a host is written before a port."""
    return f"[{host}]" if ":" in host else host


def absolute_url(scheme: str, host: str, port: int, path: bytes) -> str:
    """The one spelling of a request's URL, whichever way the client addressed the proxy."""
    authority = bracketed(host) + ("" if port == DEFAULT_PORTS[scheme] else f":{port}")
    return f"{scheme}://{authority.lower()}{quote(path if path.startswith(b'/') else b'/', safe=punctuation)}"


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1", "0.0.0.0", "::") or bool(re.fullmatch(r"127(\.\d+){3}", host))


def names_servers(pattern: str) -> bool:
    """Whether a pattern is only a host and perhaps a port, with no wildcard in the host but a first `*.`."""
    found = _FORM.fullmatch(pattern.strip())
    if not found or found["method"] or found["path"]:
        return False
    name = found["host"].removeprefix("*.")
    return bool(name) and "*" not in name


class Endpoints:
    """A set of endpoint patterns, against which requests are matched."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]

    @classmethod
    def widely(cls, patterns: Iterable[str]) -> "Endpoints":
        """For a rule that guards: a host with a bare `/` after it, as browsers copy it, is all of it."""
        return cls(re.sub(r"\A((?:\w+ +)?(?:\w+://)?[^/]+)/\s*\Z", r"\1", one) for one in patterns)

    def match(self, method: str, target: Target) -> bool:
        values = (method, target.host, str(target.port), target.path)
        return any(all(map(re.Pattern.match, parts, values)) for parts in self._patterns)

    def covers(self, host: str, port: int) -> bool:
        """Whether every request to this server matches."""
        return any(
            hosts.match(host) and ports.match(str(port)) and not _is_narrow(methods, paths)
            for methods, hosts, ports, paths in self._patterns
        )

    def touches(self, host: str, port: int) -> bool:
        """Whether some request to this server could match."""
        return any(hosts.match(host) and ports.match(str(port)) for _, hosts, ports, _ in self._patterns)

    @property
    def is_narrow(self) -> bool:
        return any(_is_narrow(methods, paths) for methods, _, _, paths in self._patterns)

    def names_host(self, host: str, port: int | None) -> bool:
        """Whether a pattern is about this host in particular, and not about a path on any."""
        return any(
            hosts.match(host) and not hosts.match("") and (port is None or ports.match(str(port)))
            for _, hosts, ports, _ in self._patterns
        )


def _is_narrow(methods: re.Pattern[str], paths: re.Pattern[str]) -> bool:
    return not (methods.match("") and paths.match("/") and paths.match("/\0"))


def _compile(pattern: str) -> list[re.Pattern[str]]:
    found = _FORM.fullmatch(pattern.strip())
    if not found:
        raise ValueError(
            f"{pattern!r} is not an endpoint such as 'GET api.example.com/jobs/*' (it takes no query)"
        )
    method, host, port, path = found.groups("*")
    globs = (method.upper(), host.lower().strip("[]"), port, path)
    return [re.compile(translate(glob.replace("[", "[[]"))) for glob in globs]
