"""The readers, against what each provider's own SDK makes of the same bytes."""

import base64
import json
import re
from collections import Counter
from unittest.mock import ANY

import anthropic
import boto3
import openai
import pytest
from google import genai
from hypothesis import given
from hypothesis import strategies as st

from support import providers
from support.runs import Builder, call
from tapeline_addons._explaining.calls import calls
from tapeline_addons._explaining.envelopes import explain
from tapeline_store._formats import import_file

MODEL_CALL = re.compile(
    r"/(chat/completions|responses|messages|converse(-stream)?|invoke|embeddings)(\?|$)|(enerate|mbed)Contents?|[rR]awPredict"
)
GEMINIS_OWN_TOOLS = ("file_search", "url_context", "google_search")
ASK = {"model": "m", "messages": [{"role": "user", "content": "?"}]}


def by_openai_chat(url, streamed):
    completions = openai.OpenAI(base_url=url, api_key="x").chat.completions
    if streamed:
        with completions.stream(**ASK) as stream:
            message = stream.until_done().current_completion_snapshot.choices[0].message
    else:
        message = completions.create(**ASK).choices[0].message
    text = message.content or ""
    text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
    return text, [(one.function.name, json.loads(one.function.arguments)) for one in message.tool_calls or ()]


def by_openai_responses(url, streamed):
    responses = openai.OpenAI(base_url=url, api_key="x").responses
    if streamed:
        last = list(responses.create(model="m", input="?", stream=True))[-1].response
    else:
        last = responses.create(model="m", input="?")
    return last.output_text, [
        (one.name, json.loads(one.arguments))
        if one.type == "function_call"
        else (one.type.removesuffix("_call"), ANY)
        for one in last.output
        if one.type.endswith("_call")
    ]


def by_anthropic(url, streamed):
    messages = anthropic.Anthropic(base_url=url, api_key="x").beta.messages
    if streamed:
        with messages.stream(max_tokens=1, **ASK) as stream:
            blocks = stream.get_final_message().content
    else:
        blocks = messages.create(max_tokens=1, **ASK).content
    text = "".join(block.text for block in blocks if block.type == "text")
    return text, [(block.name, block.input) for block in blocks if block.type.endswith("tool_use")]


def by_gemini(url, streamed):
    client = genai.Client(api_key="x", http_options={"base_url": url})
    ask = {"model": "m", "contents": "?"}
    chunks = (
        list(client.models.generate_content_stream(**ask))
        if streamed
        else [client.models.generate_content(**ask)]
    )
    text = "".join(chunk.text or "" for chunk in chunks)
    return text, [(one.name, one.args or {}) for chunk in chunks for one in chunk.function_calls or ()]


def by_bedrock(url, streamed):
    client = boto3.client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, aws_access_key_id="x", aws_secret_access_key="x"
    )
    if not streamed:
        blocks = client.converse(modelId="m", messages=[])["output"]["message"]["content"]
        uses = [
            (block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block
        ]
        return "".join(block.get("text", "") for block in blocks), uses
    text, uses = "", []
    for event in client.converse_stream(modelId="m", messages=[])["stream"]:
        if use := event.get("contentBlockStart", {}).get("start", {}).get("toolUse"):
            uses.append([use["name"], ""])
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            uses[-1][1] += delta["toolUse"]["input"]
    return text, [(name, json.loads(arguments or "{}")) for name, arguments in uses]


SDKS = {
    "/chat/completions": by_openai_chat,
    "/responses": by_openai_responses,
    "/messages": by_anthropic,
    "awPredict": by_anthropic,
    "enerateContent": by_gemini,
    "/converse": by_bedrock,
}


@pytest.mark.filterwarnings("ignore")
def test_every_real_model_call_reads_as_its_own_sdk_reads_it(cassettes, mock, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    seen = Counter()
    for path in cassettes:
        run = import_file(path).run
        for one in calls(run):
            url, body, where = one.step.request.url, run.body(one.step.end.body), (path.name, one.seq)
            if one.step.request.method != "POST" or not MODEL_CALL.search(url):
                continue
            assert (one.reading and one.reading.type, bool(one.reading and one.reading.model)) == (
                "model_call",
                True,
            ), where
            sdk = next((sdk for sign, sdk in SDKS.items() if sign in url), None)
            sse = body.lstrip().startswith((b"data:", b"event:"))
            if sdk is by_gemini and body.startswith(
                b"["
            ):  # the SDK asks for events, and these are the same ones
                body, sse = b"".join(map(providers.sse, json.loads(body))), True
            if sdk is by_gemini:  # the older Vertex client asked for these as numbers
                enums = rb'"(finishReason|category|probability|severity|modality|trafficType)": ?\d+'
                body = re.sub(enums, rb'"x": 0', body)
            streamed = sse or body.startswith(b"\0")
            seen["streamed" if streamed else "whole"] += 1
            if sdk and one.step.head.status == 200:
                kind = "text/event-stream" if sse else "application/json"
                mock.handler = lambda _, reply, body=body, kind=kind: reply.send(
                    body, 200, {"Content-Type": kind}
                )
                ours = one.reading.text, [(made.name, made.arguments) for made in one.reading.calls]
                if sdk is by_gemini:  # its SDK lists only the calls that the program is to run
                    ours = ours[0], [made for made in ours[1] if made[0] not in GEMINIS_OWN_TOOLS]
                assert ours == sdk(mock.plain_url, streamed), where
                seen["compared"] += 1
            elif one.step.head.status == 200 and one.reading.operation != "embeddings":
                assert one.reading.text or one.reading.calls, where
    print(dict(seen))
    assert seen["compared"]


def test_bedrock_invoke_streams_and_embeddings():
    base = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
    llama = [
        providers.aws_frame("chunk", {"bytes": base64.b64encode(b'{"generation": "%b"}' % part).decode()})
        for part in (b"a", b"b")
    ]
    builder = Builder().step(
        call(
            {**ASK, "model": None, "anthropic_version": "1"}, f"{base}/claude%3A0/invoke-with-response-stream"
        ),
        *providers.invoke_frames(["a", "b"]),
    )
    builder.step(call({"prompt": "?"}, f"{base}/llama/invoke-with-response-stream"), *llama)
    builder.step(
        call({"model": "small", "input": ["x"]}, "https://a.test/v1/embeddings"),
        {"usage": {"prompt_tokens": 1}},
    )
    readings = [one.reading for one in calls(builder.run())]
    assert [(one.model, one.text) for one in readings] == [("claude:0", "ab"), ("llama", "ab"), ("small", "")]


NAMES = "messages content role choices model input contents parts text type usage tools output jsonrpc method"
KEYS = st.sampled_from(NAMES.split())
ODD = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "tools/call", "message"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(
    ODD,
    ODD,
    st.sampled_from(
        [
            "/chat/completions",
            "/responses",
            "/messages",
            "/m:generateContent",
            "/model/m/converse",
            "/embeddings",
        ]
    ),
)
def test_malformed_traffic_is_never_an_error(request, response, path):
    (one,) = explain(Builder().step(call(request, f"https://a.test{path}"), response).run())
    assert one.summary
