"""Books the rooms that it is given, all at once, through a server that `tapeline stdio` wraps."""

import asyncio
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters, stdio_client


async def main():
    server = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
    wrapped = StdioServerParameters(command=sys.executable, args=["-m", "tapeline", "stdio", "--", *server])
    async with Client(stdio_client(wrapped)) as client:

        async def book(room):
            return room, (await client.call_tool("book", {"room": room})).content[0].text

        await client.list_tools()
        print(sorted(await asyncio.gather(*map(book, sys.argv[1:]))))


asyncio.run(main())
