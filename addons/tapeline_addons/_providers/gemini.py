"""Gemini's generateContent, on Google AI and Vertex AI."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from .._patterns import lazily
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
    failures,
    latest,
    listed,
    parameters,
    part,
    placed,
    provider,
    text_of,
    unread,
)
from .safety import unknown_fields, unknown_tool_fields

#: What Gemini calls a part: one piece of a message. Its fields are spelled in camel case here.
type Block = dict[str, Any]

_PATH = lazily(r"/([^/]+):(?:streamG|g)enerateContent$")
_CALLS = ("functionCall", "executableCode", "toolCall")
_RESULTS = ("functionResponse", "codeExecutionResult", "toolResponse")
_MEDIA: dict[str, PartKind] = {"image": "image", "audio": "audio", "video": "video"}
_REFUSED = lazily(
    r"(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT)|LANGUAGE|BLOCKLIST|SPII|MODEL_ARMOR|ESCALATION"
    r"|PUP_LIMITED_DISABLED"
)
_CUT_OFF = ("MAX_TOKENS", "CONTINUATION")
#: Google Cloud's clients ask for numbers in place of names.
_REASON_NAMES = dict(
    enumerate(
        ("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), 1
    )
)
_COUNTS = ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
_FAILED_OUTCOMES = ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED", 2, 3)

_SAFE_FIELDS = """
    cacheControl contents continuationToken generationConfig labels model modelArmorConfig safetySettings
    serviceTier store systemInstruction toolConfig tools
"""
#: What a provider's tool did earlier is only history: it cannot run again unless it is declared.
_SAFE_BLOCK_FIELDS = """
    text thought thoughtSignature inlineData fileData functionCall functionResponse executableCode
    codeExecutionResult toolCall toolResponse mediaResolution mediaProcessing audioTranscription
    partMetadata audioMetadata documentMetadata imageMetadata speechMetadata spreadsheetMetadata videoMetadata
