"""Anthropic's Messages API, also as Bedrock and Vertex AI serve it."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal
from urllib.parse import unquote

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
    failures,
    latest,
    listed,
    parameters,
    part,
    placed,
    provider,
    status,
    text_of,
    unread,
)
from .safety import acting_models, chosen_tools, unknown_fields, unknown_tool_fields

type Block = dict[str, Any]

_MODEL_IN_PATH = lazily(r"(?<=/model/).+(?=/invoke[\w-]*$)|(?<=/models/)[^/]+(?=:\w*[rR]awPredict$)")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_KINDS: dict[str, PartKind] = {
    "image": "image",
    "document": "document",
    "search_result": "document",
    "container_upload": "document",
    "thinking": "thinking",
    "redacted_thinking": "thinking",
}
_STOPS: dict[str | None, Literal["", "refusal", "cut_off"]] = {
    "refusal": "refusal",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "server_timeout": "cut_off",
    "pause_turn": "cut_off",
    "compaction": "cut_off",
}
_USUAL_STOPS = (None, "end_turn", "stop_sequence", "tool_use", *_STOPS)
#: Fields that any block may have. A cache marker moves from call to call, and a caller holds an id.
_BOOKKEEPING = "type cache_control caller"

_SAFE_FIELDS = """
    anthropic_beta anthropic_version betas cache_control compaction context_management diagnostics
    fallback_credit_token fallbacks inference_geo max_tokens messages metadata model output_config
    output_format resumption server_timeout_minutes service_tier speed stop_sequences stream system
    temperature thinking tool_choice tools top_k top_p user_profile_id workspace_id
"""
_SAFE_MESSAGE_FIELDS = "role content clear_at output_config cache_control"
#: What a provider's tool did earlier is only history: it cannot run again unless it is declared.
_SAFE_BLOCK = lazily(
    r"text|image|document|search_result|(redacted_)?thinking|compaction|fallback|browser_state"
    r"|tool_(use|result|reference|addition|removal)|server_tool_use|mcp_tool_(use|result|listing)"
    r"|(web_search|web_fetch|advisor|tool_search|(bash_|text_editor_)?code_execution)_tool_result"
)
#: Tools that the program runs itself.
_CLIENT_TOOL = lazily(r"custom|(bash|text_editor|memory|wait|computer|(computer|browser)_toolset)_\d{8}")
#: These point to a tool, or hold one, that is checked in its turn. The other kinds point to MCP servers.
_SAFE_ADDITIONS = ("tool_reference", "tool_definition")
_SAFE_FALLBACK_FIELDS = "model max_tokens output_config speed thinking"
#: Edits that only shorten the context.
_SAFE_EDIT = lazily(r"(clear_tool_uses|clear_thinking|compact)_\d{8}")


def read(traffic: Traffic) -> Reading | None:
    request, events = traffic.request, traffic.events
    answered_so = bool(events) and events[0].get("type") in ("message", "message_start")
    if "messages" not in request or not (
        traffic.path.endswith("/messages") or "anthropic_version" in request or answered_so
    ):
        return None
    message = _message(events)
    in_path = _MODEL_IN_PATH.search(traffic.path)
    model = request.get("model") or (unquote(in_path[0]) if in_path else "")
    system = blocks_of(request.get("system"))
    system_parts = _parts(system)
    tools = (*(request.get("tools") or ()), *_added_tools(request))
    answer = blocks_of(message.get("content"))
    unfinished = (part("opaque", one, type="incomplete") for one in message.get("incomplete_content") or ())
    reason = message.get("stop_reason")
    remarks = [] if reason in _USUAL_STOPS else [status(f"stopped by {reason}")]
    remarks += failures(_result(block) for block in answer if "tool_use_id" in block)
    kinds = [event.get("type") for event in events]
    is_cut = "message_start" in kinds and not (reason or "message_stop" in kinds)
    return Reading(
        provider=provider(traffic.host, "anthropic"),
        model=model,
        snapshot=message.get("model") or "",
        pinned=is_pinned(model, traffic.host),
        params=parameters(request, ("model", "system", "tools", "messages")),
        system=_text(system),
        tools=tuple(tool.get("name") or tool.get("mcp_server_name") or tool["type"] for tool in tools),
        tool_definitions=tools,
        turns=(
            *([Turn("system", parts=system_parts)] if system_parts else []),
            *(turn for one in request["messages"] for turn in _turns(one)),
        ),
        text=_text(answer),
        calls=_calls(answer),
        parts=(*_parts(answer), *unfinished, *remarks),
        stop="cut_off" if is_cut else _STOPS.get(reason, ""),
        error=error_in(events),
        usage=_usage(message.get("usage")),
        response_id=message.get("id") or "",
        previous_id=(request.get("thread") or {}).get("previous_message_id") or "",
    )


def error_in(events: list[Any]) -> str:
    """The message of an `error` event, or of one of Bedrock's, such as `throttlingException`."""
    for event in events:
        for name, error in event.items():
            if error is not None and (name == "error" or name.endswith("Exception")):
                said = error.get("message") or error.get("type") if isinstance(error, dict) else error
                return str(said or name)
    return ""


