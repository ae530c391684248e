"""Takes the values that a client invents out of a request, and derives the key from what is left.

Two requests match when their keys are equal, and there is no other way to match. So all tolerance
lives here, in the open. A rule turns a value into a slot, and the slot's scope says what must still
hold for it:

- *Ignored*: nothing. The value is a clock read, or never comes back.
- *Exchange*: the value pairs a JSON-RPC request with its answer. These ids are small and restart
  with each client, so they are written back into the protocol's own fields and nowhere else.
- *Run*: the live value stands for the recorded one for the rest of the run. See bindings.py.

A masked credential is much like a slot of the run's scope. See credentials.py.

Keys are derived from the stored requests each time, which is why a new rule needs no re-recording.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from tapeline_store._events import header

from .._masking.tokens import CREDENTIAL, PLACEHOLDER
from .._patterns import lazily
from .._profiles import builtin, libraries
from .._profiles.builtin import PRESETS
from .._protocols import jsonrpc
from .._protocols.call import Call
from .._protocols.endpoints import Endpoints, Target
from .._report.leniency import Leniency
from .._settings import Scope, SlotRule
from .._text.edits import Edit, apply
from .._text.selectors import Path, format_path, path_order, select, spans
from .document import Document, canonical, document

HOLE = "\u2039slot\u203a"
NAME_BEFORE = lazily(r"""([\w.-]+)\\?["']?\s*[:=]\s*\\?["']?\Z""")


class Slot(NamedTuple):
    """A value that a client invented, and its place in the request."""

    path: str
    value: str


class Credential(NamedTuple):
    """A masked credential, and its place in the request."""

    path: str
    placeholder: str
    #: The field, parameter or header that it is the value of, if it is one's.
    name: str


class Keyed(msgspec.Struct, frozen=True):
    """A request's key, and the values that were taken out to make it."""

    key: bytes
    #: Run-scope values. Equal keys have them in the same places, in the same order, and credentials too.
    slots: tuple[Slot, ...]
    credentials: tuple[Credential, ...]
    #: Exchange-scope values as JSON, each under its field's name.
    rpc: tuple[tuple[str, bytes], ...]
    #: The values that are not compared, so that differences can be counted.
    ignored: tuple[tuple[Leniency, Slot], ...]


class Slotter:
    """Makes requests' keys, by a set of slot rules."""

    def __init__(
        self,
        rules: Collection[SlotRule],
        key_headers: Callable[[str], Collection[str]],
        built_in: Collection[SlotRule] = (),
    ) -> None:
        """`key_headers` gives those of a URL. `built_in` are the rules of the run's profiles."""
        self._built_in = [(rule, Endpoints([rule.endpoint or "*"])) for rule in built_in]
        self.rules = rules
        self._rules = [(rule, Endpoints([rule.endpoint or "*"])) for rule in rules]
        self._key_headers = key_headers

    def key(self, call: Call) -> Keyed:
        return self.take(call)[1]

    def spelling(self, call: Call, body: bytes) -> object:
        """Two requests for which this is equal have the same key."""
        read = {*self._key_headers(call.url), "content-type", "host", "upgrade"}
        headers = tuple(pair for pair in call.headers if pair[0].lower() in read)
        return call.method, call.url, headers, call.opaque, hashlib.sha256(body).digest()

    def document(self, call: Call) -> Document:
        return document(call, self._key_headers(call.url))

    def take(self, call: Call, request: Document | None = None) -> tuple[Document, Keyed]:
        """The request with holes where its slots were, and its key."""
        request = request or self.document(call)
        rpc = _take_rpc_ids(request.body)
        ignored: list[tuple[Leniency, Slot]] = [
            ("built_in", Slot("", one)) for one in _drop_invented(request, call)
        ]
        target = Target(request.host, request.port, request.path, "")
        rules = [SlotRule(pattern=one) for sign, one in builtin.INVENTED_VALUES.items() if sign in call.body]
        rules += [rule for rule, where in self._rules if where.match(call.method, target)]
        slots: list[Slot] = []
        ignored += (("ignored", one) for one in _take_out(rules, request, slots))
        rules = [rule for rule, where in self._built_in if where.match(call.method, target)]
        if rules := rules + libraries.slots_in(call):
            ignored += (("built_in", one) for one in _take_out(rules, request, slots))
        spelled = canonical([request, [slot.path for slot in slots]])
        credentials = _take_credentials(request) if CREDENTIAL.encode() in spelled else []
        if credentials:
            spelled = canonical([request, [slot.path for slot in slots], [one.path for one in credentials]])
        key = hashlib.sha256(spelled).digest()
        return request, Keyed(key, tuple(slots), tuple(credentials), rpc, tuple(ignored))


def taken_by(rule: SlotRule, text: str) -> list[tuple[int, int]]:
    """Where a rule with a pattern or a preset takes a value from the text."""
    # A placeholder's number is no value of the program's.
    numbers = [found.span() for found in PLACEHOLDER.finditer(text)] if CREDENTIAL in text else []
    return [
        (start, end)
        for start, end in spans(PRESETS[rule.preset].pattern if rule.preset else rule.pattern, text)
        if text.endswith(rule.prefix, 0, start)
        and text.startswith(rule.suffix, end)
        and text[start:end] not in rule.keep
        and not any(first < start < last or first < end < last for first, last in numbers)
    ]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value).decode()


