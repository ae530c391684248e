"""Postgres, as statements. `frontend` reads the client, `backend` the server, and this keeps their state.

BEGIN is the same for every transaction, so it cannot say which recorded one is meant. Its answer is assumed,
and its text goes with the first statement after it. A transaction that holds only upkeep is no step at all.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tapeline_store._events import Headers

from ..._patterns import lazily
from ..call import Call
from ..statements import (
    SUBSCRIPTION,
    TRANSACTION,
    Dialogue,
    Excerpt,
    Fields,
    Meaning,
    Piece,
    ProtocolError,
    Upkeep,
    from_bytes,
    shown,
)
from . import backend, sql, values
from .copying import Rows
from .frontend import CANCEL_CODE, GSS_REQUEST, SSL_REQUEST, Frontend, Messages, Request, is_binary, text
from .session import Session

__all__ = ["GSS_REQUEST", "SSL_REQUEST", "Postgres", "wants_channel_binding"]

_STARTUP = lazily(rb"\0\0..\0\x03\0.", re.DOTALL)
#: These differ from one machine to the next, or are kept elsewhere.
_NOT_COMPARED = ("user", "database", "application_name", "fallback_application_name", "client_encoding")
_LOGGED_IN = backend.message(b"R", bytes(4))
_SASL = (10).to_bytes(4)
#: Each ends the reply to one message of the extended protocol. The first four say nothing else.
_REPLIES = (b"1", b"2", b"3", b"n", b"T", b"C", b"s", b"I")
_NOTIFY = lazily(r"(?i)\A\s*notify\b|\bpg_notify\s*\(")


class Postgres(Dialogue[Request]):
    """One connection to Postgres."""

    scheme = "postgres"

    def __init__(self, host: str, port: int, process: str = "") -> None:
        super().__init__(host, port, process)
        self._frontend, self._server = Frontend(), Messages()
        #: As ReadyForQuery gives it: idle, in a transaction, or in one that has failed.
        self._status = "I"
        #: The BEGIN that no statement has followed yet.
        self._begun = ""
        #: After an error, the server ignores the extended protocol until the next Sync.
        self._is_skipping = False
        #: The COPY whose data the server waits for.
        self._copying: Request | None = None
        self._copies_binary = False
        self._session = Session()
        #: The player has refused a statement of this transaction, so no recording holds its end.
        self._was_refused = False
        # Of the operation whose turn it is.
        self._columns: list[Fields] = []
        self._is_step = self._is_skipped = self._has_failed = False
        self._owes_columns = self._owes_receipts = False
        self._replies, self._rolls_back = 0, False
        #: None unless it runs a statement.
        self._parameters: list[Any] | None = None

    @staticmethod
    def begins(data: bytes) -> bool:
        return data in (SSL_REQUEST, GSS_REQUEST) or data[4:8] == CANCEL_CODE or bool(_STARTUP.match(data))

    def operations(self, data: bytes) -> Iterator[Request]:
        return self._frontend.operations(data)

    def begin(self, operation: Request) -> tuple[Call, list[Fields] | None]:
        portal, kind = operation.portal, operation.kind
        copying, self._copying = self._copying, None
        self._is_skipped = self._is_skipping or (kind == "copy" and not copying)
        if kind == "copy" and copying:
            portal, operation.is_synced = copying.portal, copying.kind == "query"
        self._columns, self._replies = [], operation.replies
        self._is_step = self._has_failed = self._rolls_back = False
        self._parameters = None
        self._owes_columns, self._owes_receipts = kind not in ("query", "login"), not self._is_skipped
        if self._is_skipped or kind == "sync":
            return self.call("SYNC", {}, (TRANSACTION, self._transaction)), []
        if kind == "login":
            return self._login(operation.data), None
        if kind == "cancel":
            return self.call("CANCEL", {}), None
        if kind == "unread":
            request: Fields = {"unread": from_bytes(operation.data)}
        else:
            request = _request(operation, portal.statement.sql)
        if kind in ("prepare", "describe"):
            return self.call(kind.upper(), request), [] if kind == "prepare" else None
        session = self._session.key_for(portal.statement.sql)
        if kind in ("query", "execute"):
            if (assumed := self._assumed(portal.statement.sql)) is not None:
                return self.call("SQL", request), assumed
            self._parameters = [value for one in request.get("parameters", ()) for value in one.values()]
            if sql.upkeep(portal.statement.sql):
                is_show = portal.statement.sql.lstrip()[:4].lower() == "show"
                return self.call("SQL", request | (session if is_show else {})), None
        request |= session | ({"begin": self._begun} if self._begun else {})
        self._is_step, self._begun = True, ""
        method = kind.upper() if kind in ("portal", "copy") else "SQL"
        return self.call(method, request, (TRANSACTION, self._transaction)), None

    def finish(self, operation: Request, trailers: Headers) -> bytes:
        last = self._start_of_answer(operation, None)
        self._take_ties(trailers)
        if self._parameters is not None and not self._has_failed:
            self._session.ran(operation.portal.statement.sql, self._parameters)
        if self._copying or self.has_ended(operation):
            return last
        if not operation.is_synced:
            self._is_skipping |= self._has_failed
            return last
        self._is_skipping = False
        if self._status == "I":
            self._session.end_transaction(is_kept=not (self._has_failed or self._rolls_back))
            self._transaction, self._begun, self._was_refused = "", "", False
        return last + backend.message(b"Z", self._status.encode())

    def has_ended(self, operation: Request) -> bool:
        return operation.kind == "cancel" or (operation.kind == "login" and self._has_failed)

    def refusal(self, message: str) -> Fields:
        self._was_refused = True
        return backend.error(message)

    def farewell(self, message: str) -> bytes:
        return backend.write(backend.error(message, "FATAL"))

    def receive(self, data: bytes) -> None:
        self._server.feed(data)

    def next_piece(self, operation: Request | None) -> Piece | None:
        try:
            piece = self._read(operation)
        except values.UNFIT:
            raise ProtocolError("a Postgres server's message is malformed") from None
        if piece and piece.line and operation and not piece.is_push:
            self._learn(operation, piece.line)
        return piece

    def trailers(self, operation: Request, number: str) -> Headers:
        ties = []
        if self._is_step and (self._status != "I" or not operation.is_synced or self._copying):
            ties.append((TRANSACTION, self._transaction or number))
        if self._is_step and not self._has_failed and sql.listens(operation.portal.statement.sql):
            ties.append((SUBSCRIPTION, number))
        return tuple(ties)

    def only_reads(self, operation: Request) -> bool:
        return operation.kind not in ("copy", "unread") and all(map(sql.only_reads, operation.texts))

    @property
    def is_opening(self) -> bool:
        return bool(self._begun)

    def is_goodbye(self, operation: Request) -> bool:
        return operation.raw.startswith(b"X")

    def encode(self, operation: Request | None, line: Fields) -> bytes:
        try:
            if operation is None:
                return backend.write(line)
            start = self._start_of_answer(operation, line)
            self._learn(operation, line)
            if "rows" in line:
                return start + backend.write_rows(line["rows"], self._columns)
            if "copied" in line:
                write = Rows(operation.portal.statement.sql).write
                return start + b"".join([backend.message(b"d", write(one)) for one in line["copied"]])
            is_unasked = "status" in line or ("columns" in line and not operation.wants_columns)
            return start if is_unasked else start + backend.write(line)
        except (*values.UNFIT, StopIteration):
            raise ProtocolError(
                "a line of a statement's answer is not one that Postgres could send"
            ) from None

    @staticmethod
    def upkeep(method: str, request: Fields) -> Upkeep | None:
        if method in ("LOGIN", "DESCRIBE"):
            return "look_up"
        is_plain = method == "SQL" and "sql" in request and "begin" not in request
        return sql.upkeep(sql.restored(request["sql"], request.get("strings", ()))) if is_plain else None

    @staticmethod
    def depends_on_order(method: str, request: Fields) -> bool:
        return method == "SQL" and not sql.only_reads(request.get("sql", ""))

    @staticmethod
    def meaning(method: str, request: Fields, answer: Iterable[Fields]) -> Meaning:
        statement = sql.restored(request.get("sql", ""), request.get("strings", ()))
        given = [shown(value) for one in request.get("parameters", ()) for value in one.values()]
        words = [
            method.lower() * (method != "SQL"),
            f"{request['begin'].rstrip('; ')};" if "begin" in request else "",
        ]
        words += [statement, f"with {', '.join(given)}" * bool(given), shown(request.get("data", ""))]
        words += [f"[unread: {shown(request['unread'])}]"] if "unread" in request else []
        said, failure, hears = Excerpt(), "", []
        for line in answer:
            for row in line.get("rows") or line.get("copied") or ():
                said.add(shown(row).removesuffix("\n"))
            if "done" in line:
                said.add(line["done"], is_short=True)
            elif "notice" in line:
                said.add(f"notice: {shown(line['notice'].get('M', ''))}")
            elif "error" in line:
                failure = f"{line['error'].get('C', '')}: {shown(line['error'].get('M', ''))}"
                said.add(failure, is_short=True)
            elif "channel" in line:
                hears.append(shown(line["payload"]))
                said.add(f"{shown(line['channel'])}: {hears[-1]}")
            elif "unread" in line:
                said.add(f"[unread: {shown(line['unread'])}]")
        strings = [value.replace("''", "'") for one in request.get("strings", ()) for value in one.values()]
        sends = [("", one) for one in (*given, *strings)] if _NOTIFY.search(statement) else []
        return Meaning(" ".join(filter(None, words)), str(said), failure, tuple(sends), tuple(hears))

    def _login(self, data: bytes) -> Call:
        words = [text(one) for one in data.split(b"\0")]
        given = {name: value for name, value in zip(words[::2], words[1::2], strict=False) if name}
        if given.get("replication", "false").lower() not in ("false", "off", "no", "0"):
            raise ProtocolError("Postgres's replication protocol cannot be recorded or replayed")
        self.user, self.client = given.get("user", ""), given.get("application_name", "")
        self.database = given.get("database") or self.user
        compared = {name: value for name, value in given.items() if name not in _NOT_COMPARED}
        self._session.log_in(compared)
        return self.call("LOGIN", compared)

    def _assumed(self, statement: str) -> list[Fields] | None:
        tag = sql.assumed_tag(statement)
        if tag == "":
            return [{"empty": True}]
        if tag in ("BEGIN", "START TRANSACTION") and self._status == "I":
            self._begun = statement
        elif tag in ("COMMIT", "ROLLBACK") and self._status == "T" and self._begun:
            self._begun = ""
        elif tag in ("COMMIT", "ROLLBACK") and self._status == "E" and self._was_refused:
            tag = "ROLLBACK"
        elif not (tag and tag.startswith("DEALLOCATE") and self._status != "E"):
            return None
        return [{"done": tag}]

    def _learn(self, operation: Request, line: Fields) -> None:
        """The status is worked out from the lines. The recorder adds a line only where that goes wrong."""
        portal = operation.portal
        if "columns" in line:
            self._columns = portal.columns = line["columns"]
            if operation.kind == "describe":
                portal.statement.columns = line["columns"]
        elif "types" in line:
            portal.statement.types = tuple(line["types"])
        elif "error" in line:
            self._has_failed, self._status = True, self._status.replace("T", "E")
        elif line.get("done") in ("BEGIN", "START TRANSACTION"):
            self._status = "T"
        elif line.get("done") in ("COMMIT", "ROLLBACK"):
            self._status, self._rolls_back = "I", line["done"] == "ROLLBACK"
        elif "status" in line:
            self._status = line["status"]
        elif "copy_in" in line:
            self._copying = operation
        elif "copy_out" in line:
            self._copies_binary = bool(line["copy_out"][0])

    def _start_of_answer(self, operation: Request, line: Fields | None) -> bytes:
        """What the player must send before this line, or before the end, and is not in the recording."""
        start = b""
        if self._owes_receipts:
            self._owes_receipts = False
            start = b"".join(map(backend.message, operation.receipts))
            start += _LOGGED_IN * (operation.kind == "login" and not (line and "error" in line))
        if self._owes_columns and not (line and line.keys() & {"types", "notice"}):
            self._owes_columns = False
            is_told = self._is_skipped or (line and line.keys() & {"columns", "error"})
            start += backend.message(b"n") * (operation.wants_columns and not is_told)
        return start

    def _read(self, operation: Request | None) -> Piece | None:
        if operation and self._is_skipped and not operation.is_synced:
            return Piece(b"", is_last=True)
        if operation and self._owes_columns and operation.kind == "execute" and not operation.wants_columns:
            self._owes_columns = False
            if (columns := _known_columns(operation)) and not self._is_skipped:
                return Piece(b"", {"columns": columns})
        if not (raw := self._server.take()):
            return None
        kind, body = raw[:1], raw[5:]
        if operation is None or kind == b"A":
            return Piece(raw, backend.read(kind, body), is_push=True)
        if kind in (b"D", b"d"):
            return self._read_rows(operation, kind, raw)
        if kind == b"R":
            # Channel binding cannot work through a proxy. The proof itself passes, and is never kept.
            offered = body.replace(b"SCRAM-SHA-256-PLUS\0", b"") if body.startswith(_SASL) else body
            return Piece(backend.message(kind, offered))
        if kind == b"Z":
            return Piece(raw, None if text(body) == self._status else {"status": text(body)}, is_last=True)
        self._replies -= kind in _REPLIES
        is_over = kind == b"E" or not self._replies
        is_last = kind == b"G" or (is_over and not operation.is_synced)
        is_last |= kind == b"E" and operation.kind == "login"
        return Piece(raw, None if kind in (*_REPLIES[:4], b"v") else backend.read(kind, body), is_last)

    def _read_rows(self, operation: Request, kind: bytes, first: bytes) -> Piece:
        """All that have come, as one line."""
        raws = [first]
        while self._server.next_kind == kind and (raw := self._server.take()):
            raws.append(raw)
        if kind == b"D":
            return Piece(
                b"".join(raws), {"rows": backend.read_rows([one[5:] for one in raws], self._columns)}
            )
        rows = Rows(operation.portal.statement.sql)
        copied = [rows.read(one[5:], self._copies_binary) for one in raws]
        return Piece(b"".join(raws), {"copied": copied})


def wants_channel_binding(raw: bytes) -> bool:
    """Whether a client's first SCRAM message says that it could bind. A server that can then refuses."""
    return raw.startswith(b"p") and raw[5:19] == b"SCRAM-SHA-256\0" and raw[23:25] == b"y,"


