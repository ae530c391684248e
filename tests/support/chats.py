"""Short chat completions, for runs that are built by hand."""

import json

from .providers import chat_completion
from .runs import Builder, call

CHAT = "https://api.example.test/v1/chat/completions"


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def uses(name, arguments, id="call_1"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return assistant(None, tool_calls=[{"id": id, "type": "function", "function": function}])


def result(text, id="call_1"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def tool(name, description="", **schema):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def ask(system, *turns, headers=(), **fields):
    messages = [{"role": "system", "content": system}] if system else []
    messages += [user(turn) if isinstance(turn, str) else turn for turn in turns]
    return call({"model": "gpt-test", "messages": messages, **fields}, CHAT, headers=headers)


def says(answer):
    return chat_completion(assistant(answer) if isinstance(answer, str) else answer)


def run_of(*exchanges, **fields):
    """Each is a request and its answer. A model's may be given as its text or its message."""
    builder = Builder()
    for request, answer in exchanges:
        builder.step(request, says(answer) if request.url == CHAT else answer)
    return builder.run(**{"version": 2, **fields})
