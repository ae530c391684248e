"""Small changes in a context or an answer that `diff` must see, beside those that are no change."""

import json

import pytest

from support.providers import chat_completion, sse
from support.runs import SSE, Builder, call, diff
from tapeline_addons._explaining.envelopes import explain

HOST, HI = "https://api.example.test", [{"role": "user", "content": "hi"}]
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, INTERACTIONS = "/v1beta/models/m:generateContent", "/v1beta/interactions"
CONVERSE = "/model/m/converse"
PROSE = "The room is booked for you."
TEXT = {"type": "text", "text": PROSE}
MESSAGE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": PROSE}]}


def asking(path, *blocks):
    """A request whose one message holds the blocks."""
    if path == GEMINI:
        return {"contents": [{"parts": list(blocks)}]}
    name = "input" if path in (RESPONSES, INTERACTIONS) else "messages"
    return {"model": "m", name: [{"role": "user", "content": list(blocks)}]}


def called(path, request, *events):
    """One event is a whole answer, and more are a stream."""
    chunks, options = (map(sse, events), {"headers": SSE}) if len(events) > 1 else (events or [{}], {})
    answered = Builder().step(call(request, HOST + path), *chunks, **options)
    run = answered.run()
    assert explain(run)[0].reading
    return run


def envelope(run):
    return explain(run)[0].envelope


def answered(path, *events):
    return called(path, asking(path), *events)


def given(path, *blocks):
    return called(path, asking(path, *blocks), chat_completion({"content": "ok"}) if path == CHAT else {})


def kinds(first, second):
    return [one.kind for one in diff(first, second)]


def output(*items, **fields):
    return answered(RESPONSES, {"status": "completed", "output": [*items, MESSAGE], **fields})


def test_asking_for_approval_is_not_making_the_call():
    item = {"id": "1", "server_label": "bank", "name": "pay", "arguments": "{}"}
    made = output({**item, "type": "mcp_call"})
    (difference,) = diff(made, output({**item, "type": "mcp_approval_request"}))
    assert (difference.kind, "approval" in difference.b) == ("decision", True)
    assert not kinds(made, output({**item, "type": "mcp_call", "id": "2", "status": "completed"}))


def test_where_a_shell_runs_is_part_of_the_decision():
    def shell(**environment):
        return output({"type": "shell_call", "action": {"commands": ["ls"]}, "environment": environment})

    first, second = (shell(type="container_reference", container_id=name) for name in "ab")
    assert (kinds(shell(type="local"), first), kinds(first, second)) == (["decision"], [])


@pytest.mark.parametrize(
    ("answer", "good", "bad"),
    [
        (lambda one: output({"type": "web_search_call", "status": one}), "completed", "failed"),
        (lambda one: output({"type": "mcp_call", "name": "pay", "error": one}), None, "no such account"),
        (
            lambda one: output({"type": "shell_call_output", "output": [{"outcome": {"exit_code": one}}]}),
            0,
            1,
        ),
        (
            lambda one: answered(
                MESSAGES, {"content": [{"type": "web_search_tool_result", "tool_use_id": "t", **one}, TEXT]}
            ),
            {"content": []},
            {"content": {"type": "web_search_tool_result_error"}},
        ),
        (
            lambda one: answered(
                GEMINI,
                {"candidates": [{"content": {"parts": [{"codeExecutionResult": one}, {"text": PROSE}]}}]},
            ),
            {"outcome": "OUTCOME_OK"},
            {"outcome": "OUTCOME_FAILED"},
        ),
        (
            lambda one: answered(
                INTERACTIONS,
                {"steps": [{"type": "url_context_result", "call_id": "c", "is_error": one}, TEXT]},
            ),
            False,
            True,
        ),
        (
            lambda one: answered(
                CONVERSE, {"output": {"message": {"content": [{"toolResult": one}, {"text": PROSE}]}}}
            ),
            {"toolUseId": "t", "status": "success"},
            {"toolUseId": "t", "status": "error"},
        ),
    ],
)
def test_a_providers_tool_that_failed_is_another_decision(answer, good, bad):
    (difference,) = diff(answer(good), answer(bad))
    assert (difference.kind, "failed" in difference.b) == ("decision", True)
    assert not kinds(answer(bad), answer(bad))


@pytest.mark.parametrize("reason", ["pause_turn", "compaction", "schema_enforcement_failed", "next_year"])
def test_an_unusual_reason_for_stopping_is_another_decision(reason):
    def stopped(reason):
        return answered(MESSAGES, {"type": "message", "content": [TEXT], "stop_reason": reason})

    assert kinds(stopped("end_turn"), stopped(reason)) == ["decision"]
    assert not kinds(stopped("end_turn"), stopped("stop_sequence"))


@pytest.mark.parametrize("status", ["cancelled", "incomplete"])
def test_a_response_that_did_not_complete_is_another_decision(status):
    assert kinds(output(), output(status=status)) == ["decision"]


def test_a_response_that_is_queued_has_decided_nothing():
    assert envelope(answered(RESPONSES, {"status": "queued", "output": []})).decision is None


