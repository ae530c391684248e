"""Puts what never crosses a socket on Tapeline's timeline: a local tool, the clock, a message on a bus.

This file needs only the standard library of Python 3.9 or later. Import it, or copy it into your project.
Outside Tapeline it does nothing.

    @step
    def send_invoice(customer, amount): ...

    message("schema", "reviewer", text)
    inbox.put(text)
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import contextvars
import datetime
import decimal
import functools
import inspect
import json
import os
import re
import socket
import sys
import uuid
from collections.abc import Callable
from typing import Any, TypeVar, cast
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

__all__ = ["RecordedError", "StepRefused", "message", "message_async", "step"]

_F = TypeVar("_F", bound=Callable[..., Any])
_inside_step = contextvars.ContextVar("tapeline_inside_step", default=False)
_BUILT_IN_FIELDS = ("errno", "strerror", "filename", "filename2")

#: What JSON lacks: each type, how it is written, and how it is read.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "$tuple": (tuple, lambda value: _pack(list(value)), tuple),
    "$set": (set, lambda value: _pack(sorted(value, key=repr)), set),
    "$bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "$datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "$date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$decimal": (decimal.Decimal, str, decimal.Decimal),
    "$uuid": (uuid.UUID, str, uuid.UUID),
    "$dict": (dict, lambda value: _pack([list(item) for item in value.items()]), dict),
}


class StepRefused(Exception):
    """The step is not in the recording, or cannot be recorded. The function was not run."""


class RecordedError(Exception):
    """Raised in replay for a recorded exception that cannot be made again, with the same text."""


def step(
    function: _F | None = None,
    *,
    name: str = "",
    encode: Callable[[Any], Any] = lambda result: result,
    decode: Callable[[Any], Any] = lambda result: result,
) -> _F:
    """Record the function's arguments, and its result or exception. In replay it does not run.

    `encode` and `decode` turn a result of your own type into plain data and back.
    """
    if function is None:
        return cast(_F, functools.partial(step, name=name, encode=encode, decode=decode))
    path, signature = (
        "/tapeline/steps/" + quote(name or function.__qualname__, safe=""),
        inspect.signature(function),
    )

    def arguments(args: Any, kwargs: Any) -> bytes:
        given = signature.bind(*args, **kwargs).arguments
        return _json(
            {key: _pack(value, _describe) for key, value in given.items() if key not in ("self", "cls")}
        )

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not _proxy() or _inside_step.get():
            return function(*args, **kwargs)
        result_path, recorded = _post(path, arguments(args, kwargs))
        if not result_path:
            return decode(_outcome(recorded))
        outcome, inside = b"", _inside_step.set(True)
        try:
            result = function(*args, **kwargs)
            outcome = _result(encode, result)
            return result
        except (Exception, SystemExit) as error:
            outcome = _error(error)
            raise
        finally:
            _inside_step.reset(inside)
            _post(result_path, outcome)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if not _proxy() or _inside_step.get():
            return await function(*args, **kwargs)
        result_path, recorded = await _post_async(path, arguments(args, kwargs))
        if not result_path:
            return decode(_outcome(recorded))
        outcome, inside = b"", _inside_step.set(True)
        try:
            result = await function(*args, **kwargs)
            outcome = _result(encode, result)
            return result
        except (Exception, SystemExit) as error:
            outcome = _error(error)
            raise
        finally:
            _inside_step.reset(inside)
            await _post_async(result_path, outcome)

    return cast(_F, call_async if inspect.iscoroutinefunction(function) else call)


def message(sender: str, receiver: str, body: Any) -> None:
    """Call it just before you deliver the message. In replay it returns when it is this message's turn."""
    if _proxy() and not _inside_step.get():
        _post("/tapeline/messages", _envelope(sender, receiver, body))


async def message_async(sender: str, receiver: str, body: Any) -> None:
    """`message`, for code on an event loop."""
    if _proxy() and not _inside_step.get():
        await _post_async("/tapeline/messages", _envelope(sender, receiver, body))


def _envelope(sender: str, receiver: str, body: Any) -> bytes:
    return _json({"sender": sender, "receiver": receiver, "body": _pack(body, _describe)})


def _pack(value: Any, otherwise: Callable[[Any], Any] | None = None) -> Any:
    # A subclass would come back as its base, so it counts as a type of the program's own.
    if value is None or type(value) in (str, int, float, bool):
        return value
    if type(value) is list:
        return [_pack(item, otherwise) for item in value]
    if type(value) is dict and all(type(key) is str and key not in _TYPES for key in value):
        return {key: _pack(item, otherwise) for key, item in value.items()}
    try:
        for tag, (kind, write, _) in _TYPES.items():
            if type(value) is kind:
                return {tag: write(value)}
        raise TypeError(f"a {type(value).__name__} cannot be recorded: give @step an encode and a decode")
    except TypeError:
        if otherwise is None:
            raise
        return otherwise(value)


