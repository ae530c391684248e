"""Rounds of four concurrent openai calls that feed one inbox. It prints the order heard in each round."""

import asyncio
import sys
import threading

import openai

style, streaming, rounds = sys.argv[1], sys.argv[2] == "stream", int(sys.argv[3])
WORKERS = "abcd"


def request(number, worker):
    return {
        "model": "gpt-test",
        "messages": [{"role": "user", "content": f"{number} {worker}"}],
        "stream": streaming,
    }


async def with_asyncio():
    client = openai.AsyncOpenAI()

    async def work(number, worker, inbox):
        answer = await client.chat.completions.create(**request(number, worker))
        if streaming:
            async for _ in answer:
                pass
        inbox.append(worker)

    for number in range(rounds):
        inbox = []
        await asyncio.gather(*(work(number, worker, inbox) for worker in WORKERS))
        print("".join(inbox))


def with_threads():
    completions = openai.OpenAI().chat.completions

    def work(number, worker, inbox):
        answer = completions.create(**request(number, worker))
        if streaming:
            for _ in answer:
                pass
        inbox.append(worker)

    for number in range(rounds):
        inbox = []
        threads = [threading.Thread(target=work, args=(number, worker, inbox)) for worker in WORKERS]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print("".join(inbox))


asyncio.run(with_asyncio()) if style == "asyncio" else with_threads()