def _message(events: list[Any]) -> dict[str, Any]:
    """The answer as it would have come without streaming."""
    if not (starts := [event for event in events if event.get("type") == "message_start"]):
        return events[0] if events else {}
    message = dict(starts[0]["message"])
    for event in events:
        if event.get("type") == "message_delta":
            message |= event.get("delta") or {}
    counts = parameters(latest(events, "usage") or {}, ())
    finished, unfinished = _streamed_blocks(events)
    return message | {
        "usage": (message.get("usage") or {}) | counts,
        "content": [*(message.get("content") or ()), *finished],
        "incomplete_content": unfinished,
    }


def _streamed_blocks(events: list[Any]) -> tuple[list[Block], list[Block]]:
    """Those that belong to the answer, and those that the server gave up on."""
    blocks: dict[int, Block] = {}
    unfinished = []
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            _extend(blocks[event["index"]], event["delta"])
        elif event.get("type") == "content_block_stop" and event.get("incomplete"):
            unfinished.append(blocks.pop(event["index"]))
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments_of(arguments)
    return list(blocks.values()), unfinished


def _extend(block: Block, delta: dict[str, Any]) -> None:
    for name, value in parameters(delta, ("type", "estimated_tokens")).items():
        if name == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        else:
            block[name] = (block.get(name) or "") + value if isinstance(value, str) else value