def _request(operation: Request, statement: str) -> Fields:
    """With no parameters and no binary results, a simple query and an extended one are the same."""
    portal, read = operation.portal, sql.read(statement)
    request: Fields = {"sql": read.sql, "strings": read.strings, "types": portal.statement.given_types}
    if operation.kind in ("execute", "portal"):
        types, count = portal.statement.types, len(portal.parameters)
        formats = [is_binary(portal.formats, place) for place in range(count)]
        parameters = request["parameters"] = []
        for place, one in enumerate(portal.parameters):
            name, type_id = f"${place + 1}", types[place] if place < len(types) else 0
            parameters.append({read.columns.get(name, name): values.decode(one, type_id, formats[place])})
        request["binary"] = [place + 1 for place in range(count) if formats[place]]
        request["binary_results"] = portal.result_formats * any(portal.result_formats)
        request["limit"] = operation.limit
    elif operation.kind == "copy":
        request["data"] = Rows(statement).read_all(operation.data)
    return {name: value for name, value in request.items() if value or name == "sql"}


def _known_columns(operation: Request) -> list[Fields] | None:
    """A client that has been told the columns once does not ask again."""
    portal = operation.portal
    described = enumerate(portal.statement.columns or ())
    return portal.columns or [
        {**one, "binary": is_binary(portal.result_formats, at)} for at, one in described
    ]
