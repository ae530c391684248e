"""Scripted answers in each provider's wire format. A model that has tools calls the first, then replies."""

import base64
import itertools
import json
import struct
import zlib

_numbers = itertools.count(1)


def provider(request, reply):
    routes = {
        "/chat/completions": chat,
        "/responses": responses,
        "/v1/messages": anthropic,
        "enerateContent": gemini,
        "/converse": converse,
        "/converse-stream": converse,
        "/invoke": invoke,
        "/invoke-with-response-stream": invoke,
        "/traces/ingest": lambda _, reply: reply.json({}),
    }
    next(route for suffix, route in routes.items() if request.path.endswith(suffix))(request, reply)


def words():
    """New on every call, so that only a recording can repeat it."""
    return ["It is ", "sunny ", f"at {next(_numbers)} \u00b0C."]


def sse(data, named=False):
    return (f"event: {data['type']}\n" if named else "").encode() + b"data: %b\n\n" % json.dumps(
        data
    ).encode()


def chat_completion(message, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
    fields = {"id": f"chatcmpl-{next(_numbers)}", "created": 1, "model": "gpt-test-2026-01-01"}
    return {**fields, "object": "chat.completion", "choices": [choice], "usage": usage}


def chat_events(parts):
    def event(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        fields = {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01"}
        return sse({**fields, "object": "chat.completion.chunk", "choices": choices})

    deltas = [event({"role": "assistant", "content": part}) for part in parts]
    return [*deltas, event({}, "stop"), b"data: [DONE]\n\n"]


def chat(request, reply):
    body = request.json
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        function = {"name": body["tools"][0]["function"]["name"], "arguments": '{"city": "Oslo"}'}
        calls = [{"id": f"call_{next(_numbers)}", "type": "function", "function": function}]
        reply.json(chat_completion({"content": None, "tool_calls": calls}, "tool_calls"))
    elif body.get("stream"):
        reply.stream(chat_events(words()))
    else:
        reply.json(chat_completion({"content": "".join(words())}))


def responses(request, reply):
    body, parts, number = request.json, words(), next(_numbers)
    content = [{"type": "output_text", "text": "".join(parts), "annotations": []}]
    item = {
        "type": "message",
        "id": f"msg_{number}",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }
    if body.get("tools") and "function_call_output" not in request.body.decode():
        call = {
            "call_id": f"call_{number}",
            "name": body["tools"][0]["name"],
            "arguments": '{"city": "Oslo"}',
        }
        item = {"type": "function_call", "id": f"fc_{number}", "status": "completed", **call}
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": "gpt-test-2026-01-01",
        "status": "completed",
        "output": [item],
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    if not body.get("stream"):
        return reply.json(response)
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": part, **place} for part in parts),
        {"type": "response.completed", "response": response},
    ]
    return reply.stream(sse({**event, "sequence_number": n}, True) for n, event in enumerate(events))


def anthropic_message(parts):
    return {
        "id": f"msg_{next(_numbers)}",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 3},
        "content": [{"type": "text", "text": "".join(parts)}],
    }


def anthropic_events(parts):
    return [
        {"type": "message_start", "message": {**anthropic_message([]), "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
            for p in parts
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]


def anthropic(request, reply):
    if request.json.get("tools") and b"tool_result" not in request.body:
        use = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": request.json["tools"][0]["name"]}
        content = [{**use, "input": {"city": "Oslo"}}]
        reply.json({**anthropic_message([]), "content": content, "stop_reason": "tool_use"})
    elif request.json.get("stream"):
        reply.stream(sse(event, True) for event in anthropic_events(words()))
    else:
        reply.json(anthropic_message(words()))


def gemini(request, reply):
    def answer(part, finish=True):
        candidate = {
            "content": {"role": "model", "parts": [part]},
            **({"finishReason": "STOP"} if finish else {}),
        }
        return {
            "candidates": [candidate],
            "modelVersion": "gemini-test",
            "usageMetadata": {"totalTokenCount": 12},
        }

    if request.json.get("tools") and b"functionResponse" not in request.body:
        name = request.json["tools"][0]["functionDeclarations"][0]["name"]
        reply.json(answer({"functionCall": {"name": name, "args": {"city": "Oslo"}}}))
    elif "stream" in request.path:
        reply.stream(sse(answer({"text": part}, place == 2)) for place, part in enumerate(words()))
    else:
        reply.json(answer({"text": "".join(words())}))


def aws_frame(kind, payload):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def converse_frames(parts):
    return [
        aws_frame("messageStart", {"role": "assistant"}),
        *(
            aws_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": part}})
            for part in parts
        ),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
    ]


def invoke_frames(parts):
    encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in anthropic_events(parts))
    return [aws_frame("chunk", {"bytes": text}) for text in encoded]


def converse(request, reply):
    if request.path.endswith("stream"):
        reply.stream(converse_frames(words()), "application/vnd.amazon.eventstream")
    else:
        message = {"role": "assistant", "content": [{"text": "".join(words())}]}
        reply.json({"output": {"message": message}, "stopReason": "end_turn"})


def invoke(request, reply):
    if request.path.endswith("stream"):
        reply.stream(invoke_frames(words()), "application/vnd.amazon.eventstream")
    else:
        reply.json(anthropic_message(words()))
