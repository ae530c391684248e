"""exchanges.py CLIENT FILE: makes each call in the JSON file, and prints its status and text, or "failed"."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def with_curl(url, body):
    upload = ["--data-binary", "@-"] if body else []
    command = ["curl", "-sg", "--compressed", "-w", "%{http_code}", *upload, url]
    output = subprocess.run(command, input=body, capture_output=True, check=True).stdout.decode()
    return [int(output[-3:]), output[:-3]]


def with_requests(url, body):
    response = session.request("POST" if body else "GET", url, data=body)
    return [response.status_code, response.text]


def with_httpx(url, body):
    response = session.request("POST" if body else "GET", url, content=body, timeout=None)
    return [response.status_code, response.text]


client = sys.argv[1]
if client != "curl":
    library = __import__(client)
    session = library.Session() if client == "requests" else library.Client()
for url, size in json.loads(Path(sys.argv[2]).read_text()):
    outcome = "failed"
    with suppress(Exception):
        outcome = globals()[f"with_{client}"](url, b"x" * size)
    print(json.dumps(outcome))
