"""The program that tests/golden was recorded from. What it sends must never change."""

import gzip
import subprocess

from wire import Client, fetch, json, show, sys

from tapeline.steps import step

API = "https://api.example.test"
KEY = {"Authorization": "Bearer sk-golden-0123456789abcdef", "Content-Type": "application/json"}


@step
def price(city):
    return {"city": city, "nights": (1, 2)}


history = [
    {"role": "system", "content": "You book rooms, and you confirm each booking in one sentence. " * 4}
]
for question in ("A room in Troms\u00f8 for ada@example.org, please.", "And a second night?"):
    history.append({"role": "user", "content": question})
    request = {"model": "gpt-test", "stream": True, "messages": history}
    show(list(Client(API).open("/v1/chat/completions", request, KEY).chunks()))
show(json.loads(gzip.decompress(Client(API).open("/rates").read())))
show(Client(API).open("/logo", bytes(range(256))).read().hex())
show(fetch("/busy", base=API), repr(price("Troms\u00f8")))
echo = [sys.executable, "-m", "tapeline", "stdio", "--", "cat"]
show(subprocess.check_output(echo, input=b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'))
