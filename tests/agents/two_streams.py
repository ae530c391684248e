"""Reads two openai streams at once, and prints each one's name as it finishes."""

import asyncio
import sys

import openai
from wire import URL, show, together

REQUEST = {"model": "gpt-test", "messages": [], "stream": True}


def read(name):
    list(openai.OpenAI(base_url=f"{URL}/{name}").chat.completions.create(**REQUEST))
    show(name)


async def read_async(name):
    async with openai.AsyncOpenAI(base_url=f"{URL}/{name}") as client:
        async for _ in await client.chat.completions.create(**REQUEST):
            pass
        show(name)


async def main():
    await asyncio.gather(read_async("a"), read_async("b"))


if sys.argv[1] == "asyncio":
    asyncio.run(main())
else:
    assert openai.OpenAI().chat.completions  # its lazy imports are not safe to race
    together(lambda: read("a"), lambda: read("b"))
