"""Embeddings, from OpenAI and those like it, Gemini, Vertex, Cohere and Bedrock."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from .._patterns import lazily
from . import openai_chat as chat
from .pinning import is_pinned
from .provider import Live, Provider
from .reading import Part, PartKind, Reading, Traffic, Turn, Usage, latest, parameters, part, provider
from .safety import unknown_fields

#: Vertex runs every kind of model by `:predict`, so there the model's name must say what it is.
_PATHS = (
    r"(?:/embeddings|/embed|:embedContent|:batchEmbedContents"
    r"|/models/[^/]*embedding[^/]*:predict|/model/[^/]+/invoke)"
)
_MODEL_IN_PATH = rf"(?<=/model/)[^/]+(?=/invoke$)|(?<=/models/)[^/]+(?=:\w+$)|{chat.DEPLOYMENT}"
#: The path of a Bedrock call may hold a bare ARN, slashes and all.
_BEDROCK = lazily(r"/model/(.+)/invoke$")
_GOOGLE = lazily(r"/([^/]+):\w+$")
#: Bedrock runs every kind of model by `/invoke`. Only an embedding's request has one of these.
_BEDROCK_SIGNS = ("normalize", "dimensions", "embeddingTypes", "embeddingConfig", "input_type")
#: Where each API puts what is to be embedded.
_INPUTS = ("input", "inputs", "texts", "inputText", "content", "requests", "instances")
_MEDIA: dict[str, PartKind] = {
    "image": "image",
    "images": "image",
    "inputImage": "image",
    "audio": "audio",
    "video": "video",
}
#: Vectors of different weights cannot be compared, so these names are versions although they hold no date.
_PINNED = lazily(r"text-embedding-3-(small|large)$|embed-[\w-]*v\d+(\.\d+)?$")
_SAFE_FIELDS = """
    model dimensions encoding_format user input_type embedding_types output_dimension output_dtype max_tokens
    truncate truncation truncate_prompt_tokens add_special_tokens priority task late_chunking normalized
    embedding_type provider metadata normalize embeddingTypes embeddingConfig parameters labels title
    taskType task_type outputDimensionality output_dimensionality autoTruncate auto_truncate
    embedContentConfig embed_content_config
    schemaVersion singleEmbeddingParams
"""


def read(traffic: Traffic) -> Reading | None:
    request, events = traffic.request, traffic.events
    if bedrock := _BEDROCK.search(traffic.path):
        has_vectors = latest(events, "embedding") or latest(events, "embeddings")
        if not ("embed" in bedrock[1] or has_vectors or request.keys() & _BEDROCK_SIGNS):
            return None
    elif not re.search(f"{_PATHS}$", traffic.path):
        return None
    named = bedrock or _GOOGLE.search(traffic.path)
    model = unquote(named[1]) if named else chat.model_of(traffic)
    turns = [turn for name in _INPUTS for turn in turns_of(request.get(name))]
    if media := tuple(
        part(kind, request[name], type=name) for name, kind in _MEDIA.items() if request.get(name)
    ):
        turns.append(Turn("user", parts=media))
    tokens = _tokens(events)
    return Reading(
        provider=provider(traffic.host, "openai"),
        operation="embeddings",
        model=model,
        snapshot=latest(events, "model") or "",
        pinned=is_pinned(model, traffic.host) or bool(_PINNED.search(model)),
        params=parameters(request, ("model", *_INPUTS, *_MEDIA)),
        turns=tuple(turns),
        error=next(filter(None, map(chat.error_of, events)), ""),
        usage=Usage(tokens, 0) if tokens else None,
    )


def turns_of(given: Any) -> list[Turn]:
    """One for each thing to be embedded. A list of numbers is one thing: a text's tokens."""
    is_many = isinstance(given, list) and not all(isinstance(one, int) for one in given)
    return [_turn(one) for one in (given if is_many else [given]) if one]


def _turn(given: Any) -> Turn:
    if isinstance(given, str):
        return Turn("user", given)
    if isinstance(given, list):
        return Turn("user", parts=(part("opaque", given, type="tokens"),))
    text, parts = "", list[Part]()
    for name, value in sorted(parameters(given, ("model", "role", "type")).items()):
        if name in ("text", "content", "parts"):
            for inner in turns_of(value):
                text, parts = text + inner.text, [*parts, *inner.parts]
        else:
            parts.append(part(_kind(name, value), value, type=name))
    return Turn("user", text, parts=tuple(parts))


def _kind(name: str, value: Any) -> PartKind:
    """By the media type where there is one, and otherwise by the field's name."""
    media_type = (value.get("mimeType") or value.get("mime_type")) if isinstance(value, dict) else None
    if media_type:
        return _MEDIA.get(media_type.partition("/")[0], "document")
    return _MEDIA.get(name.removesuffix("_url"), "opaque")


def _tokens(events: list[Any]) -> int:
    usage: Mapping[str, Any] = latest(events, "usage") or {}
    predictions = latest(events, "predictions") or ()
    statistics = [(one.get("embeddings") or {}).get("statistics") or {} for one in predictions]
    return int(
        usage.get("prompt_tokens")
        or usage.get("total_tokens")
        or latest(events, "inputTextTokenCount")
        or (latest(events, "usageMetadata") or {}).get("promptTokenCount")
        or ((latest(events, "meta") or {}).get("billed_units") or {}).get("input_tokens")
        or sum(one.get("token_count") or 0 for one in statistics)
    )


def hazards(traffic: Traffic) -> Iterator[str]:
    """An embedding model calls no tools, so whatever it is given to embed is safe."""
    return unknown_fields(traffic.request, (*_SAFE_FIELDS.split(), *_INPUTS, *_MEDIA))


PROVIDER = Provider(read=read, live=Live(paths=_PATHS, hazards=hazards, model_in_path=_MODEL_IN_PATH))