def scope_of(rule: SlotRule) -> Scope:
    return rule.scope or (PRESETS[rule.preset].scope if rule.preset else "run")


def _take_out(rules: list[SlotRule], request: Document, slots: list[Slot]) -> list[Slot]:
    """Adds the run-scope values to `slots`, and returns the ignored ones."""
    unbound: list[Slot] = []
    for rule in rules:
        if not _removes(rule):
            _apply(rule, request, slots if scope_of(rule) == "run" else unbound)
    return unbound + _remove([rule for rule in rules if _removes(rule)], request)


def _take_rpc_ids(body: Any) -> tuple[tuple[str, bytes], ...]:
    taken = []
    for message in body if isinstance(body, list) else [body]:
        # A message with no method answers the server, and its id is the server's to choose.
        if not jsonrpc.is_request(message):
            continue
        params = _table(message, "params")
        cancelled = params if message["method"] == "notifications/cancelled" else {}
        for table, name in (
            (message, "id"),
            (_table(params, "_meta"), "progressToken"),
            (cancelled, "requestId"),
        ):
            if name in table:
                taken.append((name, canonical(table[name])))
                table[name] = HOLE
    return tuple(taken)


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    child = parent.get(name)
    return child if isinstance(child, dict) else {}


def _drop_invented(request: Document, call: Call) -> Iterator[str]:
    """Takes out what SDKs are known to fill anew for each request, and yields it."""
    body = request.body if isinstance(request.body, dict) else {}
    if as_text(body.get("prompt_cache_key")).startswith(builtin.AGENTS_CACHE_KEY):
        yield body["prompt_cache_key"]
        body["prompt_cache_key"] = HOLE
    for name in builtin.AWS_TOKENS:
        if name in body and re.fullmatch(PRESETS["uuid"].pattern, as_text(body[name])) and _is_aws(call):
            yield body[name]
            body[name] = HOLE
    if jsonrpc.is_request(body) and isinstance((params := _table(body, "params")).get("_meta"), dict):
        # A client with tracing switched off sends none of these, and perhaps no `_meta`.
        yield from (
            as_text(params["_meta"].pop(one)) for one in builtin.TRACE_FIELDS if one in params["_meta"]
        )
        if not params["_meta"]:
            del params["_meta"]
    if str(body.get("Action")).startswith("AssumeRole") and "RoleSessionName" in body:
        yield as_text(body.pop("RoleSessionName"))
    if request.query and PLACEHOLDER.search(call.url) and _is_signed(call.url):
        for name, value in list(request.query.items()):
            lower, text = name.lower(), as_text(value)
            is_time = lower in builtin.SIGNING_TIMES and re.fullmatch(builtin.SIGNING_TIMES[lower], text)
            # Only a temporary key comes with a security token, so a dummy may have none.
            if is_time or lower.endswith("security-token"):
                del request.query[name]
                yield text


def _is_aws(call: Call) -> bool:
    signed = any(header(call.headers, name) for name in builtin.AWS_HEADERS)
    return signed or Target.of(call.url).host.endswith(".amazonaws.com")


def _is_signed(url: str) -> bool:
    return any(sign in url.lower() for sign in ("signature=", "?sig=", "&sig="))


