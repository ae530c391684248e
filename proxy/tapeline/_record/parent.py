"""The proxy that the program would have used without us. The recorder goes through it."""

from typing import Literal, NamedTuple
from urllib import request
from urllib.parse import urlsplit

from tapeline_addons._protocols.endpoints import is_loopback
from tapeline_store._errors import TapelineError

from .._network.sockets import basic
from .no_proxy import NoProxy


class Parent(NamedTuple):
    """An upstream proxy that the recorder sends traffic through."""

    scheme: Literal["http", "https"]
    host: str
    port: int
    #: A Proxy-Authorization value, or nothing.
    authorization: str


class Parents:
    """The upstream proxies that the environment names, and which of them a request must use."""

    def __init__(self, own_port: int) -> None:
        inherited = request.getproxies_environment()
        self._no_proxy = NoProxy(inherited.get("no", ""))
        self._parents: dict[str, Parent] = {}
        for scheme in ("http", "https"):
            name = scheme if scheme in inherited else "all"
            if url := inherited.get(name):
                self._parents[scheme] = _parse(f"{name.upper()}_PROXY", url, own_port)

    def is_one(self, host: str, port: int) -> bool:
        return any((parent.host, parent.port) == (host, port) for parent in self._parents.values())

    def of(self, scheme: str, host: str, port: int) -> Parent | None:
        parent = self._parents.get(scheme)
        return None if not parent or self._no_proxy.covers(scheme, host, port) else parent


def _parse(variable: str, text: str, own_port: int) -> Parent:
    # Messages never repeat the URL, which may hold a password.
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        raise TapelineError(f"{variable} is not a URL such as http://proxy.example:3128") from None
    if url.scheme not in ("http", "https") or not url.hostname:
        raise TapelineError(
            f"{variable} must name an http:// or https:// proxy for the recorder to go through it"
        )
    if is_loopback(url.hostname) and port == own_port:
        raise TapelineError(f"{variable} names the recorder's own port, which would be a loop: unset it")
    return Parent("https" if url.scheme == "https" else "http", url.hostname, port, basic(url))
