"""Reads NO_PROXY. Clients differ on what it may hold, so this takes all that any usual one does."""

import re
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import NamedTuple

_ENTRY = re.compile(r"(?:(\w+)://)?(?:\[(.+)\](/\d+)?|([^:]*))(?::(\d+))?/?")


class _Entry(NamedTuple):
    """A domain or a network, for one scheme and port or, where those are empty, for all."""

    hosts: str | IPv4Network | IPv6Network
    scheme: str = ""
    port: int = 0

    def has(self, host: str) -> bool:
        if isinstance(self.hosts, str):
            return self.hosts == "*" or f".{host}".endswith(f".{self.hosts}")
        try:
            return ip_address(host) in self.hosts
        except ValueError:  # as in curl and requests, a name is not looked up
            return False


class NoProxy:
    """The servers that are reached without the parent proxy."""

    def __init__(self, text: str) -> None:
        self._entries = [entry for word in text.lower().replace(",", " ").split() if (entry := _parse(word))]

    def covers(self, scheme: str, host: str, port: int) -> bool:
        host = host.lower().removesuffix(".")
        return any(
            one.scheme in ("", "all", scheme) and one.port in (0, port) and one.has(host)
            for one in self._entries
        )


def _parse(word: str) -> _Entry | None:
    with suppress(ValueError):
        return _Entry(ip_network(word, strict=False))
    if not (found := _ENTRY.fullmatch(word)):
        return None
    scheme, address, prefix, name, port = found.groups("")
    hosts: str | IPv4Network | IPv6Network = name if name == "*" else name.lstrip("*").strip(".")
    with suppress(ValueError):
        hosts = ip_network(address + prefix or name, strict=False)
    return _Entry(hosts, scheme, int(port or 0)) if hosts else None
