"""The cassettes of langchain's tests: vcrpy's requests and responses, as two lists of one length."""

from collections.abc import Iterator

from ..._errors import FormatError
from . import vcrpy
from .cassettes import entries
from .exchanges import Entry
from .source import Source


def read(source: Source) -> Iterator[Entry] | None:
    requests, responses = source.document.get("requests"), source.document.get("responses")
    if not (isinstance(requests, list) and isinstance(responses, list)):
        return None
    if len(requests) != len(responses):
        raise FormatError(f"its requests and responses do not pair up: {len(requests)} and {len(responses)}")
    items = [{"request": one, "response": other} for one, other in zip(requests, responses, strict=True)]
    return entries(items, vcrpy.Interaction, vcrpy.exchange)