"""
#: Tools that the program runs itself.
_CLIENT_TOOLS = "functionDeclarations computerUse"
_SAFE_FUNCTION_FIELDS = "parametersJsonSchema response responseJsonSchema behavior"
_SAFE_TOOL_CONFIG = "functionCallingConfig retrievalConfig includeServerSideToolInvocations"


def read(traffic: Traffic) -> Reading | None:
    events = traffic.events
    if not (path := _PATH.search(traffic.path)):
        return None
    request = _camel(traffic.request)
    candidates = [one for event in events for one in event.get("candidates") or ()]
    # A stream sends the first candidate in many pieces. Any others are alternatives to it.
    pieces = [one for one in candidates if not one.get("index")]
    others = [
        [block for one in candidates if one.get("index") == index for block in _blocks(one.get("content"))]
        for index in sorted({one["index"] for one in candidates if one.get("index")})
    ]
    answer = _joined([block for piece in pieces for block in _blocks(piece.get("content"))])
    system = _blocks(request.get("systemInstruction"))
    system_parts = _parts(system)
    tools = list(_tools(request))
    return Reading(
        provider=provider(traffic.host, "gcp.gemini"),
        operation="generate_content",
        model=path[1],
        snapshot=latest(events, "modelVersion") or "",
        pinned=is_pinned(path[1], traffic.host),
        params=parameters(request, ("model", "contents", "systemInstruction", "tools", "generationConfig"))
        | parameters(request.get("generationConfig") or {}, ()),
        system=_text(system),
        tools=tuple(name for name, _ in tools),
        tool_definitions=tuple(definition for _, definition in tools),
        turns=(
            *([Turn("system", parts=system_parts)] if system_parts else []),
            *(turn for content in listed(request["contents"]) for turn in _turns(content)),
        ),
        text=_text(answer),
        calls=(*_lookups(pieces, answer), *_calls(answer)),
        parts=(*_parts(answer), *failures(_results(answer)), *_remarks(pieces, others)),
        alternatives=tuple(Turn("assistant", _text(blocks), _calls(blocks)) for blocks in others),
        stop=_stop(events, reason := _reason(pieces)),
        error=error_in(events) or reason * reason.startswith("MALFORMED_"),
        usage=usage_of(latest(events, "usageMetadata"), "{}TokenCount", _COUNTS),
        response_id=latest(events, "responseId") or "",
    )


def _reason(pieces: list[Any]) -> str:
    reason: Any = latest(pieces, "finishReason") or "STOP"
    return _REASON_NAMES.get(reason, str(reason))


def _stop(events: list[Any], reason: str) -> Literal["", "refusal", "cut_off"]:
    if _REFUSED.fullmatch(reason) or (latest(events, "promptFeedback") or {}).get("blockReason"):
        return "refusal"
    return "cut_off" if reason in _CUT_OFF else ""


def usage_of(counts: dict[str, Any] | None, field: str, names: Iterable[str]) -> Usage | None:
    """Both of Gemini's APIs give the same five counts. Each one's field is `field` with its name put in."""
    if not counts:
        return None
    prompt, from_tools, cached, answer, thoughts = (counts.get(field.format(name)) or 0 for name in names)
    return Usage(prompt + from_tools, answer + thoughts, cached, thinking_tokens=thoughts)


def _tools(request: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for tool in listed(request.get("tools")):
        for kind, settings in _camel(tool).items():
            if kind == "functionDeclarations":
                yield from ((function["name"], function) for function in listed(settings))
            else:
                yield kind, {kind: settings}


def _turns(content: dict[str, Any]) -> list[Turn]:
    blocks = _blocks(content)
    results = _results(blocks)
    rest = [block for block in blocks if block.keys().isdisjoint(_RESULTS)]
    role = "assistant" if content.get("role") == "model" else "user"
    said = [Turn(role, _text(rest), _calls(rest), parts=_parts(rest))] if rest else []
    # The result of a provider's tool is in the same message as its call.
    return said + results if role == "assistant" else results + said


def _results(blocks: list[Block]) -> list[Turn]:
    return [_result(name, block) for block in blocks for name in _RESULTS if name in block]


def _result(name: str, block: Block) -> Turn:
    result = _camel(block[name])
    if name == "codeExecutionResult":
        text, tool = result.get("output") or "", "code_execution"
        failed = result.get("outcome") in _FAILED_OUTCOMES
    else:
        response = result.get("response")
        text, tool = json.dumps(response), result.get("name") or result.get("toolType", "").lower()
        failed = isinstance(response, dict) and bool(response.get("error"))
    parts = _parts([*_blocks(result), parameters(block, (name,))])
    parts += unread(result, "id name toolType response parts output outcome")
    return Turn("tool", text, answers=result.get("id") or tool, parts=parts, failed=failed)


def _joined(blocks: list[Block]) -> list[Block]:
    """Puts together the thoughts that a stream has sent in pieces."""
    joined: list[Block] = []
    for is_thought, run in groupby(blocks, lambda block: bool(block.get("thought")) and "text" in block):
        pieces = list(run)
        fields = {name: value for piece in pieces for name, value in piece.items()}
        joined += [fields | {"text": text_of(pieces)}] if is_thought else pieces
    return joined


def _text(blocks: list[Block]) -> str:
    return text_of([block for block in blocks if not block.get("thought")])


def _calls(blocks: list[Block]) -> tuple[ToolCall, ...]:
    calls: list[ToolCall] = []
    for kind, call in ((kind, _camel(block[kind])) for block in blocks for kind in _CALLS if kind in block):
        if kind == "executableCode":
            calls.append(ToolCall("code_execution", parameters(call, ("id",)), call.get("id", "")))
        elif name := call.get("name") or call.get("toolName") or call.get("toolType", "").lower():
            calls.append(ToolCall(name, dict(call.get("args") or {}), call.get("id", "")))
        # Vertex AI can stream a call's arguments, in blocks that do not repeat its name.
        for piece in call.get("partialArgs", ()):
            _add_argument(calls[-1].arguments, _camel(piece))
    return tuple(calls)


def _add_argument(arguments: Any, piece: dict[str, Any]) -> None:
    """Sets the value at a path such as `$.stops[0].city`. A string may come in several pieces."""
    steps = re.findall(r"""\[(\d+)\]|\[['"](.*?)['"]\]|\.([^.\[]+)""", piece["jsonPath"])
    keys = [int(index) if index else quoted or name for index, quoted, name in steps]
    for at, key in enumerate(keys, 1):
        if isinstance(arguments, dict):
            arguments.setdefault(key, None)
        elif key == len(arguments):
            arguments.append(None)
        if at < len(keys):
            arguments[key] = arguments[key] or ([] if isinstance(keys[at], int) else {})
            arguments = arguments[key]
        elif "stringValue" in piece:
            arguments[key] = (arguments[key] or "") + piece["stringValue"]
        else:
            arguments[key] = piece.get("numberValue", piece.get("boolValue", arguments[key]))


def _lookups(pieces: list[Any], answer: list[Block]) -> Iterator[ToolCall]:
    """Unless it is asked to show them as calls, Gemini tells of its searches only beside the answer."""
    if any("toolCall" in block for block in answer):
        return
    grounding = latest(pieces, "groundingMetadata") or {}
    for field, tool in (("webSearchQueries", "google_search"), ("retrievalQueries", "retrieval")):
        if grounding.get(field):
            yield ToolCall(tool, {"queries": grounding[field]})
    if pages := (latest(pieces, "urlContextMetadata") or {}).get("urlMetadata"):
        yield ToolCall("url_context", {"urls": [page.get("retrievedUrl") for page in pages]})


def _remarks(pieces: list[Any], others: list[list[Block]]) -> Iterator[Part]:
    """What comes beside the answer: its sources, an unusual reason for its end, and other candidates."""
    for name in ("groundingMetadata", "citationMetadata"):
        if sources := latest(pieces, name):
            yield part("opaque", sources, type=name)
    reason = _reason(pieces)
    if reason not in ("STOP", *_CUT_OFF) and not _REFUSED.fullmatch(reason):
        yield part("opaque", reason, reason, type="finishReason")
    for blocks in others:
        yield part("opaque", blocks, _text(blocks), type="candidate")


def _parts(blocks: list[Block]) -> tuple[Part, ...]:
    return placed(blocks, _text, _parts_of)


def _parts_of(block: Block) -> Iterator[Part]:
    rest = parameters(block, ("text", "thought", "thoughtSignature", *_CALLS))
    if block.get("thought") and block.get("text"):
        yield part("thinking", block["text"], block["text"], type="thought")
    if "thoughtSignature" in block:
        yield part("thinking", block["thoughtSignature"], type="thoughtSignature")
    if call := block.get("functionCall") or block.get("toolCall"):
        yield from unread(_camel(call), "id name toolName toolType args partialArgs willContinue")
    if name := next((name for name in ("inlineData", "fileData") if name in rest), None):
        media = _camel(rest[name])
        kind = _MEDIA.get(media.get("mimeType", "").partition("/")[0], "document")
        label = media.get("displayName") or media.get("fileUri") or media.get("mimeType", "")
        yield part(kind, rest | {name: media}, label, type=name)
    elif rest:
        yield part("opaque", rest, type=", ".join(sorted(rest)))


def _blocks(content: Any) -> list[Block]:
    if isinstance(content, str):
        return [{"text": content}]
    return [_camel(block) for block in listed((content or {}).get("parts"))]


def _camel(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that are set. A request may spell `inlineData` as `inline_data`."""
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), name): value
        for name, value in fields.items()
        if value is not None
    }


def hazards(traffic: Traffic) -> Iterator[str]:
    # Field by field and as spelled: if both spellings of a name are there, neither may hide the other.
    yield from unknown_fields(traffic.request, _either_spelling(_SAFE_FIELDS))
    for name, value in traffic.request.items():
        if name == "tools":
            for tool in listed(value):
                yield from _hazards_of_tool(tool)
        elif name in ("toolConfig", "tool_config"):
            yield from unknown_fields(value or {}, _either_spelling(_SAFE_TOOL_CONFIG))
        elif name in ("contents", "systemInstruction", "system_instruction") and not isinstance(value, str):
            for content in listed(value):
                yield from unknown_fields(content, "role parts")
                yield from _unknown_blocks(content)


def _hazards_of_tool(tool: dict[str, Any]) -> Iterator[str]:
    yield from (f"its own tool {kind}" for kind in unknown_fields(tool, _either_spelling(_CLIENT_TOOLS)))
    for name in ("functionDeclarations", "function_declarations"):
        for function in listed(tool.get(name)):
            yield from unknown_tool_fields(function, _either_spelling(_SAFE_FUNCTION_FIELDS))


def _unknown_blocks(content: dict[str, Any]) -> Iterator[str]:
    for block in listed(content.get("parts")):
        kinds = unknown_fields(block, _either_spelling(_SAFE_BLOCK_FIELDS))
        yield from (f"a part of type {kind}" for kind in kinds)
        for name in ("functionResponse", "function_response"):
            yield from _unknown_blocks(block.get(name) or {})


def _either_spelling(names: str) -> str:
    return f"{names} {re.sub('[A-Z]', lambda capital: f'_{capital[0].lower()}', names)}"


PROVIDER = Provider(
    read=read,
    is_result=lambda node: "functionResponse" in node or "function_response" in node,
    live=Live(
        paths=r":(?:g|streamG)enerateContent",
        hazards=hazards,
        model_in_path=r"(?<=/models/)[^/]+(?=:\w+$)",
    ),
    # Each candidate has a reason of its own, so more may follow.
    likely_final_event=rb'"finishReason":',
    service=Service(
        recorded_paths="enerateContent",
        base="https://generativelanguage.googleapis.com",
        base_variable="GOOGLE_GEMINI_BASE_URL",
        path="/v1beta/models/{model}:generateContent",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_header="x-goog-api-key",
    ),
    counting_paths=":countTokens",
)