def _apply(rule: SlotRule, request: Document, slots: list[Slot]) -> None:
    def take(value: Any, where: Callable[[Path], str], path: Path = ()) -> Any:
        if not (rule.pattern or rule.preset):
            if as_text(value) in rule.keep:
                return value
            slots.append(_slot(where(path), value))
            return HOLE
        if isinstance(value, dict):
            return {name: take(value[name], where, (*path, name)) for name in sorted(value)}
        if isinstance(value, list):
            return [take(item, where, (*path, place)) for place, item in enumerate(value)]
        if not (found := taken_by(rule, text := as_text(value))):
            return value
        slots.extend(_slot(where(path), text[start:end]) for start, end in found)
        return apply(text, (Edit(start, end, HOLE) for start, end in found))

    if rule.query:
        if rule.query in request.query:
            request.query[rule.query] = take(request.query[rule.query], lambda _: f"query.{rule.query}")
    elif name := rule.header.lower():
        if name in request.headers:
            request.headers[name] = take(request.headers[name], lambda _: f"header.{name}")
    elif rule.path:
        root = [request.body]
        for path in reversed(select(rule.path, request.body)):
            parent, last = _holder(root, path)
            parent[last] = take(parent[last], format_path, path)
        request.body = root[0]
    else:
        request.path = take(request.path, lambda _: "url.path")
        request.query = take(request.query, lambda path: f"query.{path[0]}")
        request.headers = take(request.headers, lambda path: f"header.{path[0]}")
        request.body = take(request.body, format_path)


def _removes(rule: SlotRule) -> bool:
    """A whole value that is ignored may also be absent on one side, so it is removed outright."""
    return not (rule.pattern or rule.preset or rule.keep) and scope_of(rule) == "ignored"


def _remove(rules: list[SlotRule], request: Document) -> list[Slot]:
    root, removed = [request.body], []
    # All are found first and removed from the back, since each removal moves what comes after it.
    paths = {path for rule in rules if rule.path for path in select(rule.path, request.body)}
    for path in sorted(paths, key=path_order, reverse=True):
        parent, last = _holder(root, path)
        removed.append(_slot(format_path(path), parent.pop(last)))
    request.body = root[0] if root else HOLE
    for rule in rules:
        for table, name in ((request.query, rule.query), (request.headers, rule.header.lower())):
            if name and name in table:
                removed.append(_slot(name, table.pop(name)))
    return removed


def _slot(path: str, value: Any) -> Slot:
    return Slot(path, PLACEHOLDER.sub(CREDENTIAL, as_text(value)))


def _take_credentials(request: Document) -> list[Credential]:
    """Takes the number off each placeholder."""
    taken: list[Credential] = []

    def take(value: Any, where: Callable[[Path], str], path: Path = ()) -> Any:
        if isinstance(value, dict):
            names = sorted(value, key=lambda name: PLACEHOLDER.sub(CREDENTIAL, name))
            # Two names that differ only in their numbers must not become one.
            return {
                take(name, where, path) + f" {place}" * bool(PLACEHOLDER.search(name)): take(
                    value[name], where, (*path, PLACEHOLDER.sub(CREDENTIAL, name))
                )
                for place, name in enumerate(names)
            }
        if isinstance(value, list):
            return [take(item, where, (*path, place)) for place, item in enumerate(value)]
        if not isinstance(value, str) or CREDENTIAL not in value:
            return value
        field = next((part for part in reversed(path) if isinstance(part, str)), "")
        for found in PLACEHOLDER.finditer(value):
            named = NAME_BEFORE.search(value, max(found.start() - 64, 0), found.start())
            taken.append(Credential(where(path), found[0], named[1] if named else field))
        return PLACEHOLDER.sub(CREDENTIAL, value)

    request.path = take(request.path, lambda _: "url.path")
    request.query = take(request.query, lambda path: f"query.{path[0]}" if path else "query")
    request.headers = take(request.headers, lambda path: f"header.{path[0]}")
    request.body = take(request.body, format_path)
    return taken


def _holder(root: list[Any], path: Path) -> tuple[Any, str | int]:
    """The list or object that holds the value at `path` of the body, and the value's place in it."""
    *way, last = (0, *path)
    parent: Any = root
    for part in way:
        parent = parent[part]
    return parent, last