STREAMS = {
    MESSAGES: [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": TEXT},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ],
    RESPONSES: [
        {"type": "response.created", "response": {"status": "in_progress"}},
        {"type": "response.output_text.delta", "delta": PROSE},
        {"type": "response.completed", "response": {"status": "completed", "output": [MESSAGE]}},
    ],
    CHAT: [
        {"choices": [{"delta": {"role": "assistant"}}]},
        {"choices": [{"delta": {"content": PROSE}}]},
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
    ],
    CONVERSE: [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"delta": {"text": PROSE}}},
        {"messageStop": {"stopReason": "end_turn"}},
    ],
    INTERACTIONS: [
        {"event_type": "interaction.created", "interaction": {"status": "in_progress"}},
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output", "content": [TEXT]}},
        {"event_type": "interaction.completed", "interaction": {"status": "completed"}},
    ],
}


@pytest.mark.parametrize(("path", "events"), STREAMS.items())
def test_a_stream_that_never_stops_is_cut_off(path, events):
    whole, cut = answered(path, *events), answered(path, *events[:-1])
    assert [envelope(one).decision.stop for one in (whole, cut)] == [None, "cut_off"]
    assert kinds(whole, cut) == ["decision"]


def test_results_that_changed_places_between_two_calls():
    def run(ids, answering):
        calls = [
            {"id": id, "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
            for id, city in zip(ids, ("Oslo", "Rome"), strict=True)
        ]
        results = [
            {"role": "tool", "tool_call_id": id, "content": text}
            for id, text in zip(answering, ("snow", "sun"), strict=True)
        ]
        request = {"model": "m", "messages": [*HI, {"role": "assistant", "tool_calls": calls}, *results]}
        builder = Builder().step(call(asking(CHAT), HOST + CHAT), chat_completion({"tool_calls": calls}))
        return builder.step(call(request, HOST + CHAT), chat_completion({"content": "ok"})).run()

    (difference,) = diff(run("ab", "ab"), run("ab", "ba"))
    assert (difference.kind, difference.hunks[0].path) == ("tool_answer", "$.messages[2].tool_call_id")
    assert not kinds(run("ab", "ab"), run("xy", "xy"))
    assert not explain(run("ab", "ba"))[1].envelope.context_parts


def test_results_that_changed_places_when_the_provider_keeps_the_calls():
    def run(ids, answering):
        calls = [
            {"type": "function_call", "call_id": id, "name": name} for id, name in zip(ids, "fg", strict=True)
        ]
        results = [
            {"type": "function_call_output", "call_id": id, "output": text}
            for id, text in zip(answering, "12", strict=True)
        ]
        builder = Builder().step(call(asking(RESPONSES), HOST + RESPONSES), {"id": "r", "output": calls})
        request = {"model": "m", "previous_response_id": "r", "input": results}
        return builder.step(call(request, HOST + RESPONSES), {"output": [MESSAGE]}).run()

    assert kinds(run("ab", "ab"), run("ab", "ba")) == ["tool_answer"]
    assert not kinds(run("ab", "ab"), run("xy", "xy"))


@pytest.mark.parametrize(
    ("path", "text", "image"),
    [
        (CHAT, {"type": "text"}, {"type": "image_url", "image_url": {"url": "u"}}),
        (RESPONSES, {"type": "input_text"}, {"type": "input_image", "image_url": "u"}),
        (MESSAGES, {"type": "text"}, {"type": "image", "source": {"url": "u"}}),
        (INTERACTIONS, {"type": "text"}, {"type": "image", "uri": "u"}),
        (GEMINI, {}, {"fileData": {"mimeType": "image/png", "fileUri": "u"}}),
        (CONVERSE, {}, {"image": {"format": "png"}}),
    ],
)
def test_an_images_place_among_texts(path, text, image):
    keep, delete, both = ({**text, "text": words} for words in ("Keep:", "Delete:", "Keep:Delete:"))
    between, after = given(path, keep, image, delete), given(path, keep, delete, image)
    assert kinds(between, after) == kinds(between, given(path, image, keep, delete)) == ["context"]
    assert envelope(after).context_hash == envelope(given(path, both, image)).context_hash


@pytest.mark.parametrize(
    ("path", "block"),
    [
        (MESSAGES, lambda extra: {**TEXT, **extra}),
        (MESSAGES, lambda extra: {"type": "tool_use", "id": "t", "name": "f", "input": {}, **extra}),
        (MESSAGES, lambda extra: {"type": "tool_result", "tool_use_id": "t", **extra}),
        (GEMINI, lambda extra: {"functionResponse": {"name": "f", "response": {}, **extra}}),
        (GEMINI, lambda extra: {"functionCall": {"name": "f", **extra}}),
        (INTERACTIONS, lambda extra: {**TEXT, **extra}),
        (CONVERSE, lambda extra: {"toolUse": {"name": "f", "input": {}, **extra}}),
        (CONVERSE, lambda extra: {"toolResult": {"toolUseId": "t", **extra}}),
    ],
)
def test_a_field_that_is_not_read_is_kept(path, block):
    plain, unset, silent, loud = (
        given(path, block(extra))
        for extra in ({}, *({"scheduling": one} for one in (None, "SILENT", "INTERRUPT")))
    )
    assert [(part.kind, part.type) for part in envelope(silent).context_parts] == [("opaque", "scheduling")]
    assert kinds(silent, loud)
    assert envelope(plain).context_hash == envelope(unset).context_hash


def test_a_cache_marker_is_no_part_of_the_context_but_shows_since_replay_would_refuse_it():
    plain, marked = given(MESSAGES, TEXT), given(MESSAGES, {**TEXT, "cache_control": {"type": "ephemeral"}})
    assert envelope(plain).context_hash == envelope(marked).context_hash
    assert kinds(plain, marked) == ["context"]