def _unpack(fields: dict[str, Any]) -> Any:
    tag = next(iter(fields), "")
    return _TYPES[tag][2](fields[tag]) if tag in _TYPES else fields


def _result(encode: Callable[[Any], Any], result: Any) -> bytes:
    """The function has had its effect, so a result that cannot be kept fails the replay and not this run."""
    try:
        return _json({"result": _pack(encode(result))})
    except Exception as error:
        print(f"tapeline: {error}", file=sys.stderr)
        return _json({"unrecorded": str(error)})


def _describe(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _error(error: BaseException) -> bytes:
    kind = type(error)
    attributes = {
        name: getattr(error, name) for name in _BUILT_IN_FIELDS if getattr(error, name, None) is not None
    }
    details = {"args": list(error.args), "attributes": {**attributes, **vars(error)}, "text": str(error)}
    return _json(
        {"error": {"module": kind.__module__, "type": kind.__qualname__, **_pack(details, _describe)}}
    )


def _outcome(recorded: bytes) -> Any:
    outcome = json.loads(recorded, object_hook=_unpack)
    if "unrecorded" in outcome:
        raise StepRefused(outcome["unrecorded"])
    if "error" in outcome:
        raise _rebuild(outcome["error"])
    return outcome["result"]


def _rebuild(error: dict[str, Any]) -> BaseException:
    """A tape is untrusted: it imports nothing, and no constructor of the program's is run for it."""
    kind: Any = sys.modules.get(error["module"])
    for part in error["type"].split("."):
        kind = getattr(kind, "__dict__", {}).get(part)
    with contextlib.suppress(Exception):
        if issubclass(kind, (Exception, SystemExit)):
            base: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
            rebuilt: BaseException = base.__new__(kind, *error["args"])
            base.__init__(rebuilt, *error["args"])
            for name, value in error["attributes"].items():
                object.__setattr__(rebuilt, name, value)
            if str(rebuilt) == error["text"]:
                return rebuilt
    return RecordedError(error["text"])


def _json(value: Any) -> bytes:
    return json.dumps(value).encode()


def _url() -> SplitResult:
    return urlsplit(os.environ.get("TAPELINE_URL") or _url_above())


def _proxy() -> tuple[str, int] | None:
    url = _url()
    return (url.hostname or "", url.port or 80) if url.netloc else None


@functools.cache
def _url_above() -> str:
    """Where the environment was cleared, a process above has the URL on its command line or in its own."""
    url, pid = b"", os.getppid()
    while not url and pid > 1:
        url = _of_process(pid, "cmdline").partition(b"\0tapeline-url=")[2]
        url = url or (b"\0" + _of_process(pid, "environ")).partition(b"\0TAPELINE_URL=")[2]
        status = _of_process(pid, "stat").rpartition(b") ")[2].split()
        pid = int(status[1]) if status else 0
    return url.partition(b"\0")[0].decode()


def _of_process(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:  # it is another user's, or this is not Linux
        return b""


def _request(path: str, body: bytes) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: tapeline.invalid\r\nContent-Type: application/json\r\n"
    if (url := _url()).username:
        login = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
        head += f"Proxy-Authorization: Basic {login.decode()}\r\n"
    return f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body


def _response(data: bytes) -> tuple[str, bytes]:
    """Where to send the result, if the step is to run; else what was recorded."""
    head, _, body = data.partition(b"\r\n\r\n")
    if head[9:12] == b"202":
        return head.lower().partition(b"\r\nlocation: ")[2].partition(b"\r\n")[0].decode(), b""
    if head[9:12] == b"407":
        raise StepRefused(body.decode().strip())
    if head[9:12] != b"200":
        raise StepRefused(json.loads(body)["message"] if body else "Tapeline closed the connection")
    return "", body


def _post(path: str, body: bytes) -> tuple[str, bytes]:
    with socket.create_connection(_proxy() or ("", 0)) as connection, connection.makefile("rb") as answer:
        connection.sendall(_request(path, body))
        return _response(answer.read())


async def _post_async(path: str, body: bytes) -> tuple[str, bytes]:
    reader, writer = await asyncio.open_connection(*_proxy() or ("", 0))
    try:
        writer.write(_request(path, body))
        return _response(await reader.read())
    finally:
        writer.close()
