"""Bedrock's Converse, and Invoke for the models that do not speak Anthropic's API."""

from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

from msgspec.structs import replace

from .._patterns import lazily
from . import anthropic, openai_chat
from .anthropic import error_in
from .pinning import is_pinned
from .provider import Live, Provider, Service
from .reading import (
    Part,
    PartKind,
    Reading,
    ToolCall,
    Traffic,
    Turn,
    Usage,
    arguments_of,
    failures,
    latest,
    parameters,
    part,
    placed,
    text_of,
    unread,
)
from .safety import unknown_fields, unknown_tool_fields

#: One piece of a message. It has a single field, whose name says what it is.
type Block = dict[str, Any]

_PATH = lazily(r"/model/(.+)/(converse|invoke)(-stream|-with-response-stream)?$")
#: Titan, Llama, Mistral and Cohere each have names of their own for the same things.
_PROMPTS = ("prompt", "inputText", "message")
_COMPLETIONS = ("outputText", "generation", "completion", "text")
_REASONS = ("stopReason", "stop_reason", "completionReason", "finish_reason")
_CONFIGS = ("inferenceConfig", "textGenerationConfig", "toolConfig")
_KINDS: dict[str, PartKind] = {
    "image": "image",
    "audio": "audio",
    "video": "video",
    "document": "document",
    "searchResult": "document",
    "reasoningContent": "thinking",
}
_STOPS: dict[str, Literal["", "refusal", "cut_off"]] = {
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
    "error_toxic": "refusal",
    "refusal": "refusal",
    "max_tokens": "cut_off",
    "length": "cut_off",
    "model_context_window_exceeded": "cut_off",
}
_VERSIONED = lazily(r"-v\d+(:\w+)*$|-\d+:\d+$")

_SAFE_FIELDS = """
    additionalModelRequestFields additionalModelResponseFieldPaths guardrailConfig inferenceConfig messages
    modelId outputConfig performanceConfig projectIdentifier requestMetadata serviceTier system toolConfig
"""
#: Fields of the models' own APIs, which Invoke takes as they are and Converse passes on.
_SAFE_MODEL_FIELDS = """
    amazon-bedrock-guardrailConfig chat_history documents frequency_penalty images inferenceConfig inputText
    k logit_bias max_gen_len max_tokens max_tokens_to_sample message num_generations p preamble
    presence_penalty prompt reasoningConfig reasoning_config reasoning_effort return_likelihoods
    schemaVersion seed stop stop_sequences stream temperature textGenerationConfig topK top_k top_p truncate
    anthropic_version imageGenerationConfig taskType textToImageParams aspect_ratio negative_prompt
    output_format force_single_step prompt_truncation raw_prompting return_prompt search_queries_only
    tool_results
"""
_SAFE_BLOCKS = """
    text json image audio video document searchResult reasoningContent citationsContent guardContent
    cachePoint toolUse toolResult toolAddition toolRemoval
"""


def read(traffic: Traffic) -> Reading | None:
    request, events = traffic.request, traffic.events
    if not (path := _PATH.search(traffic.path)):
        return None
    model = unquote(path[1])
    pinned = bool(_VERSIONED.search(model)) or is_pinned(model, traffic.host)
    if _speaks_openai(traffic) and (chat := openai_chat.read(_as_chat(traffic))):
        return replace(
            chat, provider="aws.bedrock", model=model, pinned=pinned, error=chat.error or error_in(events)
        )
    prompt = next((name for name in _PROMPTS if request.get(name)), None)
    params = parameters(request, ("messages", "system", prompt or "", *_CONFIGS))
    for name in _CONFIGS:
        params |= parameters(request.get(name) or {}, ("tools",))
    system = _blocks(request.get("system"))
    system_parts = _parts(system)
    tools = tuple(tool for tool in _tools(request) if "cachePoint" not in tool)
    answer = _answer(events)
    outcomes = list(map(_outcome, events))
    reason = next(filter(None, (latest(outcomes, name) for name in _REASONS)), "").lower()
    malformed = [part("opaque", reason, reason, type="stopReason")] if reason.startswith("malformed") else []
    failed = failures(_result(block["toolResult"]) for block in answer if "toolResult" in block)
    is_cut = not reason and any("messageStart" in event for event in events)
    return Reading(
        provider="aws.bedrock",
        operation="text_completion" if prompt else "chat",
        model=model,
        pinned=pinned,
        params=params,
        system=_text(system),
        tools=tuple(spec.get("name", kind) for tool in tools for kind, spec in tool.items()),
        tool_definitions=tools,
        turns=(
            *([Turn("system", parts=system_parts)] if system_parts else []),
            *(turn for one in request.get("messages", ()) for turn in _turns(one)),
            *([Turn("user", request[prompt])] if prompt else []),
        ),
        text=_text(answer),
        calls=_calls(answer),
        parts=(*_parts(answer), *malformed, *failed),
        stop="cut_off" if is_cut else _STOPS.get(reason, ""),
        error=error_in(events),
        usage=_usage(events),
    )


