"""What every provider's reader is given, and what it returns."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from .._protocols.pictures import pictures

#: `opaque` is whatever a reader does not understand.
type PartKind = Literal["image", "audio", "video", "document", "thinking", "opaque"]


class Traffic(msgspec.Struct, frozen=True):
    """One request and its answer, as JSON."""

    host: str
    path: str
    #: The request's JSON.
    request: Any
    #: The response's JSON: one document, or one for each event of a stream.
    events: list[Any]


class Part(msgspec.Struct, frozen=True):
    """Something in a context or an answer that is neither plain text nor a tool call."""

    kind: PartKind
    #: The provider's own name for it, such as `redacted_thinking`.
    type: str
    #: Of its content, so that a change in it shows. See `part`.
    hash: str
    #: What a person can read of it: the thoughts, or a file's name, address or media type.
    text: str = ""
    #: For media that text follows: how many characters of the text come before it.
    at: int | None = None
    #: For an image that is in the traffic, and not only named there: the hash of its data.
    picture: str = ""

    @property
    def is_status(self) -> bool:
        """Whether it was made by `status`."""
        return self.type == "status" and bool(self.text)

    def __str__(self) -> str:
        if self.is_status:
            return f"[{self.text}]"
        kind = "unread" if self.kind == "opaque" else self.kind
        name = " ".join(dict.fromkeys(filter(None, [kind, self.type, self.hash])))
        return f"[{name}: {self.text}]" if self.text else f"[{name}]"


class ToolCall(msgspec.Struct, frozen=True):
    """A model's call of a tool, whether the program or the provider runs it."""

    name: str
    arguments: Any
    id: str = ""


class Turn(msgspec.Struct, frozen=True):
    """One message of a context."""

    #: `user`, `assistant` or `tool`.
    role: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    #: For a tool's answer: the id of the call, or its name where the API has no ids.
    answers: str = ""
    parts: tuple[Part, ...] = ()
    #: For a tool's answer: it is marked as an error.
    failed: bool = False
    #: The name that the message gives for its author.
    speaker: str = ""


class Usage(msgspec.Struct, frozen=True):
    """Tokens as OpenTelemetry counts them: the first two are totals, and include the others."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    thinking_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(*map(msgspec.structs.astuple, (self, other)), strict=True)))

    def __str__(self) -> str:
        def among(*shares: tuple[int, str]) -> str:
            listed = ", ".join(f"{tokens:,} {what}" for tokens, what in shares if tokens)
            return f" ({listed})" if listed else ""

        cached = among((self.cache_read_tokens, "cached"), (self.cache_write_tokens, "written to the cache"))
        thinking = among((self.thinking_tokens, "thinking"))
        return f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out{thinking}"


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """A model or tool call, in the same terms whatever its provider."""

    type: Literal["model_call", "tool_call", "http"] = "model_call"
    provider: str = ""
    #: As OpenTelemetry names it.
    operation: str = "chat"
    model: str = ""
    snapshot: str = ""
    #: By the provider's own rule, `model` will always mean the same weights.
    pinned: bool = False
    #: Every field of the request that is not read into another field here.
    params: dict[str, Any] = {}
    system: str = ""
    #: The names of the tools on offer, and their whole definitions.
    tools: tuple[str, ...] = ()
    tool_definitions: tuple[Any, ...] = ()
    turns: tuple[Turn, ...] = ()
    #: What came back. For a tool, `calls` is the call that was made.
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    parts: tuple[Part, ...] = ()
    #: The other answers, where several were asked for. Each is also among the `parts`.
    alternatives: tuple[Turn, ...] = ()
    #: The model or a filter declined, or the answer is unfinished, as when the token limit ended it.
    stop: Literal["", "refusal", "cut_off"] = ""
    #: The call failed whatever its status, as with an error inside a stream. It is the provider's message.
    error: str = ""
    usage: Usage | None = None
    response_id: str = ""
    previous_id: str = ""
    #: For a marked message: its sender and its receiver.
    route: tuple[str, str] | None = None

    @property
    def caller(self) -> str:
        """The agent that the request's metadata names, if any."""
        metadata = (
            self.params.get("metadata") or self.params.get("requestMetadata") or self.params.get("labels")
        )
        name = isinstance(metadata, dict) and (metadata.get("agent_name") or metadata.get("agent"))
        return name if isinstance(name, str) else ""

    def checked(self) -> "Reading":
        """Raises ValueError if traffic of an odd shape put a value of the wrong type here."""
        fields = msgspec.to_builtins(self)
        try:
            msgspec.json.encode(fields)
        except UnicodeEncodeError:  # JavaScript cuts text between the halves of an emoji
            halves = json.dumps(fields, ensure_ascii=False).encode("utf-16", "surrogatepass")
            fields = json.loads(halves.decode("utf-16", "replace"))
        return msgspec.convert(fields, Reading)


