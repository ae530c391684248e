"""Asks three models, takes the first answer, cancels the rest, and passes it on."""

import asyncio

import openai
from wire import show


async def main():
    client = openai.AsyncOpenAI()

    async def ask(model, text=""):
        answer = await client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": text}]
        )
        return answer.choices[0].message.content

    tasks = [asyncio.create_task(ask(model)) for model in "abc"]
    (winner,), losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in losers:
        task.cancel()
    show(winner.result())
    show(await ask("judge", winner.result()))


asyncio.run(main())
