"""The readers of Gemini's generateContent and Interactions, held against the types of the installed SDK."""

import typing

import pytest
from google.genai import types
from google.genai._gaos.types import interactions

from tapeline_addons._providers import gemini, gemini_interactions, read
from tapeline_addons._providers.reading import ToolCall, Traffic, Usage

READ_PARTS = {
    "text": "words",
    "thought_signature": "AAAA",
    "inline_data": {"mime_type": "audio/wav", "data": "AAAA"},
    "file_data": {"file_uri": "gs://bucket/file"},
    "function_call": {"name": "f"},
    "function_response": {"name": "f", "response": {}},
    "executable_code": {"code": "1"},
    "code_execution_result": {"output": "1"},
    "tool_call": {"tool_type": "GOOGLE_SEARCH_WEB"},
    "tool_response": {"tool_type": "GOOGLE_SEARCH_WEB"},
}
OPAQUE_PARTS = {"media_resolution", "media_processing", "audio_transcription"} | {
    f"{what}_metadata" for what in ["part", "audio", "document", "image", "speech", "spreadsheet", "video"]
}
PROVIDERS_TOOLS = [
    "retrieval",
    "file_search",
    "google_search",
    "google_maps",
    "code_execution",
    "enterprise_web_search",
    "url_context",
    "google_search_retrieval",
    "parallel_ai_search",
    "exa_ai_search",
    "mcp_servers",
    "mcp_server",
    "tool_search",
]


def generate(*events, model="g", **fields):
    path = f"/v1beta/models/{model}:generateContent"
    return Traffic("generativelanguage.googleapis.com", path, {"contents": [], **fields}, list(events))


def saying(*parts):
    return generate(contents=[{"parts": list(parts)}])


def chunk(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


def is_opaque(read_into):
    return any(part.kind == "opaque" for part in read_into.parts)


@pytest.mark.parametrize("name", sorted(types.Part.model_fields.keys() - {"thought"}))
def test_every_part_is_read_or_listed_as_opaque(name):
    assert name in READ_PARTS.keys() | OPAQUE_PARTS
    for spelling in (name, types.Part.model_fields[name].alias):
        block = {spelling: READ_PARTS.get(name, {"some": "thing"})}
        (turn,) = read(saying(block)).turns
        assert turn.text or turn.calls or turn.parts
        assert is_opaque(turn) == (name in OPAQUE_PARTS)
        assert not list(gemini.hazards(saying(block)))
        answer = read(generate(chunk(block)))
        assert answer.text or answer.calls or answer.parts


@pytest.mark.parametrize("name", types.Tool.model_fields)
def test_every_tool_is_known_to_be_safe_or_listed_as_refused(name):
    for spelling in (name, types.Tool.model_fields[name].alias):
        found = list(gemini.hazards(generate(tools=[{"functionDeclarations": [], spelling: {}}])))
        assert found == ([f"its own tool `{spelling}`"] if name in PROVIDERS_TOOLS else [])


@pytest.mark.parametrize(
    "call",
    [
        generate(cachedContent="c"),
        generate(cached_content="c", cachedContent=None),
        generate(invented={}),
        generate(tools={"googleSearch": {}}),
        generate(system_instruction={"parts": [{"invented": {}}]}),
        generate(contents=[{"parts": [], "tools": [{}]}]),
        saying({"text": "words", "invented": {}}),
    ],
)
def test_what_is_not_known_to_be_safe_is_refused(call):
    assert list(gemini.hazards(call))


def test_each_change_changes_the_reading():
    calls = [
        generate(),
        generate(safetySettings=[{"threshold": "OFF"}]),
        generate(generation_config={"responseMimeType": "application/json"}),
        generate(systemInstruction={"parts": [{"fileData": {"fileUri": "u"}}]}),
        generate(chunk(finishReason="MALFORMED_FUNCTION_CALL")),
    ]
    for value in "ab":
        picture = {"inlineData": {"mimeType": "image/png", "data": value}}
        calls += [
            generate(tools=[{"functionDeclarations": [{"name": "f", "description": value}]}]),
            saying(picture),
            saying({"text": value, "thought": True}),
            saying({"invented": value}),
            saying({"functionResponse": {"name": "f", "response": {}, "parts": [picture]}}),
            generate(chunk({"executableCode": {"code": value}})),
            generate(chunk({"text": value}, index=1)),
        ]
    assert len({repr(read(call)) for call in calls}) == len(calls)


def test_generation_config_is_flattened():
    assert read(generate(generationConfig={"topK": 2}, store=False)).params == {"topK": 2, "store": False}


def test_failed_results():
    results = [
        {"functionResponse": {"name": "f", "response": {"error": "no"}}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}},
        {"functionResponse": {"name": "f", "response": {"output": "yes"}}},
    ]
    assert [turn.failed for turn in read(saying(*results)).turns] == [True, True, False]