def _usage(counts: dict[str, Any] | None) -> Usage | None:
    if not counts:
        return None
    # The top-level counts leave out what the server spent on compacting the context.
    spent = [counts, *(one for one in counts.get("iterations") or () if one.get("type") == "compaction")]
    fresh, cached, written, output = (
        sum(one.get(f"{name}_tokens") or 0 for one in spent)
        for name in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    thinking = (counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0
    return Usage(fresh + cached + written, output, cached, written, thinking)


def _turns(message: dict[str, Any]) -> list[Turn]:
    blocks = blocks_of(message.get("content"))
    results = [_result(block) for block in blocks if "tool_use_id" in block]
    rest = [block for block in blocks if "tool_use_id" not in block]
    parts = _parts(rest)
    if settings := parameters(message, ("role", "content", "cache_control")):
        parts += (part("opaque", settings, type=", ".join(sorted(settings))),)
    said = [Turn(message["role"], _text(rest), _calls(rest), parts=parts)] if rest or parts else []
    # The result of a provider's tool is in the same message as its call.
    return said + results if message["role"] == "assistant" else results + said


def _result(block: Block) -> Turn:
    content = blocks_of(block.get("content"))
    failed = (
        block.get("is_error")
        or block.get("status") == "failed"
        or any(one.get("type", "").endswith("_error") for one in content)
    )
    parts = _parts(content) + unread(
        block, f"{_BOOKKEEPING} tool_use_id toolset_name content is_error status"
    )
    if block.get("status") == "running":
        parts += (status("running"),)
    return Turn("tool", _text(content), answers=block["tool_use_id"], parts=parts, failed=bool(failed))


def blocks_of(content: Any) -> list[Block]:
    return [one if isinstance(one, dict) else {"type": "text", "text": one} for one in listed(content)]


def _is_text(block: Block) -> bool:
    return "text" in block and block.get("type", "text") == "text"


def _text(blocks: list[Block]) -> str:
    return text_of(list(filter(_is_text, blocks)))


def _calls(blocks: list[Block]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(_tool_name(one), one["input"], one["id"]) for one in blocks if one.get("type") in _CALLS
    )


def _tool_name(call: Block) -> str:
    """Two MCP servers or toolsets may each have a tool of the same name."""
    owner = call.get("server_name") or call.get("toolset_name")
    return f"{owner}.{call['name']}" if owner else str(call["name"])


def _parts(blocks: list[Block]) -> tuple[Part, ...]:
    return placed(blocks, _text, _parts_of)


def _parts_of(block: Block) -> tuple[Part, ...]:
    if _is_text(block):
        return unread(block, f"{_BOOKKEEPING} text")
    if block.get("type") in _CALLS:
        return unread(block, f"{_BOOKKEEPING} id name input server_name toolset_name")
    content = parameters(block, ("cache_control",))
    return (part(_KINDS.get(block.get("type", ""), "opaque"), content, _label(block)),)


def _label(block: Block) -> str:
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    found = (
        (source | block).get(name)
        for name in ("thinking", "title", "url", "file_id", "media_type", "content")
    )
    return next((one for one in found if one and isinstance(one, str)), "")


def _all_blocks(request: dict[str, Any]) -> Iterator[Block]:
    yield from _with_inner(blocks_of(request.get("system")))
    for message in request.get("messages") or ():
        yield from _with_inner(blocks_of(message.get("content")))


def _with_inner(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if block.get("type") in ("tool_result", "mcp_tool_result", "search_result"):
            yield from _with_inner(blocks_of(block.get("content")))
        if isinstance(source := block.get("source"), dict):
            yield from _with_inner(blocks_of(source.get("content")))
        # A compaction carries forward the tools that were added in the messages it replaces.
        yield from _with_inner(blocks_of(block.get("tool_changes")))


def _added_tools(request: dict[str, Any]) -> Iterator[Block]:
    """The tools that are defined inside messages."""
    added = (block["tool"] for block in _all_blocks(request) if block.get("type") == "tool_addition")
    return (tool["definition"] for tool in added if "definition" in tool)


def hazards(traffic: Traffic) -> Iterator[str]:
    request = traffic.request
    yield from unknown_fields(request, _SAFE_FIELDS)
    yield from acting_models(request.get("model"))
    for fallback in listed(request.get("fallbacks")):
        if fallback != "default":
            yield from (f"a fallback with {name}" for name in unknown_fields(fallback, _SAFE_FALLBACK_FIELDS))
            yield from acting_models(fallback.get("model"))
    management = request.get("context_management") or {}
    yield from unknown_fields(management, "edits")
    for edit in management.get("edits") or ():
        if not _SAFE_EDIT.fullmatch(str(edit.get("type"))):
            yield f"a context edit of type `{edit.get('type')}`"
    chosen = chosen_tools(request.get("tool_choice"))
    for tool in (*(request.get("tools") or ()), *_added_tools(request), *chosen):
        if not _CLIENT_TOOL.fullmatch(kind := tool.get("type") or "custom"):
            yield f"its own tool `{kind}`"
        elif not tool.get("type") and "input_schema" not in tool:
            yield from (f"its own tool `{name}`" for name in tool.keys() - {"name", "description"})
        else:
            yield from unknown_tool_fields(tool)
    for message in request.get("messages") or ():
        yield from unknown_fields(message, _SAFE_MESSAGE_FIELDS)
    for block in _all_blocks(request):
        if not (_is_text(block) or _SAFE_BLOCK.fullmatch(block.get("type", ""))):
            yield f"a block of type `{block.get('type')}`"
        elif block.get("type") == "tool_addition" and block["tool"].get("type") not in _SAFE_ADDITIONS:
            yield f"its own tool `{block['tool'].get('type')}`"


PROVIDER = Provider(
    read=read,
    is_result=lambda node: node.get("type") == "tool_result",
    live=Live(
        paths=r"(?:/v1/messages|/model/[^/]+/invoke(?:-with-response-stream)?|:(?:r|streamR)awPredict)",
        hazards=hazards,
        model_in_path=_MODEL_IN_PATH.pattern,
    ),
    final_event=rb'"type": ?"message_stop"',
    service=Service(
        recorded_paths="/v1/messages",
        base="https://api.anthropic.com",
        base_variable="ANTHROPIC_BASE_URL",
        path="/v1/messages",
        key_variables=("ANTHROPIC_API_KEY",),
        key_header="x-api-key",
        copied_headers=(("anthropic-version", "2023-06-01"), ("anthropic-beta", "")),
    ),
    counting_paths="/messages/count_tokens",
)
