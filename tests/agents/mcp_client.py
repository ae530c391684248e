"""Calls an MCP server's tools, several at once. A third argument starts those in the other order."""

import asyncio
import sys

from mcp import Client


async def main():
    async with Client(sys.argv[1], mode=sys.argv[2]) as client:
        print([tool.name for tool in (await client.list_tools()).tools])
        progress = {}

        async def book(room):
            async def heard(done, total, message):
                progress[room] = message

            result = await client.call_tool("book", {"room": room}, progress_callback=heard)
            return room, result.content[0].text

        rooms = sorted(["attic", "cellar", "study"], reverse=len(sys.argv) > 3)
        print(sorted(await asyncio.gather(*map(book, rooms))), sorted(progress.items()))


asyncio.run(main())
