"""aiohttp as most people use it, which ignores the proxy."""

import asyncio
import sys

import aiohttp


async def main():
    async with aiohttp.ClientSession() as session:
        for url in sys.argv[1:]:
            async with session.post(f"{url}/v1/chat/completions", json={"messages": []}) as response:
                print((await response.json())["choices"][0]["message"]["content"])


asyncio.run(main())
