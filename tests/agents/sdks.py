"""Each SDK as its own docs use it, against its real host name. The first argument picks one."""

import asyncio
import json
import sys

QUESTION = sys.argv[2] if len(sys.argv) > 2 else "What is the weather in Oslo?"
MESSAGES = [{"role": "user", "content": QUESTION}]


def weather(city: str) -> str:
    """Look up a city's weather."""
    print("tool", city)
    return f"sunny in {city}"


def use_openai():
    import openai

    client = openai.OpenAI()
    print(client.chat.completions.create(model="gpt-test", messages=MESSAGES).choices[0].message.content)
    stream = client.chat.completions.create(model="gpt-test", messages=MESSAGES, stream=True)
    print([chunk.choices[0].delta.content for chunk in stream])
    print(client.responses.create(model="gpt-test", input=QUESTION).output_text)
    stream = client.responses.create(model="gpt-test", input=QUESTION, stream=True)
    print([event.delta for event in stream if event.type == "response.output_text.delta"])

    async def main():
        async with openai.AsyncOpenAI() as client:
            stream = await client.chat.completions.create(model="gpt-test", messages=MESSAGES, stream=True)
            print([chunk.choices[0].delta.content async for chunk in stream])

    asyncio.run(main())


def use_anthropic():
    import anthropic

    client = anthropic.Anthropic()
    print(client.messages.create(model="claude-test", max_tokens=64, messages=MESSAGES).content[0].text)
    with client.messages.stream(model="claude-test", max_tokens=64, messages=MESSAGES) as stream:
        print(list(stream.text_stream))


def use_gemini():
    from google import genai

    client = genai.Client()
    print(client.models.generate_content(model="gemini-test", contents=QUESTION).text)
    print(
        [
            chunk.text
            for chunk in client.models.generate_content_stream(model="gemini-test", contents=QUESTION)
        ]
    )


def use_bedrock():
    import boto3

    client = boto3.client("bedrock-runtime")
    request = {
        "modelId": "vendor.model-v1:0",
        "messages": [{"role": "user", "content": [{"text": QUESTION}]}],
    }
    print(client.converse(**request)["output"]["message"]["content"][0]["text"])
    events = client.converse_stream(**request)["stream"]
    print([event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event])
    request = {"modelId": "vendor.model-v1:0", "body": json.dumps({"messages": MESSAGES})}
    print(json.load(client.invoke_model(**request)["body"])["content"][0]["text"])
    events = [
        json.loads(e["chunk"]["bytes"]) for e in client.invoke_model_with_response_stream(**request)["body"]
    ]
    print([event["delta"]["text"] for event in events if event["type"] == "content_block_delta"])


def use_langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="gpt-test").bind_tools([weather])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    print(graph.compile().invoke({"messages": MESSAGES})["messages"][-1].content)


def use_openai_agents():
    from agents import Agent, Runner, function_tool

    assistant = Agent(
        name="assistant", instructions="Be brief.", model="gpt-test", tools=[function_tool(weather)]
    )
    print(Runner.run_sync(assistant, QUESTION).final_output)


def use_pydantic_ai():
    from pydantic_ai import Agent

    for model in ("google:gemini-test", "openai-chat:gpt-test"):
        print(Agent(model, tools=[weather]).run_sync(QUESTION).output)


def use_requests():
    import requests

    url = "https://api.openai.com/v1/chat/completions"
    print(requests.post(url, json={"messages": MESSAGES}).json()["choices"][0]["message"]["content"])
    response = requests.post(url, json={"messages": MESSAGES, "stream": True}, stream=True)
    print(list(response.iter_content(None)))


globals()[f"use_{sys.argv[1]}"]()