def _speaks_openai(traffic: Traffic) -> bool:
    """Invoke's messages are in OpenAI's form or, for Nova, in Converse's, whose blocks have no `type`."""
    contents = [message.get("content") for message in traffic.request.get("messages") or ()]
    return "/invoke" in traffic.path and any(
        not isinstance(content, list) or any("type" in block for block in content) for content in contents
    )


def _as_chat(traffic: Traffic) -> Traffic:
    return replace(traffic, path="/v1/chat/completions")


def _tools(request: dict[str, Any]) -> list[Block]:
    return list((request.get("toolConfig") or {}).get("tools") or ())


def _answer(events: list[Any]) -> list[Block]:
    """Its blocks, as Converse would have sent them without streaming."""
    if output := latest(events, "output"):
        return list(output["message"]["content"]) if "message" in output else [output]
    blocks: dict[int, Block] = {}
    for event in events:
        if piece := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            index = piece.get("contentBlockIndex", 0)
            blocks[index] = _merged(
                blocks.get(index), _as_block(piece.get("start") or piece.get("delta") or {})
            )
    for block in blocks.values():
        if use := block.get("toolUse"):
            use["input"] = arguments_of(use.get("input"))
    return list(blocks.values()) or _completion(events)


def _as_block(delta: dict[str, Any]) -> Block:
    """Most pieces of a stream have the form of the block that they add to. These do not."""
    if isinstance(delta.get("toolResult"), list):
        return {"toolResult": {"content": delta["toolResult"]}}
    if "citation" in delta:
        return {"citationsContent": {"citations": [delta["citation"]]}}
    if "reasoningContent" in delta and "redactedContent" not in delta["reasoningContent"]:
        return {"reasoningContent": {"reasoningText": delta["reasoningContent"]}}
    return delta


def _merged(earlier: Any, later: Any) -> Any:
    if isinstance(later, dict):
        earlier = earlier or {}
        return earlier | {name: _merged(earlier.get(name), value) for name, value in later.items()}
    return earlier + later if earlier and isinstance(later, str | list) else later


def _outcome(event: dict[str, Any]) -> Any:
    """The object in an event that holds the text, or the reason for stopping."""
    listed = event.get("results") or event.get("outputs") or event.get("generations")
    return listed[0] if listed else event.get("messageStop") or event


def _completion(events: list[Any]) -> list[Block]:
    """The answer of a model that has an API of its own."""
    outcomes = list(map(_outcome, events))
    calls = latest(outcomes, "tool_calls") or ()
    return [
        *({"text": one[name]} for one in outcomes for name in _COMPLETIONS if one.get(name)),
        *({"image": {"source": {"bytes": image}}} for image in latest(events, "images") or ()),
        *({"toolUse": {"name": call["name"], "input": call.get("parameters")}} for call in calls),
    ]


def _usage(events: list[Any]) -> Usage | None:
    counts = (
        latest(events, "usage")
        or (latest(events, "metadata") or {}).get("usage")
        or latest(events, "amazon-bedrock-invocationMetrics")
        or {name: value for event in events for name, value in (event | _outcome(event)).items() if value}
    )
    fresh, output, cached, written = (
        next((counts[name] for name in names if counts.get(name)), 0)
        for names in (
            ("inputTokens", "inputTokenCount", "inputTextTokenCount", "prompt_token_count"),
            ("outputTokens", "outputTokenCount", "tokenCount", "generation_token_count"),
            ("cacheReadInputTokens", "cacheReadInputTokenCount"),
            ("cacheWriteInputTokens", "cacheWriteInputTokenCount"),
        )
    )
    total = fresh + cached + written
    return Usage(total, output, cached, written) if total or output else None


def _turns(message: dict[str, Any]) -> list[Turn]:
    blocks = _blocks(message["content"])
    results = [_result(block["toolResult"]) for block in blocks if "toolResult" in block]
    rest = [block for block in blocks if block.keys().isdisjoint(("toolResult", "cachePoint"))]
    said = [Turn(message["role"], _text(rest), _calls(rest), parts=_parts(rest))] if rest else []
    # The result of a provider's tool is in the same message as its call.
    return said + results if message["role"] == "assistant" else results + said


