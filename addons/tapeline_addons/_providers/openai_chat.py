"""OpenAI's chat completions, and the many APIs like it. Other readers borrow the pieces that they share."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal

from .._patterns import lazily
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
    latest,
    listed,
    parameters,
    part,
    placed,
    provider,
    text_of,
)
from .safety import acting_models, chosen_tools, unknown_fields, unknown_tool_fields

SYSTEM_ROLES = ("system", "developer")
#: Azure puts a deployment's name where others have the model's.
DEPLOYMENT = r"(?<=/deployments/)[^/]+"

_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
#: The other content blocks of chat completions, of Responses and of compatible servers.
_BLOCKS: dict[str, PartKind] = {
    "image_url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "audio": "audio",
    "audio_url": "audio",
    "input_audio": "audio",
    "output_audio": "audio",
    "video_url": "video",
    "input_video": "video",
    "input_video_reference": "video",
    "file": "document",
    "input_file": "document",
    "document_url": "document",
    "thinking": "thinking",
    "redacted_thinking": "thinking",
}
#: Where a block says what it is, best first.
_LABELS = ("filename", "url", "file_url", "image_url", "audio_url", "document_url", "file_id", "video_id")
#: They move along as a conversation grows, and the model never sees them.
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
_READ_OF_MESSAGE = ("role", "content", "refusal", "tool_calls", "function_call", "tool_call_id", "index")
#: Servers disagree on where a message's reasoning goes.
_THINKING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks")
_STOPS: dict[str, Literal["refusal", "cut_off"]] = {
    "content_filter": "refusal",
    "length": "cut_off",
    "model_length": "cut_off",
}
_FAILED_FINISHES = ("error", "insufficient_system_resource")


def read(traffic: Traffic) -> Reading | None:
    request, events = traffic.request, traffic.events
    error = next(filter(None, map(error_of, events)), "")
    if not isinstance(request.get("messages"), list) or (events and not (error or latest(events, "choices"))):
        return None
    choices: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for event in events:
        for choice in event.get("choices") or ():
            choices[choice.get("index") or 0].append(choice)
    first = choices.pop(0, [])
    message, finish = _message_of(first), latest(first, "finish_reason") or ""
    answer = turn_of(message)
    # A stream ends by giving its reason, or on some servers only its usage.
    is_cut = any("delta" in event for event in first) and not (finish or events[-1].get("usage"))
    # With `n` above 1, the first choice is taken as the decision.
    others = [_message_of(one) for _, one in sorted(choices.items())]
    system, turns = context_of(map(turn_of, request["messages"]))
    tools = (*(request.get("tools") or ()), *(request.get("functions") or ()))
    model = model_of(traffic)
    return Reading(
        provider=provider(traffic.host, "openai"),
        model=model,
        snapshot=latest(events, "model") or "",
        pinned=is_pinned(model, traffic.host),
        params=parameters(request, ("model", "messages", "tools", "functions")),
        system=system,
        tools=tuple(map(tool_name, tools)),
        tool_definitions=tools,
        turns=turns,
        text=answer.text,
        calls=answer.calls,
        parts=(*answer.parts, *(part("opaque", one, type="choice") for one in others)),
        alternatives=tuple(map(turn_of, others)),
        stop="refusal" if message.get("refusal") else "cut_off" if is_cut else _STOPS.get(finish, ""),
        error=error or next(filter(None, map(error_of, first)), finish if finish in _FAILED_FINISHES else ""),
        usage=_usage(latest(events, "usage") or (latest(events, "x_groq") or {}).get("usage")),
        response_id=latest(events, "id") or "",
    )


def model_of(traffic: Traffic) -> str:
    deployment = re.search(DEPLOYMENT, traffic.path)
    return traffic.request.get("model") or (deployment[0] if deployment else "")


def error_of(event: Mapping[str, Any]) -> str:
    """The message of the error that an event or a response holds, or "" if it holds none."""
    error = event.get("error") or ("error" in (event.get("type"), event.get("object")) and event)
    if isinstance(error, dict):
        return str(error.get("message") or json.dumps(error))
    return str(error or "")


def tool_name(tool: Mapping[str, Any]) -> str:
    named = tool.get("function") or tool.get("custom") or tool
    return named.get("name") or tool.get("type") or next(iter(tool), "")


def context_of(messages: Iterable[Turn]) -> tuple[str, tuple[Turn, ...]]:
    """The system prompt and the turns. What a system message holds beside text stays among the turns."""
    system, turns = [], []
    for message in messages:
        if message.role not in SYSTEM_ROLES:
            turns.append(message)
            continue
        system.append(message.text)
        if message.parts:
            turns.append(Turn("user", parts=message.parts))
    return "\n".join(filter(None, system)), tuple(turns)


def turn_of(message: Mapping[str, Any]) -> Turn:
    text, parts = content_of(message.get("content"))
    role, answers, read = message["role"], message.get("tool_call_id") or "", [*_READ_OF_MESSAGE]
    if role == "function":  # before there were tools, a result named its function
        role, answers, read = "tool", message.get("name") or "", [*read, "name"]
    speaker = message.get("name") if role in ("user", "assistant") else None
    parts += parts_of_fields(message, [*read, "name"] if speaker else read)
    for call in message.get("tool_calls") or ():
        parts += parts_of_fields(call, ("id", "index", "type", "function", "custom"))
    spoken = (message.get("audio") or {}).get("transcript")
    text = text + (message.get("refusal") or "") or spoken or ""
    return Turn(role, text, _calls(message), answers, parts, speaker=speaker or "")


def content_of(content: Any) -> tuple[str, tuple[Part, ...]]:
    """The text of a string or of content blocks, and a part for each block that is not text."""
    blocks = blocks_of(content)
    return _text(blocks), placed(blocks, _text, _parts_of)


def _text(blocks: list[Any]) -> str:
    return "".join(
        (block.get("text") or block.get("refusal") if is_text(block) else block.get("transcript")) or ""
        for block in blocks
        if isinstance(block, dict)
    )


def _parts_of(block: Any) -> tuple[Part, ...]:
    if not isinstance(block, dict):
        return (part("opaque", block),)
    if is_text(block):
        return parts_of_fields(block, ("type", "text", "refusal", "logprobs"))
    kind = _BLOCKS.get(block.get("type") or "", "opaque")
    return (part(kind, parameters(block, _CACHE_MARKS), _label(block)),)


def blocks_of(content: Any) -> list[Any]:
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in listed(content)]


def is_text(block: Mapping[str, Any]) -> bool:
    return block.get("type") in _TEXT_BLOCKS or ("type" not in block and "text" in block)


def parts_of_fields(fields: Mapping[str, Any], read: Collection[str]) -> tuple[Part, ...]:
    """A part for each field that holds something and has not been `read`."""
    parts = []
    for name, value in sorted(parameters(fields, (*read, *_CACHE_MARKS)).items()):
        if value in ("", [], {}):
            continue
        if name in _THINKING_FIELDS:
            parts.append(part("thinking", value, text_of(value), name))
        elif name == "images":
            parts += [part("image", image, type=name) for image in value]
        else:
            parts.append(part("audio" if name == "audio" else "opaque", value, type=name))
    return tuple(parts)


def _label(block: dict[str, Any]) -> str:
    inner = block.get(block.get("type") or "")
    fields = inner if isinstance(inner, dict) else block
    label = next((fields[name] for name in _LABELS if fields.get(name)), "")
    if not isinstance(label, str):
        return ""
    if label.startswith("data:"):
        return re.split("[;,]", label.removeprefix("data:"), maxsplit=1)[0]
    return label or text_of(block.get("thinking"))


def _calls(message: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    older = [{"function": message["function_call"]}] if message.get("function_call") else []
    calls = []
    for call in (*(message.get("tool_calls") or ()), *older):
        function = call.get("function") or call.get("custom") or {}
        arguments = arguments_of(function.get("arguments") or function.get("input"))
        calls.append(
            ToolCall(function.get("name") or call.get("type") or "", arguments, call.get("id") or "")
        )
    return tuple(calls)


def _message_of(choice: list[dict[str, Any]]) -> dict[str, Any]:
    """The message that a choice's events add up to."""
    deltas = [event.get("message") or event.get("delta") or {} for event in choice]
    message: dict[str, Any] = joined([parameters(delta, ("content", "tool_calls")) for delta in deltas]) or {}
    blocks = [block for delta in deltas for block in blocks_of(delta.get("content"))]
    content = []
    for kind, alike in groupby(blocks, lambda block: block.get("type")):
        pieces = list(alike)
        if kind == "thinking":  # Mistral streams its reasoning as blocks
            pieces = [{"type": kind, kind: "".join(text_of(piece.get(kind)) for piece in pieces)}]
        content += [joined(pieces)] if kind == "text" else pieces
    return {**message, "role": "assistant", "content": content, "tool_calls": _joined_calls(deltas)}