def test_a_stream_reads_as_the_whole_answer_does():
    pieces = [
        *({"text": text, "thought": True} for text in "hm"),
        {"functionCall": {"name": "f", "willContinue": True}},
        *({"functionCall": {"partialArgs": [{"jsonPath": "$.to[0].city", "stringValue": s}]}} for s in "Ay"),
        {"functionCall": {"partialArgs": [{"jsonPath": "$.days", "numberValue": 0}]}},
        {"functionCall": {}},
    ]
    call = {"functionCall": {"name": "f", "args": {"to": [{"city": "Ay"}], "days": 0}}}
    assert read(generate(*map(chunk, pieces))) == read(generate(chunk({"text": "hm", "thought": True}, call)))


def test_a_search_is_a_call():
    reading = read(generate(chunk(groundingMetadata={"webSearchQueries": ["tides"]})))
    assert reading.calls == (ToolCall("google_search", {"queries": ["tides"]}),)


@pytest.mark.parametrize(
    ("event", "stop"),
    [
        (chunk(finishReason="STOP"), ""),
        (chunk(finishReason=1), ""),
        (chunk(finishReason="MAX_TOKENS"), "cut_off"),
        (chunk(finishReason=2), "cut_off"),
        (chunk(finishReason="IMAGE_SAFETY"), "refusal"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "refusal"),
    ],
)
def test_reasons_for_stopping(event, stop):
    reading = read(generate(event))
    assert (reading.stop, reading.parts) == (stop, ())


def test_an_error_in_a_stream_is_a_failure():
    assert read(generate(chunk({"text": "so"}), {"error": {"code": 503, "message": "busy"}})).error == "busy"


def test_usage_is_a_total():
    counts = {"prompt": 40, "toolUsePrompt": 2, "cachedContent": 30, "candidates": 5, "thoughts": 3000}
    event = {"usageMetadata": {f"{name}TokenCount": count for name, count in counts.items()}}
    assert read(generate(event)).usage == Usage(42, 3005, 30, 0, 3000)


def test_pinned_names():
    for model in [
        "gemini-2.0-flash-001",
        "gemini-2.5-pro",
        "gemini-2.5-flash-preview-09-2025",
        "gemini-4-neon",
    ]:
        assert read(generate(model=model)).pinned
    for model in ["gemini-2.0-flash", "gemini-flash-latest", "gemini-3-flash-preview", "gemini-2.5-pro-exp"]:
        assert not read(generate(model=model)).pinned


# The Interactions API


def interact(*events, **fields):
    request = {"model": "g", "input": "hello", **fields}
    return Traffic("generativelanguage.googleapis.com", "/v1beta/interactions", request, list(events))


def refusals(**fields):
    return list(gemini_interactions.hazards(interact(**fields)))


def members(union):
    """The fields of each member of a union, by the value of its `type`."""
    union = getattr(union, "__value__", union)
    if arguments := typing.get_args(union):
        return {kind: fields for argument in arguments for kind, fields in members(argument).items()}
    fields = getattr(union, "model_fields", {})
    return {fields["type"].default: fields} if "type" in fields and "is_unknown" not in fields else {}


@pytest.mark.parametrize("kind", members(interactions.Step) | members(interactions.Content))
def test_every_step_and_content_is_read(kind):
    fields = (members(interactions.Step) | members(interactions.Content))[kind]
    step = {"type": kind} | {name: "x" for name in ("id", "call_id", "text", "content") if name in fields}
    (turn,) = read(interact(input=[step])).turns
    assert (turn.text or turn.calls or turn.parts or turn.answers) and not is_opaque(turn)
    assert not refusals(input=[step])