def _result(result: dict[str, Any]) -> Turn:
    content, failed = _blocks(result.get("content")), result.get("status") == "error"
    parts = _parts(content) + unread(result, "toolUseId type content status")
    return Turn("tool", _text(content), answers=result["toolUseId"], parts=parts, failed=failed)


def _blocks(content: Any) -> list[Block]:
    return [{"text": content}] if isinstance(content, str) else list(content or ())


def _text(blocks: list[Block]) -> str:
    """Text that is cited, or marked for a guardrail to check, is one level down."""
    return "".join(
        text_of([block, block.get("citationsContent", {}).get("content"), block.get("guardContent")])
        for block in blocks
    )


def _calls(blocks: list[Block]) -> tuple[ToolCall, ...]:
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    return tuple(ToolCall(use["name"], use["input"], use.get("toolUseId", "")) for use in uses)


def _parts(blocks: list[Block]) -> tuple[Part, ...]:
    return placed(blocks, _text, _parts_of)


def _parts_of(block: Block) -> Iterator[Part]:
    yield from unread(block.get("toolUse") or {}, "toolUseId type name input")
    # A cache point moves from call to call, and the model does not see it.
    for name, value in parameters(block, ("text", "json", "toolUse", "cachePoint")).items():
        yield part(_KINDS.get(name, "opaque"), value, _label(value), type=name)


def _label(value: Any) -> str:
    fields = value if isinstance(value, dict) else {}
    return text_of(
        fields.get("reasoningText") or fields.get("name") or fields.get("title") or fields.get("format")
    )


def hazards(traffic: Traffic) -> Iterator[str]:
    request = traffic.request
    if ":prompt/" in unquote(traffic.path) or isinstance(request.get("prompt"), dict):
        yield "a stored prompt"
    if _speaks_openai(traffic):
        yield from openai_chat.hazards(_as_chat(traffic))
        return
    yield from unknown_fields(request, f"{_SAFE_FIELDS} {_SAFE_MODEL_FIELDS} tools")
    # Only Cohere's API has `tools` here, and the program runs them all.
    for tool in request.get("tools") or ():
        names = unknown_fields(tool, "name description parameter_definitions")
        yield from (f"a tool with {name}" for name in names)
    # Claude's own tools and MCP servers can be declared among the fields that Converse passes on.
    passed_on = parameters(request.get("additionalModelRequestFields") or {}, _SAFE_MODEL_FIELDS.split())
    yield from anthropic.hazards(replace(traffic, request=passed_on))
    config = request.get("toolConfig") or {}
    yield from unknown_fields(config, "tools toolChoice")
    yield from unknown_fields(config.get("toolChoice") or {}, "auto any tool")
    for tool in _tools(request):
        yield from unknown_tool_fields(tool.get("toolSpec") or {}, "inputSchema")
        for kind, spec in parameters(tool, ("toolSpec", "cachePoint")).items():
            yield f"its own tool `{spec['name'] if kind == 'systemTool' else kind}`"
    blocks = _blocks(request.get("system"))
    for message in request.get("messages") or ():
        yield from unknown_fields(message, "role content")
        blocks += _blocks(message["content"])
    for block in _with_inner(blocks):
        yield from (f"a block of type {kind}" for kind in unknown_fields(block, _SAFE_BLOCKS))
        # An addition may only point to a tool of `toolConfig`, which is checked above.
        if added := block.get("toolAddition"):
            yield from (f"an added tool's {name}" for name in unknown_fields(added["tool"], "type name"))


def _with_inner(blocks: list[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        source = (block.get("document") or {}).get("source")
        for holder in filter(None, [block.get("toolResult"), block.get("searchResult"), source]):
            yield from _with_inner(_blocks(holder.get("content")))


PROVIDER = Provider(
    read=read,
    is_result=lambda node: "toolResult" in node,
    live=Live(
        paths=r"/model/[^/]+/(?:converse(?:-stream)?|invoke(?:-with-response-stream)?)",
        hazards=hazards,
        model_in_path=r"(?<=/model/)[^/]+(?=/[\w-]+$)",
    ),
    service=Service(
        recorded_paths="/converse(?:-stream)?",
        base="https://bedrock-runtime.{region}.amazonaws.com",
        base_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        path="/model/{model}/converse",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    ),
    counting_paths="/count-tokens",
)
