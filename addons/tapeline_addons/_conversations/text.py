"""A step's traffic as plain values and words, however it was framed or escaped."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from tapeline_store._events import Headers, Message, header
from tapeline_store._limits import MAX_DEPTH
from tapeline_store._run import Run, Step

from .._patterns import lazily
from .._protocols import aws_frames, sse
from .._protocols.databases import is_statement
from .._protocols.documents import documents, parse
from .._protocols.endpoints import Target

#: Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = lazily(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
#: A larger body is a file, a longer value without a space is base64, and a longer list of numbers a vector.
MOST_READ, _LONGEST_UNBROKEN, _LONGEST_NUMBERS = 16 * 2**20, 2000, 100
#: The fields of a statement and its answer that describe data, and are none.
_ABOUT_DATA = frozenset({"types", "binary", "binary_results", "columns", "done", "resp", "limit"})


class Leaf(NamedTuple):
    """A string or a number, and the name of its field. In a URL's path that is the segment before it."""

    name: str
    text: str


def words(text: str) -> list[str]:
    """Without case and punctuation, which is how all text is compared here."""
    return _WORD.findall(text.casefold())


def phrase(text: str) -> str:
    return " ".join(words(text))


def searchable(texts: Iterable[str]) -> str:
    """A `phrase` is in one of the texts if it is in this with a space on each side."""
    return f" {' | '.join(map(phrase, texts))} "


def asked(run: Run, step: Step) -> list[Leaf]:
    """What the step's client sent: in the URL, the body and any messages."""
    request, target = step.request, Target.of(step.request.url)
    found = [] if request.opaque else _of_body(run.body(request.body), request.headers)
    if is_statement(request.url):
        return [leaf for leaf in found if leaf.name not in _ABOUT_DATA]
    segments = [unquote(one) for one in target.path.split("/")]
    found += (Leaf(*pair) for pair in pairwise(segments) if pair[1])
    found += map(Leaf._make, parse_qsl(target.query))
    return found + _of_stream(run.body(one.body) for one in step.messages)


def answered(run: Run, step: Step) -> list[Leaf]:
    if not step.head or step.end.opaque or step.size > MOST_READ:
        return []
    if step.is_duplex:
        return _of_stream(data for event, data in run.exchanged(step) if not isinstance(event, Message))
    if is_statement(step.request.url):
        lines = documents(run.body(step.end.body))
        return [leaf for line in lines for name in line.keys() - _ABOUT_DATA for leaf in leaves(line[name])]
    return _of_body(run.body(step.end.body), step.head.headers)


def all_text(run: Run, step: Step) -> str:
    """All that `--grep` looks in, as `searchable` gives it."""
    found = [*asked(run, step), *answered(run, step)]
    headers = (*step.request.headers, *(step.head.headers if step.head else ()))
    texts = (leaf.text for leaf in (*found, *map(Leaf._make, headers)))
    return searchable(dict.fromkeys([step.request.url, *texts, *(leaf.name for leaf in found)]))


def has_phrase(run: Run, step: Step, wanted: str) -> bool:
    return searchable([wanted]) in all_text(run, step)


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[Leaf]:
    """Of parsed JSON, and of the JSON in its strings."""
    if depth > MAX_DEPTH or value is None or isinstance(value, bool):
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, key, depth + 1)
    elif isinstance(value, list):
        is_vector = len(value) > _LONGEST_NUMBERS and isinstance(value[0], float)
        for inner in () if is_vector else value:
            yield from leaves(inner, name, depth + 1)
    elif not isinstance(value, str):
        yield Leaf(name, str(value))
    elif value.startswith(("{", "[")) and (inner := parse(value.encode(errors="replace"))) is not None:
        yield from leaves(inner, name, depth + 1)
    elif value and (len(value) < _LONGEST_UNBROKEN or " " in value or not value.isascii()):
        yield Leaf(name, value)


def _of_body(body: bytes, headers: Headers) -> list[Leaf]:
    if len(body) > MOST_READ:
        return []
    if (whole := parse(body)) is not None:
        return list(leaves(whole))
    if aws_frames.begins(body):
        return _joined(documents(body))
    if b"\0" in body:
        return []
    if events := sse.payloads(body):
        return _of_stream(events)
    if "x-www-form-urlencoded" in header(headers, "content-type"):
        return list(map(Leaf._make, parse_qsl(body.decode(errors="replace"))))
    return _joined(lines) if (lines := documents(body)) else list(leaves(body.decode(errors="replace")))


def _of_stream(events: Iterable[bytes]) -> list[Leaf]:
    parsed = ((parse(data), data) for data in events if b"\0" not in data and data != b"[DONE]")
    return _joined(
        one if isinstance(one, dict | list | str) else data.decode(errors="replace") for one, data in parsed
    )


def _joined(events: Iterable[Any]) -> list[Leaf]:
    """A text that came a few characters at a time is given whole, and after it each of its pieces."""
    pieces: dict[str, list[str]] = {}
    for event in events:
        for name, text in leaves(event):
            pieces.setdefault(name, []).append(text)
    whole = [Leaf(name, "".join(texts)) for name, texts in pieces.items() if len(set(texts)) > 1]
    return whole + [Leaf(name, text) for name, texts in pieces.items() for text in dict.fromkeys(texts)]
