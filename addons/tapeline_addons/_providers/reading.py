"""What every provider's reader is given, and what it returns."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec


class Traffic(msgspec.Struct, frozen=True):
    host: str
    path: str
    #: The request's JSON.
    request: Any
    #: The response's JSON: one document, or one for each event of a stream.
    events: list[Any]


class ToolCall(msgspec.Struct, frozen=True):
    name: str
    arguments: Any
    id: str = ""


class Turn(msgspec.Struct, frozen=True):
    #: `user`, `assistant` or `tool`.
    role: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    #: For a tool's answer: the id of the call, or its name where the API has no ids.
    answers: str = ""


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int
    output_tokens: int


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    type: Literal["model_call", "tool_call", "http"] = "model_call"
    provider: str = ""
    #: As OpenTelemetry names it.
    operation: str = "chat"
    model: str = ""
    snapshot: str = ""
    params: dict[str, Any] = {}
    system: str = ""
    tools: tuple[str, ...] = ()
    turns: tuple[Turn, ...] = ()
    #: What came back. For a tool, `calls` is the call that was made.
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    response_id: str = ""
    previous_id: str = ""
    #: For a marked message: its sender and its receiver.
    route: tuple[str, str] | None = None

    def checked(self) -> "Reading":
        """Raises ValueError if traffic of an odd shape put a value of the wrong type here."""
        fields = msgspec.to_builtins(self)
        try:
            msgspec.json.encode(fields)
        except UnicodeEncodeError:  # JavaScript cuts text between the halves of an emoji
            halves = json.dumps(fields, ensure_ascii=False).encode("utf-16", "surrogatepass")
            fields = json.loads(halves.decode("utf-16", "replace"))
        try:
            return msgspec.convert(fields, Reading)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None


_SAMPLING = (
    "temperature top_p topP top_k topK seed stop stop_sequences stopSequences max_tokens maxTokens "
    "maxOutputTokens max_output_tokens max_completion_tokens frequency_penalty presence_penalty n "
    "reasoning reasoning_effort thinking thinkingConfig tool_choice dimensions"
)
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


def sampling(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: fields[name] for name in _SAMPLING.split() if fields and fields.get(name) is not None}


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


def latest(events: Iterable[Any], name: str) -> Any:
    return next((event[name] for event in reversed(list(events)) if event.get(name)), None)


def usage_of(fields: Mapping[str, Any] | None, inputs: str, outputs: str) -> Usage | None:
    return Usage(fields.get(inputs) or 0, fields.get(outputs) or 0) if fields else None
