"""Makes a recorded caller's request fit to be sent again: with the ids and credentials of this replay."""

import re
from collections.abc import Callable, Mapping
from string import Template
from urllib.parse import quote

from tapeline_store._errors import TapelineError
from tapeline_store._events import Headers, Message, header, without
from tapeline_store._run import Run, Step

from .._masking.tokens import CREDENTIAL, PLACEHOLDER, without_form
from .._patterns import lazily
from .._protocols.call import Call
from .._text.escapes import escape_json
from .echo import Echo, LiveValues
from .slots import NAME_BEFORE

#: They say how the recorded request travelled. Messages are kept as they read, so no compression is offered.
_OF_THE_WIRE = ("content-length", "transfer-encoding", "expect", "te", "sec-websocket-extensions")
_SCHEME = lazily(r"(?i)\A(bearer|basic|token) +")
_COOKIE = lazily(r"\s*([^=;]+)=([^;]*)")


class InboundRequests:
    """Writes into a request what the live service has given out in place of what the recorded one did."""

    def __init__(
        self, run: Run, values: LiveValues, credentials: Mapping[str, str], variables: Mapping[str, str]
    ) -> None:
        """`credentials` are the setting's. Raises TapelineError if one needs a variable that is not set."""
        self._run = run
        self._values = values
        self._credentials = {
            name.lower(): _expanded(name, one, variables) for name, one in credentials.items()
        }
        #: By placeholder: the live value of a cookie or a token that the service itself gave out.
        self._issued: dict[str, str] = {}
        #: By step: the names whose placeholders were sent as they are.
        self.unsupplied: dict[int, dict[str, None]] = {}

    def request(self, step: Step) -> Call:
        recorded, echo = Call.recorded(self._run, step.request), Echo(self._values, {})
        headers = without(recorded.headers, *_OF_THE_WIRE, *["content-encoding"] * (not recorded.opaque))
        ((_, url),) = echo.headers((("url", recorded.url),))
        body = recorded.body if recorded.opaque else self._body(step, headers, recorded.body)
        headers = tuple((name, self._filled(step, value, str, name)) for name, value in echo.headers(headers))
        return Call(recorded.method, self._filled(step, url, _percent), headers, body, recorded.opaque)

    def message(self, step: Step, message: Message) -> bytes:
        return self._body(step, (), self._run.body(message.body))

    def issued(self, placeholder: str, value: str) -> None:
        self._issued[without_form(placeholder)] = value

    def take_cookies(self, recorded: Headers, live: Headers) -> None:
        given = _cookies(live)
        for name, placeholder in _cookies(recorded).items():
            if name in given and PLACEHOLDER.fullmatch(placeholder):
                self.issued(placeholder, given[name])

    def _body(self, step: Step, headers: Headers, body: bytes) -> bytes:
        body = b"".join(Echo(self._values, {}).body(headers, [body])) if body else body
        if CREDENTIAL.encode() not in body:
            return body
        is_form = "urlencoded" in header(headers, "content-type")
        escape = escape_json if body.lstrip()[:1] in b"{[" else _percent if is_form else str
        return self._filled(step, body.decode(errors="surrogateescape"), escape).encode(
            errors="surrogateescape"
        )

    def _filled(self, step: Step, text: str, escape: Callable[[str], str], holder: str = "") -> str:
        """`holder` is the name of the header whose value the text is."""

        def value(found: re.Match[str]) -> str:
            named = NAME_BEFORE.search(text, max(found.start() - 64, 0), found.start())
            name = (named[1] if named else holder).lower()
            if (live := self._issued.get(without_form(found[0]))) is None and (
                live := self._credentials.get(name)
            ):
                live = _SCHEME.sub("", live) if _SCHEME.match(text) else live
            if live is None:
                self.unsupplied.setdefault(step.seq, {}).update(dict.fromkeys(filter(None, [name])))
            return found[0] if live is None else escape(live)

        return PLACEHOLDER.sub(value, text)


def _expanded(name: str, value: str, variables: Mapping[str, str]) -> str:
    template = Template(value)
    if unset := [one for one in template.get_identifiers() if one not in variables]:
        raise TapelineError(f"inbound.credentials.{name} needs the variable {unset[0]}, which is not set")
    return template.safe_substitute(variables).strip()


def _cookies(headers: Headers) -> dict[str, str]:
    found = (_COOKIE.match(value) for name, value in headers if name.lower() == "set-cookie")
    return {one[1]: one[2] for one in found if one}


def _percent(text: str) -> str:
    return quote(text, safe="")
