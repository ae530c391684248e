"""An agent on the anthropic SDK, whose tools come from an MCP server."""

import asyncio
from pathlib import Path

from anthropic import AsyncAnthropic
from mcp import Client, StdioServerParameters, stdio_client

SERVER = ["python", str(Path(__file__).with_name("weather.py"))]


async def main():
    wrapped = StdioServerParameters(command="tapeline", args=["stdio", "--", *SERVER])
    async with Client(stdio_client(wrapped)) as server, AsyncAnthropic() as claude:
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in (await server.list_tools()).tools
        ]
        messages = [{"role": "user", "content": "Can I sail from Oslo tomorrow?"}]
        while True:
            reply = await claude.messages.create(
                model="claude-haiku-4-5-20251001",
                max_tokens=300,
                system="You are a harbour master.",
                tools=tools,
                messages=messages,
            )
            if reply.stop_reason != "tool_use":
                return print(reply.content[0].text)
            results = []
            for use in (block for block in reply.content if block.type == "tool_use"):
                answer = await server.call_tool(use.name, use.input)
                results.append(
                    {"type": "tool_result", "tool_use_id": use.id, "content": answer.content[0].text}
                )
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]


asyncio.run(main())
