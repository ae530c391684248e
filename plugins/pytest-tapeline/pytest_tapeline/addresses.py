"""Hosts and ports, and the proxies that the user's own variables name."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib import request
from urllib.parse import SplitResult, urlsplit


class Address(NamedTuple):
    """A server, by name or by number."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def of(cls, url: SplitResult) -> "Address":
        return cls(url.hostname or "", url.port or (443 if url.scheme in ("https", "wss") else 80))

    @property
    def is_local(self) -> bool:
        with suppress(ValueError):
            number = ipaddress.ip_address(self.host)
            number = getattr(number, "ipv4_mapped", None) or number
            return number.is_loopback or number.is_unspecified
        return self.host in ("", "localhost") or self.host.endswith(".localhost")


def named_proxy(variables: Mapping[str, str], scheme: str) -> SplitResult | None:
    """The proxy for `http` or `https`."""
    if text := _setting(variables, scheme) or _setting(variables, "all"):
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            return url if Address.of(url).host else None
    return None


def is_exempt(variables: Mapping[str, str], server: Address) -> bool:
    """Whether NO_PROXY names this server, or a network that holds it."""
    listed = _setting(variables, "no")
    for entry in listed.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(server.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    # Type stubs leave this function out, though it is the one that reads NO_PROXY on every system.
    return bool(request.proxy_bypass_environment(str(server), {"no": listed}))  # type: ignore[attr-defined]


def _setting(variables: Mapping[str, str], kind: str) -> str:
    return variables.get(f"{kind}_proxy", variables.get(f"{kind.upper()}_PROXY", ""))