def _joined_calls(deltas: list[dict[str, Any]]) -> list[Any]:
    calls: list[list[dict[str, Any]]] = []
    by_index: dict[int, list[dict[str, Any]]] = {}
    for delta in deltas:
        for place, piece in enumerate(delta.get("tool_calls") or ()):
            index = place if piece.get("index") is None else piece["index"]
            # Some servers give every call the same index. Then a name with another id begins a call.
            is_named = (piece.get("function") or {}).get("name") and piece.get("id")
            pieces = by_index.get(index)
            if (
                not pieces
                or len(deltas) == 1
                or (is_named and pieces[0].get("id") not in (None, piece["id"]))
            ):
                pieces = by_index[index] = []
                calls.append(pieces)
            pieces.append(piece)
    return list(map(joined, calls))


def joined(pieces: list[Any]) -> Any:
    """What a stream's pieces of one value add up to. Names, ids and types come whole, and may be repeated."""
    given = [piece for piece in pieces if piece not in (None, "")]
    if not given:
        return None
    if all(isinstance(piece, str) for piece in given):
        return "".join(given)
    if all(isinstance(piece, list) for piece in given):
        return [item for piece in given for item in piece]
    if not all(isinstance(piece, dict) for piece in given):
        return given[-1]
    fields = defaultdict(list)
    for piece in given:
        for name, value in piece.items():
            fields[name].append(value)
    return {
        name: next(filter(None, values), None) if name in ("id", "name", "role", "type") else joined(values)
        for name, values in fields.items()
    }


