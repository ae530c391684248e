"""Sends a model call to its provider."""

import ssl
from contextlib import AbstractAsyncContextManager

import httpx

from tapeline_addons._call import Call
from tapeline_store._codings import Encoder, codings
from tapeline_store._events import Headers, without

from .._launcher.environment import upstream_roots

#: Anything that can go wrong between here and the provider.
FAILURES = (httpx.HTTPError, httpx.InvalidURL)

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


def client() -> httpx.AsyncClient:
    """It goes through the user's own proxy, follows no redirect, and waits as long as a model takes."""
    file, folder = upstream_roots()
    context = ssl.create_default_context(cafile=file, capath=folder)
    return httpx.AsyncClient(verify=context, timeout=httpx.Timeout(None, connect=30))


def send(through: httpx.AsyncClient, call: Call) -> AbstractAsyncContextManager[httpx.Response]:
    ours = [name.lower() for name, _ in call.headers if name.lower().startswith("x-tapeline-")]
    headers = without(call.headers, *_PER_CONNECTION, *ours)
    names = codings(headers)
    body = Encoder(names).feed(call.body, last=True) if names else call.body
    # httpx would otherwise offer codings that the program may not read.
    defaults = (
        []
        if any(name.lower() == "accept-encoding" for name, _ in headers)
        else [("Accept-Encoding", "identity")]
    )
    wire = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in (*headers, *defaults)]
    return through.stream(call.method, call.url, headers=wire, content=body)


def headers_of(response: httpx.Response) -> Headers:
    headers = tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw)
    return (
        *without(headers, "content-length", "transfer-encoding", "connection"),
        ("Transfer-Encoding", "chunked"),
    )