@pytest.mark.parametrize("kind", members(interactions.StepDeltaData))
def test_every_delta_changes_the_answer(kind):
    steps = {"arguments_delta": "function_call", "thought_signature": "thought", "thought_summary": "thought"}
    step = {"type": steps.get(kind, kind if kind in members(interactions.Step) else "model_output")}
    start = {"event_type": "step.start", "index": 0, "step": step}
    values = {"arguments": "[1]" if kind == "arguments_delta" else {"a": 1}, "content": {"type": "text"}}
    values |= {"annotations": [{}], "text": "x", "data": "x", "signature": "x", "result": "x"}
    fields = members(interactions.StepDeltaData)[kind]
    delta = {"type": kind} | {name: value for name, value in values.items() if name in fields}
    before, after = (
        read(interact(start, *events))
        for events in ([], [{**start, "event_type": "step.delta", "delta": delta}])
    )
    # A call with no arguments has only a signature to send, which is no part of what was decided.
    assert after and (after != before) == (kind not in ("file_search_call", "processing_call"))


@pytest.mark.parametrize("kind", members(interactions.Tool))
def test_every_interactions_tool_is_known_to_be_safe_or_listed_as_refused(kind):
    expected = [f"its own tool `{kind}`"] if kind in PROVIDERS_TOOLS else []
    assert refusals(tools=[{"type": kind}]) == expected
    assert refusals(input=[{"type": "system_input", "added_tools": [{"type": kind}]}]) == expected


def test_agents_background_runs_and_stored_state_are_refused():
    fields = (
        interactions.CreateModelInteraction.model_fields | interactions.CreateAgentInteraction.model_fields
    )
    assert {name for name in fields.keys() - {"tools"} if refusals(**{name: "x"})} == {
        *("agent", "agent_config", "background", "environment", "webhook_config", "input_mode"),
        *("cached_content", "previous_interaction_id"),
    }
    assert refusals(input=[{"type": "invented"}])
    assert refusals(input=[{"type": "user_input", "content": [{"type": "invented"}]}])
    assert not refusals(background=False, tools=[{"type": "tool_search", "execution": "client"}])


def test_an_interaction_is_read_whole_or_streamed():
    call = {"type": "function_call", "id": "c", "name": "f"}
    context = [
        {"type": "user_input", "content": [{"type": "text", "text": "go"}, {"type": "image", "uri": "u"}]},
        {"type": "thought", "signature": "s"},
        call,
        {"type": "function_result", "call_id": "c", "result": {"why": "no"}, "is_error": True},
    ]
    request = {"input": context, "generation_config": {"seed": 1}, "previous_interaction_id": "earlier"}
    counts = {"total_input_tokens": 9, "total_output_tokens": 2, "total_thought_tokens": 30}
    end = {"id": "i", "status": "incomplete", "usage": counts}
    steps = [
        {"type": "model_output", "content": [{"type": "text", "text": "so"}]},
        {**call, "arguments": {"a": 1}},
    ]
    whole = read(interact({**end, "steps": steps}, **request))
    assert [(turn.role, turn.text, len(turn.parts), turn.failed) for turn in whole.turns] == [
        ("user", "go", 1, False),
        ("assistant", "", 1, False),
        ("tool", '{"why": "no"}', 0, True),
    ]
    assert (whole.text, whole.calls, whole.stop) == ("so", (ToolCall("f", {"a": 1}, "c"),), "cut_off")
    assert (whole.params, whole.previous_id, whole.usage) == ({"seed": 1}, "earlier", Usage(9, 32, 0, 0, 30))
    events = [
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
        *({"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": text}} for text in "so"),
        {"event_type": "step.start", "index": 1, "step": call},
        {
            "event_type": "step.delta",
            "index": 1,
            "delta": {"type": "arguments_delta", "arguments": '{"a":1}'},
        },
        {"event_type": "interaction.completed", "interaction": end},
    ]
    assert read(interact(*events, **request)) == whole


@pytest.mark.parametrize(
    "event",
    [
        {"event_type": "error", "error": {"message": "busy"}},
        {"status": "failed", "errors": [{"message": "busy"}]},
        {"steps": [{"type": "model_output", "error": {"message": "busy"}}]},
    ],
)
def test_a_failed_interaction(event):
    assert read(interact(event)).error == "busy"


def test_an_answer_that_the_model_botched_is_a_failure():
    assert read(generate(chunk(finishReason="MALFORMED_FUNCTION_CALL"))).error == "MALFORMED_FUNCTION_CALL"
    assert read(generate(chunk(finishReason="OTHER"))).error == ""