def _usage(usage: Mapping[str, Any] | None) -> Usage | None:
    if not usage:
        return None
    inputs, outputs = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cache = usage.get("prompt_tokens_details") or {}
    thinking = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    # xAI counts thinking apart from the completion, and Gemini shows it only in the total.
    unlisted = (usage.get("total_tokens") or 0) - inputs - outputs
    if unlisted > 0 and thinking in (0, unlisted):
        outputs, thinking = outputs + unlisted, unlisted
    cached = cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    return Usage(inputs, outputs, cached, cache.get("cache_write_tokens") or 0, thinking)


#: Request fields that only steer or label inference, in this API and in Responses. They are OpenAI's, and
#: then those of vLLM, llama.cpp, Groq, Mistral, DeepSeek, Qwen and OpenRouter.
SAFE_FIELDS = """
    model tools tool_choice parallel_tool_calls stream stream_options temperature top_p top_logprobs metadata
    moderation prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier service_tier
    store user frequency_penalty presence_penalty logit_bias logprobs max_tokens n seed stop reasoning
    reasoning_effort response_format verbosity

    top_k top_a min_p typical_p repetition_penalty repeat_penalty repeat_last_n length_penalty min_tokens
    best_of use_beam_search early_stopping stop_token_ids include_stop_str_in_output ignore_eos bad_words
    allowed_token_ids skip_special_tokens spaces_between_special_tokens add_special_tokens echo priority
    truncate_prompt_tokens prompt_logprobs add_generation_prompt continue_final_message chat_template_kwargs
    guided_json guided_regex guided_choice guided_grammar guided_decoding_backend guided_whitespace_pattern
    structured_outputs mm_processor_kwargs request_id cache_salt return_token_ids return_tokens_as_token_ids
    grammar json_schema cache_prompt n_predict mirostat mirostat_tau mirostat_eta keep_alive options think
    reasoning_format include_reasoning disable_tool_validation random_seed safe_prompt prompt_mode thinking
    enable_thinking thinking_budget models provider route transforms usage session_id cache_control
"""
_SAFE_FIELDS = (
    f"{SAFE_FIELDS} messages audio modalities functions function_call max_completion_tokens prediction"
)
_SAFE_OF_MESSAGE = (
    *_READ_OF_MESSAGE,
    *_THINKING_FIELDS,
    *_CACHE_MARKS,
    *("name", "id", "audio", "images", "annotations", "parsed", "prefix", "partial", "tool_name"),
    *("extra_content", "provider_specific_fields"),
)
#: Gateways pass Anthropic's dated tools through. These are the ones that the program runs.
_OWN_TOOL = lazily(r"function|custom|(bash|text_editor|computer|memory)_\d{8}")


def hazards(traffic: Traffic) -> Iterator[str]:
    request = traffic.request
    yield from unknown_fields(request, _SAFE_FIELDS)
    yield from hazards_of_models(traffic)
    yield from hazards_of_chat(request)


def hazards_of_chat(request: Mapping[str, Any]) -> Iterator[str]:
    """Those among a request's tools and messages."""
    for function in request.get("functions") or ():
        yield from unknown_tool_fields(function)
    for tool in (*(request.get("tools") or ()), *chosen_tools(request.get("tool_choice"))):
        if not _OWN_TOOL.fullmatch(str(kind := tool.get("type") or next(iter(tool), ""))):
            yield f"its own tool `{kind}`"
        else:
            yield from unknown_tool_fields(tool, "function custom")
            for inner in ("function", "custom"):
                yield from unknown_tool_fields(tool.get(inner) or {})
    for message in request.get("messages") or ():
        yield from unknown_fields(message, _SAFE_OF_MESSAGE)
        yield from unknown_blocks(message.get("content"))


def unknown_blocks(content: Any) -> Iterator[str]:
    for block in blocks_of(content):
        if not is_text(block) and block.get("type") not in _BLOCKS:
            yield f"a block of type `{block.get('type')}`"
        elif block.get("execution") not in (None, "client"):
            yield f"its own tools on a block of type `{block.get('type')}`"


def hazards_of_models(traffic: Traffic) -> Iterator[str]:
    """`models` are those that a gateway may fall back on."""
    return acting_models(model_of(traffic), *listed(traffic.request.get("models")))


SERVICE = Service(
    recorded_paths="/chat/completions",
    base="https://api.openai.com/v1",
    base_variable="OPENAI_BASE_URL",
    path="/chat/completions",
    key_variables=("OPENAI_API_KEY",),
)
PROVIDER = Provider(
    read=read,
    is_result=lambda node: node.get("role") in ("tool", "function"),
    live=Live(paths=r"/chat/completions", hazards=hazards, model_in_path=DEPLOYMENT),
    final_event=rb"(?m:^data: ?\[DONE\])",
    service=SERVICE,
)
