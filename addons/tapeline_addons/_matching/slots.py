"""Takes the values that a client invents out of a request, and derives the key from what is left.

Two requests match when their keys are equal, and there is no other way to match. So all tolerance
lives here, in the open. A rule turns a value into a slot, and the slot's scope says what must still
hold for it:

- *Ignored*: nothing. The value is a clock read, or never comes back.
- *Exchange*: the value pairs a JSON-RPC request with its answer. These ids are small and restart
  with each client, so they are written back into the protocol's own fields and nowhere else.
- *Run*: the live value stands for the recorded one for the rest of the run. See bindings.py.

Keys are derived from the stored requests each time, which is why a new rule needs no re-recording.
"""

import hashlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import msgspec

from .._call import Call
from .._endpoints import Endpoints, Target
from .._masking.tokens import CREDENTIAL, PLACEHOLDER
from .._settings import Scope, SlotRule
from .._text.edits import Edit, apply
from .._text.selectors import Path, format_path, path_order, select, spans
from .builtin import INVENTED_FIELDS, INVENTED_VALUES, PRESETS, SIGNING_TIMES
from .document import Document, canonical, document

HOLE = "\u2039slot\u203a"


class Slot(NamedTuple):
    path: str
    value: str


class Keyed(msgspec.Struct, frozen=True):
    key: bytes
    #: Run-scope values. Equal keys have them in the same places, in the same order.
    slots: tuple[Slot, ...]
    #: Exchange-scope values as JSON, each under its field's name.
    rpc: tuple[tuple[str, bytes], ...]


class Slotter:
    def __init__(self, rules: Collection[SlotRule], key_headers: Collection[str]) -> None:
        self._rules = [(rule, Endpoints([rule.endpoint or "*"])) for rule in rules]
        self._key_headers = key_headers
        self._read_headers = {*key_headers, "content-type", "host", "upgrade"}

    def key(self, call: Call) -> Keyed:
        return self.take(call)[1]

    def spelling(self, call: Call, body: bytes) -> object:
        """Two requests for which this is equal have the same key."""
        headers = tuple(pair for pair in call.headers if pair[0].lower() in self._read_headers)
        return call.method, call.url, headers, call.opaque, hashlib.sha256(body).digest()

    def document(self, call: Call) -> Document:
        return document(call, self._key_headers)

    def take(self, call: Call, request: Document | None = None) -> tuple[Document, Keyed]:
        """The request with holes where its slots were, and its key."""
        request = request or self.document(call)
        slots: list[Slot] = []
        rpc = _take_rpc_ids(request.body)
        _drop_invented_fields(request, call)
        target = Target(request.host, request.port, request.path, "")
        builtin = [
            SlotRule(pattern=pattern) for sign, pattern in INVENTED_VALUES.items() if sign in call.body
        ]
        rules = builtin + [rule for rule, where in self._rules if where.match(call.method, target)]
        for rule in rules:
            if not _removes(rule):
                _apply(rule, request, slots)
        _remove([rule for rule in rules if _removes(rule)], request)
        key = hashlib.sha256(canonical([request, [slot.path for slot in slots]])).digest()
        return request, Keyed(key, tuple(slots), rpc)


def scope_of(rule: SlotRule) -> Scope:
    return rule.scope or (PRESETS[rule.preset].scope if rule.preset else "run")


def _take_rpc_ids(body: Any) -> tuple[tuple[str, bytes], ...]:
    taken = []
    for message in body if isinstance(body, list) else [body]:
        # A message with no method answers the server, and its id is the server's to choose.
        if not isinstance(message, dict) or "jsonrpc" not in message or "method" not in message:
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


def _drop_invented_fields(request: Document, call: Call) -> None:
    if isinstance(request.body, dict):
        for name, prefix in INVENTED_FIELDS.items():
            if isinstance(value := request.body.get(name), str) and value.startswith(prefix):
                request.body[name] = HOLE
    if request.query and PLACEHOLDER.search(call.url) and _is_signed(call.url):
        request.query = {
            name: value
            for name, value in request.query.items()
            if name.lower() not in SIGNING_TIMES and value != CREDENTIAL
        }


def _is_signed(url: str) -> bool:
    return any(sign in url.lower() for sign in ("signature=", "?sig=", "&sig="))


def _apply(rule: SlotRule, request: Document, slots: list[Slot]) -> None:
    pattern = PRESETS[rule.preset].pattern if rule.preset else rule.pattern
    bound = slots if scope_of(rule) == "run" else []

    def take(value: Any, where: Callable[[Path], str], path: Path = ()) -> Any:
        if not pattern:
            bound.append(Slot(where(path), value if isinstance(value, str) else canonical(value).decode()))
            return HOLE
        if isinstance(value, dict):
            return {name: take(value[name], where, (*path, name)) for name in sorted(value)}
        if isinstance(value, list):
            return [take(item, where, (*path, place)) for place, item in enumerate(value)]
        text = value if isinstance(value, str) else canonical(value).decode()
        found = list(spans(pattern, text))
        if not found:
            return value
        bound.extend(Slot(where(path), text[start:end]) for start, end in found)
        return apply(text, (Edit(start, end, HOLE) for start, end in found))

    if rule.query:
        if rule.query in request.query:
            request.query[rule.query] = take(request.query[rule.query], lambda _: f"query.{rule.query}")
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
    return not (rule.pattern or rule.preset) and scope_of(rule) == "ignored"


def _remove(rules: list[SlotRule], request: Document) -> None:
    root = [request.body]
    # All are found first and removed from the back, since each removal moves what comes after it.
    paths = {path for rule in rules if rule.path for path in select(rule.path, request.body)}
    for path in sorted(paths, key=path_order, reverse=True):
        parent, last = _holder(root, path)
        del parent[last]
    request.body = root[0] if root else HOLE
    for rule in rules:
        if rule.query:
            request.query.pop(rule.query, None)


def _holder(root: list[Any], path: Path) -> tuple[Any, str | int]:
    """The list or object that holds the value at `path` of the body, and the value's place in it."""
    *way, last = (0, *path)
    parent: Any = root
    for part in way:
        parent = parent[part]
    return parent, last