_PROVIDERS = {
    "openai.azure.com": "azure.ai.openai",
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "generativelanguage.": "gcp.gemini",
    "aiplatform.": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "mistral.ai": "mistral_ai",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "cohere.": "cohere",
    "openrouter.ai": "openrouter",
}


def provider(host: str, api: str) -> str:
    """By the host where that is known, and otherwise by whose API it speaks."""
    return next((name for sign, name in _PROVIDERS.items() if sign in host), api)


def parameters(request: Mapping[str, Any], read: Collection[str]) -> dict[str, Any]:
    """The request's fields, but for those that have been `read` into something else."""
    return {name: value for name, value in request.items() if name not in read and value is not None}


def part(kind: PartKind, block: Any, text: str = "", type: str = "") -> Part:
    """`type` is needed only where the block has no field of that name."""
    digest = hashlib.sha256(json.dumps(block, sort_keys=True).encode()).hexdigest()[:16]
    named = block.get("type") if isinstance(block, dict) else None
    picture = next((one.hash for one in pictures(block)), "") if kind == "image" else ""
    return Part(kind, type or (named if isinstance(named, str) else ""), digest, text, picture=picture)


def status(words: str) -> Part:
    """How or where something went, such as "web_search failed". It counts in a decision."""
    return part("opaque", words, words, type="status")


def failures(results: Iterable[Turn]) -> tuple[Part, ...]:
    """For the results of the provider's own tools that an answer holds."""
    return tuple(status("a tool failed") for result in results if result.failed)


def unread(fields: Mapping[str, Any], read: str) -> tuple[Part, ...]:
    """An opaque part for each field that is set and is not among the words of `read`."""
    rest = sorted(parameters(fields, read.split()).items())
    return tuple(part("opaque", value, type=name) for name, value in rest if value != [])


def placed(
    blocks: Sequence[Any], text: Callable[[list[Any]], str], parts: Callable[[Any], Iterable[Part]]
) -> tuple[Part, ...]:
    """The `parts` of each block, with the media among them marked with their place in the blocks' `text`."""
    lengths = [len(text([block])) for block in blocks]
    found, at, end = [], 0, sum(lengths)
    for block, length in zip(blocks, lengths, strict=True):
        at += length
        for one in parts(block):
            is_inside = at < end and one.kind not in ("thinking", "opaque")
            found.append(msgspec.structs.replace(one, at=at) if is_inside else one)
    return tuple(found)


def text_of(content: Any) -> str:
    """A string, or the text in a list of blocks."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return json.dumps(content["json"]) if "json" in content else text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def arguments_of(text: Any) -> Any:
    """As JSON if they parse. A model may emit some that do not."""
    with suppress(ValueError, TypeError):
        return json.loads(text or "{}")
    return text


def listed(value: Any) -> list[Any]:
    """For a field that a server may take as one value or as a list."""
    return value if isinstance(value, list) else [value] if value else []


def latest(events: Iterable[Any], name: str) -> Any:
    return next((event[name] for event in reversed(list(events)) if event.get(name)), None)
