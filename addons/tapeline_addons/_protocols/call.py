"""A request as the decisions see it, whether it is live or recorded."""

from contextlib import suppress

import msgspec

from tapeline_store._codings import CodingError, codings, decode
from tapeline_store._events import Headers, Request, without
from tapeline_store._run import Run, Step

from .endpoints import absolute_url

#: The methods of steps that ended in their TLS handshake: the program refused the certificate, or gave up.
REFUSED, ABANDONED = "CONNECT", "DIAL"
#: The detail of a step whose client left while its server was still being connected to.
NOT_YET_SENT = "it had not been sent yet"
#: What a client says to its proxy, and not to the server.
PROXY_HEADERS = ("proxy-authorization", "proxy-connection")


class Call(msgspec.Struct, frozen=True):
    """An HTTP request, with its whole body."""

    method: str
    url: str
    headers: Headers = ()
    #: With its content coding undone, unless `opaque`.
    body: bytes = b""
    opaque: bool = False

    @classmethod
    def from_wire(cls, method: str, url: str, headers: Headers, body: bytes) -> "Call":
        headers = without(headers, *PROXY_HEADERS)
        with suppress(CodingError):
            return cls(method.upper(), url, headers, decode(codings(headers), body))
        return cls(method.upper(), url, headers, body, opaque=True)

    @classmethod
    def message(cls, url: str, data: bytes) -> "Call":
        """A client's message is masked and matched as a request with only a body."""
        return cls("MESSAGE", url, (), data)

    @classmethod
    def handshake(cls, method: str, host: str, port: int) -> "Call":
        """A client that leaves in its handshake sends no request. This stands for its attempt."""
        return cls(method, absolute_url("https", host, port, b"/"))

    @classmethod
    def recorded(cls, run: Run, request: Request) -> "Call":
        return cls(request.method, request.url, request.headers, run.body(request.body), request.opaque)


def is_failed_handshake(step: Step) -> bool:
    return step.request.method in (REFUSED, ABANDONED) and not step.head
