"""Asks a model, then asks it about its answer, streaming. It takes the SDK and the second question."""

import sys

sdk, question = sys.argv[1:]


def ask(text, stream):
    request = {"model": "old", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}
    if sdk == "openai":
        answer = client.chat.completions.create(**request, stream=stream)
        return (
            "".join(c.choices[0].delta.content or "" for c in answer)
            if stream
            else answer.choices[0].message.content
        )
    if not stream:
        return client.messages.create(**request).content[0].text
    with client.messages.stream(**request) as events:
        return "".join(events.text_stream)


client = getattr(__import__(sdk), {"openai": "OpenAI", "anthropic": "Anthropic"}[sdk])(max_retries=0)
print(first := ask("Weather?", False))
print(ask(f"{question} {first}", True))
