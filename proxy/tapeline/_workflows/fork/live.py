"""Sends a model call to its provider."""

import ssl
from contextlib import AbstractAsyncContextManager
from urllib.request import getproxies

import httpx

from tapeline_addons._protocols.call import Call
from tapeline_addons._protocols.endpoints import Target
from tapeline_addons._settings import TlsSettings
from tapeline_store._codings import Encoder, codings
from tapeline_store._events import Headers, from_wire, header, to_wire, with_header, without

from ..._record.no_proxy import NoProxy
from ..._record.server_tls import ServerTls, Terms, not_accepted, wants_certificate

#: Anything that can go wrong between here and the provider.
FAILURES = (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError)

_PER_CONNECTION = (
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
)


class _Routes(httpx.AsyncBaseTransport):
    """Reaches each server as the recorder would: by the `[tls]` settings, the user's proxy and NO_PROXY."""

    def __init__(self, settings: TlsSettings) -> None:
        self._tls = ServerTls(settings)
        self._proxies = getproxies()
        self._no_proxy = NoProxy(self._proxies.get("no", ""))
        self._transports: dict[tuple[Terms, str], httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        scheme, (host, port, *_) = request.url.scheme, Target.of(str(request.url))
        proxy = self._proxies.get(scheme) or self._proxies.get("all", "")
        route = self._tls.terms(host, port), "" if self._no_proxy.covers(scheme, host, port) else proxy
        if route not in self._transports:
            self._transports[route] = self._transport(*route)
        try:
            return await self._transports[route].handle_async_request(request)
        except (httpx.TransportError, ssl.SSLError) as error:
            if explanation := _explain(error, host, port, route[0]):
                raise _Explained(explanation) from error
            raise

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _transport(self, terms: Terms, proxy: str) -> httpx.AsyncHTTPTransport:
        url, parent = proxy if "://" in proxy else f"http://{proxy}", None
        try:
            if url.startswith("https://"):
                parent = httpx.Proxy(url, ssl_context=self._tls.context(self._tls.terms(*Target.of(url)[:2])))
            elif proxy:
                parent = httpx.Proxy(url)
            return httpx.AsyncHTTPTransport(verify=self._tls.context(terms), proxy=parent)
        except (ValueError, ImportError):  # its words would quote the URL, which may hold a password
            raise _Explained("the proxy that the variables name is not one that can be used") from None


class _Explained(httpx.TransportError):
    """A failure whose message is ours, and so quotes no traffic."""


def _explain(error: BaseException | None, host: str, port: int, terms: Terms) -> str:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        return not_accepted(host, port, error.verify_message)
    if not (isinstance(error, ssl.SSLError) and getattr(error, "reason", None)):
        return ""
    reason = error.reason.lower().replace("_", " ")
    if "certificate" in reason or "unknown ca" in reason:
        return wants_certificate(host, port, terms, f"hung up ({reason})")
    return f"TLS failed ({reason}). If the server wants a client certificate, give it in [[tls.clients]]"


def client(settings: TlsSettings) -> httpx.AsyncClient:
    """It goes through the user's own proxy, follows no redirect, and waits as long as a model takes."""
    return httpx.AsyncClient(transport=_Routes(settings), timeout=httpx.Timeout(None, connect=30))


def cause(error: Exception) -> str:
    """Why a call failed. httpx's own messages may quote a header, so of those only the kind is given."""
    return str(error) if isinstance(error, _Explained) else type(error).__name__


def send(through: httpx.AsyncClient, call: Call) -> AbstractAsyncContextManager[httpx.Response]:
    ours = [name.lower() for name, _ in call.headers if name.lower().startswith("x-tapeline-")]
    headers = without(call.headers, *_PER_CONNECTION, *ours)
    names = codings(headers)
    body = Encoder(names).feed(call.body, last=True) if names else call.body
    if not header(headers, "accept-encoding"):  # httpx would offer codings that the program may not read
        headers = with_header(headers, "accept-encoding", "identity")
    return through.stream(call.method, call.url, headers=to_wire(headers), content=body)


def headers_of(response: httpx.Response) -> Headers:
    headers = from_wire(response.headers.raw)
    return (
        *without(headers, "content-length", "transfer-encoding", "connection"),
        ("Transfer-Encoding", "chunked"),
    )
