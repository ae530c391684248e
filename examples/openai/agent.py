"""A booking agent on the openai SDK. It knows nothing of Tapeline.

pip install openai
tapeline record --name booking -- python agent.py
tapeline replay booking -- python agent.py
"""

import json
import os
import sys

from openai import OpenAI

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "find_hotels",
            "description": "List the hotels in a city that have a free room.",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        },
    }
]


def find_hotels(city):
    return [{"name": f"Hotel {city}", "price": 140}, {"name": f"{city} Guest House", "price": 85}]


client = OpenAI()
model = os.environ.get("MODEL", "gpt-4.1-mini")
messages = [
    {"role": "system", "content": "You book hotels. Pick the cheapest."},
    {"role": "user", "content": " ".join(sys.argv[1:]) or "I need a room in Oslo tonight."},
]
while True:
    message = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
    if not message.tool_calls:
        print(message.content)
        break
    messages.append(message)
    for call in message.tool_calls:
        hotels = find_hotels(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(hotels)})
